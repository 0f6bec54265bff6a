"""The Orientation tag of EXIF and TIFF: from stored pixels to those that a viewer shows."""

from typing import NamedTuple

from colorseg.core.arrays import Array
from colorseg.tiles import Window


class Orientation(NamedTuple):
    """A viewer transposes the stored image, then flips its rows, and then its columns."""

    transposed: bool
    flip_rows: bool
    flip_columns: bool

    @classmethod
    def of(cls, tag: int) -> Orientation:
        return cls(tag in (5, 6, 7, 8), tag in (3, 4, 7, 8), tag in (2, 3, 6, 7))

    def stored(self, window: Window, frame: Window) -> Window:
        """Where a window of the shown `frame` is stored."""
        return self._transpose(self._flip(window, frame))

    def shown(self, window: Window, frame: Window) -> Window:
        """Where in the shown `frame` a stored window appears."""
        return self._flip(self._transpose(window), frame)

    def apply(self, array: Array) -> Array:
        """A view of stored pixels (height, width, ...) as they are shown."""
        array = array.swapaxes(0, 1) if self.transposed else array
        return array[:: -1 if self.flip_rows else 1, :: -1 if self.flip_columns else 1]

    def _transpose(self, window: Window) -> Window:
        top, left, bottom, right = window
        return Window(left, top, right, bottom) if self.transposed else window

    def _flip(self, window: Window, frame: Window) -> Window:
        top, left, bottom, right = window
        if self.flip_rows:
            top, bottom = frame.bottom - bottom, frame.bottom - top
        if self.flip_columns:
            left, right = frame.right - right, frame.right - left
        return Window(top, left, bottom, right)
