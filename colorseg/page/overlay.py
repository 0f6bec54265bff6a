"""A model's result on one plane: the label of each pixel of a tile, and the class shares."""

import io
import math
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
from PIL import Image as Pillow

from colorseg.core.arrays import Array, Floats
from colorseg.core.light.field import Light
from colorseg.core.objects.runs import LEFT_OUT
from colorseg.io.formats.views import view_of
from colorseg.models import ClassModel
from colorseg.page.picture import Picture
from colorseg.pipeline.labels import detect_labels
from colorseg.pipeline.stream import Pipeline
from colorseg.plots.overlays import boundaries
from colorseg.tiles import Window
from colorseg.workers import threads

DETECTED_PIXELS = 1 << 25  # of all planes; a larger image is classified only where it is looked at
_COUNTED_PIXELS = 1 << 16  # at least, for the shares of a larger image
_TINT, _HATCH = 128, 170  # opacity, of 255
_BORDER = 32  # added to the label of a pixel on the border of its class


@dataclass(frozen=True)
class Shares:
    pixels: Floats  # in proportion: of the background, each object class, and what is left out
    warnings: list[str]
    is_estimate: bool


class Overlay(Protocol):
    def labels(self, window: Window, step: int) -> Array:
        """Of every `step`-th pixel: 0, the object classes from 1, or LEFT_OUT."""

    def shares(self) -> Shares | None:
        """None until the overview is read."""


def overlay_of(picture: Picture, model: ClassModel) -> Overlay:
    is_small = picture.stack.pixels <= DETECTED_PIXELS
    return _WholeImage(picture, model) if is_small else _VisibleTiles(picture, model)


class _WholeImage:
    """The result of `detect` on the whole image."""

    def __init__(self, picture: Picture, model: ClassModel) -> None:
        recipe, self._frame = picture.inputs.recipe(model), picture.frame
        with threads(picture.inputs.jobs) as workers:
            pipeline = Pipeline(recipe.prepared(picture.stack), recipe, workers, picture.within)
            self._labels, rows = detect_labels(pipeline, picture.plane)
        objects = [row["object_pixels"] or 0 for row in rows]
        measured = rows[0]["measured_pixels"] or 0
        left_out = 1.0 if (share := rows[0]["left_out_fraction"]) is None else share
        measured_shares = np.array([measured - sum(objects), *objects]) / max(measured, 1)
        warnings = list(dict.fromkeys(row["message"] for row in rows if row["message"]))
        self._shares = Shares(np.r_[measured_shares * (1 - left_out), left_out], warnings, False)

    def labels(self, window: Window, step: int) -> Array:
        return self._labels[window.within(self._frame)][::step, ::step]

    def shares(self) -> Shares:
        return self._shares


class _VisibleTiles:
    """The classifier of `detect`, on the pixels that are shown."""

    def __init__(self, picture: Picture, model: ClassModel) -> None:
        self._picture, plane = picture, picture.plane
        self._image = picture.inputs.recipe(model).prepared(picture.image)
        self._model, check = model.adapt(self._image, plane, self._image.pixel_size)
        view = view_of(self._image, plane)
        is_judged = len(view.levels) and not picture.within
        self._warnings = list(check(view, model.threshold).warnings) if is_judged else []

    def labels(self, window: Window, step: int) -> Array:
        model, picture = self._model, self._picture
        if step == 1:
            area = window.grown(model.halo) & picture.frame
            pixels = self._image.read(picture.plane, area)
            found = model.classify(pixels, model.threshold, origin=(area.top, area.left))
            labels = found.labels[window.within(area)]
        else:  # these pixels are no neighbours, so each gets its own light, and less smoothing
            y = np.arange(window.top, window.bottom, step)[:, None]
            x = np.arange(window.left, window.right, step)
            pixels = self._image.correct(picture.pixels(window, step), (y, x))
            pixels = replace(pixels, values=pixels.values * model.light.undo_at(y, x))
            unlit = replace(model, light=Light(), sigma=model.sigma / step)
            labels = unlit.classify(pixels, model.threshold).labels
        return np.where(picture.pixels(window, step).valid_mask(), labels, np.uint8(0))

    def shares(self) -> Shares | None:
        picture = self._picture
        if picture.progress() < 1:
            return None
        excess = max(np.count_nonzero(picture.overview.pixels.valid_mask()) / _COUNTED_PIXELS, 1)
        step = picture.overview.step * math.isqrt(int(excess))
        used = picture.pixels(picture.frame, step).valid_mask()
        counts = np.bincount(self.labels(picture.frame, step)[used], minlength=LEFT_OUT + 1)
        pixels = counts[[*range(len(self._model.classes) + 1), LEFT_OUT]]
        return Shares(pixels / (pixels.sum() or 1), self._warnings, True)


def to_png(labels: Array, colours: Array) -> bytes:
    """Tint and outline each object class in its colour, and hatch what is left out."""
    is_border = boundaries(labels)
    is_stripe = np.add.outer(*map(np.arange, labels.shape)) % 8 < 3
    indices = np.where(labels == LEFT_OUT, labels - is_stripe, labels + _BORDER * is_border)
    palette, objects = np.zeros((256, 4), np.uint8), np.arange(1, len(colours) + 1)
    palette[objects, :3] = palette[objects + _BORDER, :3] = colours
    palette[objects, 3], palette[objects + _BORDER, 3] = _TINT, 255
    palette[LEFT_OUT - 1 :] = (0, 0, 0, _HATCH), (255, 255, 255, _TINT)
    image, file = Pillow.fromarray(indices.astype(np.uint8)), io.BytesIO()
    image.putpalette(palette.tobytes(), "RGBA")
    image.save(file, "PNG", compress_level=1)
    return file.getvalue()
