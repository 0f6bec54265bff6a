"""Two colour classes and their boundary: the model of `fit`."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from colorseg.core.arrays import FloatImage, Mask, Pixels
from colorseg.core.bayes import distance
from colorseg.core.bayes.gaussian import Mixture
from colorseg.core.bayes.quadric import Quadric
from colorseg.core.local import local_mean, radius
from colorseg.core.scene import Scene
from colorseg.errors import ColorsegError

METRICS = ("dp", "da", "dl", "da-scaled")


@dataclass(frozen=True, eq=False)
class MixtureModel:
    mixture: Mixture
    scene: Scene
    method: str = "published"
    sigma: float = 0.0  # of the smoothing in `detect`, in pixels
    cap: float | None = None  # the most that one pixel's distance weighs in it, in levels
    power: tuple[float, float] | None = None  # the factor and exponent of da-scaled
    training: dict[str, Any] = field(default_factory=dict)

    threshold: ClassVar[float] = 0.0
    thresholded: ClassVar[str] = "dp"
    score: ClassVar[str] = "dp"
    images: ClassVar[tuple[str, ...]] = ()

    def __post_init__(self) -> None:
        if self.boundary.is_empty():
            raise ColorsegError("the boundary is empty: one class wins at every colour")

    @cached_property
    def boundary(self) -> Quadric:
        return Quadric.between(self.mixture)

    @cached_property
    def linear_boundary(self) -> Quadric:
        return Quadric.between(self.mixture.pooled())

    @property
    def halo(self) -> int:
        return radius(self.sigma)

    def distance(self, pixels: Pixels, metric: str) -> FloatImage:
        if metric == "dp":
            return distance.perpendicular(pixels, self.boundary)
        da = distance.algebraic(pixels, self.linear_boundary if metric == "dl" else self.boundary)
        if metric != "da-scaled" or self._power == (1, 1):
            return da
        return distance.power_scaled(da, *self._power)

    def measure(self, pixels: Pixels) -> dict[str, FloatImage]:
        return {"dp": self.distance(pixels, "dp")}

    def mask(self, pixels: Pixels, dp: FloatImage, threshold: float) -> Mask:
        """Neighbours vote with their capped distance, so that no glint or speck outvotes them."""
        votes = dp - np.float32(threshold) if threshold else dp
        if self.halo and self.cap is not None:
            votes = np.clip(votes, -self.cap, self.cap)
        return local_mean(pixels.neutralise(votes, 0), self.sigma) > 0

    @cached_property
    def _power(self) -> tuple[float, float]:
        """A model without the two numbers gets them from colours that its classes would give."""
        if self.power:
            return self.power
        noise = np.random.default_rng(0).standard_normal((256, 3))
        classes = self.mixture.object, self.mixture.background
        colours = [c.mean + noise @ np.linalg.cholesky(c.covariance).T for c in classes]
        return distance.fit_power(np.vstack(colours), self.boundary)
