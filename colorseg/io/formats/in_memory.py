"""Images whose samples are all in memory: the user's arrays, and files that were decoded whole."""

from collections.abc import Sequence
from typing import Any

from colorseg.core.arrays import Array
from colorseg.io.formats.raster import Colours, Header, Raster, pick
from colorseg.tiles import Window


class ArrayRaster(Raster):
    def __init__(
        self, samples: Array, colours: Colours, *, alpha: bool, palette: Any = None, **header: Any
    ) -> None:
        """`samples` is (..., height, width, n); leading axes are a stack. The last is `alpha`."""
        *stack, height, width, count = samples.shape
        self.header = Header(
            height,
            width,
            samples.dtype,
            colours,
            is_raw=True,
            channels=count - alpha,
            alpha=count - 1 if alpha else None,
            stack=tuple(stack),
            axes="Q" * len(stack),
            **header,
        )
        self._planes = samples.reshape(-1, height, width, count)
        self._palette: Array = palette

    def decode(self, plane: int, window: Window, picks: Sequence[int]) -> tuple[Array, None]:
        top, left, bottom, right = window
        return pick(self._planes[plane, top:bottom, left:right], picks), None

    def palette(self, plane: int) -> Array:
        return self._palette
