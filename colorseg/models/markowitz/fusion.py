"""Weights over detectors of one quantity: the model of `fuse`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

from colorseg.models import fields
from colorseg.models.base import Json


@dataclass(frozen=True, eq=False)
class FusionModel:
    weights: dict[str, float]
    training: dict[str, Any] = field(default_factory=dict)

    format_version: ClassVar[int] = 1

    def combine(self, estimates: Mapping[str, float]) -> float:
        """The weighted sum of the estimates: equation 2 of the second paper."""
        return sum(weight * estimates[name] for name, weight in self.weights.items())

    def to_json(self) -> Json:
        return {"kind": "fusion", "weights": self.weights}

    @classmethod
    def from_json(cls, data: Json) -> FusionModel:
        return cls(fields.weights(data), data.get("training", {}))
