"""`train-weights`: Markowitz weights over the twelve planes, for a region or an edge."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from colorseg.classifiers import EdgeModel, WeightsModel
from colorseg.core import calibration
from colorseg.core.arrays import Array, Floats, Pixels
from colorseg.core.bayes.gaussian import Gaussian
from colorseg.core.markowitz import planes
from colorseg.core.markowitz.edges import Edges, Transition
from colorseg.core.markowitz.portfolio import Portfolio
from colorseg.core.marks import from_marks
from colorseg.core.patches import CORE, MARGIN, SIDE, Patches, smoothed
from colorseg.core.scene import Scene, brightness
from colorseg.errors import ColorsegError, UsageError, blame
from colorseg.io.formats.image import Reading
from colorseg.io.regions import Rois, Within
from colorseg.train.sample import POINTS, Sample, check_method, draw, marked_colours
from colorseg.train.sources import Images, describe

_FEWEST = len(planes.NAMES) + 1  # pixels from which a covariance of the planes can be estimated
_SHRINKAGE = 0.03  # of each plane's variance, added as its own noise
_EDGE_THRESHOLD = 16.0  # χ² of six values


def train_weights(
    images: Images,
    roi: Rois,
    *,
    feature: str = "color",
    method: str = "default",
    within: Rois = None,
    outside: Rois = None,
    bit_depth: int | None = None,
    channels: Sequence[int] | None = None,
    jobs: int | None = None,
) -> WeightsModel | EdgeModel:
    """Learn weights from an ROI, or a list of them, on a colour or across one kind of edge."""
    check_method(method)
    if feature not in ("color", "edge") or roi is None:
        raise UsageError("an ROI is needed, and the feature is 'color' or 'edge'")
    against_scene = feature == "color" and method == "default"
    reading = Reading(bit_depth, channels)
    sample = draw(
        images, [roi], Within.parse(within, outside), reading, jobs, slide_scenes=against_scene
    )
    with blame(describe(sample.names)):
        marks = marked_colours(sample.marked[0], roi, _FEWEST)
        model: WeightsModel | EdgeModel
        if feature == "edge":
            model = _edge(sample.marked[0], _scene(sample, marks), method)
        elif sample.scene is not None and against_scene:
            model = _against_scene(sample.scene, marks, sample.storage)
        else:
            model = _published(marks, sample.marked[0].floor, _scene(sample, marks))
    return replace(model, training={"images": sample.file_names, **model.training})


def statistics(portfolio: Portfolio, names: Sequence[str]) -> dict[str, Any]:
    """The statistics of the methods and their frontier, for the model file."""
    return {
        "names": list(names),
        "mean": portfolio.mean.tolist(),
        "covariance": portfolio.covariance.tolist(),
        "noise": np.broadcast_to(portfolio.noise, len(names)).tolist(),
        "frontier": [
            {
                "expected": portfolio.expected(w),
                "spread": portfolio.spread(w),
                "weights": w.tolist(),
            }
            for w in portfolio.frontier(10)
        ],
    }


def _portfolio(values: Floats, floor: float) -> Portfolio:
    return Portfolio(values.mean(axis=0), np.cov(values.T), floor)


def _spread(portfolio: Portfolio, weights: Floats, floor: float) -> float:
    """Never zero, not even for an ROI of one colour."""
    return max(portfolio.spread(weights), 0.1 * float(np.sqrt(floor * weights @ weights)))


def _scene(sample: Sample, marks: Floats) -> Scene:
    """The marked colours and all the rest, for methods that learn no background."""
    if sample.scene is None:
        return Scene((), brightness(marks), sample.storage)
    x = sample.scene.points(sample.scene.usable, POINTS)[0]
    classes = tuple(Gaussian.fit(colours, sample.scene.floor) for colours in (marks, x))
    return Scene.of(classes, brightness(x), sample.storage)


def _published(marks: Floats, floor: float, scene: Scene) -> WeightsModel:
    """Equation 8."""
    portfolio = _portfolio(planes.planes(marks), floor)
    weights = portfolio.best_ratio()
    report = {"pixels": len(marks), **statistics(portfolio, planes.NAMES)}
    spread = _spread(portfolio, weights, floor)
    return WeightsModel(
        weights, portfolio.expected(weights), spread, None, scene, "published", training=report
    )


def _against_scene(scene: Patches, marks: Floats, storage: str) -> WeightsModel:
    """Equation 8 on the marks' excess over the background, which `fit` finds in the scene."""
    x = scene.points(scene.usable, POINTS)[0]
    mixture = from_marks(x, scene, marks).mixture
    inside = mixture.log_odds(x) > 0
    values = np.vstack([planes.planes(x), marked := planes.planes(marks)])
    labels = np.append(inside, np.ones(len(marks), bool))
    background = values[~labels].mean(axis=0)
    covariance = np.cov(values[labels].T) + np.cov(values[~labels].T)
    noise = scene.floor + _SHRINKAGE * np.diag(covariance)
    portfolio = Portfolio(marked.mean(axis=0) - background, covariance, noise)
    weights = portfolio.best_ratio()
    cut, _ = calibration.best_threshold(values @ weights, labels, np.ones(len(labels)))
    baseline, spread = float(background @ weights), _spread(portfolio, weights, scene.floor)
    signal = portfolio.expected(weights)

    def fused(colours: Array) -> Array:
        return planes.fused(Pixels.of(colours), weights)

    # Smoothing moves an outline unless the cut suits it, so the last word is the smoothed image's.
    patches, odds = scene.across(mixture.log_odds)
    image = fused(patches.colours)
    sigma = calibration.gentle_sigma(patches, image - cut, signal / 5, mixture.separation())
    if patches.usable.any():
        local = smoothed(image, sigma)[patches.usable]
        cut, _ = calibration.best_threshold(
            local, odds[CORE][patches.usable] > 0, np.ones(len(local))
        )
    cut = min(cut, baseline + 0.95 * signal)
    report = {
        "pixels": len(marks),
        "object_share": float((fused(x) > cut).mean()),
        "object_marks_right": float((fused(marks) > cut).mean()),
        "separation": mixture.separation(),
        **statistics(portfolio, planes.NAMES),
    }
    return WeightsModel(
        weights,
        baseline + signal,
        spread,
        ((baseline + signal - cut) / spread) ** 2,
        Scene.fit(x, inside, scene.floor, storage),
        sigma=sigma,
        training=report,
        baseline=baseline,
    )


