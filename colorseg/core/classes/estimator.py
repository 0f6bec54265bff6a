"""The one estimator: marks label the scene, and labelled colours place the boundaries."""

from dataclasses import replace

import numpy as np

from colorseg.core.arrays import Floats
from colorseg.core.classes.boundary import Boundary, fit_boundary
from colorseg.core.classes.colours import ColourSample, restained
from colorseg.core.classes.kmeans import nearest
from colorseg.core.classes.mixture import Marks, label_scene

STRENGTH_SPREAD = 0.25  # of log optical density, between the marked objects and the others
STRONGER, STRONGER_WEIGHT = (1.5, 3.0), 0.02  # stain that no image showed, and its weight
# A few small marks may be strays, and large ones overrule the scene. If the rest is marked too,
# this many pixels of each class weigh as much as the scene; the weight goes with their cube.
TRUSTED_PIXELS, MARKS_WEIGHT = 650, (0.1, 20.0)  # and never less or more than these factors
UNOPPOSED_WEIGHT = 0.05  # if the rest has no marks, as a loose box holds some of it
SHARPENING = 4  # a power on the posteriors, so that slight doubt of a cluster moves no boundary
_COPIED = 6  # every n-th colour
_LEAST_SHARE = 1e-4
_OFFSETS = np.arange(-6, 8.1, 0.25)  # log odds


def spread_marks(scene: ColourSample, marks: Marks, count: int, rest: int) -> Floats:
    """P(class | pixel) as (count, n). Of `count` classes, `rest` gets the unmarked colours.

    Each marked pixel first gets a little more or less stain, if the scene has such a colour, so
    that a box on one object stands for paler and darker ones too.
    """
    own = marks.sample.denoised
    noise = np.random.default_rng(0).standard_normal((len(own), 1))
    varied = restained(own, scene.white, np.exp(STRENGTH_SPREAD * noise))
    present = np.vstack([scene.denoised[::2], own[::4]])
    found = present[nearest(varied, present)]
    exists = np.linalg.norm(found - varied, axis=1) < np.linalg.norm(own - varied, axis=1) / 2
    moved = np.where((exists & (marks.classes != rest))[:, None], found, own)
    return label_scene(
        scene, replace(marks, sample=replace(marks.sample, denoised=moved)), count, rest
    )


def from_marks(scene: ColourSample, marks: Marks, count: int, rest: int) -> Boundary:
    """The boundaries that part the scene as `spread_marks` does, and obey the marks themselves."""
    posteriors = spread_marks(scene, marks, count, rest) ** SHARPENING
    targets = posteriors / posteriors.sum(axis=0) * scene.favouring_pure().weights
    shares = targets.sum(axis=1) + _LEAST_SHARE
    marked = (marks.classes == np.arange(count)[:, None]) * marks.sample.weights
    evidence = np.clip((marks.pixels / TRUSTED_PIXELS) ** 3, *MARKS_WEIGHT)
    trust = evidence if rest in marks.classes else UNOPPOSED_WEIGHT
    colours = np.vstack([scene.denoised, marks.sample.denoised])
    return from_targets(
        colours, np.hstack([targets, trust * shares[:, None] * marked]), scene.white
    )


def from_labels(labels: Marks, count: int) -> Boundary:
    """The boundaries between `count` classes of pixels that weigh the area they stand for."""
    sample, truth = labels.sample, labels.classes == np.arange(count)[:, None]
    return from_targets(sample.denoised, truth * sample.weights, sample.white)


def from_targets(colours: Floats, targets: Floats, white: Floats) -> Boundary:
    """Fit the boundaries, and move each class's to the middle of those with the best Dice.

    `targets` (classes, n) has the weight with which each colour belongs to each class.
    """
    boundary = _fit(colours, targets, white)
    scores, offsets = boundary.scores(colours), np.zeros(len(targets))
    for c in range(1, len(targets)):
        others = np.delete(scores + offsets[:, None], c, axis=0).max(axis=0)
        found = scores[c] - others + _OFFSETS[:, None] > 0
        dice = 2 * found @ targets[c] / (found @ targets.sum(axis=0) + targets[c].sum())
        offsets[c] = _OFFSETS[dice == dice.max()].mean()
    return boundary.favouring(offsets)


def _fit(colours: Floats, targets: Floats, white: Floats) -> Boundary:
    """More of a stain is still that stain, so stronger copies of some colours join in.

    A copy that comes nearer to another class does not: it would move that boundary.
    """
    some, theirs = colours[::_COPIED], targets[:, ::_COPIED]
    copies = restained(some, white, np.random.default_rng(0).uniform(*STRONGER, (len(some), 1)))
    classes, moves_away = theirs.argmax(axis=0), np.zeros(len(some), bool)
    for c in np.unique(classes):
        if len(others := some[classes != c]):
            before, after = (
                np.linalg.norm(x - others[nearest(x, others)], axis=1)
                for x in (some[classes == c], copies[classes == c])
            )
            moves_away[classes == c] = after > before
    return fit_boundary(
        np.vstack([colours, copies[moves_away]]),
        np.hstack([targets, _COPIED * STRONGER_WEIGHT * theirs[:, moves_away]]),
    )
