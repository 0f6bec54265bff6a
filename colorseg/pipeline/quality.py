"""How each plane compares with the training images, and the warnings that follow."""

import math
from collections.abc import Sequence

import numpy as np

from colorseg.classifiers import Classifier
from colorseg.core.scene import Likeness
from colorseg.errors import ColorsegError
from colorseg.io.formats.image import Image
from colorseg.io.outputs.base import Tile
from colorseg.io.outputs.thumbnails import Lattice
from colorseg.io.regions import Region
from colorseg.measure.table import Row, warn
from colorseg.pipeline.settings import Settings

_SAMPLED = 1500  # pixels


class PlaneQuality:
    """Made before a plane's first block is read. It sees every tile, then starts the plane's rows.

    The plane's blocks go to `classifier`, each with its origin.
    """

    def __init__(
        self, image: Image, plane: int, model: Classifier, settings: Settings, within: Region | None
    ) -> None:
        self.classifier = model
        frame = within.frame if within else image.frame
        wanted = _SAMPLED * (64 if within else 1)  # an ROI may fill little of its frame
        step = max(math.isqrt(math.prod(frame.shape) // wanted), 1)
        self._colours, self._used = Lattice(frame, step, np.float32, 3), Lattice(frame, step, bool)

    def add(self, tile: Tile) -> None:
        """Any thread may call this."""
        source, target = self._colours.places(tile.window)
        self._colours.values[target] = tile.pixels[source].levels()
        self._used.values[target] = True if tile.used is None else tile.used[source]

    def report(self) -> Likeness | None:
        """None if no pixel counts."""
        colours, used = self._colours.values.reshape(-1, 3), np.flatnonzero(self._used.values)
        if not len(used):
            return None
        return self.classifier.scene.compare(colours.take(used[:: len(used) // _SAMPLED or 1], 0))


def quality_rows(image: Image, model: Classifier, reports: Sequence[Likeness | None]) -> list[Row]:
    """Start a row for each plane. Refuse an image that is on another scale than the model."""
    brightest = max(filter(None, reports), key=lambda report: report.bright, default=None)
    if brightest and model.scene.range_differs(brightest, image.storage):
        raise ColorsegError(
            f"its colours reach {brightest.bright:.3g} on a scale of 255, and the training images' "
            f"{model.scene.bright:.3g}; state the range of whichever is off with --bit-depth"
        )
    rows = []
    for plane, report in enumerate(reports, start=1):
        _, unexplained, drift, warning = report or Likeness(0)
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
            "exposure": None,
        }
        if warning:
            warn(row, warning)
        rows.append(row)
    return rows
