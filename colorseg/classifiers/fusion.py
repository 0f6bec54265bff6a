"""Weights over detectors of one quantity: the model of `fuse`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, eq=False)
class FusionModel:
    weights: dict[str, float]
    training: dict[str, Any] = field(default_factory=dict)

    def combine(self, estimates: Mapping[str, float]) -> float:
        """Equation 2."""
        return sum(weight * estimates[name] for name, weight in self.weights.items())
