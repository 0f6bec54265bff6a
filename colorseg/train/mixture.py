"""`fit`: two colour classes."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from colorseg.classifiers import MixtureModel
from colorseg.core import calibration
from colorseg.core.arrays import Array, Floats, Pixels, spread_out
from colorseg.core.bayes import distance
from colorseg.core.bayes.em import Outcome, free_em
from colorseg.core.bayes.gaussian import Gaussian, Mixture
from colorseg.core.marks import from_colour, from_marks
from colorseg.core.patches import Patches
from colorseg.core.scene import Scene
from colorseg.core.splits import find_splits
from colorseg.errors import ColorsegError, UsageError, blame
from colorseg.io.formats.image import Reading
from colorseg.io.regions import RoiLike, Rois, Within
from colorseg.train.sample import POINTS, check_method, draw, marked_colours
from colorseg.train.sources import Images, describe

_MANY_POINTS = 1 << 18  # for the published EM, and for labels


def fit(
    images: Images,
    *,
    object: Rois = None,
    background: Rois = None,
    labels: RoiLike | None = None,
    object_color: Sequence[float] | None = None,
    method: str = "default",
    within: Rois = None,
    outside: Rois = None,
    bit_depth: int | None = None,
    channels: Sequence[int] | None = None,
    jobs: int | None = None,
) -> MixtureModel:
    """Learn the object's and the background's colours from images: files, folders or arrays.

    `object` and `background` are an ROI, or a list of them, on some pixels of that class.
    `labels` covers all of the object. `object_color` is (R, G, B) on 0 to 255.
    """
    check_method(method)
    marked = object is not None or background is not None
    if marked + (labels is not None) + (object_color is not None) > 1:
        raise UsageError("give only one of --object/--background, --labels and --object-color")
    kinds = [object, background] if labels is None else [labels]
    reading = Reading(bit_depth, channels)
    sample = draw(
        images, kinds, Within.parse(within, outside), reading, jobs, labels=labels is not None
    )
    scene = sample.scene
    assert scene is not None
    x = scene.points(scene.usable, POINTS)[0]
    report: dict[str, Any] = {"images": sample.file_names}

    with blame(describe(sample.names)):
        examples = [
            None if rois is None else marked_colours(patches, rois)
            for rois, patches in zip(kinds, sample.marked, strict=True)
        ]
        strata = _strata(scene, sample.marked[0]) if labels is not None else None
        if strata:
            outcome, report["start"] = Outcome(_from_labels(strata), 0, True), "labels"
        elif marked:
            outcome = _from_examples(x, scene, examples[0], examples[1], method == "published")
            report["start"] = "marks"
        else:
            outcome, report["other_splits"] = _from_splits(x, scene, object_color)
            report["start"] = "colours alone" if object_color is None else "object colour"
        if method == "published":
            many = scene.points(scene.usable, _MANY_POINTS)[0]
            outcome = free_em(many, scene.floor, outcome.mixture)
        model = _finish(outcome.mixture, x, scene, sample.storage, method)

    vote, sigma = partial(_vote, model), 0.0
    if strata:
        sigma, report["dice"] = calibration.sigma_from_labels(strata, vote, method == "default")
    elif model.cap:
        sigma = calibration.gentle_sigma(
            *scene.across(vote), 0.999 * model.cap, model.mixture.separation()
        )
    for name, sign, colours in zip(("object", "background"), (1, -1), examples, strict=False):
        if marked and colours is not None:
            report[f"{name}_marks_right"] = float((sign * model.boundary(colours) > 0).mean())
    report |= {
        "em": {"iterations": outcome.iterations, "converged": outcome.converged},
        "boundary": model.boundary.shape(),
        "object_share": float((model.boundary(x) > 0).mean()),
        "separation": model.mixture.separation(),
    }
    return replace(model, sigma=sigma, training=report)


def _from_examples(
    x: Floats, scene: Patches, inside: Floats | None, outside: Floats | None, published: bool
) -> Outcome:
    if published and inside is not None and outside is not None:
        classes = (replace(Gaussian.fit(c, scene.floor), prior=0.5) for c in (inside, outside))
        return Outcome(Mixture(*classes), 0, True)
    if inside is not None:
        return from_marks(x, scene, inside, outside)
    assert outside is not None
    outcome = from_marks(x, scene, outside)
    return replace(outcome, mixture=outcome.mixture.swapped())


def _from_splits(
    x: Floats, scene: Patches, colour: Sequence[float] | None
) -> tuple[Outcome, list[dict[str, Any]]]:
    """The chosen split, and the object of each other one."""
    splits = find_splits(x, scene)
    if not splits:
        raise ColorsegError(
            "there is no second class: the colours differ only by noise or shading; "
            "add an image that shows the object, or mark it with --object"
        )
    if colour is not None:
        return from_colour(x, scene, np.array(colour, float), splits), []
    distinct = [split.mixture for split in splits[1:] if split.mixture.separation() >= 2.5]
    others = [splits[0].mixture.swapped(), *distinct[:4]]
    return splits[0], [
        {"color": m.object.mean.tolist(), "share": float((m.log_odds(x) > 0).mean())}
        for m in others
    ]


def _strata(scene: Patches, marked: Patches) -> list[Patches]:
    """Squares with labels and squares without, so that a rare object is seen often enough."""
    plain = scene.usable & ~scene.marked.any(axis=(1, 2), keepdims=True)
    return [marked, replace(scene, usable=plain, marked=np.zeros_like(plain))]


def _from_labels(strata: list[Patches]) -> Mixture:
    drawn = [strata[0].points(strata[0].marked, _MANY_POINTS // 2)]
    drawn += [s.points(s.usable & ~s.marked, _MANY_POINTS // 2) for s in strata]
    x, weights = map(np.concatenate, zip(*drawn, strict=True))
    labels = np.arange(len(x)) < len(drawn[0][0])
    if (~labels).sum() < 4:
        raise ColorsegError("the labels cover everything, so no background is left to learn from")
    return calibration.from_labels(x, labels, weights, strata[0].floor)


def _finish(mixture: Mixture, x: Floats, scene: Patches, storage: str, method: str) -> MixtureModel:
    seen = Scene.fit(x, mixture.log_odds(x) > 0, scene.floor, storage)
    model = MixtureModel(mixture, seen, method)
    power = distance.fit_power(x[spread_out(len(x), 512)], model.boundary)
    cap = calibration.vote_cap(_vote(model, x)) if method == "default" else None
    return replace(model, power=power, cap=cap)


def _vote(model: MixtureModel, colours: Array) -> Array:
    """dp, capped. A plane needs no kernel, and loading one would double the time of `fit`."""
    boundary = model.boundary
    dp = boundary(colours) if boundary.is_plane else model.features(Pixels.of(colours), "dp")
    return dp.clip(-model.cap, model.cap) if model.cap else dp
