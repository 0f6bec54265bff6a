"""What the training images looked like, so that an image that is unlike them can be told."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from colorseg.core.arrays import Array, Floats, Mask
from colorseg.core.bayes.gaussian import Gaussian

_EXPOSURE, _BALANCE = 0.1, 0.01  # how much the images of any batch differ, as shares of a level
_FAR = 5.0  # standard deviations from every class
_MOST_UNEXPLAINED = 0.05
_MOST_DRIFT = 2.3


class Likeness(NamedTuple):
    """How an image compares with the training images."""

    bright: float  # see `brightness`
    unexplained: float | None = None  # the share of its colours that are far from every class
    drift: float | None = None  # of its classes' mean colours, in standard deviations
    doubt: str | None = None  # the reason for a warning


@dataclass(frozen=True, eq=False)
class Scene:
    classes: tuple[Gaussian, ...]  # none, if the training saw too little of the images
    bright: float  # see `brightness`
    storage: str = "stated"  # or "uint16" or "float32", if the files did not state their range

    @classmethod
    def fit(cls, x: Floats, inside: Mask, floor: float, storage: str) -> "Scene":
        classes = (Gaussian.fit(x, floor, side) for side in (inside, ~inside) if side.any())
        return cls.of(tuple(classes), brightness(x), storage)

    @classmethod
    def of(cls, classes: tuple[Gaussian, ...], bright: float, storage: str = "stated") -> "Scene":
        """Widen the classes by the differences that any two images of one batch show."""
        widened = []
        for c in classes:
            extra = _EXPOSURE**2 * np.outer(c.mean, c.mean) + (_BALANCE * bright) ** 2 * np.eye(3)
            widened.append(Gaussian(c.prior, c.mean, c.covariance + extra))
        return cls(tuple(widened), bright, storage)

    @property
    def display_gain(self) -> float:
        """Brings the levels of files that did not state their range to what a screen shows."""
        as_it_is = self.storage == "stated" or 64 < self.bright < 256
        return 1.0 if as_it_is else 240 / (self.bright or 240)

    def compare(self, colours: Array) -> Likeness:
        """Judge a sample (n, 3) of an image.

        Another stain shows as colours far from every class. Other light moves the classes, even
        where a broad class still holds every pixel.
        """
        bright = brightness(colours)
        if not self.classes:
            return Likeness(bright)
        distances = np.array([c.squared_distance(colours) for c in self.classes])
        unexplained = int(np.count_nonzero(distances.min(axis=0) > _FAR**2)) / len(colours)
        nearest = (distances - [[2 * c.log_peak] for c in self.classes]).argmin(axis=0)
        shifts = 0.0
        for k, gaussian in enumerate(self.classes):
            if count := np.count_nonzero(members := nearest == k):
                shifts += count * float(gaussian.squared_distance(members @ colours / count))
        drift = float(np.sqrt(shifts / len(colours)))

        doubt = None
        if 3 * bright < max(self.classes, key=lambda c: c.prior).mean.max():
            doubt = "it is far darker than the training images; check the lamp"
        elif unexplained > _MOST_UNEXPLAINED:
            doubt = (
                f"{unexplained:.0%} of its colours are not in the training images; check the stain"
            )
        elif drift > _MOST_DRIFT:
            doubt = f"its colours have drifted by {drift:.1f} standard deviations; check the light"
        return Likeness(bright, unexplained, drift, doubt)

    def range_differs(self, image: Likeness, storage: str) -> bool:
        """Whether an image is plainly on another scale, and not just dark or empty."""
        if storage == self.storage == "stated":
            return False
        low, high = sorted((image.bright, self.bright))
        if high > 8 * low and (storage != self.storage or not self.classes):
            return True
        return high > 3 * low and image.doubt is not None


def brightness(colours: Array) -> float:
    """The level that one value in 200 exceeds: near the top of the range, but no hot pixel."""
    values = colours.ravel()
    rank = len(values) * 199 // 200
    return float(np.partition(values, rank)[rank])
