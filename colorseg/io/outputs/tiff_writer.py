"""Output TIFFs: strips that plain ImageJ opens, and tiled BigTIFF past the classic limit."""

import math
import os
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import repeat
from typing import IO, Any

import imagecodecs
import numpy as np
import tifffile

from colorseg.core.arrays import Array, FloatImage
from colorseg.io.formats.image import Image
from colorseg.tiles import Window

CLASSIC_BYTES = 2**32 - 2**25  # of pixels; the rest is room for directories
_STRIP_PIXELS = 1 << 20


@dataclass(frozen=True)
class Layout:
    """The geometry that an output takes from its input, and the notes that it carries."""

    image: Image
    pixel_size: tuple[float, float] | None
    notes: dict[str, str]

    def is_big(self, itemsize: int) -> bool:
        return self.image.pixels * itemsize > CLASSIC_BYTES

    @property
    def strip_rows(self) -> int:
        return max(_STRIP_PIXELS // self.image.frame.right, 1)

    def write(
        self, file: IO[bytes], data: Any, dtype: type, tile: int | None, **options: Any
    ) -> Any:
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
            return writer.write(
                data, shape=shape, dtype=dtype, photometric="minisblack", software="colorseg",
                maxworkers=1, **options,
            )  # fmt: skip


class FloatWriter:
    """An uncompressed float32 TIFF whose windows any thread may fill, in any order."""

    def __init__(self, file: IO[bytes], layout: Layout) -> None:
        self._fd = file.fileno()
        height, width = layout.image.frame.shape
        self._tile = (256, 256) if layout.is_big(4) else (height, width)
        self._grid = math.ceil(height / self._tile[0]), math.ceil(width / self._tile[1])
        if layout.is_big(4):
            self._start = self._reserve_tiles(file, layout)
        else:
            self._start = layout.write(file, None, np.float32, None, returnoffset=True)[0]
        file.flush()

    def write(self, plane: int, window: Window, values: FloatImage) -> None:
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


class MaskWriter:
    """A deflated uint8 TIFF, written from bands of `rows` rows in order."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._tile = 128 if layout.is_big(1) else None
        self.rows = self._tile or layout.strip_rows

    def encode(self, band: Array) -> list[bytes]:
        """Safe to call from any thread."""
        parts = [band]
        if size := self._tile:
            band = np.pad(band, [(0, -side % size) for side in band.shape])
            parts = np.split(band, band.shape[1] // size, axis=1)
        return [bytes(imagecodecs.zlibng_encode(part.tobytes(), level=1)) for part in parts]

    def write(self, file: IO[bytes], encoded: Iterator[list[bytes]]) -> None:
        segments = (segment for band in encoded for segment in band)
        self._layout.write(file, segments, np.uint8, self._tile, compression="zlib")
