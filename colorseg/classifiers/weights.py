"""Weights over the twelve colour planes: the model of `train-weights`."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from dataclasses import asdict, dataclass, field
from typing import Any, ClassVar

import numpy as np

from colorseg.classifiers import fields
from colorseg.classifiers.base import Classified, Json, Origin
from colorseg.core.arrays import FloatImage, Floats, Pixels
from colorseg.core.local import local_deviation, local_mean, radius
from colorseg.core.markowitz import planes
from colorseg.core.scene import Scene
from colorseg.errors import ColorsegError, UsageError


@dataclass(frozen=True, eq=False)
class Weighted(ABC):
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
    format_version: ClassVar[int] = 1
    classes: ClassVar[tuple[str, ...]] = ("object",)
    diameter: ClassVar[float | None] = None
    min_area: ClassVar[float | None] = None
    metrics: ClassVar[tuple[str, ...]] = ()
    images: ClassVar[tuple[str, ...]] = ("fused", "snr", "chi2")

    @property
    def typical_colours(self) -> Floats:
        return np.reshape([c.mean for c in self.scene.classes], (-1, 3))

    @abstractmethod
    def measure(self, pixels: Pixels) -> dict[str, FloatImage]:
        """The fused value, its signal-to-noise ratio, and χ²."""

    def features(
        self, pixels: Pixels, metric: str, index: int = 0, origin: Origin = (0, 0)
    ) -> FloatImage:
        return self.measure(pixels)[metric]

    def classify(
        self,
        pixels: Pixels,
        threshold: float,
        images: Collection[str] = (),
        origin: Origin = (0, 0),
    ) -> Classified:
        """The object is where χ² < threshold: equation 20 of the second paper."""
        measured = self.measure(pixels)
        return Classified((measured["chi2"] < threshold).view(np.uint8), measured["snr"], measured)

    def _json(self, feature: str, **own: object) -> Json:
        return {
            "kind": "weights",
            "method": self.method,
            "feature": feature,
            "weights": dict(zip(planes.NAMES, self.weights.tolist(), strict=True)),
            "expected": self.expected,
            "spread": self.spread,
            "threshold": self.threshold,
            "sigma": self.sigma,
            **own,
            "scene": asdict(self.scene),
        }

    @staticmethod
    def _shared_fields(data: Json) -> dict[str, Any]:
        weights = fields.weights(data)
        if unknown := weights.keys() - planes.NAMES:
            raise ColorsegError(f"{min(unknown)!r} is none of the planes {' '.join(planes.NAMES)}")
        has_threshold = data.get("threshold") is not None
        return {
            "weights": np.array([weights.get(name, 0.0) for name in planes.NAMES]),
            "expected": fields.number(data, "expected"),
            "spread": fields.number(data, "spread", positive=True),
            "threshold": fields.number(data, "threshold", positive=True) if has_threshold else None,
            "scene": fields.scene(data),
            "method": fields.choice(data, "method", "default", "published"),
            "sigma": fields.sigma(data),
            "training": data.get("training", {}),
        }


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

    def to_json(self) -> Json:
        return self._json("color", window=self.window, baseline=self.baseline)

    @classmethod
    def from_json(cls, data: Json) -> "WeightsModel":
        return cls(
            **cls._shared_fields(data),
            window=int(fields.number(data, "window")),
            baseline=fields.number(data, "baseline"),
        )
