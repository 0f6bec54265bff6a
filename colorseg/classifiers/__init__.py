"""Trained models. Each is frozen, and reads and writes its own JSON; see `base.py`."""

from collections.abc import Callable

from colorseg.classifiers import fields
from colorseg.classifiers.base import LEFT_OUT, Classified, Classifier, Json
from colorseg.classifiers.default import ClassModel
from colorseg.classifiers.edge import EdgeModel
from colorseg.classifiers.fields import LARGEST_SIGMA
from colorseg.classifiers.fusion import FusionModel
from colorseg.classifiers.mixture import METRICS, MixtureModel
from colorseg.classifiers.weights import WeightsModel

Model = Classifier | FusionModel


def _weights_from_json(data: Json) -> Classifier:
    if fields.choice(data, "feature", "color", "edge") == "color":
        return WeightsModel.from_json(data)
    return EdgeModel.from_json(data)


# By the "kind" in a model file.
READERS: dict[str, Callable[[Json], Model]] = {
    "classes": ClassModel.from_json,
    "mixture": MixtureModel.from_json,
    "weights": _weights_from_json,
    "fusion": FusionModel.from_json,
}
NEWEST_FORMAT = 2  # the highest `format_version` of any kind

__all__ = [
    "LARGEST_SIGMA",
    "LEFT_OUT",
    "METRICS",
    "NEWEST_FORMAT",
    "READERS",
    "ClassModel",
    "Classified",
    "Classifier",
    "EdgeModel",
    "FusionModel",
    "MixtureModel",
    "Model",
    "WeightsModel",
]