def _edge(patches: Patches, scene: Scene, method: str) -> EdgeModel:
    """The high-response end of the frontier, for the edge pixels inside the ROI."""
    size = SIDE + 2 * MARGIN
    column = np.moveaxis(patches.colours, -1, 0).reshape(3, -1, size).copy()  # margins part them
    marked = np.pad(patches.marked, ((0, 0), (MARGIN,) * 2, (MARGIN,) * 2)).reshape(-1, size)
    edges = Edges.find(column, calibration.DEFAULT_SIGMA, least=patches.step)
    edges = edges[marked[edges.y, edges.x]]
    if len(edges.y) >= _FEWEST:
        edges = edges[edges.strength > 0.4 * np.sort(edges.strength)[-_FEWEST]]
        transition = Transition.fit(edges)
        edges = edges[transition.mismatch(edges) < _EDGE_THRESHOLD]
    if len(edges.y) < _FEWEST:
        raise ColorsegError(
            f"the ROI is too small or flat: it has {len(edges.y)} edge pixels, not {_FEWEST}"
        )
    portfolio = _portfolio(np.array([*edges.gradients()], float).T, patches.floor)
    weights = portfolio.highest_response()
    return EdgeModel(
        weights,
        portfolio.expected(weights),
        _spread(portfolio, weights, patches.floor),
        _EDGE_THRESHOLD if method == "default" else None,
        scene,
        method,
        training={"pixels": len(edges.y), **statistics(portfolio, planes.NAMES)},
        strength=float(np.median(edges.strength)),
        transition=transition if method == "default" else None,
    )
