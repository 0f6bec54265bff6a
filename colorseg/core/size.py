"""The typical size of the objects in a mask. NumPy only, as `fit` starts no compiler."""

from collections.abc import Iterable

import numpy as np

from colorseg.core.arrays import Array, Floats, Mask

_THICKEST = 24  # pixels of radius; a mask with thicker objects is subsampled first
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
    if not mask.any():
        return np.empty(0)
    thickness = np.minimum(_row_distances(mask), _row_distances(mask.T).T)[mask]
    step = max(int(np.quantile(thickness, 0.9)) // _THICKEST, 1)
    squared = np.pad(_squared_distances(mask[step // 2 :: step, step // 2 :: step]), 1)
    highest = np.maximum(np.maximum(squared[:-2], squared[1:-1]), squared[2:])
    highest = np.maximum(np.maximum(highest[:, :-2], highest[:, 1:-1]), highest[:, 2:])
    ys, xs = np.nonzero((squared[1:-1, 1:-1] == highest) & (highest > 0))
    order = np.argsort(-highest[ys, xs], kind="stable")[:_MOST_PEAKS]
    covered, radii = np.zeros(highest.shape, bool), []
    for y, x in zip(ys[order].tolist(), xs[order].tolist(), strict=True):
        if not covered[y, x]:
            radii.append(radius := float(highest[y, x]) ** 0.5)
            reach = int(radius)  # the square around the disc is near enough
            covered[max(y - reach, 0) : y + reach + 1, max(x - reach, 0) : x + reach + 1] = True
    return np.multiply(step, radii, dtype=np.float64)


def _row_distances(mask: Mask) -> Array:
    """From each pixel to the nearest background in its row. Outside the image is background."""
    x = np.arange(mask.shape[1], dtype=np.int32)
    before = np.maximum.accumulate(np.where(mask, -1, x), axis=1)
    after = np.minimum.accumulate(np.where(mask, len(x), x)[:, ::-1], axis=1)[:, ::-1]
    distances: Array = np.minimum(x - before, after - x)
    return distances


def _squared_distances(mask: Mask) -> Array:
    """The exact Euclidean distance transform, squared: min over k of row_distance(y + k)² + k²."""
    along = np.pad(np.minimum(_row_distances(mask), 1 << 15) ** 2, ((1, 1), (0, 0)))
    squared, k = along.copy(), 1
    while k * k < squared.max():
        np.minimum(squared[k:], along[:-k] + k * k, out=squared[k:])
        np.minimum(squared[:-k], along[k:] + k * k, out=squared[:-k])
        k += 1
    return squared[1:-1]
