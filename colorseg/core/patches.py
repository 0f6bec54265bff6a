"""The training sample: small squares of the images, with enough margin to smooth them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from colorseg.core.arrays import Array, FloatImage, Floats, Mask, spread_out
from colorseg.core.local import taps

SIDE = 32
MARGIN = 12
CORE = np.s_[:, MARGIN:-MARGIN, MARGIN:-MARGIN]

Score = Callable[[Array], Array]  # colours (..., 3) to values that are positive on the object


@dataclass(frozen=True, eq=False)
class Patches:
    colours: FloatImage  # (n, SIDE + 2 MARGIN, SIDE + 2 MARGIN, 3), levels
    usable: Mask  # (n, SIDE, SIDE): on the image, valid, and within the limits
    marked: Mask  # (n, SIDE, SIDE): usable, and inside the ROI
    weight: Floats  # (n,): how many squares of the image each stands for
    step: float  # levels between two values that the files can hold

    @classmethod
    def blank(cls, count: int) -> "Patches":
        colours = np.zeros((count, SIDE + 2 * MARGIN, SIDE + 2 * MARGIN, 3), np.float32)
        usable, marked = np.zeros((2, count, SIDE, SIDE), bool)
        return cls(colours, usable, marked, np.zeros(count), 1.0)

    @property
    def floor(self) -> float:
        """The variance of quantisation."""
        return self.step**2 / 12

    @property
    def jitter(self) -> float:
        """The default methods' floor. JPEG rounds colour to bands, which are no classes."""
        return 2 * self.step**2

    def __getitem__(self, index: Any) -> "Patches":
        parts = self.colours[index], self.usable[index], self.marked[index], self.weight[index]
        return Patches(*parts, self.step)

    def points(self, where: Mask, most: int) -> tuple[Floats, Floats]:
        """Up to `most` colours (m, 3) of the pixels `where`, and how many each stands for."""
        found = np.flatnonzero(where)
        n, y, x = np.unravel_index(found[spread_out(len(found), most)], where.shape)
        weights = self.weight[n] * len(found) / max(len(n), 1)
        return self.colours[n, y + MARGIN, x + MARGIN].astype(np.float64), weights

    def across(self, score: Score, most: int = 256) -> tuple["Patches", Array]:
        """Up to `most` patches in which `score` has both signs, and their scores.

        It is judged on every fifth pixel, staggered so that no thin line slips through.
        """
        y, x = np.nonzero(np.add.outer(np.arange(SIDE), 2 * np.arange(SIDE)) % 5 == 0)
        inside, usable = score(self.colours[:, y + MARGIN, x + MARGIN]) > 0, self.usable[:, y, x]
        found = np.flatnonzero((inside & usable).any(axis=1) & (~inside & usable).any(axis=1))
        chosen = self[found[spread_out(len(found), most)]]
        return chosen, score(chosen.colours)


def smoothed(values: Array, sigma: float) -> Array:
    """The local mean of a value for each pixel of the patches, without the margins."""
    half = np.append(taps(sigma), np.float32(0))
    offsets = np.abs(np.arange(SIDE + 2 * MARGIN) - np.arange(MARGIN, MARGIN + SIDE)[:, None])
    kernel = half[np.minimum(offsets, len(half) - 1)]
    kernel /= kernel.sum(axis=1, keepdims=True)
    result: Array = kernel @ values.astype(np.float32, copy=False) @ kernel.T
    return result
