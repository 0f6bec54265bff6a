"""Signs, in a sample of a plane's colours, that its numbers may be wrong."""

from collections.abc import Iterator

import numpy as np

from colorseg.core.arrays import Array
from colorseg.core.classes.colours import to_roots
from colorseg.core.light.field import CLIPPED
from colorseg.models.base import Classifier
from colorseg.models.default.reference import Reference

MOST_FOREIGN = 0.03  # of the pixels; they could be specimen that training never saw
BLACK = 16.0  # levels; darker pixels are padding or the surround of the field, and no specimen
MOST_MISFIT = 0.4  # beyond that of the training images; see `Palette.misfit`
MOST_NEWLY_CLIPPED, BRIGHTER = 0.05, 1.02  # a share of the pixels beyond training's; an exposure
LEAST_DEPTH = 0.5  # the object's mean margin, as a share of that in training
FEW_PIXELS = 0.015  # a share of the plane from which on borderline pixels count
MOST_BORDERLINE = 2.0  # times as many as in training, for the object's area
LEAST_BORDERLINE = 1.5  # times the object's area; soft outlines alone come close to that
_FEWEST_SAMPLED = 8  # pixels of object, to judge its depth by


def colour_warnings(
    model: Classifier,
    stored: Array,
    levels: Array,
    exposure: float | None,
    threshold: float | None,
    is_corrected: bool,
) -> Iterator[str | None]:
    """`stored` and `levels` are the same pixels (n, 3), before and after the light is undone."""
    reference = model.reference
    was_clipped = reference.clipped if reference else float(model.scene.bright >= CLIPPED)
    highest = np.ascontiguousarray(stored.T).max(axis=0)
    clipped = (highest >= CLIPPED).mean() if model.scene.bright < 256 else 0
    if clipped > was_clipped + MOST_NEWLY_CLIPPED and (exposure or np.inf) > BRIGHTER:
        yield f"{clipped:.0%} of it is clipped at white; lower the exposure"
    if reference is not None:
        is_foreign = reference.gamut.is_foreign(to_roots(levels / reference.step))
        is_black = highest < BLACK * reference.step
        share = 1.0 if is_foreign.all() else (is_foreign & ~is_black).mean()
        levels = levels[~is_foreign]
        yield _foreign(share) or (_misfit(reference, levels) if is_corrected else None)
    if threshold is not None and len(levels) and len(margins := model.margins(levels, threshold)):
        is_as_trained = reference is not None and threshold == model.threshold
        yield _weak_stain(margins.max(axis=0), reference if is_as_trained else None)


def _foreign(share: float) -> str | None:
    if share <= MOST_FOREIGN:
        return None
    return (
        f"{share:.0%} of it is like nothing in the training images, and is left out; "
        "if that is specimen, mark it and fit again"
    )


def _misfit(reference: Reference, levels: Array) -> str | None:
    palette = reference.palette
    if palette is None or palette.misfit(levels / reference.step) < reference.misfit + MOST_MISFIT:
        return None
    return "its colours differ from the training images'; check the stain, shadows and gamma"


def _weak_stain(margins: Array, reference: Reference | None) -> str | None:
    """A weak or faded stain lies near the boundary, where a clear one leaves a gap."""
    inside = margins > 0
    borderline, area = (np.abs(margins) < 1).mean(), inside.mean()
    usual_share, usual_ratio = 0.0, 0.0
    if reference is not None:
        usual_share = reference.borderline
        usual_ratio = reference.borderline / max(reference.area, 1e-3)
        depth = margins[inside].mean() if inside.sum() >= _FEWEST_SAMPLED else np.inf
        if depth < LEAST_DEPTH * reference.depth:
            return "its objects are much weaker in colour than in training; check the stain"
    allowed = max(MOST_BORDERLINE * usual_ratio, LEAST_BORDERLINE) * area
    if borderline <= max(allowed, usual_share + FEW_PIXELS):
        return None
    return (
        f"its area hangs on the threshold: {borderline:.1%} of it is borderline, beside "
        f"{area:.1%} of object; check for a weak or faded stain"
    )
