"""One value of each measure for each image, and the images that stand out from the batch."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from colorseg.core.arrays import Floats, Mask
from colorseg.measure.table import Row

FEWEST_IMAGES = 5  # to call any of them unusual
_MOST_Z = 3.5
_LEAST_CHANGE = 0.1  # of the median; an even batch has no outliers, however small its spread


@dataclass(frozen=True)
class Measure:
    """A column of the table, pooled over an image's planes and regions."""

    column: str
    title: str
    format: str
    weight: str | None  # the column that weights the mean of rows; None: they are summed
    by_class: bool = True
    is_share: bool = False  # the sum is divided by that of all classes
    scale: Callable[[Floats], Floats] = np.sqrt  # on which the batch is about symmetric

    def of(self, rows: Sequence[Row], all_classes: Sequence[Row]) -> float:
        """From an image's rows of one class, and of all. NaN where it is unknown."""
        if self.is_share:
            return self._pooled(rows) / (self._pooled(all_classes) or math.nan)
        return self._pooled(rows)

    def _pooled(self, rows: Sequence[Row]) -> float:
        pairs = [
            (_number(row, self.column), _number(row, self.weight) if self.weight else 1)
            for row in rows
        ]
        known = [(value, weight) for value, weight in pairs if math.isfinite(value * weight)]
        total, weights = sum(v * w for v, w in known), sum(w for _, w in known)
        return math.nan if not weights else total / weights if self.weight else total


MEASURES = (
    Measure("area_fraction", "Area", "{:.2%}", "measured_pixels"),
    Measure("objects", "Objects", "{:,.0f}", None),
    Measure("object_pixels", "Share of area", "{:.1%}", None, is_share=True),
    Measure("objects", "Share of count", "{:.1%}", None, is_share=True),
    Measure("h_score", "H-score", "{:.0f}", "object_pixels"),
    Measure("exposure", "Light", "×{:.2f}", "measured_pixels", by_class=False, scale=np.log),
    Measure("left_out_fraction", "Left out", "{:.1%}", "measured_pixels", by_class=False),
)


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


def _number(row: Row, column: str) -> float:
    value = row.get(column)
    return value if isinstance(value, int | float) else math.nan
