"""`evaluate`: masks against true masks."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import astuple, dataclass, replace
from typing import Any

import numpy as np

from colorseg.core.arrays import Mask
from colorseg.errors import ColorsegError, FileError, UsageError, blame
from colorseg.io.formats.image import ImageLike, name_of
from colorseg.io.formats.mask import MaskImage, open_mask
from colorseg.io.formats.search import Found
from colorseg.io.regions import Matcher, Roi, RoiLike, Rois, Within, drawn
from colorseg.io.regions.labels import recorded_classes
from colorseg.io.regions.region import listed
from colorseg.measure.table import ratio
from colorseg.tiles import chunks

Truth = RoiLike | Mapping[str, RoiLike]

COLUMNS = (
    "dice", "iou", "precision", "recall",
    "true_positive", "false_positive", "false_negative", "class", "area_error",
)  # fmt: skip

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Counts:
    """Pixels of one class. They add up over images."""

    true_positive: int = 0
    false_positive: int = 0
    false_negative: int = 0
    area_error: int = 0  # |found − true| of each image, so that errors do not cancel

    def __add__(self, other: Counts) -> Counts:
        return Counts(*(a + b for a, b in zip(astuple(self), astuple(other), strict=True)))

    def scores(self, name: str) -> dict[str, Any]:
        tp, fp, fn, error = astuple(self)
        values = (
            ratio(2 * tp, 2 * tp + fp + fn),
            ratio(tp, tp + fp + fn),
            ratio(tp, tp + fp),
            ratio(tp, tp + fn),
            *(tp, fp, fn, name),
            ratio(error, tp + fn),
        )
        return dict(zip(COLUMNS, values, strict=True))


def evaluate(
    mask: ImageLike, truth: Truth, within: Rois = None, outside: Rois = None
) -> dict[str, Any]:
    """Score one mask against the truth.

    With TP, FP and FN pixels, Dice is 2TP / (2TP + FP + FN), IoU is TP / (TP + FP + FN), and the
    error of the area is |FP − FN| / (TP + FN). Precision is TP / (TP + FP), and recall is
    TP / (TP + FN).

    Args:
        mask: A mask, or an image of class numbers such as `_classes.tif` or `Result.classes`.
        truth: An ROI, or one for each class by name. Where the mask does not name its classes
            itself, they are numbered from 1 in this order.
        within, outside: ROIs of the pixels to use, and to leave out.

    Returns:
        The scores and counts, with None for what is undefined. For several classes, or a truth by
        name, a dict of those for each class.

    Example:
        colorseg.evaluate("out/a_mask.tif", "truth/a.png")["dice"]
        colorseg.evaluate(found.classes, {"lesion": "a.png:2", "leaf": "a.png:1"})["leaf"]["dice"]
    """
    item = Found(name_of(mask))
    counts = Scorer(truth, Within.parse(within, outside), [item]).count(mask, item)
    scores = {name: own.scores(name) for name, own in counts.items()}
    return scores if len(scores) > 1 or isinstance(truth, Mapping) else scores.popitem()[1]


class Scorer:
    """Matches the truth to the masks of one call, and compares them."""

    def __init__(self, truth: Truth, within: Within, masks: Sequence[Found]) -> None:
        given = truth.items() if isinstance(truth, Mapping) else [(None, truth)]
        self._truths = {name: Matcher(Roi.parse(roi), masks, masks=True) for name, roi in given}
        self._limit_for = within.matcher(masks, masks=True)
        if not self._truths:
            raise UsageError("the truth names no class")

    def count(self, mask: ImageLike, item: Found) -> dict[str, Counts]:
        """By the name of the class."""
        with open_mask(mask) as image, blame(image.name), ExitStack() as stack:
            classes = recorded_classes(image.name) or [name or "object" for name in self._truths]
            rois = self._rois(image, item, classes)
            truths = {index: stack.enter_context(roi.over(image)) for index, roi in rois.items()}
            limit = stack.enter_context(self._limit_for(item).over(image))
            for drawn_region in filter(None, [*truths.values(), limit]):
                for warning in drawn_region.warnings:
                    log.warning("%s: %s", item.path, warning)
            sums = np.zeros((len(classes), 3), np.int64)
            for plane in range(image.planes):
                for window in chunks(image.at(plane).frame, image.grain):
                    counted: Mask | bool = limit.read(plane, window) if limit else True
                    if len(classes) == 1:
                        labels = image.read(plane, window).view(np.uint8)
                    else:
                        labels = image.samples(plane, window)[0][..., 0]
                    if labels.dtype == bool or labels.max() > len(classes):
                        raise ColorsegError(f"it is no image of the numbers 0 to {len(classes)}")
                    for index, region in truths.items():
                        found = (labels == index + 1) & counted
                        true = region.read(plane, window) & counted
                        sums[index] += [np.count_nonzero(m) for m in (found & true, found, true)]
        return {
            classes[index]: Counts(both, found - both, true - both, abs(found - true))
            for index, (both, found, true) in enumerate(sums.tolist())
            if index in truths
        }

    def _rois(self, image: MaskImage, item: Found, classes: Sequence[str]) -> dict[int, Roi]:
        """The truth of each class that has one, by the class's index."""
        rois: dict[int, Roi] = {}
        for name, matcher in self._truths.items():
            if (own := matcher.roi_for(item)) is None:
                raise FileError(item.path, f"--truth has nothing for it: {matcher.why_not}")
            if name is not None and name not in classes:
                raise ColorsegError(f"it has no class {name!r}, only {listed(classes)}")
            if name is None and len(classes) > 1:
                rois |= dict(enumerate(_by_class(own, image, classes)))
            else:
                rois[classes.index(name) if name else 0] = own
        return rois


def _by_class(roi: Roi, image: MaskImage, classes: Sequence[str]) -> list[Roi]:
    """One ROI as the truth of several classes: annotations by name, a label image by number."""
    with roi.over(image, all_classes=True) as region:
        held = {part.class_name or part.name for part in region.parts()}
        by_name = drawn.is_drawing(roi.name) or any(part.class_name for part in region.parts())
    selectors = classes if by_name else [str(index + 1) for index in range(len(classes))]
    fits = bool(held & set(selectors) or not held) if by_name else held <= set(selectors)
    if not fits or roi.selector is not None or isinstance(roi.value, tuple):
        raise ColorsegError(
            f"--truth does not tell its classes {listed(classes)} apart by their names or "
            "numbers; give --truth NAME=ROI for each"
        )
    return [replace(roi, selector=selector, optional=True) for selector in selectors]
