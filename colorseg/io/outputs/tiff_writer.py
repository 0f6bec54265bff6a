"""Output TIFFs: strips that plain ImageJ opens, and tiled BigTIFF past the classic limit."""

import math
import os
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import repeat
from typing import IO, Any

import numpy as np

from colorseg.core.arrays import Array, FloatImage
from colorseg.core.palette import CLASS_COLOURS
from colorseg.core.runs import Runs, paint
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
    pixel_size: tuple[float, float] | None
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
        self, file: IO[bytes], data: Any, dtype: type, tile: int | None, **options: Any
    ) -> Any:
        import tifffile

        stack, axes = self.image.stack, self.image.axes
        shape = (*stack, *self.image.frame.shape)
        if tile or (len(axes) > 1 and axes != "TZ"):
            options["metadata"] = {"axes": axes + "YX", **self.notes}
        else:
            known = axes if axes in ("T", "TZ") else "Z" * len(axes)
            notes = {"unit": "cm", **self.notes} if self.pixel_size else self.notes
            text = tifffile.imagej_description(shape, known + "YX", **notes)  # type: ignore[arg-type]
            options |= {"metadata": None, "description": text}
        if self.pixel_size:
            options["resolution"] = tuple(1e4 / size for size in self.pixel_size)
            options["resolutionunit"] = "CENTIMETER"
        options |= {"tile": (tile, tile)} if tile else {"rowsperstrip": self.strip_rows}
        with tifffile.TiffWriter(file, bigtiff=bool(tile), ome=False) as writer:
            options = {"photometric": "minisblack", "software": "colorseg"} | options
            return writer.write(data, shape=shape, dtype=dtype, maxworkers=1, **options)


class FloatWriter(Output):
    """An uncompressed float32 TIFF whose windows any thread may fill, in any order."""

    def __init__(self, file: IO[bytes], layout: Layout, feature: Feature) -> None:
        self._fd, self.feature = file.fileno(), feature
        height, width = layout.image.frame.shape
        self._tile = (256, 256) if layout.is_big(4) else (height, width)
        self._grid = math.ceil(height / self._tile[0]), math.ceil(width / self._tile[1])
        if layout.is_big(4):
            self._start = self._reserve_tiles(file, layout)
        else:
            self._start = layout.write(file, None, np.float32, None, returnoffset=True)[0]
        file.flush()

    @staticmethod
    def ending(feature: Feature, classes: Sequence[str]) -> str:
        return f"_{feature.file_name(classes)}.tif"

    def write_feature(self, plane: int, window: Window, values: FloatImage) -> None:
        height, width = self._tile
        for row, column, place in window.tiles(height, width):
            part = place & window
            index = (plane * self._grid[0] + row) * self._grid[1] + column
            first = (index * height + part.top - place.top) * width + part.left - place.left
            rows = values[part.within(window)]
            for y, line in enumerate([rows.ravel()] if part.shape[1] == width else rows):
                self._write_fully(line.data.cast("B"), self._start + 4 * (first + y * width))

    def _write_fully(self, data: memoryview, offset: int) -> None:
        while data:  # a write that fills the disk comes back short; the next one raises
            count = os.pwrite(self._fd, data, offset)
            data, offset = data[count:], offset + count

    def _reserve_tiles(self, file: IO[bytes], layout: Layout) -> int:
        """Write directories of empty tiles, then point them at room behind the directories."""
        import tifffile

        tiles, size = math.prod(self._grid), 4 * math.prod(self._tile)
        layout.write(file, repeat(b"", tiles * layout.image.planes), np.float32, self._tile[0])
        start = (file.seek(0, os.SEEK_END) + 16 * (tiles + 1) * layout.image.planes + 4095) & -4096
        file.seek(0)
        with tifffile.TiffFile(file) as tiff:
            for plane, page in enumerate(list(tiff.pages)):
                offsets = start + size * (plane * tiles + np.arange(tiles))
                page.aspage().tags["TileOffsets"].overwrite(tuple(offsets.tolist()), dtype="Q")
                page.aspage().tags["TileByteCounts"].overwrite((size,) * tiles, dtype="Q")
        file.truncate(start + size * tiles * layout.image.planes)
        return start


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
        height, width = band.window.shape
        parts: Iterable[Array]
        if size := self._tile:
            padded = paint(band.runs, values, band.window.top, (size, width + -width % size))
            parts = (padded[:, x : x + size].copy() for x in range(0, width, size))
        else:
            image, rows = band.paint(values), self._layout.strip_rows
            parts = (image[y : y + rows] for y in range(0, height, rows))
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
