"""`transform` and `detect` with results in memory."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Literal

import numpy as np

from colorseg.classifiers import Model
from colorseg.core.arrays import Array, FloatImage, Mask
from colorseg.errors import blame
from colorseg.io.formats.image import Image, ImageLike, Reading, name_of, open_image
from colorseg.io.regions import Rois, Within
from colorseg.io.text import Row
from colorseg.pipeline.detection import PACKED_COLUMNS, Detection, object_columns
from colorseg.pipeline.settings import Settings, check_outputs, tuned
from colorseg.pipeline.stream import Pass, transform_image
from colorseg.tiles import BLOCK_PIXELS, Window, threads


@dataclass(frozen=True, eq=False)
class Result:
    """What `detect` found."""

    mask: Mask
    rows: list[Row]  # the table's row for each plane
    objects: dict[str, Array]  # the columns of the table of objects
    images: dict[str, FloatImage]  # those that `save` named


def transform(
    model: Model,
    image: ImageLike,
    metric: str = "dp",
    *,
    within: Rois = None,
    outside: Rois = None,
    bit_depth: int | None = None,
    channels: Sequence[int] | None = None,
    jobs: int | None = None,
) -> FloatImage:
    """Each pixel's distance to the model's boundary: "dp", "da", "dl" or "da-scaled"."""
    check_outputs(model, "transform", [metric])
    with _open(image, Within.parse(within, outside), Reading(bit_depth, channels), jobs) as run:
        canvas = _Canvas(run.image, np.float32)
        run.sinks = {metric: [canvas]}
        transform_image(tuned(model), run)
    return canvas.values


def detect(
    model: Model,
    image: ImageLike,
    *,
    threshold: float | Literal["isodata"] | None = None,
    sigma: float | None = None,
    window: int | None = None,
    min_area: float | str = 0,
    fill_holes: bool = False,
    save: Sequence[str] = (),
    pixel_size: float | None = None,
    within: Rois = None,
    outside: Rois = None,
    bit_depth: int | None = None,
    channels: Sequence[int] | None = None,
    jobs: int | None = None,
) -> Result:
    """The mask and the measurements of one image. The options are those of the command."""
    check_outputs(model, "detect", save)
    settings = Settings(Reading(bit_depth, channels), pixel_size, threshold, min_area, fill_holes)
    found = [np.empty((0, PACKED_COLUMNS), np.int64)]
    with _open(image, Within.parse(within, outside), settings.reading, jobs) as run:
        mask = _Canvas(run.image, bool)
        saved = {name: _Canvas(run.image, np.float32) for name in save}
        run.sinks = {name: [canvas] for name, canvas in saved.items()}
        detection = Detection(tuned(model, sigma, window), run, settings, found.append)
        for plane, band in detection.bands(max(BLOCK_PIXELS // run.image.frame.right, 1)):
            mask.write(plane, *detection.paint(band))
        rows = detection.rows()
    objects = object_columns(np.vstack(found), settings.pixel_size_of(run.image))
    return Result(mask.values, rows, objects, {name: c.values for name, c in saved.items()})


class _Canvas:
    def __init__(self, image: Image, dtype: type) -> None:
        self.values: Array = np.empty((*image.stack, *image.frame.shape), dtype)
        self._planes = self.values.reshape(-1, *image.frame.shape)

    def write(self, plane: int, window: Window, values: Array) -> None:
        self._planes[plane, window.top : window.bottom, window.left : window.right] = values


@contextmanager
def _open(source: ImageLike, within: Within, reading: Reading, jobs: int | None) -> Iterator[Pass]:
    with ExitStack() as stack, blame(name_of(source)):
        image = stack.enter_context(open_image(source, reading))
        region = stack.enter_context(within.for_image(image.name).over(image))
        workers = stack.enter_context(threads(jobs))
        yield Pass(image, region, workers.sized_for(image.pixels))
