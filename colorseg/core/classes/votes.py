"""Smoothing by vote: each pixel votes for its class, and its neighbourhood's winner is its label.

A vote weighs the pixel's distance from the boundary, up to a cap, so that no glint or speck
outweighs its neighbours. All sums are whole numbers, so no result depends on the blocks.
"""

import functools

import numpy as np

from colorseg.core.arrays import Array, FloatImage
from colorseg.core.jit import Kernel, inline
from colorseg.core.local import taps

LEFT_OUT_CLASS = 31  # the highest class that a ballot can hold
CLEAR_SHARE = 0.4  # the cap, as a share of the median distance of the class nearest to a boundary
FULL_VOTE = 32  # the cap, in the units of a ballot's distance
_CLASS_BITS = 5
_TAPS_SUM = 512  # FULL_VOTE * _TAPS_SUM² is still exact in float32
_ROWS, _COLUMNS = 32, 256  # of the tiles in which votes are counted, within the cache
f32 = np.float32


def ballots(classes: Array, distances: Array, cap: float) -> Array:
    """Pack each class and its distance from the boundary into 16 bits that are not all zero."""
    steps = np.clip(np.rint(distances * (FULL_VOTE / cap)), 1, (1 << 16 - _CLASS_BITS) - 1)
    packed: Array = steps.astype(np.uint16) << _CLASS_BITS | classes.astype(np.uint16)
    return packed


def reach(sigma: float) -> int:
    """How many pixels away a vote still counts."""
    return len(_whole_taps(sigma)) - 1


def count_votes(cast: Array, sigma: float, offset: int = 0) -> tuple[Array, Array]:
    """Label a block of ballots, of which 0 abstains. Borders are mirrored.

    Returns:
        The winning classes as uint8, with 255 for LEFT_OUT_CLASS. Of equals, the lowest wins.
        As int16, `offset` plus each pixel's distance, negative if it voted for another class.
    """
    labels, scores = np.empty(cast.shape, np.uint8), np.empty(cast.shape, np.int16)
    _count(cast, _whole_taps(sigma), offset, labels, scores)
    return labels, scores


@functools.cache
def _whole_taps(sigma: float) -> FloatImage:
    whole = np.floor(taps(sigma) * _TAPS_SUM + 0.25)
    return np.asarray(whole[whole > 0], np.float32)


@inline
def _mirror(i: int, size: int) -> int:
    i %= 2 * size
    return i if i < size else 2 * size - 1 - i


@inline
def _gather(cast: Array, top: int, left: int, rows: int, columns: int, tile: Array) -> int:
    """Copy a window that may reach over the border. Returns a bit for each class in it."""
    height, width = cast.shape
    first, last = max(-left, 0), min(width - left, columns)
    present = np.uint32(0)
    for y in range(rows):
        source, target = cast[_mirror(top + y, height)], tile[y]
        inner_source, inner_target = source[left + first : left + last], target[first:last]
        for x in range(last - first):
            inner_target[x] = inner_source[x]
        for x in range(first):
            target[x] = source[_mirror(left + x, width)]
        for x in range(last, columns):
            target[x] = source[_mirror(left + x, width)]
        for x in range(columns):
            present = np.uint32(present | np.uint32(1 << (target[x] & LEFT_OUT_CLASS)))
    return int(present)


@inline
def _add_pair(total: FloatImage, a: FloatImage, b: FloatImage, weight: float, count: int) -> None:
    for x in range(count):
        total[x] += weight * (a[x] + b[x])


@Kernel
def _count(cast: Array, weights: FloatImage, offset: int, labels: Array, scores: Array) -> None:
    height, width = cast.shape
    r = len(weights) - 1
    tile = np.empty((_ROWS + 2 * r, _COLUMNS + 2 * r), np.uint16)
    votes, total = np.empty(_COLUMNS + 2 * r, f32), np.empty(_COLUMNS, f32)
    across = np.empty((_ROWS + 2 * r, _COLUMNS), f32)
    leads, winners = np.empty((_ROWS, _COLUMNS), f32), np.empty((_ROWS, _COLUMNS), np.uint8)
    for top in range(0, height, _ROWS):
        for left in range(0, width, _COLUMNS):
            rows, columns = min(_ROWS, height - top), min(_COLUMNS, width - left)
            present = _gather(cast, top - r, left - r, rows + 2 * r, columns + 2 * r, tile)
            lowest = 0
            while not present >> lowest & 1:
                lowest += 1
            leads[:], winners[:] = 0, lowest

            # Each other class's lead over the lowest one: a Gaussian across, and then down.
            for rival in range(lowest + 1, LEFT_OUT_CLASS + 1):
                if not present >> rival & 1:
                    continue
                for y in range(rows + 2 * r):
                    row, sums = tile[y], across[y]
                    for x in range(columns + 2 * r):
                        own = np.int16(row[x] & LEFT_OUT_CLASS)
                        vote = f32(min(np.int16(row[x] >> _CLASS_BITS), np.int16(FULL_VOTE)))
                        against = -vote if own == np.int16(lowest) else f32(0)
                        votes[x] = vote if own == np.int16(rival) else against
                    sums[:] = 0
                    for k in range(r + 1):
                        weight = weights[k] if k else weights[0] * f32(0.5)
                        _add_pair(sums, votes[r - k :], votes[r + k :], weight, columns)
                for y in range(rows):
                    total[:] = 0
                    for k in range(r + 1):
                        weight = weights[k] if k else weights[0] * f32(0.5)
                        _add_pair(total, across[y + r - k], across[y + r + k], weight, columns)
                    lead, winner = leads[y], winners[y]
                    for x in range(columns):
                        winner[x] = np.uint8(rival) if total[x] > lead[x] else winner[x]
                        lead[x] = max(total[x], lead[x])

            for y in range(rows):
                row, winner = tile[y + r, r:], winners[y]
                label, score = labels[top + y, left:], scores[top + y, left:]
                for x in range(columns):
                    distance = np.int16(row[x] >> _CLASS_BITS)
                    agrees = np.uint8(row[x] & LEFT_OUT_CLASS) == winner[x]
                    score[x] = offset + (distance if agrees else -distance)
                    label[x] = 255 if winner[x] == LEFT_OUT_CLASS else winner[x]
