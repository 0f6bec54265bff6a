"""Place a boundary, and choose how much to smooth, so that the mask fits the training sample."""

import numpy as np

from colorseg.core.arrays import Array, Floats, Mask
from colorseg.core.bayes.gaussian import Mixture
from colorseg.core.patches import CORE, Patches, Score, smoothed

_SIGMAS = (0.0, 0.7, 1.0, 1.5, 2.0, 3.0, 4.0)
DEFAULT_SIGMA = 1.5
CLEAR = 4.0  # a separation at which two classes have a valley between them


def best_threshold(score: Array, truth: Mask, weights: Array) -> tuple[float, float]:
    """The middle of the thresholds whose Dice is within 0.003 of the best, and the best Dice.

    The top of the curve is flat, so its very highest point would be a matter of chance.
    """
    order = np.argsort(-score, kind="stable")
    score, weights, truth = score[order], weights[order], truth[order]
    overlap = np.cumsum(weights * truth)
    dices = (2 * overlap / (np.cumsum(weights) + overlap[-1]))[:-1] * (np.diff(score) < 0)
    good = np.flatnonzero(dices >= dices.max() - 0.003)
    return float(score[good[0]] + score[good[-1] + 1]) / 2, float(dices.max())


def from_labels(x: Floats, labels: Mask, weights: Floats, floor: float) -> Mixture:
    """Fit labelled colours, and move the boundary to the best Dice through the priors.

    A plane carries over to new images better, so a curved boundary must gain 0.01.
    """
    curved = Mixture.fit(x, floor, labels, weights)
    results = []
    for mixture, handicap in ((curved.pooled(), 0.0), (curved, 0.01)):
        threshold, score = best_threshold(mixture.log_odds(x), labels, weights)
        results.append((score - handicap, mixture.with_odds(mixture.prior_odds() - threshold)))
    return max(results, key=lambda result: result[0])[1]


def vote_cap(distances: Array) -> float | None:
    """The most that a pixel weighs in the smoothing: 0.4 of the nearer class's median distance."""
    sides = [side for side in (distances[distances > 0], distances[distances < 0]) if len(side)]
    return 0.4 * min(abs(float(np.median(side))) for side in sides) if sides else None


def sigma_from_labels(groups: list[Patches], vote: Score, smooth: bool) -> tuple[float, float]:
    """The least smoothing within 0.0005 of the best Dice, or none, and its Dice."""
    sigmas = _SIGMAS if smooth else _SIGMAS[:1]
    overlap, total = np.zeros((2, len(sigmas)))
    for part in (g[i : i + 128] for g in groups for i in range(0, len(g.weight), 128)):
        votes = vote(part.colours)
        found = np.array([(smoothed(votes, sigma) > 0) & part.usable for sigma in sigmas])
        overlap += (found & part.marked).sum(axis=(2, 3)) @ part.weight
        total += (found.sum(axis=(2, 3)) + part.marked.sum(axis=(1, 2))) @ part.weight
    dices = 2 * overlap / total
    best = np.flatnonzero(dices >= dices.max() - 0.0005)[0]
    return sigmas[best], float(dices[best])


def gentle_sigma(patches: Patches, votes: Array, clear: float, separation: float) -> float:
    """The default smoothing, or less if that would wipe out thin parts of either class.

    At most a tenth of the pixels that are `clear` of the boundary may change sides. Where the
    classes overlap, those are as likely noise as threads.
    """
    if separation < CLEAR:
        return DEFAULT_SIGMA
    sides = [(sign, (sign * votes[CORE] >= clear) & patches.usable) for sign in (1, -1)]
    for sigma in reversed(_SIGMAS[1 : _SIGMAS.index(DEFAULT_SIGMA) + 1]):
        result = smoothed(votes, sigma)
        if all((sign * result[side] <= 0).sum() <= 0.1 * side.sum() for sign, side in sides):
            return sigma
    return 0.0
