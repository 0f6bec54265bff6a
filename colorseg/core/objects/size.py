"""The typical size of the objects in a mask."""

from collections.abc import Iterable

import numpy as np

from colorseg.core.arrays import Floats, Mask
from colorseg.core.objects.runs import encode
from colorseg.core.objects.watershed import distances

_MOST_PEAKS = 20_000  # of a mask; the smallest ones beyond that weigh next to nothing
_ROUNDNESS = 1.1  # objects are no perfect discs, so the disc inside one is a tenth narrower


def inscribed_radii(masks: Iterable[Mask]) -> Floats:
    """The radii of the largest discs that fit into the objects of boolean images.

    Objects that touch have one each, and a thread has a row of them.
    """
    return np.concatenate([np.empty(0), *map(_inscribed_radii, masks)])


def diameter_at(radii: Floats, quantile: float) -> float | None:
    """The diameter of objects, or the width of threads, at a quantile of their discs' total area.

    So specks hardly count. None if there are no objects.

    >>> y, x = np.mgrid[:60, :60]
    >>> round(diameter_at(inscribed_radii([np.hypot(y - 30, x - 30) < 10]), 0.5))
    22
    """
    if not len(radii):
        return None
    radius = np.quantile(radii, quantile, weights=radii**2, method="inverted_cdf")
    return 2 * _ROUNDNESS * float(radius)


def _inscribed_radii(mask: Mask) -> Floats:
    """The peaks of the distance transform, but for those inside the disc of a higher peak."""
    mask = np.pad(mask, 1)  # outside the image is background
    depth = distances(encode(mask.view(np.uint8), 0), mask.shape, max(mask.shape))
    highest = np.maximum(np.maximum(depth[:-2], depth[1:-1]), depth[2:])
    highest = np.maximum(np.maximum(highest[:, :-2], highest[:, 1:-1]), highest[:, 2:])
    ys, xs = np.nonzero((depth[1:-1, 1:-1] == highest) & (highest > 0))
    order = np.argsort(-highest[ys, xs], kind="stable")[:_MOST_PEAKS]
    covered, radii = np.zeros(highest.shape, bool), []
    for y, x in zip(ys[order].tolist(), xs[order].tolist(), strict=True):
        if not covered[y, x]:
            radii.append(radius := float(highest[y, x]))
            reach = int(radius)  # the square around the disc is near enough
            covered[max(y - reach, 0) : y + reach + 1, max(x - reach, 0) : x + reach + 1] = True
    return np.array(radii, float)
