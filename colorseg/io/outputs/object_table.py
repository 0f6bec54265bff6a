"""The table of one image's objects, which is stored between its mask and the mask's record."""

import os
from collections.abc import Iterator
from dataclasses import asdict
from typing import IO, Any

import numpy as np

from colorseg.core.arrays import Array
from colorseg.io.outputs.base import Output, ResultBand
from colorseg.io.outputs.record import Record
from colorseg.io.outputs.tiff_writer import Layout
from colorseg.measure.objects import Names, unpacked
from colorseg.spool import Sorter

_PART = 10_000  # objects that are read at a time


class ObjectTableWriter(Output):
    """Must finish after the mask. `index` is then what the mask's record needs to find it."""

    needs_objects = True

    def __init__(self, file: IO[bytes], layout: Layout) -> None:
        self._file = file
        self._parts = layout.resources.enter_context(Sorter[Array](layout.scratch))
        self.index: Record = {}

    def start(self, names: Names) -> None:
        self.index["object_names"] = asdict(names)

    def write_band(self, band: ResultBand) -> None:
        assert band.objects is not None
        self._parts.put((band.plane, band.window.top), band.objects)

    def finish(self) -> None:
        start, count = self._file.seek(0, os.SEEK_END), 0
        for part in self._parts:
            self._file.write(part.tobytes())
            count += len(part)
        self.index |= {"objects": [start, count], "object_fields": self._parts[0].dtype.descr}


def read_objects(path: str, record: Record) -> Iterator[dict[str, Array]]:
    """The columns of the table of objects, a part at a time."""
    dtype = np.dtype([tuple(field) for field in record["object_fields"]])
    names = Names(**record["object_names"])
    return (unpacked(part, names) for part in read_parts(path, record, dtype))


def read_parts(path: str, record: Record, dtype: np.dtype[Any]) -> Iterator[Array]:
    offset, count = record["objects"]
    with open(path, "rb") as file:
        file.seek(offset)
        for start in range(0, count, _PART):
            yield np.fromfile(file, dtype, min(_PART, count - start))
