"""`detect` on one image: from classified blocks to objects, outputs and rows."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import cycle

import numpy as np

from colorseg import tiles
from colorseg.core.arrays import Array
from colorseg.core.objects import runs as rl
from colorseg.core.objects.components import Components
from colorseg.core.objects.runs import SUM_UNIT
from colorseg.io.outputs.base import ResultBand
from colorseg.measure import objects as object_table
from colorseg.measure.objects import Measured
from colorseg.measure.rows import BIN_SUMS, class_rows
from colorseg.measure.table import Row, warn
from colorseg.measure.totals import Totals
from colorseg.objects import cleaning, holes, labelling
from colorseg.objects.bands import Band, bands
from colorseg.objects.labelling import Labelled
from colorseg.objects.shapes import LARGEST_BOX, Shapes, fits_in_memory
from colorseg.objects.splitting import NOT_SPLIT, PixelStore, split
from colorseg.pipeline.classification import Classification
from colorseg.pipeline.limits import Limits, diameters_of
from colorseg.pipeline.stream import Pipeline, Plane
from colorseg.spool import backwards
from colorseg.tiles import Window


def detect_image(pipeline: Pipeline) -> list[Row]:
    """Write the outputs, and return a row for each plane, region and object class."""
    classes, regions = pipeline.recipe.model.classes, pipeline.regions
    names = object_table.Names(classes, regions.names if regions else (), _too_large(pipeline))
    for output in pipeline.outputs:
        output.start(names)

    def detect_plane(plane: Plane) -> list[Row]:
        with PixelStore(pipeline.scratch) as store:
            return _PlaneDetection(plane, store).run()

    return pipeline.run(detect_plane)


class _PlaneDetection:
    """The second half of `detect`: from runs to objects, totals and outputs."""

    def __init__(self, plane: Plane, store: PixelStore) -> None:
        self.plane, self.store, pipeline = plane, store, plane.pipeline
        self.recipe, self.regions = pipeline.recipe, pipeline.regions
        self.frame, self.size = plane.image.frame, self.recipe.pixel_size_of(plane.image)
        self.outputs, self.scratch = pipeline.outputs, pipeline.scratch
        self.diameters = diameters_of(plane)
        widest = float(self.diameters.max()) if self.recipe.split else 0
        widest = math.inf if self.recipe.fill_holes else widest
        self.found = Classification(plane, store if self.recipe.split else None, widest)
        self.limits = Limits(plane, self.found, self.diameters)
        self.totals = Totals(plane.index, len(plane.model.classes), self.regions)
        self.needs_table = any(output.needs_objects for output in self.outputs)
        self.needs_shapes = any(output.needs_shapes for output in self.outputs)
        self.too_large: Counter[int] = Counter()  # objects, by label

    def run(self) -> list[Row]:
        rows = self.plane.pipeline.band_rows or max(2 * tiles.BLOCK_PIXELS // self.frame.right, 1)
        stream = bands(self.found.runs(self.totals), self.frame, rows, self.scratch)
        labelled = labelling.label(self._cleaned(stream))
        needs_whole = self.limits.drop_objects or self.needs_table or self.recipe.measure
        results = self._objects(labelled) if needs_whole else self._counted(labelled)
        for _ in self.plane.workers.map(self._write, map(self._add_runs, results)):
            pass
        return self._rows()

    def _cleaned(self, stream: Iterator[Band]) -> Iterator[Band]:
        limits, fills, workers = self.limits, self.recipe.fill_holes, self.plane.workers
        if fills or self.recipe.split:
            widest = None if fills else self.diameters
            stream = holes.with_holes(stream, self.frame, widest, self.scratch)
        if self.recipe.split:
            return split(stream, self.diameters, fills, self.store, workers, self.scratch)
        if fills:
            stream = (replace(band, runs=holes.filled(band.runs)) for band in stream)
        if limits.min_areas.max() > 1 and len(limits.min_areas) > 1:
            return cleaning.absorb_specks(stream, limits.min_areas, self.scratch)
        return stream

    def _counted(self, stream: Iterable[Labelled]) -> Iterator[ResultBand]:
        """Count each object in the band in which it ends, so that no band need be spooled."""
        for item in stream:
            ends = self.limits.counted(item.components)
            ends[item.left_open] &= item.band.bottom == self.frame.bottom
            self._add_objects(item.components.compress(ends), 0, [])
            yield ResultBand(self.plane.index, self._window(item.band), item.band.runs)

    def _objects(self, stream: Iterable[Labelled]) -> Iterator[ResultBand]:
        """Filter, measure and number whole objects."""
        whole, limits = labelling.upwards(stream, self.scratch), self.limits
        measured: Iterator[tuple[Labelled, Shapes | None, list[Measured]]]
        if self.needs_shapes or self.recipe.measure:
            gathered = labelling.gather((item, limits.counted(item.components)) for item in whole)
            measured = self.plane.workers.map(self._measure_shapes, gathered)
        else:
            measured = ((item, None, []) for item in whole)
        numbering = labelling.Numbering()
        for item, shapes, results in backwards(measured, self.scratch):
            first = numbering.count + 1
            objects, runs = numbering.number(item, limits.counted(item.components))
            if limits.drop_objects:
                runs = runs.compress(limits.kept(item.components)[item.labels])
            table = self._add_objects(objects, first, results)
            yield ResultBand(self.plane.index, self._window(item.band), runs, table, shapes)

    def _measure_shapes(
        self, gathered: tuple[Labelled, Shapes]
    ) -> tuple[Labelled, Shapes | None, list[Measured]]:
        item, shapes = gathered
        results = [measure(shapes, self.size) for measure in self.recipe.measurements]
        return item, shapes if self.needs_shapes else None, results

    def _add_objects(
        self, objects: Components, first: int, results: list[Measured]
    ) -> Array | None:
        """Add objects to the totals. Return their packed table, if an output needs it."""
        amounts: dict[str, Array] = {"objects": np.ones(len(objects))}
        density = None
        if self.recipe.stain:
            density = self.found.sum_of(objects, "density") / SUM_UNIT / objects["area"]
        if self.recipe.split and density is not None and (limits := self.recipe.bins):
            amounts |= {key: density >= limit for key, limit in zip(BIN_SUMS, limits, strict=True)}
            amounts["binned"] = amounts["objects"]
        pairs = self.totals.add(*object_table.centres(objects), objects["label"], amounts)
        for spread in filter(None, (result.spread for result in results)):
            self.totals.add(*spread)
        not_split = objects["piece"] == NOT_SPLIT
        not_held = ~fits_in_memory(objects) & bool(results or self.needs_shapes)
        self.too_large.update(objects["label"][not_split | not_held].tolist())
        if not self.needs_table:
            return None
        columns = object_table.basic_columns(objects, self.plane.index, first, self.size)
        columns["class"], columns["region"] = objects["label"] - 1, np.full(len(objects), -1)
        if self.regions and pairs:
            columns["region"] = self.regions.innermost(len(objects), *pairs)
        for result in results:
            columns |= result.columns
        if density is not None:
            columns["mean_density"] = np.round(density, 4)
        if "message" in self.recipe.later_object_columns:
            cases = [not_split & not_held, not_held, not_split]
            columns["message"] = np.select(cases, [2, 1, 0], -1)  # an index into `_too_large`
        return object_table.packed(columns)

    def _add_runs(self, band: ResultBand) -> ResultBand:
        runs, sums = band.runs, self.found.sums
        amounts = dict(zip(sums, runs["sums"].T, strict=True)) | {"pixels": rl.lengths(runs)}
        if BIN_SUMS[0] in sums:
            amounts["binned"] = amounts["pixels"] * np.int64(SUM_UNIT)
        self.totals.add(runs["row"], runs["start"], runs["label"], amounts)
        return band

    def _write(self, band: ResultBand) -> None:
        for output in self.outputs:
            output.write_band(band)

    def _window(self, band: Band) -> Window:
        return Window(band.top, 0, band.bottom, self.frame.right)

    def _rows(self) -> list[Row]:
        classes, found = self.plane.model.classes, self.found
        rows = class_rows(self.totals, classes, self.size, self.recipe.columns)
        is_empty, left_undone = not self.totals.measured.any(), _too_large(self.plane.pipeline)[-1]
        for row, label in zip(rows, cycle(range(1, len(classes) + 1))):
            threshold = float(found.thresholds[label - 1])
            row["threshold"] = None if math.isnan(threshold) else threshold
            if is_empty:
                warn(row, "no pixel was left to measure")
            elif row["threshold"] is None:
                warn(row, "isodata found no threshold, as the image is uniform")
            if staining := found.staining:
                row["white_r"], row["white_g"], row["white_b"] = staining.white.round(2).tolist()
                if staining.warning:
                    warn(row, staining.warning)
            if (count := self.too_large[label]) and row["object_pixels"]:
                warn(row, f"{count} of the plane's objects: {left_undone}")
                if "length" in row:
                    row["length"] = row["length_um"] = None
        return rows


def _too_large(pipeline: Pipeline) -> list[str]:
    """What is said of an object that was too large to split, to measure, or both."""
    recipe, needs_outline = pipeline.recipe, any(o.needs_shapes for o in pipeline.outputs)
    splitting = ["splitting"] if recipe.split else []
    measuring = [*recipe.measure, *(["outline"] if needs_outline else [])]
    start = f"its box is over {LARGEST_BOX // 10**6} megapixels, so this was left out: "
    return [start + ", ".join(steps) for steps in (splitting, measuring, splitting + measuring)]
