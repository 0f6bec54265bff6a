"""Harder scenes, drawn by chance: blurred and uneven materials, with a few small boxes on them."""

import numpy as np
from scipy import ndimage

from tests.painting import SIDE, paint


def specimen(seed):
    """A picture, the mask of one of its materials, and the boxes that a user might draw."""
    rng = np.random.default_rng(seed)

    def field(sigma):
        values = ndimage.gaussian_filter(rng.standard_normal((SIDE, SIDE)), sigma, mode="wrap")
        return values / values.std()

    labels, count = np.zeros((SIDE, SIDE), int), rng.integers(1, 6)
    for k in range(1, count + 1):
        values = field(rng.uniform(3, 8))
        labels[values > np.quantile(values, 1 - rng.choice([0.02, 0.1, 0.25, 0.6]))] = k
    densities = rng.uniform(0.1, 1, (count + 1, 3)) * rng.uniform(0.15, 0.8, (count + 1, 1))
    densities[0] *= 0.2
    amount = np.exp(rng.choice([0.03, 0.12, 0.25]) * field(rng.choice([2, 12])))
    levels = 240 * 10 ** -(densities[labels] * amount[..., None])
    blur, noise = rng.choice([0, 0.8, 1.5]), rng.choice([2, 5, 10])
    picture = paint(ndimage.gaussian_filter(levels, (blur, blur, 0)), seed=seed, noise=noise)
    truth = labels >= count - (count > 2 and rng.random() < 0.3)

    def boxes(where, most):
        inner = np.argwhere(ndimage.binary_erosion(where, np.ones((7, 7))))
        return [(x - 2, y - 2, 5, 5) for y, x in rng.permutation(inner)[:most].tolist()] or None

    marks = {"object": boxes(truth, rng.choice([1, 3, 6]))}
    return picture, truth, marks | {"background": boxes(~truth, rng.choice([0, 0, 3, 8]))}
