"""K-means without chance: every centre comes from splitting the widest cluster."""

import numpy as np

from colorseg.core.arrays import Floats, Integers

_LLOYD_STEPS = 4


def kmeans(points: Floats, count: int, weights: Floats | None = None) -> Floats:
    """Up to `count` centres (k, d) of `points` (n, d): fewer if fewer points differ."""
    return kmeans_path(points, count, weights)[-1]


def kmeans_path(points: Floats, count: int, weights: Floats | None = None) -> list[Floats]:
    """The centres for 1, 2, ... up to `count` clusters."""
    weights = np.ones(len(points)) if weights is None else weights
    centres = np.average(points, axis=0, weights=weights)[None]
    path = [centres]
    for _ in range(count - 1):
        cluster = nearest(points, centres)
        offsets = points - centres[cluster]
        scatter = np.bincount(cluster, weights * (offsets**2).sum(axis=1))
        if scatter.max() <= 1e-12 * weights.sum():
            break
        widest = scatter.argmax()
        own, own_weights = offsets[cluster == widest], weights[cluster == widest]
        variances, axes = np.linalg.eigh((own.T * own_weights) @ own / own_weights.sum())
        step = axes[:, -1] * np.sqrt(variances[-1]) * np.sign(axes[:, -1].sum() or 1) / 2
        centres = np.vstack([centres, centres[widest] + step])
        centres[widest] -= step
        for _ in range(_LLOYD_STEPS):
            members = (nearest(points, centres) == np.arange(len(centres))[:, None]) * weights
            members = members[members.any(axis=1)]
            centres = members @ points / members.sum(axis=1, keepdims=True)
        path.append(centres)
    return path


def nearest(points: Floats, centres: Floats) -> Integers:
    """The index of each point's nearest centre."""
    index: Integers = (points @ centres.T - (centres**2).sum(axis=1) / 2).argmax(axis=1)
    return index
