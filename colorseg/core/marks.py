"""Two classes from examples of the object and the unlabelled rest of the scene."""

from dataclasses import replace

import numpy as np

from colorseg.core.arrays import Floats, Mask
from colorseg.core.bayes.em import Outcome, free_em, shared_em
from colorseg.core.bayes.gaussian import Gaussian, Mixture
from colorseg.core.calibration import CLEAR, from_labels
from colorseg.core.patches import Patches
from colorseg.core.splits import find_splits, is_blank
from colorseg.errors import ColorsegError

_ONE_CLASS = (
    "there is no second class: the marked colours are like all the rest; "
    "add an image that shows both object and background"
)
_MIXED_MARKS = (
    "the marked colours do not form one class; mark one colour, "
    "or use fit with both --object and --background"
)
_WEAK = 1.5  # a separation at which the classes are hardly two


def from_marks(x: Floats, scene: Patches, marks: Floats, others: Floats | None = None) -> Outcome:
    """Fit the scene's colours x, with the object's mean held at that of the `marks`.

    `others` are examples of the background. With them, marks overrule a scene that disagrees.
    """
    marked = Gaussian.fit(marks, scene.jitter)
    start = _against_scene(x, marked, scene.jitter)
    (outcome,) = shared_em(x, scene.jitter, start[None], limit=30, anchor=marked.mean)
    if (separation := outcome.mixture.separation()) < CLEAR:
        outcome = _as_majority(x, scene, marks, CLEAR if separation > _WEAK else 0) or outcome
    enclosed = _as_enclosed(x, (3 * scene.step) ** 2, marks, outcome.mixture)
    outcome = enclosed or outcome
    distinct = outcome.mixture.separation() >= 1 or enclosed is not None
    found = distinct and (outcome.mixture.log_odds(x) <= 0).sum() >= 16
    if others is not None:
        return _obey(outcome if found else None, x, scene.jitter, marks, others)
    if not found:
        raise ColorsegError(_ONE_CLASS)
    mixture = outcome.mixture
    if _share(mixture, marks) < 0.5 and mixture.separation() < _WEAK:
        raise ColorsegError(_MIXED_MARKS)
    # The prior of a rare and faint object would put even its examples in the background.
    odds = mixture.prior_odds()
    enough = odds - float(np.quantile(mixture.log_odds(marks), 0.2))
    return replace(outcome, mixture=mixture.with_odds(max(odds, min(enough, 0))))


def from_colour(x: Floats, scene: Patches, colour: Floats, splits: list[Outcome]) -> Outcome:
    """The class of a split that has this mean colour, or else the one around the nearest pixels."""
    sides = [*splits, *(replace(split, mixture=split.mixture.swapped()) for split in splits)]
    misses = [np.abs(side.mixture.object.mean - colour).max() for side in sides]
    if misses and min(misses) <= max(scene.step, 0.01):
        return sides[int(np.argmin(misses))]
    nearest = np.argsort(((x - colour) ** 2).sum(axis=1), kind="stable")[: max(len(x) // 1000, 8)]
    first = from_marks(x, scene, x[nearest])
    members = x[first.mixture.log_odds(x) > 0]  # a typed colour is often an extreme of its class
    return from_marks(x, scene, members) if len(members) else first


def _share(mixture: Mixture, colours: Floats) -> float:
    return float((mixture.log_odds(colours) > 0).mean())


def _against_scene(x: Floats, marked: Gaussian, floor: float) -> Mask:
    """First labels: cut where the marks stand out most, half-way to the mean of the rest."""
    scene = Gaussian.fit(x, floor)
    direction = np.linalg.solve(marked.covariance + scene.covariance, marked.mean - scene.mean)
    along, target = x @ direction, marked.mean @ direction
    cut = (along.mean() + target) / 2
    for _ in range(20):
        cut = (along[along <= max(cut, along.min())].mean() + target) / 2
    labels: Mask = along > cut
    return labels


def _as_majority(x: Floats, scene: Patches, marks: Floats, least: float) -> Outcome | None:
    """Marks on most of the picture hardly stand out. Take a split that they are typical of."""
    white = float(np.quantile(x.max(axis=1), 0.999))
    for split in find_splits(x, scene):
        mixture = split.mixture.swapped()
        if (
            mixture.separation() >= least
            and not is_blank(split.mixture, white)
            and _share(mixture, marks) > 0.8
            and mixture.object.squared_distance(marks.mean(axis=0)) < 1.5**2
        ):
            return replace(split, mixture=mixture)
    return None


def _as_enclosed(x: Floats, floor: float, marks: Floats, flat: Mixture) -> Outcome | None:
    """A plane cannot cut out a colour that lies between others. Take a curved boundary then.

    The sign is that free covariances find a compact class with an empty shell around it, which
    holds the marks, while the plane takes in much more or misses them. The `floor` is wide, as
    every colour of a palette has a small empty shell.
    """
    marked, scene = Gaussian.fit(marks, floor), Gaussian.fit(x, floor)
    start = Mixture(replace(marked, prior=0.5), replace(scene, prior=0.5))
    outcome = free_em(x, floor, start, limit=20)
    distance = outcome.mixture.object.squared_distance(x)
    core, shell = (distance < 4**2).sum(), ((distance >= 4**2) & (distance < 6**2)).sum()
    curved = outcome.mixture.log_odds(x) > 0
    if _share(outcome.mixture, marks) < 0.9 or shell > 0.05 * core:
        return None
    taken = flat.log_odds(x) > 0
    foreign = (taken & (distance > 6**2)).sum()
    return outcome if foreign > 0.5 * curved.sum() or _share(flat, marks) < 0.5 else None


def _obey(
    outcome: Outcome | None, x: Floats, floor: float, marks: Floats, others: Floats
) -> Outcome:
    """The more the scene's classes contradict the marks, the less the scene has a say."""

    def mistakes(mixture: Mixture) -> float:
        return 1 - _share(mixture, marks) + _share(mixture, others)

    def refit(*scene: tuple[Floats, Mask]) -> Outcome:
        groups = [(marks, np.ones(len(marks), bool)), (others, np.zeros(len(others), bool)), *scene]
        colours, labels = map(np.concatenate, zip(*groups, strict=True))
        weights = [
            np.full(len(c), share / len(c))
            for (c, _), share in zip(groups, (1, 1, 10), strict=False)
        ]
        return Outcome(from_labels(colours, labels, np.concatenate(weights), floor), 0, True)

    if outcome is None:
        return refit()
    if mistakes(outcome.mixture) > 0.1:
        corrected = refit((x, _corrected(outcome.mixture, x, floor, marks, others)))
        outcome = (
            corrected if mistakes(corrected.mixture) < mistakes(outcome.mixture) / 2 else outcome
        )
    alone = refit()
    return alone if mistakes(outcome.mixture) > max(0.2, 5 * mistakes(alone.mixture)) else outcome


def _corrected(mixture: Mixture, x: Floats, floor: float, marks: Floats, others: Floats) -> Mask:
    """The mixture's labels, but colours near a mark on the wrong side get the mark's class."""
    inside = mixture.log_odds(x) > 0
    labels = inside.copy()
    for side, examples in ((True, marks), (False, others)):
        missed = examples[(mixture.log_odds(examples) > 0) != side]
        if len(missed) >= 0.05 * len(examples):
            near = Gaussian.fit(missed, floor).squared_distance(x) < 3**2
            labels[near & (inside != side)] = side
    return labels
