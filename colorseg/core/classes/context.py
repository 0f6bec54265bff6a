"""A pixel's surroundings, and what they add to the log odds of its classes.

A plane is averaged over square cells. Each cell has a few channels, which are smoothed at a few
scales. A weighted sum of those is interpolated between the cells' centres. Cells are aligned to the
plane and every sum has a fixed order, so no result depends on the blocks.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from colorseg.core.arrays import Array, FloatImage, Floats, Pixels
from colorseg.core.classes.boundary import Boundary
from colorseg.core.classes.colours import DARK_LEVEL, ROOT_SCALE
from colorseg.core.classes.table import undoing
from colorseg.core.classes.votes import (
    CLASS_BITS,
    CLEAR_SHARE,
    FULL_VOTE,
    LEFT_OUT_CLASS,
    MOST_STEPS,
)
from colorseg.core.jit.kernel import Kernel
from colorseg.core.light.field import Light
from colorseg.core.local import local_mean, radius

CELL, LARGEST_CELL = 4, 16  # pixels
SCALES = (1.0, 2.0, 6.0)  # sigmas, in cells
CLEAR_ODDS = 2.0  # the log odds at which a pixel's vote is full
_ODDS_STEP = 0.25  # of the lead in a `pairing`, which has six bits
f32, u16 = np.float32, np.uint16  # a plain literal would turn a kernel's arithmetic into 64 bits

type Origin = tuple[int, int]
type _Places = tuple[Array, Array, Any]


@dataclass(frozen=True, eq=False)
class Context:
    """Weights for the log odds of each class but the background, whose own are left as they are."""

    own: Floats  # (classes, classes + 4): on `colour_terms`
    around: Floats  # (classes, scales, object classes + 4): on the smoothed `channels`
    cell: int = CELL

    @property
    def halo(self) -> int:
        return self.cell * (radius(SCALES[-1]) + 2)

    def colour_odds(self, prior: Array, roots: Array) -> Array:
        """The part (1 + classes, n) that a colour (n, 3) decides. See `prior_odds`."""
        added = np.einsum("ct,tn->cn", self.own, colour_terms(prior, roots))
        return np.vstack([prior[:1], prior[1:] + added])

    def fields(self, channels: FloatImage, origin: Origin, shape: tuple[int, ...]) -> FloatImage:
        """The part (classes, height, width) that the surroundings decide."""
        total, mixed = np.zeros((len(self.around), *channels.shape[1:]), f32), channels[0].copy()
        for field, weights in zip(total, self.around.astype(f32), strict=True):
            for sigma, of_scale in zip(SCALES, weights, strict=True):
                _mix(channels.reshape(len(channels), -1), of_scale, mixed.ravel())
                field += local_mean(mixed, sigma)
        return interpolated(total, self.cell, (origin[0] % self.cell, origin[1] % self.cell), shape)


def prior_odds(boundary: Boundary, cap: float, roots: Array) -> Array:
    """asinh(dp / the median dp) of each class, for colours (n, 3): the odds before any teaching."""
    distances = np.array([boundary.distance(roots, c) for c in range(boundary.count)])
    return np.asarray(np.arcsinh(distances * (CLEAR_SHARE / cap)))


def colour_terms(prior: Array, roots: Array) -> Array:
    return np.vstack([prior[1:], roots.T, np.ones(len(roots))])


def channels(
    pixels: Pixels, light: Light, origin: Origin, cell: int, classes: int,
    ballots_of: Callable[[Pixels], Array], ground: Floats,
) -> FloatImage:  # fmt: skip
    """For each cell that a block touches: a score for each object class, its roots, its roughness.

    The scores follow from the ballot of the cell's colour. What is not valid or is left out counts
    as the plain background, whose levels are `ground`.
    """
    values = pixels.values
    if pixels.valid is not None:
        values = np.where(pixels.valid[..., None], values, (ground / pixels.scale).astype(f32))
    top, left = (start % cell for start in origin)
    shape = -(-(top + pixels.shape[0]) // cell), -(-(left + pixels.shape[1]) // cell)
    levels, found = np.empty((*shape, 3), f32), np.empty((classes + 4, *shape), f32)
    work = np.empty((2, 3 * pixels.shape[1]), f32)
    _pool(values.ravel(), *undoing(pixels, light, origin), cell, top, left, work, levels, found[-1])
    cast = ballots_of(Pixels(levels))
    _fill(cast.ravel(), levels.ravel(), ground.astype(f32), found.reshape(len(found), -1))
    np.tanh(found[:classes], out=found[:classes])
    np.log1p(found[-1], out=found[-1])
    return found


def interpolated(lattice: FloatImage, cell: int, corner: Origin, shape: tuple[int, ...]) -> Array:
    """Bilinear, for a window whose `corner` counts in pixels from that of the lattice (k, h, w)."""
    out = np.empty((len(lattice), *shape), f32)
    places = [
        np.clip((start + 0.5 + np.arange(size)) / cell - 0.5, 0, cells - 1)
        for start, size, cells in zip(corner, shape, lattice.shape[1:], strict=True)
    ]
    rows, columns = (
        (p.astype(np.uint32), np.ceil(p).astype(np.uint32), f32(p % 1)) for p in places
    )
    for plane, result in zip(lattice, out, strict=True):
        _interpolate(plane, rows, columns, np.empty((2, shape[1]), f32), result)
    return out


def pairing(odds: Array, is_foreign: Array) -> Array:
    """Each colour's two likeliest classes and the lead of the first, in 16 bits that are not 0."""
    order = np.argsort(-odds, axis=0, kind="stable")[:2]
    lead = -np.diff(np.take_along_axis(odds, order, 0), axis=0)[0]
    steps = np.rint(lead / _ODDS_STEP).clip(max=(1 << 16 - 2 * CLASS_BITS) - 1).astype(np.int64)
    first, second = np.where(is_foreign, LEFT_OUT_CLASS, order)
    steps[is_foreign] = CLEAR_ODDS / _ODDS_STEP
    return np.asarray((steps << CLASS_BITS | second) << CLASS_BITS | first, u16)


