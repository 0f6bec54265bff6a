"""Spread a few marks over the scene: Gaussian mixtures with components anchored at the marks."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np

from colorseg.core.arrays import Array, Floats, Integers, Mask
from colorseg.core.classes.colours import COVARIANCE_FLOOR, ColourSample
from colorseg.core.classes.kmeans import kmeans_path, nearest

ANCHORED_COMPONENTS = (1, 2, 3)  # for each marked class
OTHER_COMPONENTS = (1, 2, 3, 5, 8)  # for the class that gets the unmarked colours
ANCHOR_HOLD = 0.5  # an anchored mean moves only the rest of the way to its pixels' mean
EM_STEPS = 15
LIFT_FLOOR = 0.3  # limits what one stray mark can cost a mixture
REST_POWER = 0.5  # see `_log_lift`
FAR_NEARER = 10.0  # see `_by_nearness`
LIFT_TOLERANCE = 0.3  # of log lift: marks lie well inside objects, so the tightest fit is too tight
LIKELIHOOD_TOLERANCE = 0.8  # per pixel; a mixture that lumps distinct colours loses far more
COHERENCE_POWER, DOUBT_POWER, LEAST_DOUBT = 2.0, 6.0, 0.12  # see `_plausibility`
MOST_MARKS = 12  # that count as independent draws
_MARKS_IN_SCENE = 1e-3  # their weight in EM, so that a colour which the sample missed still exists


@dataclass(frozen=True, eq=False)
class Marks:
    """Marked pixels. The weights of a class sum to 1, and its boxes or shapes weigh the same."""

    sample: ColourSample
    classes: Integers  # (n,)
    pixels: int = 0  # of the class with the fewest; none for a typed colour, which has one anchor
    count: int = 1  # of boxes and shapes, for the class with the fewest


@dataclass(frozen=True, eq=False)
class TiedMixture:
    """Gaussian components that share one covariance."""

    shares: Floats  # (k,)
    means: Floats  # (k, 3)
    covariance: Floats  # (3, 3)

    def log_joint(self, colours: Floats) -> Floats:
        """log P(component, colour) as (k, n), less a term that is the same for all components."""
        slopes = np.linalg.solve(self.covariance, self.means.T).T
        offsets = np.log(self.shares) - (slopes * self.means).sum(axis=1) / 2
        joint: Floats = slopes @ colours.T + offsets[:, None]
        return joint

    def log_likelihood(self, sample: ColourSample) -> float:
        """Per pixel, less a constant."""
        x, joint = sample.denoised, self.log_joint(sample.denoised)
        shared = (x @ np.linalg.inv(self.covariance) * x).sum(axis=1) / 2
        each = joint.max(axis=0) - np.log(softmax(joint).max(axis=0)) - shared
        return float(sample.weights @ each - np.linalg.slogdet(self.covariance)[1] / 2)


class _Candidate(NamedTuple):
    posteriors: Array  # (classes, n)
    log_lift: float
    log_likelihood: float
    plausibility: float


def label_scene(scene: ColourSample, marks: Marks, count: int, rest: int) -> Floats:
    """P(class | pixel) as (count, n) for the pixels of `scene`.

    No one number of components suits every scene, so mixtures of several sizes are averaged. One
    counts for less if it explains the marks (`_log_lift`) or the colours much worse than the best
    one, and for more if its classes are like materials (`_plausibility`). Colours unlike every
    mark go to the class `rest`.
    """
    both = ColourSample.joined(
        [scene.favouring_pure(), marks.sample], np.array([1, _MARKS_IN_SCENE])
    )
    marked = np.unique(marks.classes)
    most = OTHER_COMPONENTS[-1] + ANCHORED_COMPONENTS[-1] * len(marked)
    sizes = ANCHORED_COMPONENTS if marks.pixels else (1,)
    seeds = kmeans_path(scene.denoised[::4], most, scene.weights[::4])
    paths = [
        kmeans_path(own.denoised, ANCHORED_COMPONENTS[-1], own.weights)
        for own in (marks.sample[marks.classes == c] for c in marked)
    ]
    candidates = []
    for size, others in product(sizes, OTHER_COMPONENTS):
        anchors = [path[:size][-1] for path in paths]
        owners, free = np.repeat(marked, [len(a) for a in anchors]), others - (rest in marked)
        starts = _far_from(anchors, seeds[: free + len(owners)][-1], free)
        mixture = anchored_em(both, np.vstack(anchors), starts)
        in_scene = softmax(mixture.log_joint(scene.denoised))
        at_marks = softmax(mixture.log_joint(marks.sample.denoised))
        classes = np.r_[owners, _by_nearness(mixture.means[len(owners) :], marks, rest)]
        classes, lift = _claim(
            classes, len(owners), rest, in_scene @ scene.weights, at_marks, marks
        )
        owned = classes == np.arange(count)[:, None]
        posteriors = owned @ in_scene
        nearby = classes[mixture.log_joint(scene.nearby.reshape(-1, 3)).argmax(axis=0)]
        plausibility = sum(
            _plausibility(posteriors[c], nearby.reshape(len(scene), -1) == c, scene.weights)
            for c in marked[marked != rest]
        )
        likelihood = mixture.log_likelihood(scene)
        candidates.append(_Candidate(posteriors, lift, likelihood, plausibility))
    posteriors, lifts, likelihoods, plausibilities = map(np.array, zip(*candidates, strict=True))
    shortfall = lifts.max() - lifts
    misfit = (shortfall / LIFT_TOLERANCE) ** 2 / 2
    misfit += ((likelihoods.max() - likelihoods) / LIKELIHOOD_TOLERANCE) ** 4 / 2
    # All tissue is well parted from a pen line, so there each mark on a nucleus must count in full.
    is_most = (posteriors[:, marked[marked != rest]] @ scene.weights).max(axis=1) > 0.5
    misfit += is_most * min(marks.count, MOST_MARKS) * shortfall
    average: Floats = np.tensordot(softmax(plausibilities - misfit), posteriors, 1)
    return average


def anchored_em(sample: ColourSample, anchors: Floats, starts: Floats) -> TiedMixture:
    """Fit a component at each of `anchors`, which holds its mean, and a free one at each start."""
    x, weights, means = sample.denoised, sample.weights, np.vstack([anchors, starts])
    second_moment = (x.T * weights) @ x + COVARIANCE_FLOOR * np.eye(3)
    responsibilities = 1.0 * (nearest(x, means) == np.arange(len(means))[:, None])
    moments = weights[:, None] * np.c_[x, np.ones(len(x))]
    for _ in range(EM_STEPS):
        sums = responsibilities @ moments + 1e-12 * np.c_[means, np.ones(len(means))]
        shares, centres = sums[:, 3], sums[:, :3] / sums[:, 3:]
        means = centres.copy()
        means[: len(anchors)] += ANCHOR_HOLD * (anchors - centres[: len(anchors)])
        held = means - centres
        shared = second_moment - (centres.T * shares) @ centres + (held.T * shares) @ held
        mixture = TiedMixture(shares, means, shared)
        responsibilities = softmax(mixture.log_joint(x))
    return mixture


def softmax(scores: Array) -> Array:
    """Along the first axis. Single precision is twice as fast, and enough."""
    powers = np.exp(np.maximum(scores - scores.max(axis=0), -60), dtype=np.float32)
    powers /= powers.sum(axis=0)
    return np.asarray(powers)


def _far_from(anchors: Sequence[Floats], starts: Floats, count: int) -> Floats:
    """The `count` starts that are left when each anchor has replaced its nearest."""
    for anchor in np.vstack(anchors)[: max(len(starts) - count, 0)]:
        starts = np.delete(starts, ((starts - anchor) ** 2).sum(axis=1).argmin(), axis=0)
    return starts


def _by_nearness(means: Floats, marks: Marks, rest: int) -> Integers:
    """The first class of each free component: the rest, unless the rest's marks speak against it.

    A shade of green that no mark hit is still leaf if it is far nearer to leaf than to paper.
    """
    if rest not in marks.classes:
        return np.full(len(means), rest)
    distances = np.linalg.norm(means[:, None] - marks.sample.denoised, axis=-1)
    to_rest = distances[:, marks.classes == rest].min(axis=1)
    is_near = FAR_NEARER * distances.min(axis=1) < to_rest
    return np.asarray(np.where(is_near, marks.classes[distances.argmin(axis=1)], rest))


def _claim(
    classes: Integers, anchored: int, rest: int, shares: Floats, at_marks: Floats, marks: Marks
) -> tuple[Integers, float]:
    """Give free components to marked classes, one at a time, while that explains marks better."""
    best = _log_lift(classes, rest, shares, at_marks, marks)
    while True:
        trials = [
            np.asarray(np.where(np.arange(len(classes)) == k, c, classes), np.int64)
            for k in range(anchored, len(classes))
            for c in np.unique(marks.classes[at_marks[k] > 0.5])
            if c != classes[k]
        ]
        lifts = [_log_lift(trial, rest, shares, at_marks, marks) for trial in trials]
        if not trials or max(lifts) <= best:
            return classes, best
        classes, best = trials[np.argmax(lifts)], max(lifts)


def _log_lift(
    classes: Integers, rest: int, shares: Floats, at_marks: Floats, marks: Marks
) -> float:
    """Σ over classes of the mean of log(P(class | marked pixel) / P(class)).

    By Bayes' rule this is the log-likelihood of the marks as draws from their classes. Marks
    of the rest seldom show all of its colours, so its share counts only to REST_POWER.
    """
    own = classes[:, None] == marks.classes
    share = (shares @ own + _MARKS_IN_SCENE) ** np.where(marks.classes == rest, REST_POWER, 1)
    lift = (own * at_marks).sum(axis=0) / share
    return float(marks.sample.weights @ np.log(LIFT_FLOOR + lift))


def _plausibility(posterior: Array, nearby: Mask, weights: Floats) -> float:
    """How much a class is like a material of its own, as a log weight.

    A cut through noise has a low κ, the agreement of nearby pixels beyond chance. A cut through
    one cloud of colours, such as shading, leaves many pixels in doubt.
    """
    share = float(weights @ posterior)
    chance = share * (1 - share) + 1e-6
    crossing = weights @ (nearby != (posterior[:, None] > 0.5)).mean(axis=1)
    kappa = max(1 - (crossing / 2 + 1e-6) / chance, 0.01)
    doubt = (weights @ (posterior * (1 - posterior)) + 1e-6) / chance + LEAST_DOUBT
    return float(COHERENCE_POWER * np.log(kappa) - DOUBT_POWER * np.log(doubt))
