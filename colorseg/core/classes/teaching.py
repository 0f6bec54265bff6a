"""The one learning step for answers, marks and labels: a ridge regression on top of the colours."""

import numpy as np

from colorseg.core.arrays import Array, Floats, Integers
from colorseg.core.classes.colours import COVARIANCE_FLOOR
from colorseg.core.classes.context import SCALES, Context, colour_terms
from colorseg.core.classes.mixture import softmax

RIDGE = 2.5  # the precision of the prior on the weight of each standardised term
SLIPS = 0.05  # the share of the examples that are taken to be given at random
_SPREAD = 0.6  # about that of the terms which are no colours
_NEWTON_STEPS, _LONGEST_STEP = 20, 6.0  # log odds
_OPPONENTS = np.array([[1, 1, 1], [1, -1, 0], [1, 1, -2]])  # brightness, and two axes of hue


def teach(
    prior: Array, roots: Array, around: Array, classes: Integers, weights: Floats, scene: Floats
) -> Context:
    """Learn what to add to the `prior` odds (classes, n). With no weight, that is nothing.

    Args:
        roots: The examples' colours (n, 3).
        around: Their smoothed channels (scales, channels, n).
        classes, weights: Their true classes, and as how many answers each counts.
        scene: Roots (m, 3) of the images, whose spread is the unit of colour.
    """
    own, count = colour_terms(prior, roots), len(prior) - 1
    terms = np.vstack([own, around.reshape(-1, len(roots))])
    basis, constant = np.eye(len(terms)) / _SPREAD, len(own) - 1
    spread = np.sqrt((scene @ _OPPONENTS.T).var(axis=0) + COVARIANCE_FLOOR)
    for start in (count, *(len(own) + around.shape[1] * np.arange(1, len(SCALES) + 1) - 4)):
        basis[start : start + 3, start : start + 3] = _OPPONENTS / spread[:, None]
    basis[:, constant] -= basis @ terms @ weights / weights.sum()
    basis[constant, constant] = RIDGE
    trust = weights.sum() / (weights.sum() + len(terms))  # a few cannot settle so many terms
    found = regress(basis @ terms, prior, classes, trust * weights) @ basis
    found = found[1:] - found[0]
    return Context(found[:, : len(own)], found[:, len(own) :].reshape(count, *around.shape[:2]))


def regress(terms: Floats, prior: Array, classes: Integers, weights: Floats) -> Floats:
    """Multinomial logistic regression with offsets, by Newton's method: (classes, terms).

    An example counts by the chance that it is no slip, so one wrong answer bends little. That
    begins half-way, as many answers that the prior contradicts are no slips.
    """
    count, truth = len(prior), classes == np.arange(len(prior))[:, None]
    found = np.zeros((count, len(terms)))
    for slips in SLIPS * (np.arange(_NEWTON_STEPS) >= _NEWTON_STEPS / 2):
        p = softmax(prior + found @ terms)
        meant = (1 - slips) * p[classes, np.arange(len(classes))]
        gradient = ((p - truth) * weights * meant / (meant + slips / count)) @ terms.T
        hessian = RIDGE * np.eye(found.size).reshape(*found.shape, *found.shape)
        scaled = (p[:, None] * terms * np.sqrt(weights)).reshape(found.size, -1)
        hessian -= (scaled @ scaled.T).reshape(hessian.shape)
        for c in range(count):
            hessian[c, :, c] += (terms * weights * p[c]) @ terms.T
        step = np.linalg.solve(hessian.reshape(found.size, -1), (gradient + RIDGE * found).ravel())
        step = step.reshape(found.shape)
        found -= step / max(np.abs(step @ terms).max() / _LONGEST_STEP, 1)
    return found
