"""One colour transition: the model of `train-weights --feature edge`."""

from dataclasses import asdict, dataclass

import numpy as np

from colorseg.core.arrays import FloatImage, Pixels
from colorseg.core.markowitz import edges
from colorseg.models import fields
from colorseg.models.base import Json
from colorseg.models.markowitz.weights import Weighted

FAINTEST = 0.25  # of the training edge's response: light this much dimmer still shows the edge
NO_EDGE = 1e4  # the default method's χ² where there is no edge to compare


@dataclass(frozen=True, eq=False)
class EdgeModel(Weighted):
    strength: float = 0.0  # of the training edge's RGB gradient
    transition: edges.Transition | None = None  # which only the default method has

    @property
    def halo(self) -> int:
        return edges.halo(self.sigma)

    def measure(self, pixels: Pixels) -> dict[str, FloatImage]:
        channels = np.moveaxis(pixels.values, -1, 0)
        levels = np.multiply(channels, pixels.scale, dtype=np.float32, order="C")
        if pixels.valid is not None:
            levels[:, ~pixels.valid] = np.nan  # no edge is found near these
        found = edges.Edges.find(levels, self.sigma, FAINTEST * self.strength)
        if pixels.valid is not None:
            found = found[np.isfinite(found.sides + found.neighbours).all(axis=(0, 2))]
        response = np.zeros(len(found.y), np.float32)
        for weight, gradient in zip(self.weights.tolist(), found.gradients(), strict=True):
            response += weight * gradient
        fused = np.zeros(pixels.shape, np.float32)
        fused[found.y, found.x] = response
        snr = fused / np.float32(self.spread)
        if self.transition is None:
            chi2 = (snr - np.float32(self.expected / self.spread)) ** 2
        else:
            mismatch = np.minimum(self.transition.mismatch(found), NO_EDGE)
            chi2 = np.full(pixels.shape, NO_EDGE, np.float32)
            chi2[found.y, found.x] = np.where(
                response > FAINTEST * self.expected, mismatch, NO_EDGE
            )
        return {"fused": fused, "snr": snr, "chi2": chi2}

    def to_json(self) -> Json:
        transition = self.transition and asdict(self.transition)
        return self._json("edge", strength=self.strength, transition=transition)

    @classmethod
    def from_json(cls, data: Json) -> EdgeModel:
        shared, transition = cls._shared_fields(data), None
        if part := data.get("transition"):
            transition = edges.Transition(
                fields.numbers(part, "contrast", 3),
                fields.numbers(part, "hue", 3),
                fields.numbers(part, "tolerance", 6, positive=True),
            )
        strength = fields.number(data, "strength", positive=True)
        return cls(**shared, strength=strength, transition=transition)
