"""`evaluate`: masks against true masks."""

from contextlib import ExitStack
from typing import Any

import numpy as np

from colorseg.errors import FileError, blame
from colorseg.io.formats.image import ImageLike, name_of, open_mask
from colorseg.io.formats.search import Found
from colorseg.io.regions import Matcher, Roi, RoiLike, Rois, Within
from colorseg.tiles import chunks

COUNTS = ("true_positive", "false_positive", "false_negative")
SCORES = ("dice", "iou", "precision", "recall")


def evaluate(
    mask: ImageLike, truth: RoiLike, within: Rois = None, outside: Rois = None
) -> dict[str, Any]:
    """Dice, IoU, precision and recall of one mask, and the pixel counts. Undefined is None."""
    item = Found(name_of(mask))
    truths = Matcher(Roi.parse(truth), [item], masks=True)
    if (own := truths.roi_for(item)) is None:
        raise FileError(item.path, f"--truth has nothing for it: {truths.why_not}")
    limits = Within.parse(within, outside).for_image(item.path, masks=True)
    both = found = true = 0
    with open_mask(mask) as image, blame(image.name), ExitStack() as stack:
        region = stack.enter_context(own.over(image))
        limit = stack.enter_context(limits.over(image))
        for plane in range(image.planes):
            for window in chunks(image.frame, image.grain):
                a, b = image.read(plane, window), region.read(plane, window)
                if limit is not None:
                    counted = limit.read(plane, window)
                    a, b = a & counted, b & counted
                both += int(np.count_nonzero(a & b))
                found += int(np.count_nonzero(a))
                true += int(np.count_nonzero(b))
    return scores(both, found - both, true - both)


def scores(hits: int, extra: int, missed: int) -> dict[str, Any]:
    """From counts, which may be summed over images first."""
    fractions = (
        (2 * hits, 2 * hits + extra + missed),
        (hits, hits + extra + missed),
        (hits, hits + extra),
        (hits, hits + missed),
    )
    values = (part / whole if whole else None for part, whole in fractions)
    return dict(zip(SCORES + COUNTS, (*values, hits, extra, missed), strict=True))
