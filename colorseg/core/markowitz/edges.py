"""Colour edges: section 4.1.2 of the second paper."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from colorseg.core.arrays import Array, FloatImage, Floats, Integers, Pixels
from colorseg.core.jit.kernel import Kernel
from colorseg.core.local import local_mean, radius
from colorseg.core.markowitz.planes import NAMES, fused

_CREST = 0.8  # of the steepest gradient near by: marks the two or three pixels on a transition


def _side_distance(sigma: float) -> int:
    return int(3 * sigma + 0.5) or 1


def halo(sigma: float) -> int:
    return radius(sigma) + max(_side_distance(sigma), 3)


@dataclass(frozen=True, eq=False)
class Edges:
    """The pixels on the crest of the colour gradient."""

    y: Integers
    x: Integers
    strength: Array  # (n,): the length of the RGB gradient
    step: Array  # (n,): the distance between the two neighbours
    neighbours: Array  # (2, n, 3): the colours next to the pixel, across the edge
    sides: Array  # (2, n, 3): the colours further out

    @classmethod
    def find(cls, levels: FloatImage, sigma: float, least: float) -> Edges:
        """The edges of an image (3, h, w) whose strength is over `least`."""
        red, green, blue = (local_mean(channel, sigma) for channel in levels)
        strength = np.empty(red.shape, np.float32)
        _strength(red, green, blue, strength)
        y, x = np.divmod(np.flatnonzero(strength > least), len(strength[0]))
        colours, steps = np.empty((len(y), 4, 3), np.float32), np.empty(len(y), np.float32)
        count = _crests(red, green, blue, strength, _side_distance(sigma), y, x, colours, steps)
        y, x, colours = y[:count], x[:count], colours[:count].swapaxes(0, 1)
        return cls(y, x, strength[y, x], steps[:count], colours[:2], colours[2:])

    def gradients(self) -> Iterator[Array]:
        """Each plane's gradient (n,) across the edge, unsigned."""
        pixels = Pixels.of(self.neighbours)
        for unit in np.eye(len(NAMES)):
            ahead, behind = fused(pixels, unit)
            yield np.abs(ahead - behind) / self.step

    def __getitem__(self, keep: Any) -> Edges:
        parts = self.y[keep], self.x[keep], self.strength[keep], self.step[keep]
        return Edges(*parts, self.neighbours[:, keep], self.sides[:, keep])

    def signatures(self) -> tuple[Array, Array]:
        """What the strength of the light does not change: contrast and hue, each (3, n).

        The contrast of a channel, (a − b) / (a + b), changes its sign with the order of the sides.
        """
        a, b = np.ascontiguousarray(self.sides.mT)
        total = (a + b).sum(axis=0) + 1e-9
        return (a - b) / (a + b + total / 30), (a + b) / total


@dataclass(frozen=True, eq=False)
class Transition:
    """The two colours that meet at one kind of edge, and how far they may stray."""

    contrast: Floats  # (3,)
    hue: Floats  # (3,)
    tolerance: Floats  # (6,): a standard deviation for each of the above

    @classmethod
    def fit(cls, edges: Edges) -> Transition:
        """Medians, so that a corner of another edge in the ROI does no harm."""
        contrast, hue = (part.T.astype(float) for part in edges.signatures())
        axis = np.linalg.eigh(contrast.T @ contrast)[1][:, -1]
        values = np.hstack([contrast * np.sign(contrast @ axis)[:, None], hue])
        centre = np.median(values, axis=0)
        seen = 1.48 * np.median(np.abs(values - centre), axis=0)
        other_light = np.repeat([0.015 + 0.04 * np.linalg.norm(centre[:3]), 0.03], 3)
        return cls(centre[:3], centre[3:], np.hypot(seen, other_light))

    def mismatch(self, edges: Edges) -> Array:
        """χ² of each edge against this transition, with its sides in the order that fits."""
        contrast, hue = edges.signatures()
        centre, weight = np.append(self.contrast, self.hue).tolist(), (self.tolerance**-2).tolist()
        ways = [
            sum(weight[k] * (s * contrast[k] - centre[k]) ** 2 for k in range(3)) for s in (1, -1)
        ]
        chi2: Array = np.minimum(ways[0], ways[1])
        return chi2 + sum(weight[3 + k] * (hue[k] - centre[3 + k]) ** 2 for k in range(3))


def _clamped(plane: FloatImage, y: int, x: int) -> Any:
    return plane[min(max(y, 0), plane.shape[0] - 1), min(max(x, 0), plane.shape[1] - 1)]


@Kernel
def _strength(red: FloatImage, green: FloatImage, blue: FloatImage, out: FloatImage) -> None:
    height, width = out.shape
    for y in range(height):
        row = out[y]
        for x in range(width):
            row[x] = 0
        for plane in (red, green, blue):
            above, here, below = plane[max(y - 1, 0)], plane[y], plane[min(y + 1, height - 1)]
            for x in range(width):
                row[x] += (below[x] - above[x]) * (below[x] - above[x])
            inner, right = row[1:], here[2:]
            for x in range(width - 2):
                inner[x] += (right[x] - here[x]) * (right[x] - here[x])
        for x in range(width):
            row[x] = np.float32(0.5) * np.sqrt(row[x])


@Kernel
def _crests(
    red: FloatImage, green: FloatImage, blue: FloatImage, strength: FloatImage, far: int,
    ys: Integers, xs: Integers, colours: FloatImage, steps: FloatImage,
) -> int:  # fmt: skip
    """Move the pixels on a crest to the front, with their neighbours and sides; count them."""
    count = 0
    for i in range(len(ys)):
        y, x, yy, xx, xy = ys[i], xs[i], 0.0, 0.0, 0.0
        for plane in (red, green, blue):
            dy = _clamped(plane, y + 1, x) - _clamped(plane, y - 1, x)
            dx = _clamped(plane, y, x + 1) - _clamped(plane, y, x - 1)
            yy, xx, xy = yy + dy * dy, xx + dx * dx, xy + dx * dy
        # The direction in which the colour changes most: the structure tensor's main axis.
        cosine = (xx - yy) / (np.sqrt((xx - yy) ** 2 + 4 * xy * xy) + 1e-30)
        ny, nx = np.copysign(np.sqrt(abs(1 - cosine) / 2), xy), np.sqrt(abs(1 + cosine) / 2)
        steepest = 0.0
        for distance in (1, -1, 2, -2):
            oy, ox = int(np.rint(distance * ny)), int(np.rint(distance * nx))
            steepest = max(steepest, _clamped(strength, y + oy, x + ox))
        if strength[y, x] < _CREST * steepest:
            continue
        for k, distance in enumerate((1, -1, far, -far)):
            oy, ox = int(np.rint(distance * ny)), int(np.rint(distance * nx))
            for channel in range(3):
                plane = (red, green, blue)[channel]
                colours[count, k, channel] = _clamped(plane, y + oy, x + ox)
        ys[count], xs[count] = y, x
        steps[count] = 2 * np.sqrt(np.rint(ny) ** 2 + np.rint(nx) ** 2)
        count += 1
    return count
