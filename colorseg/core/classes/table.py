"""Any function of a colour at the cost of one look-up: a table of all 8-bit colours."""

import functools
import os
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from colorseg.core.arrays import Array, FloatImage, Pixels
from colorseg.core.jit import Kernel
from colorseg.core.light import Light

_CHUNK = 1 << 13  # colours that are worked out together, within the cache
_STRETCH = 1024  # pixels that are looked up together, likewise
_CODE = np.uint32(0xFFFFFF)  # of a word, the red, green and blue of one pixel
f32 = np.float32  # a plain literal would turn a kernel's arithmetic into float64


class ColourTable:
    """It fills as colours appear. Threads that race write the same values."""

    def __init__(self, function: Callable[[Array], Array]) -> None:
        """`function` maps levels (n, 3) to uint16 values that are not zero."""
        self._function = function
        self._entries = np.zeros(1 << 24, np.uint16)

    def look_up(self, pixels: Pixels, light: Light, origin: tuple[int, int]) -> Array:
        """The value of each pixel of a block, with the light undone and levels rounded to bytes."""
        down, across = undoing(pixels, light, origin)
        found = np.empty(pixels.shape, np.uint16)
        misses = np.empty((found.size, 2), np.uint32)
        stretch = np.empty(3 * _STRETCH + 1, np.uint8)
        words: Array = np.ndarray(_STRETCH, "<u4", stretch, strides=3)  # one from each pixel on
        count = _look_up(pixels.flat(), down, across, self._entries, stretch, words, found, misses)
        if count:
            places, codes = misses[:count].T
            ordered = np.sort(codes)
            new = ordered[np.r_[True, ordered[1:] != ordered[:-1]]]
            for part in np.split(new, range(_CHUNK, len(new), _CHUNK)):
                levels = part[:, None] >> np.array([0, 8, 16], np.uint32) & 255
                self._entries[part] = self._function(levels.astype(np.float32))
            found.ravel()[places] = self._entries[codes]
        return found


@dataclass(frozen=True)
class Tables:
    """A model's tables, each under a key such as its threshold. A process keeps its latest two.

    Copies of a model share them, also the copy that a worker process gets with each task.
    """

    _identity: bytes = field(default_factory=lambda: os.urandom(16))

    def get(self, key: float, function: Callable[[Array], Array]) -> ColourTable:
        holder = _holder(self._identity, key)
        if not holder:
            holder.append(ColourTable(function))
        return holder[0]


@functools.lru_cache(2)
def _holder(identity: bytes, key: float) -> list[ColourTable]:
    return []


def undoing(pixels: Pixels, light: Light, origin: tuple[int, int]) -> tuple[FloatImage, FloatImage]:
    """Factors for each row, and for each value in a row, that give a block's corrected levels."""
    (top, left), (height, width) = origin, pixels.shape
    return light.undo_down(top + np.arange(height)), _across(light, left, width, pixels.scale)


@functools.lru_cache(32)
def _across(light: Light, left: int, width: int, scale: float) -> FloatImage:
    """The same for all blocks that lie under each other."""
    return light.undo_across(left + np.arange(width)).ravel() * f32(scale)


@Kernel
def _look_up(
    values: Array, down: FloatImage, across: FloatImage, table: Array,
    levels: Array, words: Array, found: Array, misses: Array,
) -> int:  # fmt: skip
    """List the place and code of each pixel that the table lacks, and count them."""
    height, width = found.shape
    count = 0
    for left in range(0, width, _STRETCH):
        size, factors = min(_STRETCH, width - left), across[3 * left :]
        for y in range(height):
            row, factor, out = values[3 * (width * y + left) :], down[y], found[y, left:]
            for i in range(3 * size):
                level = f32(row[i]) * factors[i] * factor + f32(0.5)
                level = level if level > f32(0) else f32(0)  # NaN too
                levels[i] = np.int32(level if level < f32(255) else f32(255))
            for x in range(size):
                out[x] = table[words[x] & _CODE]
            is_any_missing = False
            for x in range(size):
                is_any_missing |= out[x] == 0
            for x in range(size if is_any_missing else 0):
                if out[x] == 0:
                    misses[count, 0], misses[count, 1] = width * y + left + x, words[x] & _CODE
                    count += 1
    return count
