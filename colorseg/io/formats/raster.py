"""What every image format provides: stored samples by window, and what they mean."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from colorseg.core.arrays import Array, Mask
from colorseg.errors import ColorsegError
from colorseg.tiles import Grain, Window

MOST_DECODED = 500_000_000  # pixels in one piece: a PNG, JPEG or BMP, or a TIFF strip or tile

Colours = Literal["RGB", "CMYK", "palette", "channels"]


@dataclass(frozen=True)
class Header:
    height: int  # as stored, before the orientation
    width: int
    dtype: np.dtype[Any]
    colours: Colours
    channels: int  # without alpha
    alpha: int | None = None  # its index among the samples
    full_scale: int | None = None  # if the file states it
    stack: tuple[int, ...] = ()  # the shape of the planes, such as (times, slices)
    axes: str = ""  # a letter for each of those
    orientation: int = 1  # as in EXIF and TIFF
    pixel_size: tuple[float, float] | None = None  # width and height, in micrometres
    segment: tuple[int, int] = (1, 1)  # height and width of what is decoded at once
    lossy: bool = False
    icc_profile: bytes | None = None
    is_tiff: bool = False


class Raster(ABC):
    """An open image file. `read` is safe to call from several threads."""

    header: Header

    @abstractmethod
    def decode(self, plane: int, window: Window, picks: Sequence[int]) -> tuple[Array, Mask | None]:
        """The picked samples (h, w, n) of a stored window, and where the file has any."""

    @abstractmethod
    def palette(self, plane: int) -> Array:
        """The colours (n, 3) or (n, 4), uint8 or uint16, of a palette image."""

    @property
    def _turns(self) -> tuple[bool, bool, bool]:
        """Whether a viewer transposes the image, then flips its rows, and its columns."""
        code = self.header.orientation
        return code in (5, 6, 7, 8), code in (3, 4, 7, 8), code in (2, 3, 6, 7)

    def shown(self, pair: Any) -> Any:
        return pair[::-1] if pair and self._turns[0] else pair

    @property
    def frame(self) -> Window:
        return Window(0, 0, *self.shown((self.header.height, self.header.width)))

    @property
    def grain(self) -> Grain:
        (height, width), (rows, columns) = self.frame.shape, self.shown(self.header.segment)
        _, flip_rows, flip_columns = self._turns
        return Grain(rows, columns, flip_rows * (height % rows), flip_columns * (width % columns))

    def read(self, plane: int, window: Window, picks: Sequence[int]) -> tuple[Array, Mask | None]:
        """Like `decode`, for a window of the image as a viewer shows it."""
        transposed, flip_rows, flip_columns = self._turns
        top, left, bottom, right = window
        height, width = self.frame.shape
        if flip_rows:
            top, bottom = height - bottom, height - top
        if flip_columns:
            left, right = width - right, width - left
        stored = (
            Window(left, top, right, bottom) if transposed else Window(top, left, bottom, right)
        )

        def turn(array: Array) -> Array:
            array = array.swapaxes(0, 1) if transposed else array
            return array[:: -1 if flip_rows else 1, :: -1 if flip_columns else 1]

        samples, present = self.decode(plane, stored, picks)
        return turn(samples), None if present is None else turn(present)


def pick(samples: Array, picks: Sequence[int]) -> Array:
    """samples[..., picks], without a copy where that is possible."""
    return (
        samples[..., : len(picks)] if list(picks) == [*range(len(picks))] else samples[..., picks]
    )


def check_decodable(height: int, width: int) -> None:
    if height * width > MOST_DECODED:
        raise ColorsegError(
            f"{width}x{height} pixels in one piece is over the limit of "
            f"{MOST_DECODED // 10**6} megapixels; save it as a tiled TIFF"
        )
