"""Marks where the user gave none: a typed colour, a colour's name, or the scene's own colours."""

from dataclasses import dataclass

import numpy as np

from colorseg.core.arrays import Array, Floats, Mask, spread_out
from colorseg.core.classes.colours import ColourSample, to_levels, to_roots
from colorseg.core.classes.contrast import covariance, split_gain, stands_out
from colorseg.core.classes.estimator import spread_marks
from colorseg.core.classes.kmeans import kmeans, nearest
from colorseg.core.classes.mixture import Marks

SCENE_COLOURS = 10  # seeds, each of which grows into a class as a mark would
_SEEDED_PIXELS, _SURVEYED_PIXELS = 100, 1024
RARE, RARITY_PENALTY = 0.03, 0.5  # a colour rarer than this share is likelier dirt than the object
_NOISE, _SAME_COLOUR = 8.0, 30.0  # units of roots: the least and the most reach of a typed colour
_SAME_CLASS = 0.7  # Dice
_CHROMA_PLANE = np.array([[1, -1, 0], [1, 1, -2]]).T / np.sqrt([2, 6])


@dataclass(frozen=True, eq=False)
class SceneColour:
    levels: Floats  # (3,): as a typed colour, it selects this class
    share: float
    salience: float  # see `_salience`
    is_ground: bool  # glass, or anything else that fills most of the picture
    survey: ColourSample  # of the scene
    members: Mask  # of `survey`

    def share_of(self, sample: ColourSample) -> float:
        """How much of another sample of the scene has this colour."""
        return float(sample.weights @ self.members[nearest(sample.denoised, self.survey.denoised)])


def marks_of_colour(scene: ColourSample, levels: Floats) -> Marks:
    """The pixels nearest to a colour, as marks of class 1."""
    distances = ((scene.denoised - to_roots(levels)) ** 2).sum(axis=1)
    order = np.argsort(distances, kind="stable")
    excess = distances[order] - 4 * distances[order[0]]
    count = np.clip(_SEEDED_PIXELS, *np.searchsorted(excess, np.square([_NOISE, _SAME_COLOUR])))
    return marks_at(scene, order[spread_out(max(int(count), 1), _SEEDED_PIXELS)])


def marks_at(scene: ColourSample, index: Array) -> Marks:
    sample = scene[index]
    return Marks(sample, np.ones(len(sample), np.int64))


def scene_colours(scene: ColourSample) -> list[SceneColour]:
    """The scene's materials, the most salient first and the ground last. None, if it is blank.

    Seeds come from k-means on whitened colours, in which hue counts as much as brightness.
    """
    spread = np.linalg.cholesky(covariance(scene.denoised, scene.weights))
    whitened = np.linalg.solve(spread, scene.denoised.T).T
    seeds = kmeans(whitened, SCENE_COLOURS, scene.weights)
    by_seed = np.lexsort([scene.weights, nearest(whitened, seeds)])  # keeps the shares exact
    survey = scene[by_seed[spread_out(len(scene), _SURVEYED_PIXELS)]]
    found = []
    for seed in seeds @ spread.T:
        levels = to_levels(seed).round().clip(0)
        members = spread_marks(survey, marks_of_colour(scene, levels), 2, 0)[1] > 0.5
        if all(stands_out(survey, members)):
            share = float(survey.weights @ members)
            salience, is_ground = _salience(survey, members), _is_ground(survey, members)
            found.append(SceneColour(levels, share, salience, is_ground, survey, members))
    kept: list[SceneColour] = []
    for new in sorted(found, key=lambda colour: (colour.is_ground, -colour.salience)):
        shared = [survey.weights @ (new.members & c.members) / (new.share + c.share) for c in kept]
        if 2 * max(shared, default=0) < _SAME_CLASS:
            kept.append(new)
    return kept


def _salience(sample: ColourSample, members: Mask) -> float:
    """The gain of the split in all of colour, plus its gain in hue and saturation alone."""
    spaces = sample.denoised, sample.denoised @ _CHROMA_PLANE
    gain = sum(split_gain(x, sample.weights, members) for x in spaces)
    return gain + RARITY_PENALTY * min(float(np.log(sample.weights @ members / RARE)), 0.0)


def _is_ground(sample: ColourSample, members: Mask) -> bool:
    share = sample.weights @ members
    inside, outside = to_levels(sample[members].mean), to_levels(sample[~members].mean)
    is_on_glass = _is_glass(outside, inside) and share < 2 / 3
    return bool(_is_glass(inside, outside) or (share > 0.5 and not is_on_glass))


def _is_glass(colour: Floats, other: Floats) -> bool:
    """Lighter and greyer than the other colour, which is lit too."""
    is_greyer = np.ptp(colour) * other.max() < np.ptp(other) * colour.max()
    return bool(is_greyer and (colour > other).all() and 4 * other.max() > colour.max())
