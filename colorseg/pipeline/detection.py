"""From scores to a mask, its objects and its numbers."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from colorseg import objects
from colorseg.classifiers import Classifier
from colorseg.core import runs as rl
from colorseg.core.arrays import Array, Integers, Mask
from colorseg.core.markowitz import isodata
from colorseg.io.formats.pixel_size import Size
from colorseg.io.text import Row
from colorseg.objects import Labelled
from colorseg.pipeline.quality import warn
from colorseg.pipeline.settings import Settings
from colorseg.pipeline.stream import Pass
from colorseg.tiles import Block, Window

OBJECT_COLUMNS = (
    "plane", "object", "area", "area_um2", "centroid_x", "centroid_y",
    "x", "y", "width", "height", "mean_r", "mean_g", "mean_b",
)  # fmt: skip
PACKED_COLUMNS = 13  # of objects as they are handed on: plane, number, then a row of components


@dataclass
class _Totals:
    threshold: float
    measured: int = 0
    objects: int = 0
    pixels: int = 0
    sums: Array = field(default_factory=lambda: np.zeros(4, object))  # R, G, B, score; unbounded

    def add(self, item: Labelled) -> Labelled:
        runs = item.band.runs if item.members.all() else item.band.runs[item.members]
        sums = runs.sum(axis=0).tolist()
        self.objects += item.gained
        self.pixels += sums[rl.STOP] - sums[rl.START]
        self.sums += sums[rl.RED :]
        return item


@dataclass
class Detection:
    """Pull `bands` to the end; `rows` is then complete."""

    model: Classifier
    run: Pass
    settings: Settings
    on_objects: Callable[[Integers], object] | None = None
    scratch: str | None = None  # the folder for what does not fit in memory
    _totals: dict[int, _Totals] = field(default_factory=dict)

    def bands(self, rows: int) -> Iterator[tuple[int, objects.Band]]:
        """The final mask, plane after plane, in bands of `rows` rows."""
        for plane, band, begun in self.run.planes(lambda plane: self._bands_of(plane, rows)):
            if self.on_objects is not None and begun is not None:
                self.on_objects(begun)
            yield plane, band

    def paint(self, band: objects.Band) -> tuple[Window, Array]:
        window = Window(band.top, 0, band.bottom, self.run.image.frame.right)
        return window, rl.paint(band.runs, band.top, *window.shape)

    def rows(self) -> list[Row]:
        size = self.settings.pixel_size_of(self.run.image)
        rows = self.run.rows(self.model.scene)
        for plane, row in enumerate(rows):
            totals = self._totals[plane]
            pixels, measured = totals.pixels, totals.measured
            means = [round(s / rl.PER_LEVEL / pixels, 3) if pixels else None for s in totals.sums]
            row |= {
                "object_pixels": pixels,
                "area_fraction": pixels / measured if measured else None,
                "area_um2": _tidy(pixels * size[0] * size[1]) if size else None,
                "objects": totals.objects,
                "measured_pixels": measured,
                "pixel_size_um": _tidy(math.sqrt(size[0] * size[1])) if size else None,
                **dict(zip(("mean_r", "mean_g", "mean_b", "mean_score"), means, strict=True)),
                "threshold": None if math.isnan(totals.threshold) else totals.threshold,
            }
            if not measured:
                warn(row, "no pixel was left to measure")
            elif row["threshold"] is None:
                warn(row, "isodata found no threshold, as the image is uniform")
        return rows

    def _threshold(self, plane: int) -> float:
        """NaN if isodata finds none: no pixel passes that."""
        chosen = (
            self.model.threshold if self.settings.threshold is None else self.settings.threshold
        )
        if chosen is not None and chosen != "isodata":
            return float(chosen)

        def count(block: Block, used: Mask | None) -> Integers:
            values = self.model.features(block.pixels, self.model.thresholded)[block.inner]
            return isodata.histogram(values if used is None else values[used])

        found = isodata.isodata(np.asarray(sum(self.run.each(plane, self.model.halo, count))))
        return math.nan if found is None else found

    def _runs(self, plane: int, totals: _Totals) -> Iterator[tuple[Window, Integers]]:
        model = self.model

        def work(block: Block, used: Mask | None) -> tuple[Window, Integers, int]:
            if used is not None and not (self.run.sinks or used.any()):
                return block.core, rl.left_out(*block.core, self.settings.fill_holes), 0
            found = model.classify(block.pixels, totals.threshold, self.run.sinks)
            for name, values in found.images.items():
                self.run.write(name, plane, block, values, used)
            states = found.labels[block.inner]
            if used is not None:
                states = np.where(used, states, np.uint8(rl.LEFT_OUT))
            rows, columns = block.inner
            corner, keep_all = (rows.start, columns.start), self.settings.fill_holes
            runs = rl.extract(states, block.pixels, found.score, *corner, keep_all)
            runs[:, : rl.STATE] += (block.window.top, block.window.left, block.window.left)
            return block.core, runs, states.size if used is None else int(np.count_nonzero(used))

        for window, runs, measured in self.run.scored(plane, model.halo, model.scene, work):
            totals.measured += measured
            yield window, runs

    def _bands_of(
        self, plane: int, rows: int
    ) -> Iterator[tuple[int, objects.Band, Integers | None]]:
        """Each band, and if they are wanted, the packed objects that begin in it."""
        frame, least = self.run.image.frame, self.settings.min_pixels(self.run.image)
        totals = self._totals[plane] = _Totals(self._threshold(plane))
        stream = objects.bands(self._runs(plane, totals), frame, rows, self.scratch)
        if self.settings.fill_holes:
            stream = objects.fill_holes(stream, frame, self.scratch)
        if least > 1:
            stream = objects.drop_small(stream, least, self.scratch)
        labelled = map(totals.add, objects.label(stream))
        if self.on_objects is None:
            yield from ((plane, item.band, None) for item in labelled)
            return
        count = 0
        for item, begun in objects.complete(labelled, self.scratch):
            numbers = count + 1 + np.arange(len(begun))
            count += len(begun)
            yield (
                plane,
                item.band,
                np.column_stack([np.full(len(begun), plane + 1), numbers, begun]),
            )


def object_columns(packed: Integers, size: Size) -> dict[str, Array]:
    """The table of objects. Centroids count from the centre of the first pixel, as in SciPy."""
    c = packed[:, 2:].T
    area = c[rl.AREA]
    columns = (
        packed[:, 0],
        packed[:, 1],
        area,
        np.round(area * size[0] * size[1], 6) if size else np.full(len(area), None),
        np.round(c[rl.SUM_X] / 2 / area, 3),
        np.round(c[rl.SUM_Y] / area, 3),
        c[rl.LEFT],
        c[rl.TOP],
        c[rl.RIGHT] - c[rl.LEFT],
        c[rl.BOTTOM] - c[rl.TOP],
        *np.round(c[rl.SUM_RED : rl.SUM_BLUE + 1] / rl.PER_LEVEL / area, 3),
    )
    return dict(zip(OBJECT_COLUMNS, columns, strict=True))


def _tidy(value: float) -> float:
    """Drop the noise that the fractions in a resolution tag leave in the last digits."""
    return float(f"{value:.9g}")
