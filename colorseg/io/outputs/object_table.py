"""The table of one image's objects, which is stored between its mask and the mask's record."""

import os
from collections.abc import Iterator
from dataclasses import asdict
from typing import IO

import numpy as np

from colorseg.core.arrays import Array
from colorseg.core.objects.components import component_dtype
from colorseg.io.outputs.base import Output, ResultBand
from colorseg.io.outputs.record import Record
from colorseg.io.outputs.tiff_writer import Layout
from colorseg.measure.objects import Names, basic_columns, packed, unpacked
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
    offset, count = record["objects"]
    is_format_1 = record["format_version"] == 1
    dtype = np.dtype(("<i8", 13) if is_format_1 else [tuple(f) for f in record["object_fields"]])
    with open(path, "rb") as file:
        file.seek(offset)
        for start in range(0, count, _PART):
            part = np.fromfile(file, dtype, min(_PART, count - start))
            if is_format_1:
                yield unpacked(_from_format_1(part, record), Names(["object"]))
            else:
                yield unpacked(part, Names(**record["object_names"]))


def _from_format_1(stored: Array, record: Record) -> Array:
    """Format 1 stored each object's sums, as 13 integers."""
    plane, number, area, twice_sum_x, sum_y = stored[:, :5].T
    objects = np.zeros(len(stored), component_dtype(3))
    objects["area"], objects["sum_x"], objects["sum_y"] = area, twice_sum_x // 2, sum_y
    objects["sums"] = stored[:, 5:8]
    objects["left"], objects["top"], objects["right"], objects["bottom"] = stored[:, 9:].T
    columns = basic_columns(objects, 0, 1, record["pixel_size"])
    names = {"class": np.zeros_like(area), "region": np.full_like(area, -1)}
    return packed(columns | {"plane": plane, "object": number} | names)
