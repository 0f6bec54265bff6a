"""`transform` and `detect` with their results in memory."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from colorseg.core.arrays import Array, FloatImage, Mask
from colorseg.core.objects.runs import Runs, join
from colorseg.errors import blame
from colorseg.io.formats.image import Image, ImageLike, name_of, open_image
from colorseg.io.formats.search import Found
from colorseg.io.outputs.base import Feature, Output, ResultBand
from colorseg.io.outputs.outlines import band_features
from colorseg.io.regions import Matcher, RoiLike, Rois, Within
from colorseg.measure.objects import Names, unpacked
from colorseg.measure.table import Row
from colorseg.models import Model
from colorseg.pipeline.detection import Detection, detect_image, parse_regions, regions_for
from colorseg.pipeline.settings import Settings, features_of, listed
from colorseg.pipeline.stream import Pipeline, transform_image
from colorseg.tiles import BLOCK_PIXELS, Window, workers_for
from colorseg.workers import threads


@dataclass(frozen=True, eq=False)
class Result:
    """What `detect` found. Images have the input's shape, without its colour axis."""

    classes: Array  # uint8: 0 for no object, then 1, 2, ... for `model.classes`
    rows: list[Row]  # of the table: one for each plane, region and class
    objects: dict[str, Array]  # the columns of the table of objects
    images: dict[str, Array]  # those that `save` named
    outlines: dict[str, Any] | None = None  # if `save` named them: a GeoJSON feature collection

    @property
    def mask(self) -> Mask:
        """True on the objects of every class."""
        return self.classes != 0  # type: ignore[no-any-return]


def transform(
    model: Model,
    image: ImageLike,
    metric: str = "dp",
    *,
    light: str | None = None,
    flat: ImageLike | None = None,
    within: Rois = None,
    outside: Rois = None,
    bit_depth: int | None = None,
    channels: Sequence[int] | None = None,
    jobs: int | None = None,
) -> FloatImage:
    """Each pixel's signed distance to the boundary of a class, positive inside the class.

    Args:
        model: From `fit` or `load_model`.
        image: A path, or an array (..., height, width, 3).
        metric: "dp", the distance in colour levels, or "da", "dl" or "da-scaled".
        light: "fixed" turns off the correction of exposure, colour cast and shading.
        flat: A picture of the empty field, to divide by.
        within, outside: ROIs of the pixels to use, and to leave out as NaN.
        bit_depth, channels: What the image does not state itself, as on the command line.
        jobs: The number of threads. Default: the usable cores.

    Returns:
        float32 (..., height, width). A model of several classes adds a first axis for them.

    Example:
        dp = colorseg.transform(colorseg.fit("cells.png"), "cells.png")
    """
    settings = Settings(bit_depth=bit_depth, channels=channels, light=light, flat=flat)
    with _open(model, image, settings, Within.parse(within, outside), jobs) as pipeline:
        features = features_of(pipeline.model, "transform", [metric])
        values = _blank(pipeline.image, np.float32, len(features))
        outputs = [_FeatureArray(*pair) for pair in zip(features, values, strict=True)]
        transform_image(replace(pipeline, outputs=outputs))
    return values if len(features) > 1 else values[0]


