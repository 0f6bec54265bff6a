"""How each plane compares with the training images, and the warnings that follow."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from colorseg.core.light.field import Light, View
from colorseg.core.scene import Comparison, brightness
from colorseg.errors import ColorsegError
from colorseg.io.formats.image import Image
from colorseg.io.formats.views import is_shaded, view_of
from colorseg.io.outputs.base import Tile
from colorseg.io.outputs.thumbnails import Lattice
from colorseg.io.regions import Region
from colorseg.measure.table import Row, warn
from colorseg.models import Classifier
from colorseg.models.lighting import Lighting, check_light, correct_light, palette_of
from colorseg.models.warnings import colour_warnings
from colorseg.pipeline.settings import Settings

_SAMPLED = 1500  # pixels


@dataclass(frozen=True)
class QualityReport:
    comparison: Comparison
    exposure: float | None = None
    warnings: Sequence[str] = ()


class PlaneQuality:
    """Made before a plane's first block is read. It sees every tile, then starts the plane's rows.

    The plane's blocks go to `classifier`, each with its origin. It undoes the plane's light.
    """

    def __init__(
        self, image: Image, plane: int, model: Classifier, settings: Settings, within: Region | None
    ) -> None:
        self.classifier, self._shape = model, image.frame.shape
        self._is_shaded = is_shaded(self._shape, image.name)
        self._threshold = None if settings.threshold == "isodata" else model.threshold
        if isinstance(settings.threshold, int | float):
            self._threshold = settings.threshold
        self._lighting: Lighting | None = None
        if settings.corrects_light(model):
            self._lighting = correct_light(model, view_of(image, plane))
            self.classifier = replace(model, light=self._lighting.light)  # type: ignore[type-var]
        self._frame = within.frame if within else image.frame
        wanted = _SAMPLED * (64 if within else 1)  # an ROI may fill little of its frame
        self._step = max(math.isqrt(math.prod(self._frame.shape) // wanted), 1)
        self._colours = Lattice(self._frame, self._step, np.float32, 3)
        self._used = Lattice(self._frame, self._step, bool)

    @property
    def light(self) -> Light:
        """The light that is undone in this plane."""
        return self._lighting.light if self._lighting else Light()

    def add(self, tile: Tile) -> None:
        """Any thread may call this."""
        source, target = self._colours.places(tile.window)
        self._colours.values[target] = tile.pixels[source].levels()
        self._used.values[target] = True if tile.used is None else tile.used[source]

    def report(self) -> QualityReport | None:
        """None if no pixel counts."""
        used = np.flatnonzero(self._used.values)
        if not len(used):
            return None
        rows, columns = np.divmod(used[:: len(used) // _SAMPLED or 1], self._used.values.shape[1])
        y, x = self._frame.top + self._step * rows, self._frame.left + self._step * columns
        view = View(self._colours.values[rows, columns], y, x, self._shape, self._is_shaded)
        return self.assess(view)

    def assess(self, view: View) -> QualityReport:
        """The report on some pixels of the plane."""
        model, lighting = self.classifier, self._lighting or Lighting(Light())
        if self._lighting is None and palette_of(model) is not None:
            lighting = check_light(model, view)
        levels = view.under(lighting.light)
        comparison = model.scene.compare(levels)._replace(bright=brightness(view.levels))
        warnings = [lighting.warning, comparison.warning if model.reference is None else None]
        warnings += colour_warnings(
            model,
            view.levels,
            levels,
            lighting.exposure,
            self._threshold,
            self._lighting is not None,
        )
        return QualityReport(comparison, lighting.exposure, list(filter(None, warnings)))


def quality_rows(
    image: Image, model: Classifier, reports: Sequence[QualityReport | None]
) -> list[Row]:
    """Start a row for each plane. Refuse an image that is on another scale than the model."""
    brightest = max(filter(None, reports), key=lambda r: r.comparison.bright, default=None)
    if brightest and model.scene.range_differs(
        bright := brightest.comparison.bright, image.storage, bool(brightest.warnings)
    ):
        raise ColorsegError(
            f"its colours reach {bright:.3g} on a scale of 255, and the training images' "
            f"{model.scene.bright:.3g}; state the range of whichever is off with --bit-depth"
        )
    rows = []
    for plane, given in enumerate(reports, start=1):
        report = given or QualityReport(Comparison(0))
        _, unexplained, drift, _ = report.comparison
        scene = image.at(plane - 1)
        height, width = scene.frame.shape
        row: Row = {
            "plane": plane,
            "scene": scene.scene,
            "status": "ok",
            "message": None,
            "width": width,
            "height": height,
            "unexplained": unexplained and round(unexplained, 3),
            "drift": drift and round(drift, 2),
            "exposure": report.exposure and round(report.exposure, 3),
        }
        for warning in report.warnings:
            warn(row, warning)
        rows.append(row)
    return rows
