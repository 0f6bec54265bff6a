"""Whole objects, and small images of them.

An image for each object would cost more in Python than in arithmetic. So objects of about one
height are laid side by side, in strips.
"""

import threading
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass

import numpy as np

from colorseg.core.arrays import Integers, Mask
from colorseg.core.objects import runs as rl
from colorseg.core.objects.components import Components
from colorseg.core.objects.runs import Runs

LARGEST_BOX = 25_000_000  # pixels in the bounding box of an object that can be held in memory
_STRIP_PIXELS = 1 << 18
_one_large_strip = threading.Lock()  # so that memory does not grow with the threads


def fits_in_memory(components: Components) -> Mask:
    height = (components["bottom"] - components["top"]).astype(np.int64)
    fits: Mask = height * (components["right"] - components["left"]) <= LARGEST_BOX
    return fits


@dataclass(frozen=True)
class Strip:
    """Objects side by side, each with a margin of background all around."""

    shape: tuple[int, int]
    objects: Integers  # their indices in the `Shapes`
    lefts: Integers  # the column at which each object's box begins
    dy: Integers  # added to a place in the strip, these give the place in the image
    dx: Integers
    runs: Runs  # in the strip, object after object; `object` is an index into `objects`

    def mask(self) -> Mask:
        return rl.paint(self.runs, np.ones(len(self.runs), bool), 0, self.shape)

    def owners(self, xs: Integers) -> Integers:
        """For columns of the strip, the index into `objects` of the object that lies there."""
        return np.searchsorted(self.lefts, xs, "right") - 1


@dataclass(frozen=True)
class Shapes:
    """Whole objects with their runs. An object that is too large to hold has no runs."""

    objects: Components
    runs: Runs  # object after object, each in raster order
    bounds: Integers  # object k has runs[bounds[k] : bounds[k + 1]]

    @property
    def is_held(self) -> Mask:
        """Which objects have their runs."""
        return np.diff(self.bounds) > 0

    def strips(self, margin: int, chosen: Mask | None = None) -> Iterator[Strip]:
        """Every object that has runs, or those of them that are `chosen`, in some strip."""
        indices = np.flatnonzero(self.is_held if chosen is None else self.is_held & chosen)
        heights = (self.objects["bottom"] - self.objects["top"]).astype(np.int64) + 2 * margin
        widths = (self.objects["right"] - self.objects["left"]).astype(np.int64) + 2 * margin
        height_class = (2 * np.log2(heights[indices])).astype(int)
        for similar in (indices[height_class == c] for c in np.unique(height_class)):
            numbers = np.cumsum(widths[similar]) * heights[similar].max() // _STRIP_PIXELS
            for group in np.split(similar, np.flatnonzero(np.diff(numbers)) + 1):
                strip = self._strip(group, int(heights[group].max()), widths[group], margin)
                is_large = strip.shape[0] * strip.shape[1] > 8 * _STRIP_PIXELS
                with _one_large_strip if is_large else nullcontext():
                    yield strip

    def _strip(self, group: Integers, height: int, widths: Integers, margin: int) -> Strip:
        lefts = margin + np.cumsum(widths) - widths
        dy, dx = self.objects["top"][group] - np.int64(margin), self.objects["left"][group] - lefts
        counts = self.bounds[group + 1] - self.bounds[group]
        runs = self.runs.take(rl.pixel_indices(self.bounds[group], counts))
        runs["object"] = owners = np.repeat(np.arange(len(group)), counts)
        rl.shift(runs, -dy[owners], -dx[owners])
        return Strip((height, int(widths.sum())), group, lefts, dy, dx, runs)
