"""`evaluate`: masks against true masks."""

from contextlib import ExitStack

import numpy as np

from colorseg.errors import blame
from colorseg.io.formats.image import ImageLike, open_mask
from colorseg.io.regions.roi import Roi, RoiLike
from colorseg.io.text import Row
from colorseg.tiles import chunks

COUNTS = ("true_positive", "false_positive", "false_negative")
SCORES = ("dice", "iou", "precision", "recall")


def evaluate(mask: ImageLike, truth: RoiLike | Roi, within: RoiLike | Roi | None = None) -> Row:
    """Dice, IoU, precision and recall of one mask, and the pixel counts. Undefined is None."""
    rois = [r if isinstance(r, Roi) else Roi.parse(r) for r in (truth, within) if r is not None]
    both = found = true = 0
    with open_mask(mask) as image, blame(image.name), ExitStack() as stack:
        region, *limits = (stack.enter_context(roi.over(image)) for roi in rois)
        for plane in range(image.planes):
            for window in chunks(image.frame, image.grain):
                a, b = image.read(plane, window), region.read(plane, window)
                for counted in (limit.read(plane, window) for limit in limits):
                    a, b = a & counted, b & counted
                both += int(np.count_nonzero(a & b))
                found += int(np.count_nonzero(a))
                true += int(np.count_nonzero(b))
    return scores(both, found - both, true - both)


def scores(hits: int, extra: int, missed: int) -> Row:
    """From counts, which may be summed over images first."""
    fractions = (
        (2 * hits, 2 * hits + extra + missed),
        (hits, hits + extra + missed),
        (hits, hits + extra),
        (hits, hits + missed),
    )
    values = (part / whole if whole else None for part, whole in fractions)
    return dict(zip(SCORES + COUNTS, (*values, hits, extra, missed), strict=True))
