"""Weights over the twelve colour planes: the model of `train-weights`."""

from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from colorseg.core.arrays import FloatImage, Floats, Mask, Pixels
from colorseg.core.local import local_deviation, local_mean, radius
from colorseg.core.markowitz import planes
from colorseg.core.scene import Scene
from colorseg.errors import UsageError


@dataclass(frozen=True, eq=False)
class Weighted:
    """What regions and edges share: a fused value, whose χ² is small on the object."""

    weights: Floats  # (12,), in the order of `planes.NAMES`
    expected: float  # the fused value of the object
    spread: float  # its standard deviation
    threshold: float | None  # of χ²; None: isodata on each image
    scene: Scene
    method: str = "default"
    sigma: float = 1.5
    training: dict[str, Any] = field(default_factory=dict)

    thresholded: ClassVar[str] = "chi2"
    score: ClassVar[str] = "snr"
    images: ClassVar[tuple[str, ...]] = ("fused", "snr", "chi2")

    def mask(self, pixels: Pixels, chi2: FloatImage, threshold: float) -> Mask:
        """Equation 20."""
        return chi2 < threshold


@dataclass(frozen=True, eq=False)
class WeightsModel(Weighted):
    window: int = 3  # of the local deviation, which only the published method has
    baseline: float = 0.0  # the fused value of the scene, which only the default method has

    def __post_init__(self) -> None:
        if self.window not in range(3, 52, 2):
            raise UsageError("the window must be an odd number from 3 to 51")

    @property
    def halo(self) -> int:
        if self.method == "published":
            return 2 * radius(self.sigma) + self.window // 2
        return radius(self.sigma)

    def measure(self, pixels: Pixels) -> dict[str, FloatImage]:
        """Equations 2 and 14 to 19."""
        fused = planes.fused(pixels, self.weights)
        target = (self.expected - self.baseline) / self.spread
        if self.method == "published":
            t = pixels.neutralise(fused, self.expected)
            mean = local_mean(t, self.sigma)
            snr = local_deviation(t, mean, self.window, self.sigma)
            np.maximum(snr, self.spread / 10, out=snr)  # a flat area has no deviation at all
            np.divide(mean, snr, out=snr)
            error = snr - np.float32(target)
        else:
            undecided = self.expected - self.spread * np.sqrt(self.threshold or 0)
            mean = local_mean(pixels.neutralise(fused, undecided), self.sigma)
            snr = mean - np.float32(self.baseline)
            snr /= self.spread
            error = snr - np.float32(target)
            np.minimum(error, 0, out=error)  # more signal than the examples had is no error
        return {"fused": fused, "snr": snr, "chi2": np.square(error, out=error)}
