"""Marks on "everything else": they show no material of their own, only which one is not meant."""

import numpy as np

from colorseg.core.classes.boundary import BACKGROUND
from colorseg.core.classes.colours import ColourSample
from colorseg.core.classes.contrast import covariance
from colorseg.core.classes.mixture import Marks
from colorseg.core.classes.scene_colours import marks_of_colour, scene_colours

FEWEST_MARKS = 9  # on an object; fewer may differ as much as the scene does by chance
STRAY_MARKS = 1 / 9  # the share of the marks that may lie in a material which they avoid
OWN_MARKS = 1 / 3  # with this share, at twice the density of chance, a material is the marked one
MOST_OFFSET = 1.0  # standard deviations between the means of some pixels and of a sample of them
LEAST_VARIANCE = 0.3  # of a sample, as a share of that of the pixels


def with_avoided_material(scene: ColourSample, marks: Marks, rest: int) -> Marks | None:
    """The marks of one class, and marks of class `rest` on the most salient material they avoid.

    None unless the marks could be a sample of all that remains. Marks on glass alone vary too
    little for that, so all of the tissue is the other class, and not just its strongest stain.
    Glass that no mark is on is background either way.
    """
    are_few = rest == BACKGROUND and marks.count < FEWEST_MARKS
    if are_few or not _is_centred(marks.sample, scene):
        return None
    held = {colour: colour.share_of(marks.sample) for colour in scene_colours(scene)}
    avoided = [colour for colour, share in held.items() if share <= STRAY_MARKS]
    has_own = any(share > max(2 * colour.share, OWN_MARKS) for colour, share in held.items())
    if has_own or not avoided:
        return None
    glass = [c for c in avoided[1:] if c.is_ground and held[c] < STRAY_MARKS * c.share]
    others = [avoided[0], *(glass if rest == BACKGROUND else [])]
    remainder = others[0].survey[~np.any([colour.members for colour in others], axis=0)]
    variances = [covariance(s.denoised, s.weights).trace() for s in (marks.sample, remainder)]
    if variances[0] < LEAST_VARIANCE * variances[1]:
        return None
    seeds = [marks_of_colour(scene, colour.levels).sample for colour in others]
    both = ColourSample.joined([marks.sample, *seeds], np.r_[1, [1 / len(seeds)] * len(seeds)])
    classes = np.pad(marks.classes, (0, len(both) - len(marks.sample)), constant_values=rest)
    return Marks(both, classes, marks.pixels)


def _is_centred(some: ColourSample, whole: ColourSample) -> bool:
    offset = some.weights @ some.denoised - whole.weights @ whole.denoised
    spread = covariance(whole.denoised, whole.weights)
    return bool(offset @ np.linalg.solve(spread, offset) < MOST_OFFSET**2)
