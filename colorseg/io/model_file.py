"""Models as JSON."""

import hashlib
import json
import os
import re
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

import numpy as np

from colorseg.classifiers import (
    LARGEST_SIGMA,
    EdgeModel,
    FusionModel,
    MixtureModel,
    Model,
    WeightsModel,
)
from colorseg.core.arrays import Floats
from colorseg.core.bayes.gaussian import Gaussian, Mixture
from colorseg.core.markowitz import planes
from colorseg.core.markowitz.edges import Transition
from colorseg.core.scene import Scene
from colorseg.errors import ColorsegError, blame
from colorseg.io.outputs.atomic import write_once
from colorseg.io.text import read_json

VERSION = 1
_LARGEST = 64 << 20

Json = dict[str, Any]


def save_model(model: Model, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
    """Write a model as JSON. A file with other contents is replaced only with `overwrite`."""
    write_once(os.fspath(path), to_bytes(model), overwrite)


def load_model(path: str | os.PathLike[str]) -> Model:
    """Read a model of any kind."""
    with blame(path, "the model is damaged"):
        data = read_json(os.fspath(path)) if os.path.getsize(path) <= _LARGEST else None
        if not isinstance(data, dict) or not isinstance(data.get("format_version"), int):
            raise ColorsegError("not a colorseg model: it has no format_version")
        if data["format_version"] > VERSION:
            raise ColorsegError(
                f"format_version {data['format_version']} is from a newer colorseg; upgrade"
            )
        readers: dict[str, Callable[[Json], Model]] = {
            "mixture": _read_mixture,
            "weights": _read_weights,
            "fusion": _read_fusion,
        }
        model = readers[_choice(data, "kind", *readers, required=True)](data)
        json.dumps(model.training, allow_nan=False)  # `model_hash` must be able to write it
    return model


def model_hash(model: Model) -> str:
    """The SHA-256 of the file that `save_model` writes, however an editor has saved it since."""
    return hashlib.sha256(to_bytes(model)).hexdigest()


def to_bytes(model: Model) -> bytes:
    data = {"format_version": VERSION, **_fields(model), "training": model.training}
    text = json.dumps(data, indent=2, allow_nan=False, default=lambda array: array.tolist())
    # A list of numbers goes on one line. Strings hold no raw line break, so none is touched.
    return re.sub(
        r"\[\n[-+\d.e,\s]+\]", lambda m: json.dumps(json.loads(m[0])), text + "\n"
    ).encode()


def _fields(model: Model) -> Json:
    if isinstance(model, FusionModel):
        return {"kind": "fusion", "weights": model.weights}
    scene = asdict(model.scene)
    if isinstance(model, MixtureModel):
        return {
            "kind": "mixture",
            "method": model.method,
            "object": asdict(model.mixture.object),
            "background": asdict(model.mixture.background),
            "sigma": model.sigma,
            "cap": model.cap,
            "da_scaled": model.power,
            "scene": scene,
        }
    if isinstance(model, EdgeModel):
        own = {
            "strength": model.strength,
            "transition": model.transition and asdict(model.transition),
        }
    else:
        own = {"window": model.window, "baseline": model.baseline}
    return {
        "kind": "weights",
        "method": model.method,
        "feature": "edge" if isinstance(model, EdgeModel) else "color",
        "weights": dict(zip(planes.NAMES, model.weights.tolist(), strict=True)),
        "expected": model.expected,
        "spread": model.spread,
        "threshold": model.threshold,
        "sigma": model.sigma,
        **own,
        "scene": scene,
    }


def _read_mixture(data: Json) -> MixtureModel:
    classes = tuple(_gaussian(data.get(name), name) for name in ("object", "background"))
    usual_range = max(128, *(float(c.mean.max()) for c in classes))
    scene = _scene(data) if "scene" in data else Scene.of(classes, usual_range)
    power = _numbers(data, "da_scaled", 2, positive=True) if data.get("da_scaled") else None
    return MixtureModel(
        Mixture(*classes),
        scene,
        _choice(data, "method", "published", "default"),
        _sigma({"sigma": 0} | data),
        None if data.get("cap") is None else _number(data, "cap", positive=True),
        None if power is None else (float(power[0]), float(power[1])),
        data.get("training", {}),
    )


def _read_weights(data: Json) -> WeightsModel | EdgeModel:
    weights = _read_fusion(data).weights
    if unknown := weights.keys() - planes.NAMES:
        raise ColorsegError(f"{min(unknown)!r} is none of the planes {' '.join(planes.NAMES)}")
    shared = (
        np.array([weights.get(name, 0.0) for name in planes.NAMES]),
        _number(data, "expected"),
        _number(data, "spread", positive=True),
        None if data.get("threshold") is None else _number(data, "threshold", positive=True),
        _scene(data),
        _choice(data, "method", "default", "published"),
        _sigma(data),
        data.get("training", {}),
    )
    if _choice(data, "feature", "color", "edge") == "color":
        return WeightsModel(*shared, int(_number(data, "window")), _number(data, "baseline"))
    transition = None
    if part := data.get("transition"):
        tolerance = _numbers(part, "tolerance", 6, positive=True)
        transition = Transition(_numbers(part, "contrast", 3), _numbers(part, "hue", 3), tolerance)
    return EdgeModel(*shared, _number(data, "strength", positive=True), transition)


def _read_fusion(data: Json) -> FusionModel:
    weights = data.get("weights")
    if not weights or not isinstance(weights, dict):
        raise ColorsegError("'weights' must give a number for each name")
    return FusionModel({name: _number(weights, name) for name in weights}, data.get("training", {}))


def _scene(data: Json) -> Scene:
    scene = data.get("scene")
    if not isinstance(scene, dict):
        raise ColorsegError("'scene' is missing")
    classes = tuple(_gaussian(c, "scene") for c in scene["classes"])
    return Scene(
        classes, _number(scene, "bright"), _choice(scene, "storage", "stated", "uint16", "float32")
    )


def _gaussian(data: Any, name: str) -> Gaussian:
    if not isinstance(data, dict):
        raise ColorsegError(f"{name!r} is missing")
    covariance = _numbers(data, "covariance", 3, 3)
    variances = np.linalg.eigvalsh(covariance)
    if not np.allclose(covariance, covariance.T) or variances[0] <= 1e-14 * abs(variances[2]):
        raise ColorsegError(f"the {name}'s covariance is not symmetric and positive definite")
    return Gaussian(_number(data, "prior", positive=True), _numbers(data, "mean", 3), covariance)


def _sigma(data: Json) -> float:
    sigma = _number(data, "sigma")
    if not 0 <= sigma <= LARGEST_SIGMA:
        raise ColorsegError(f"'sigma' must be from 0 to {LARGEST_SIGMA}")
    return sigma


def _number(data: Json, key: str, positive: bool = False) -> float:
    return float(_numbers(data, key, positive=positive))


def _numbers(data: Json, key: str, *shape: int, positive: bool = False) -> Floats:
    values = np.array(data.get(key), object)
    if values.shape == shape and all(type(v) in (int, float) for v in values.flat):
        numbers = values.astype(np.float64)
        if (np.abs(numbers) < 1e30).all() and not (positive and numbers.min() <= 0):
            return numbers
    kind = "positive number" if positive else "number"
    wanted = f"{'x'.join(map(str, shape))} {kind}s" if shape else f"a {kind}"
    raise ColorsegError(f"{key!r} must be {wanted}")


def _choice(data: Json, key: str, *choices: str, required: bool = False) -> str:
    """The first choice is the default."""
    value = data.get(key, None if required else choices[0])
    if value not in choices:
        raise ColorsegError(f"{key!r} must be one of {', '.join(choices)}")
    return str(value)