def detect(
    model: Model,
    image: ImageLike,
    *,
    threshold: float | Literal["isodata"] | None = None,
    sigma: float | None = None,
    window: int | None = None,
    fill_holes: bool = False,
    min_area: float | str | None = None,
    max_area: float | str | None = None,
    exclude_edges: bool = False,
    split: bool = False,
    diameter: float | str | None = None,
    measure: str | Sequence[str] = (),
    stain: str | None = None,
    white: str | Sequence[float] | None = None,
    bins: str | Sequence[float] | None = None,
    regions: RoiLike | None = None,
    grid: str | tuple[int, int] | None = None,
    save: str | Sequence[str] = (),
    pixel_size: float | str | None = None,
    light: str | None = None,
    flat: ImageLike | None = None,
    within: Rois = None,
    outside: Rois = None,
    bit_depth: int | None = None,
    channels: Sequence[int] | None = None,
    jobs: int | None = None,
) -> Result:
    """Segment one image, and measure its classes and objects.

    Args:
        model: From `fit`, `train_weights` or `load_model`.
        image: A path, or an array (..., height, width, 3).

    The keywords are the options of `colorseg detect`, and take the same values; see
    docs/commands.md. One that may be repeated there takes a list.

    Example:
        found = colorseg.detect(model, "plate.jpg", grid="2x3", min_area="0.1mm2")
        counts = {row["region"]: row["objects"] for row in found.rows}
    """
    settings = Settings(
        bit_depth=bit_depth, channels=channels, pixel_size=pixel_size, threshold=threshold,
        sigma=sigma, window=window, fill_holes=fill_holes, min_area=min_area, max_area=max_area,
        exclude_edges=exclude_edges, grid=grid, split=split, diameter=diameter, measure=measure,
        stain=stain, white=white, bins=bins, light=light, flat=flat,
    )  # fmt: skip
    save, roi, item = listed(save), parse_regions(regions, settings), Found(name_of(image))
    roi = regions_for(Matcher(roi, [item]), item) if roi else None
    with _open(model, image, settings, Within.parse(within, outside), jobs) as pipeline:
        source, objects = pipeline.image, _Objects(pipeline.image, "outlines" in save)
        classes, images = _blank(source, np.uint8), {}
        outputs: list[Output] = [_LabelArray(classes, lambda runs: runs["label"]), objects]
        for feature in features_of(pipeline.model, "detect", save):
            images[feature.name] = _blank(source, np.float32)
            outputs.append(_FeatureArray(feature, images[feature.name]))
        if "labels" in save:
            images["labels"] = _blank(source, np.uint32)
            outputs.append(_LabelArray(images["labels"], lambda runs: runs["object"]))
        band_rows = max(2 * BLOCK_PIXELS // source.frame.right, 1)
        with Detection.of(pipeline, roi, band_rows) as detection:
            rows = detect_image(replace(pipeline, outputs=outputs), detection)
    return Result(classes, rows, objects.columns(), images, objects.outlines())


@contextmanager
def _open(
    model: Model, source: ImageLike, settings: Settings, within: Within, jobs: int | None
) -> Iterator[Pipeline]:
    """A pipeline that has no outputs yet."""
    classifier = settings.classifier(model)
    with ExitStack() as stack, blame(name_of(source)):
        image = stack.enter_context(open_image(source, settings.reading))
        image = settings.prepared(image, classifier)
        region = stack.enter_context(within.for_image(image.name).over(image))
        workers = workers_for(image.pixels, stack.enter_context(threads(jobs)))
        yield Pipeline(image, classifier, settings, [], workers, region)


def _blank(image: Image, dtype: type, *count: int) -> Array:
    """Room for a result. Beyond a scene that is smaller than the others, it stays 0 or NaN."""
    values: Array = np.zeros((*count, *image.stack, *image.frame.shape), dtype)
    if values.dtype.kind == "f" and len(image.alike_planes()) > 1:
        values[...] = np.nan
    return values


def _place(values: Array, plane: int, window: Window) -> Array:
    planes = values.reshape(-1, *values.shape[-2:])
    return planes[plane, window.top : window.bottom, window.left : window.right]


class _FeatureArray(Output):
    def __init__(self, feature: Feature, values: FloatImage) -> None:
        self.feature, self._values = feature, values

    def write_feature(self, plane: int, window: Window, values: FloatImage) -> None:
        _place(self._values, plane, window)[:] = values


class _LabelArray(Output):
    def __init__(self, values: Array, of_runs: Callable[[Runs], Array]) -> None:
        self._values, self._of_runs = values, of_runs

    def write_band(self, band: ResultBand) -> None:
        values = self._of_runs(band.runs).astype(self._values.dtype)
        for window, painted in band.painted(values, max(BLOCK_PIXELS // band.window.right, 1)):
            _place(self._values, band.plane, window)[:] = painted


class _Objects(Output):
    needs_objects = True

    def __init__(self, image: Image, with_outlines: bool) -> None:
        self._image, self.needs_shapes = image, with_outlines
        self._parts: dict[tuple[int, int], tuple[Array, list[dict[str, Any]]]] = {}

    def start(self, names: Names) -> None:
        self._names = names

    def write_band(self, band: ResultBand) -> None:
        assert band.objects is not None
        found = dict(band_features(band, self._names, self._image)) if self.needs_shapes else {}
        features = [found[index] for index in sorted(found)]
        self._parts[band.plane, band.window.top] = band.objects, features

    def columns(self) -> dict[str, Array]:
        return unpacked(join([self._parts[key][0] for key in sorted(self._parts)]), self._names)

    def outlines(self) -> dict[str, Any] | None:
        features = [feature for key in sorted(self._parts) for feature in self._parts[key][1]]
        return {"type": "FeatureCollection", "features": features} if self.needs_shapes else None
