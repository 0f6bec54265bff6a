"""The isodata threshold of Ridler and Calvard, from a histogram that blocks can add up."""

import numpy as np

from colorseg.core.arrays import Array, FloatImage, Integers
from colorseg.core.jit.kernel import Kernel

_DROPPED_BITS = 15  # a bin is the top 17 bits of a float32: 0.4% wide at most, at any magnitude
_BINS = 1 << (32 - _DROPPED_BITS)


def histogram(values: FloatImage) -> Integers:
    counts = np.zeros(_BINS, np.int64)
    _count(values.ravel().view(np.uint32), counts)
    return counts


def isodata(counts: Integers) -> float | None:
    """The threshold half-way between the means of the values under and over it.

    It is iterated from the overall mean. None if all values are alike.
    """
    bins = np.flatnonzero(counts)
    centres = ((bins << _DROPPED_BITS) + (1 << _DROPPED_BITS - 1)).astype(np.uint32)
    finite = np.isfinite(centres.view(np.float32))
    values, weights = centres[finite].view(np.float32).astype(np.float64), counts[bins[finite]]
    if len(values) < 2:
        return None
    threshold, seen = float(np.average(values, weights=weights)), set()
    while threshold not in seen:
        seen.add(threshold)
        sides = values < threshold, values >= threshold
        threshold = sum(float(np.average(values[s], weights=weights[s])) for s in sides) / 2
    return threshold


@Kernel
def _count(bits: Array, counts: Integers) -> None:
    for value in bits:
        counts[value >> _DROPPED_BITS] += 1
