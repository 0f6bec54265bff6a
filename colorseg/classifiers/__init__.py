"""Trained models. Each is frozen, knows its halo, and scores a block of pixels."""

from colorseg.classifiers.edge import EdgeModel
from colorseg.classifiers.fusion import FusionModel
from colorseg.classifiers.mixture import METRICS, MixtureModel
from colorseg.classifiers.weights import WeightsModel

LARGEST_SIGMA = 25  # halos, and with them memory, grow with it

Detector = MixtureModel | WeightsModel | EdgeModel
Model = Detector | FusionModel

__all__ = [
    "LARGEST_SIGMA",
    "METRICS",
    "Detector",
    "EdgeModel",
    "FusionModel",
    "MixtureModel",
    "Model",
    "WeightsModel",
]
