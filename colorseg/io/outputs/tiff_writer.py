"""Output TIFFs: strips that plain ImageJ opens, and tiled BigTIFF past the classic limit."""

import math
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import accumulate, islice, repeat
from typing import IO, Any

import numpy as np

from colorseg.core.arrays import Array, FloatImage
from colorseg.core.class_colours import CLASS_COLOURS
from colorseg.core.objects.runs import Runs
from colorseg.io.formats.image import Image
from colorseg.io.outputs.base import Feature, Output, ResultBand
from colorseg.spool import Sorter
from colorseg.tiles import Window

CLASSIC_BYTES = 2**32 - 2**25  # of pixels; the rest is room for directories
_STRIP_PIXELS = 1 << 20
_TILE = 128  # the side of the tiles of a label image past that limit


@dataclass(frozen=True)
class Layout:
    """The geometry that an output takes from its input, and the notes that it carries."""

    image: Image
    pixel_size_of: Callable[[Image], tuple[float, float] | None]
    notes: dict[str, str]
    scratch: str  # the folder for what does not fit in memory
    resources: ExitStack  # closes that again, however the work ends

    def is_big(self, itemsize: int) -> bool:
        return self.image.pixels * itemsize > CLASSIC_BYTES

    @property
    def strip_rows(self) -> int:
        rows = max(_STRIP_PIXELS // self.image.frame.right, 1)
        return math.gcd(_TILE, 1 << rows.bit_length() - 1) if self.is_big(4) else rows

    @property
    def band_rows(self) -> int:
        """The height of bands from which every label image can be written."""
        return _TILE if self.is_big(4) else self.strip_rows

    def write(
        self,
        file: IO[bytes],
        segments: Iterator[bytes] | None,
        dtype: type,
        tile: int | None,
        **options: Any,
    ) -> list[Any]:
        """Write a series of pages for each run of like planes, and return tifffile's results."""
        import tifffile

        runs, results = self.image.alike_planes(), []
        options.setdefault("photometric", "minisblack")
        options.update(software="colorseg", maxworkers=1)
        options["tile" if tile else "rowsperstrip"] = (tile, tile) if tile else self.strip_rows
        with tifffile.TiffWriter(file, bigtiff=bool(tile), ome=False) as writer:
            for run in runs:
                height, width = self.image.at(run[0]).frame.shape
                across = math.ceil(width / tile) if tile else 1
                count = len(run) * math.ceil(height / (tile or self.strip_rows)) * across
                data = segments and islice(segments, count)
                tags = self._tags(run, for_imagej=len(runs) == 1 and not tile)
                results.append(writer.write(data, dtype=dtype, **tags, **options))
        return results

    def _tags(self, planes: range, for_imagej: bool) -> dict[str, Any]:
        import tifffile

        scene, axes = self.image.at(planes[0]), self.image.axes
        stack = self.image.stack if len(planes) == self.image.planes else (len(planes),)
        shape, size = (*stack, *scene.frame.shape), self.pixel_size_of(scene)
        tags: dict[str, Any] = {"shape": shape, "metadata": {"axes": axes + "YX", **self.notes}}
        if for_imagej and (len(axes) < 2 or axes == "TZ"):
            known = axes if axes in ("T", "TZ") else "Z" * len(axes)
            notes = {"unit": "cm", **self.notes} if size else self.notes
            text = tifffile.imagej_description(shape, known + "YX", **notes)  # type: ignore[arg-type]
            tags |= {"metadata": None, "description": text}
        if size:
            tags["resolution"] = tuple(1e4 / side for side in size)
            tags["resolutionunit"] = "CENTIMETER"
        return tags


class FloatWriter(Output):
    """An uncompressed float32 TIFF whose windows any thread may fill, in any order."""

    def __init__(self, file: IO[bytes], layout: Layout, feature: Feature) -> None:
        self._fd, self.feature = file.fileno(), feature
        self._shapes = [layout.image.at(plane).frame.shape for plane in range(layout.image.planes)]
        self._tile = (256, 256) if layout.is_big(4) else None
        if self._tile:
            self._starts = self._reserve_tiles(file, layout, self._tile[0])
        else:
            places = layout.write(file, None, np.float32, None, returnoffset=True)
            self._starts = [
                start + 4 * index * math.prod(self._shapes[run[0]])
                for run, (start, _) in zip(layout.image.alike_planes(), places, strict=True)
                for index in range(len(run))
            ]
        file.flush()

    @staticmethod
    def ending(feature: Feature, classes: Sequence[str]) -> str:
        return f"_{feature.file_name(classes)}.tif"

    def write_feature(self, plane: int, window: Window, values: FloatImage) -> None:
        height, width = self._tile or self._shapes[plane]
        across, start = math.ceil(self._shapes[plane][1] / width), self._starts[plane]
        for row, column, place in window.tiles(height, width):
            part = place & window
            index = row * across + column
            first = (index * height + part.top - place.top) * width + part.left - place.left
            rows = values[part.within(window)]
            for y, line in enumerate([rows.ravel()] if part.shape[1] == width else rows):
                self._write_fully(line.data.cast("B"), start + 4 * (first + y * width))

    def _write_fully(self, data: memoryview, offset: int) -> None:
        while data:  # a write that fills the disk comes back short; the next one raises
            count = os.pwrite(self._fd, data, offset)
            data, offset = data[count:], offset + count

    def _reserve_tiles(self, file: IO[bytes], layout: Layout, side: int) -> list[int]:
        """Write directories of empty tiles, then point them at room behind the directories.

        Return the offset of each plane's room.
        """
        import tifffile

        counts = [math.ceil(h / side) * math.ceil(w / side) for h, w in self._shapes]
        size = 4 * side**2
        layout.write(file, repeat(b""), np.float32, side)
        start = (file.seek(0, os.SEEK_END) + 16 * (sum(counts) + len(counts)) + 4095) & -4096
        *starts, end = accumulate((size * count for count in counts), initial=start)
        file.seek(0)
        with tifffile.TiffFile(file) as tiff:
            for page, first, count in zip(list(tiff.pages), starts, counts, strict=True):
                offsets = tuple(range(first, first + size * count, size))
                page.aspage().tags["TileOffsets"].overwrite(offsets, dtype="Q")
                page.aspage().tags["TileByteCounts"].overwrite((size,) * count, dtype="Q")
        file.truncate(end)
        return starts


class LabelWriter(Output):
    """A deflated integer TIFF. Bands are compressed as they come, and put in order at the end."""

    def __init__(self, file: IO[bytes], layout: Layout, dtype: type, **options: Any) -> None:
        self._file, self._layout, self._dtype, self._options = file, layout, dtype, options
        self._tile = _TILE if layout.is_big(np.dtype(dtype).itemsize) else None
        self._segments = layout.resources.enter_context(Sorter[list[bytes]](layout.scratch))

    def values(self, runs: Runs) -> Array:
        """The pixel value of each run."""
        raise NotImplementedError

    def write_band(self, band: ResultBand) -> None:
        import imagecodecs

        values: Array = self.values(band.runs).astype(self._dtype)
        parts: Iterable[Array]
        if size := self._tile:
            width = band.window.right
            rows = band.painted(values, size, width + -width % size)
            parts = (row[:, x : x + size].copy() for _, row in rows for x in range(0, width, size))
        else:
            parts = (strip for _, strip in band.painted(values, self._layout.strip_rows))
        deflate: Any = imagecodecs.zlibng_encode
        encoded = [bytes(deflate(part, level=1)) for part in parts]
        self._segments.put((band.plane, band.window.top), encoded)

    def finish(self) -> None:
        segments = (segment for band in self._segments for segment in band)
        self._layout.write(
            self._file, segments, self._dtype, self._tile, compression="zlib", **self._options
        )


class MaskWriter(LabelWriter):
    """255 for the object, or with several classes their numbers and a colour table."""

    def __init__(self, file: IO[bytes], layout: Layout, classes: Sequence[str]) -> None:
        self._is_binary = len(classes) == 1
        table = np.zeros((3, 256), np.uint16)
        table[:, 1 : len(CLASS_COLOURS) + 1] = CLASS_COLOURS.T.astype(np.uint16) * 257
        options = {} if self._is_binary else {"photometric": "palette", "colormap": table}
        super().__init__(file, layout, np.uint8, **options)

    @staticmethod
    def ending(classes: Sequence[str]) -> str:
        return "_mask.tif" if len(classes) == 1 else "_classes.tif"

    def values(self, runs: Runs) -> Array:
        return np.full(len(runs), 255) if self._is_binary else runs["label"]


class ObjectLabelWriter(LabelWriter):
    """Each object's number in the table of objects, as uint32."""

    ENDING = "_labels.tif"
    needs_objects = True

    def __init__(self, file: IO[bytes], layout: Layout) -> None:
        super().__init__(file, layout, np.uint32)

    def values(self, runs: Runs) -> Array:
        return runs["object"]
