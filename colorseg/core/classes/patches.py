"""The training sample: small squares of the images, with enough margin to smooth them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from colorseg.core.arrays import Array, FloatImage, Floats, Integers, Mask, spread_out
from colorseg.core.classes.colours import ColourSample, favour_rare_colours

SIDE = 32
MARGIN = 12

# Where a square lies: the index of its image and plane, its first row and column, and the index
# of the box or shape that it was drawn for.
PLACE = np.dtype([(name, np.int64) for name in ("image", "plane", "top", "left", "mark")])

_ADJACENT = np.array([(y, x) for y in range(-2, 3) for x in range(-2, 3) if 0 < y * y + x * x <= 5])
_NEARBY = np.array([(5, 2), (-2, 5), (-5, -2), (2, -5)])
_CROSS = np.array([(0, 0), (0, 1), (1, 0), (0, -1), (-1, 0)])  # averaged, at each of those
_SMOOTHED = 128  # squares are enough to judge smoothed masks by
_CANDIDATES = 8  # times as many pixels are looked at as are kept, to find the rare colours


@dataclass(frozen=True, eq=False)
class Patches:
    colours: FloatImage  # (n, SIDE + 2 MARGIN, SIDE + 2 MARGIN, 3), levels
    usable: Mask  # (n, SIDE, SIDE): on the image, valid, and within the limits
    marked: Mask  # (n, SIDE, SIDE): usable, and inside the ROI that the square was drawn for
    kinds: Array  # (n, SIDE, SIDE) uint32: bit k is set where usable and inside an ROI of kind k
    weight: Floats  # (n,): how many squares of the image each stands for
    place: Array  # (n,) of PLACE

    @classmethod
    def blank(cls, count: int) -> Patches:
        colours = np.zeros((count, SIDE + 2 * MARGIN, SIDE + 2 * MARGIN, 3), np.float32)
        usable, marked = np.zeros((2, count, SIDE, SIDE), bool)
        kinds = np.zeros(usable.shape, np.uint32)
        return cls(colours, usable, marked, kinds, np.zeros(count), np.zeros(count, PLACE))

    @classmethod
    def joined(cls, parts: Sequence[Patches]) -> Patches:
        if len(parts) == 1:
            return parts[0]
        return cls(*map(np.concatenate, zip(*(vars(p).values() for p in parts), strict=True)))

    def __len__(self) -> int:
        return len(self.weight)

    def __getitem__(self, index: Any) -> Patches:
        return Patches(*(values[index] for values in vars(self).values()))

    def points(self, where: Mask, most: int) -> tuple[Floats, Floats]:
        """Up to `most` colours (m, 3) of the pixels `where`, and how many each stands for."""
        (n, y, x), weights = self._choose(where, most)
        return self.colours[n, y, x].astype(np.float64), weights

    def sample(self, where: Mask, most: int, *, by_area: bool = False) -> ColourSample:
        """About `most` of the pixels `where`, with their surroundings.

        With `by_area` a large image weighs more than a small one; else each square weighs the same.
        """
        places, weights = self._choose(where, _CANDIDATES * most)
        weights = weights if by_area else np.ones(len(weights))
        chosen, weights = favour_rare_colours(self.colours[tuple(places)], weights, most)
        size = SIDE + 2 * MARGIN
        centres = np.ravel_multi_index(tuple(places[:, chosen]), self.colours.shape[:3])

        def at(offsets: Integers) -> Array:
            index = np.add.outer(centres, offsets @ [size, 1])
            return np.asarray(self.colours.reshape(-1, 3).take(index, axis=0))

        nearby = sum(at(_NEARBY + step) for step in _CROSS) / np.float32(len(_CROSS))
        return ColourSample.of(at(_CROSS[0]), at(_ADJACENT), np.asarray(nearby), weights)

    def _choose(self, where: Mask, most: int) -> tuple[Integers, Floats]:
        found = np.flatnonzero(where)
        n, y, x = np.unravel_index(found[spread_out(len(found), most)], where.shape)
        return np.array([n, y + MARGIN, x + MARGIN]), self.weight[n] * len(found) / max(len(n), 1)

    def some(self) -> Patches:
        """A few of the squares that have usable pixels, weighted to stand for all."""
        used = np.flatnonzero(self.usable.any(axis=(1, 2)))
        chosen = self[used[spread_out(len(used), _SMOOTHED)]]
        return replace(chosen, weight=chosen.weight * len(used) / max(len(chosen), 1))


def without_margins(squares: Array) -> Array:
    return squares[:, MARGIN:-MARGIN, MARGIN:-MARGIN]