def decide(pairs: Array, fields: FloatImage, objects: int) -> Array:
    """Turn pairings into `votes.ballots`: the surroundings choose between the two classes."""
    _decide(pairs, fields, objects, np.empty(pairs.shape[1], f32))
    return pairs


@Kernel
def _pool(
    values: Array, down: FloatImage, across: FloatImage, cell: int, top: int, left: int,
    work: FloatImage, levels: FloatImage, variance: FloatImage,
) -> None:  # fmt: skip
    """The mean of each cell, and the variance of its green, with the light undone."""
    sums, squares, width = work[0], work[1], len(across) // 3
    for row in range(len(levels)):
        first, last = max(row * cell - top, 0), min((row + 1) * cell - top, len(down))
        for i in range(3 * width):
            sums[i] = squares[i] = 0
        for y in range(first, last):
            line, factor = values[3 * width * y :], down[y]
            for i in range(3 * width):
                level = f32(line[i]) * across[i] * factor
                sums[i] += level
                squares[i] += level * level
        for column in range(levels.shape[1]):
            start, stop = max(column * cell - left, 0), min((column + 1) * cell - left, width)
            red = green = blue = square = f32(0)
            for x in range(np.uint64(start), np.uint64(stop)):
                place = np.uint64(3) * x
                red += sums[place]
                green += sums[place + np.uint64(1)]
                blue += sums[place + np.uint64(2)]
                square += squares[place + np.uint64(1)]
            share = f32(1) / f32((last - first) * (stop - start))
            levels[row, column, 0], levels[row, column, 2] = red * share, blue * share
            levels[row, column, 1] = green * share
            variance[row, column] = square * share - (green * share) ** 2


@Kernel
def _fill(cast: Array, levels: FloatImage, ground: FloatImage, out: FloatImage) -> None:
    """The channels before their tanh and logarithm. The last row holds the variance at first."""
    classes = len(out) - 4
    for k in range(classes):
        score = out[k]
        for i in range(len(cast)):
            distance = f32(cast[i] >> CLASS_BITS) * f32(CLEAR_SHARE / FULL_VOTE)
            score[i] = distance if cast[i] & LEFT_OUT_CLASS == k + 1 else -distance
    for k in range(3):
        root, plain = out[classes + k], ground[k]
        for i in range(len(cast)):
            level = plain if cast[i] & LEFT_OUT_CLASS == LEFT_OUT_CLASS else levels[3 * i + k]
            root[i] = f32(ROOT_SCALE) * np.sqrt(min(max(level, f32(0)), f32(255)) + f32(DARK_LEVEL))
    green, rough = out[classes + 1], out[classes + 3]
    for i in range(len(cast)):  # the deviation, in units of roots
        rough[i] = np.sqrt(max(rough[i], f32(0))) * f32(ROOT_SCALE**2 / 2) / green[i]


@Kernel
def _mix(channels: FloatImage, weights: FloatImage, out: FloatImage) -> None:
    for k in range(len(weights)):
        channel, weight = channels[k], weights[k]
        for i in range(len(out)):
            out[i] = weight * channel[i] + (out[i] if k else f32(0))


@Kernel
def _interpolate(
    lattice: FloatImage, rows: _Places, columns: _Places, work: FloatImage, out: FloatImage
) -> None:
    """Rows and columns have the cell before, the cell after, and the share of the way to that."""
    (tops, _, downs), (lefts, rights, shares), done = rows, columns, -1
    for y in range(len(out)):
        for row in range(max(done + 1, tops[y]), tops[y] + 2):
            cells, line, done = lattice[min(row, len(lattice) - 1)], work[row % 2], row
            for x in range(len(line)):
                line[x] = cells[lefts[x]] + shares[x] * (cells[rights[x]] - cells[lefts[x]])
        above, below, share, result = work[tops[y] % 2], work[(tops[y] + 1) % 2], downs[y], out[y]
        for x in range(len(result)):
            result[x] = above[x] + share * (below[x] - above[x])


@Kernel
def _decide(pairs: Array, fields: FloatImage, objects: int, lead: FloatImage) -> None:
    for y in range(len(pairs)):
        row = pairs[y]
        for x in range(len(row)):
            lead[x] = f32(u16(row[x] >> 2 * CLASS_BITS)) * f32(_ODDS_STEP)
        for k in range(len(fields)):
            field, label = fields[k, y], u16(k + 1)
            for x in range(len(row)):
                gain = field[x] if u16(row[x] & LEFT_OUT_CLASS) == label else f32(0)
                loss = field[x] if u16(row[x] >> CLASS_BITS & LEFT_OUT_CLASS) == label else f32(0)
                lead[x] += gain - loss
        for x in range(len(row)):
            winner = u16((row[x] if lead[x] >= 0 else row[x] >> CLASS_BITS) & LEFT_OUT_CLASS)
            steps = min(max(abs(lead[x]) * f32(FULL_VOTE / CLEAR_ODDS), f32(1)), f32(MOST_STEPS))
            winner = u16(LEFT_OUT_CLASS) if winner > u16(objects) else winner
            row[x] = u16(np.int32(steps) << CLASS_BITS) | winner
