"""The ways in which unlabelled colours fall into two classes."""

from dataclasses import replace

import numpy as np

from colorseg.core.arrays import Floats, Mask
from colorseg.core.bayes.em import Outcome, shared_em
from colorseg.core.bayes.gaussian import Gaussian, Mixture
from colorseg.core.bayes.quadric import Quadric
from colorseg.core.patches import CORE, Patches, smoothed

_START_SHARES = (0.5, 0.1, 0.01, 0.001)
_LEAST_GAIN = 0.005  # in log-likelihood per pixel over one Gaussian; chance gives 0.0003
_DISTINCT = 5.0  # a separation that no shading reaches


def find_splits(x: Floats, scene: Patches) -> list[Outcome]:
    """Every real split of the colours x of a scene, the most likely first.

    The object is the smaller class, unless that is blank glass: a large area of glass is the
    background, and a split that only finds the gaps in a tissue comes last.
    """
    total = Gaussian.fit(x, scene.jitter)
    along = np.linalg.eigh(total.covariance)[1].T @ x.T
    along = np.vstack([along, -along])
    cuts = np.quantile(along, 1 - np.array(_START_SHARES), axis=1)
    starts = (along > cuts[..., None]).reshape(-1, len(x))
    starts = starts[starts.any(axis=1)]
    if not len(starts):
        return []
    single = float(total.log_joint(x).mean())
    outcomes = shared_em(x, scene.jitter, starts, limit=60)
    gains = [outcome.mixture.log_likelihood(x) - single for outcome in outcomes]
    white = float(np.quantile(x.max(axis=1), 0.999))

    seen: list[Mask] = []
    splits: list[Outcome] = []
    for k in np.argsort(gains, kind="stable")[::-1]:
        mixture = outcomes[k].mixture
        mixture = mixture if mixture.object.prior <= 0.5 else mixture.swapped()
        if gains[k] < _LEAST_GAIN:
            break
        inside = Quadric.between(mixture)(x) > 0
        if inside.sum() < 8 or any(_overlap(inside, other) > 0.7 for other in seen):
            continue
        seen.append(inside)
        if _is_real(mixture, scene):
            if mixture.object.prior > 1 / 3 and is_blank(mixture, white):
                mixture = mixture.swapped()
            splits.append(replace(outcomes[k], mixture=mixture))
    return sorted(splits, key=lambda split: is_blank(split.mixture, white))


def _overlap(one: Mask, other: Mask) -> float:
    return float(2 * (one & other).sum() / (one.sum() + other.sum()))


def is_blank(mixture: Mixture, white: float) -> bool:
    """Whether the object is bright, and lighter and greyer than a background that is lit too."""
    light, other = mixture.object.mean, mixture.background.mean
    greyer = np.ptp(light) * other.max() < np.ptp(other) * light.max()
    return bool(
        light.max() > 0.7 * white
        and other.max() > 0.25 * white
        and (light > other).all()
        and greyer
    )


def _is_real(mixture: Mixture, scene: Patches) -> bool:
    """Tell two materials from noise or uneven light: they lie far apart, or they meet at edges."""
    means = np.array([mixture.object.mean, mixture.background.mean])
    if np.abs(means[0] - means[1]).max() < max(3 * scene.step, 0.05 * means.max()):
        return False
    if mixture.separation() >= _DISTINCT:
        return True
    boundary = Quadric.between(mixture)
    patches, scores = scene.across(boundary)
    if not len(scores):
        return False
    score = np.where(patches.usable, smoothed(scores, 1.5), np.nan)
    if (score > 0).sum() < 0.3 * ((scores[CORE] > 0) & patches.usable).sum():
        return False  # scattered pixels
    rises = [np.nan_to_num(np.abs(s[:, 8:] - s[:, :-8])).max((1, 2)) for s in (score, score.mT)]
    return bool(np.quantile(np.maximum(*rises), 0.9) > 0.4 * np.ptp(boundary(means)))
