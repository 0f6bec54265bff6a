"""The images that stand out from the batch in one measure."""

from collections.abc import Callable

import numpy as np

from colorseg.core.arrays import Floats, Mask

FEWEST_IMAGES = 5  # to call any of them unusual
_MOST_Z = 3.5
_LEAST_CHANGE = 0.1  # of the median; an even batch has no outliers, however small its spread


def find_outliers(values: Floats, scale: Callable[[Floats], Floats]) -> Mask:
    """By the modified z-score of the scaled values: |x − median| / (1.4826 MAD) > 3.5.

    The rule is that of Iglewicz and Hoaglin (1993). Where more than half of the values are equal,
    the MAD is 0, and 1.2533 times the mean absolute deviation stands in for it. NaN is no outlier.
    """
    known = np.isfinite(values)
    unusual = np.zeros(len(values), bool)
    if known.sum() >= FEWEST_IMAGES:
        scaled, median = scale(values[known]), np.median(values[known])
        deviations = np.abs(scaled - np.median(scaled))
        spread = 1.4826 * np.median(deviations) or 1.2533 * deviations.mean()
        matters = np.abs(values[known] - median) > _LEAST_CHANGE * median
        unusual[known] = (deviations > _MOST_Z * spread) & matters
    return unusual
