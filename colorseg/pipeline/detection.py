"""`detect` on one image: from classified blocks to objects, outputs and rows."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from itertools import cycle

import numpy as np

from colorseg.core.arrays import Array, Mask
from colorseg.core.objects import runs as rl
from colorseg.core.objects.components import Components
from colorseg.core.objects.runs import SUM_UNIT
from colorseg.errors import ColorsegError, FileError, UsageError
from colorseg.io.formats.search import Found
from colorseg.io.outputs.base import ResultBand
from colorseg.io.regions import Matcher, Roi, RoiLike
from colorseg.measure import objects as object_table
from colorseg.measure.objects import Measured
from colorseg.measure.regions import Regions
from colorseg.measure.rows import BIN_SUMS, class_rows
from colorseg.measure.table import Row, warn
from colorseg.measure.totals import Totals
from colorseg.objects import cleaning, labelling
from colorseg.objects.bands import Band, bands
from colorseg.objects.labelling import Labelled
from colorseg.objects.shapes import LARGEST_BOX, Shapes, fits_in_memory
from colorseg.objects.splitting import NOT_SPLIT, PixelStore, split
from colorseg.pipeline.classification import DENSITY, Classification
from colorseg.pipeline.settings import Settings, listed
from colorseg.pipeline.stream import Pipeline, Plane
from colorseg.spool import backwards
from colorseg.tiles import Window


@dataclass(frozen=True)
class Detection:
    """What `detect` needs besides the pipeline."""

    band_rows: int  # the height of the bands that outputs get
    regions: Regions | None
    scratch: str | None  # the folder for what does not fit in memory
    warnings: Sequence[str] = ()  # for every row

    @classmethod
    @contextmanager
    def of(
        cls, pipeline: Pipeline, roi: Roi | None, band_rows: int, scratch: str | None = None
    ) -> Iterator[Detection]:
        """`roi` is the image's own file of `--regions`."""
        image, within, regions = pipeline.image, pipeline.within, None
        with roi.over(image, all_classes=True) if roi else nullcontext() as drawn:
            if drawn is not None:
                if not (parts := drawn.parts()):
                    raise ColorsegError("--regions has no region for it")
                fields = ((part.name, part.class_name, part.frame, part.planes) for part in parts)
                names, classes, frames, planes = zip(*fields, strict=True)
                regions = Regions(names, classes, frames, planes, drawn.read_parts)
            elif wells := pipeline.settings.wells:
                area = within.frame if within else image.frame
                runs = image.alike_planes()
                regions = Regions.grid({r: area & image.at(r[0]).frame for r in runs}, *wells)
            yield cls(band_rows, regions, scratch, drawn.warnings if drawn else ())


def parse_regions(regions: RoiLike | None, settings: Settings) -> Roi | None:
    if regions is not None and settings.wells:
        raise UsageError("give either --regions or --grid")
    return None if regions is None else Roi.parse(regions).resolved()


def regions_for(matcher: Matcher, item: Found) -> Roi:
    """An image's own file of `--regions`, which every image must have."""
    if (own := matcher.roi_for(item)) is None:
        raise FileError(item.path, f"--regions has nothing for it: {matcher.why_not}")
    return own


def detect_image(pipeline: Pipeline, detection: Detection) -> list[Row]:
    """Write the outputs, and return a row for each plane, region and object class."""
    regions = detection.regions.names if detection.regions else ()
    for output in pipeline.outputs:
        output.start(object_table.Names(pipeline.model.classes, regions, _too_large(pipeline)))
    rows = []
    for start, found in pipeline.run(lambda plane: _PlaneDetection(plane, detection).run()):
        for measured in found:
            row = start.copy()
            row.update(measured)
            row["status"], row["message"] = start["status"], start["message"]
            for message in filter(None, [measured.get("message"), *detection.warnings]):
                warn(row, message)
            rows.append(row)
    return rows


class _PlaneDetection:
    """The second half of `detect`: from runs to objects, totals and outputs."""

    def __init__(self, plane: Plane, detection: Detection) -> None:
        pipeline, scene = plane.pipeline, plane.pipeline.image.at(plane.index)
        self.plane, self.model = plane, pipeline.model
        self.settings, self.outputs = pipeline.settings, pipeline.outputs
        self.frame, self.size = scene.frame, self.settings.pixel_size_of(scene)
        self.band_rows, self.regions = detection.band_rows, detection.regions
        self.scratch = detection.scratch
        self.min_area, self.max_area = self.settings.area_limits(self.model, self.size)
        self.totals = Totals(plane.index, len(self.model.classes), self.regions)
        self.needs_table = any(output.needs_objects for output in self.outputs)
        self.needs_shapes = any(output.needs_shapes for output in self.outputs)
        self.too_large: Counter[int] = Counter()  # objects, by label

    def run(self) -> list[Row]:
        with PixelStore(self.scratch) as store:
            found = Classification(self.plane, self.regions, store if self.settings.split else None)
            stream = bands(found.runs(self.totals), self.frame, self.band_rows, self.scratch)
            labelled = labelling.label(self._cleaned(stream, store))
            results = self._objects(labelled) if self._needs_objects() else self._counted(labelled)
            summed = (self._add_runs(band, found.sums) for band in results)
            for _ in self.plane.workers.map(self._write, summed):
                pass
        return self._rows(found)

    def _cleaned(self, stream: Iterator[Band], store: PixelStore) -> Iterator[Band]:
        if self.settings.fill_holes:
            stream = cleaning.fill_holes(stream, self.frame, self.scratch)
        if self.settings.split:
            diameter = self.settings.diameter_for(self.model, self.size)
            return split(stream, diameter, store, self.plane.workers, self.scratch)
        if self.min_area > 1 and len(self.model.classes) > 1:
            return cleaning.absorb_specks(stream, self.min_area, self.scratch)
        return stream

    def _needs_objects(self) -> bool:
        """Whether objects must be known whole, for which the bands are spooled."""
        settings = self.settings
        filters = self.min_area > 1, self.max_area < math.inf, settings.exclude_edges
        return any(
            [*filters, self.regions, self.needs_table, settings.split, settings.measurements]
        )

    def _counted(self, stream: Iterable[Labelled]) -> Iterator[ResultBand]:
        """Count objects as they begin, less those that turn out to be one."""
        count = partial(np.bincount, minlength=len(self.model.classes))
        carried = np.zeros(0, np.int64)
        for item in stream:
            classes = item.components["label"] - 1
            self.totals.sums["objects"] += count(classes) - count(carried)
            carried = classes[item.left_open]
            yield ResultBand(self.plane.index, self._window(item.band), item.band.runs)

    def _is_kept(self, components: Components) -> Mask:
        kept: Mask = (self.min_area <= components["area"]) & (components["area"] <= self.max_area)
        if self.settings.exclude_edges:
            kept &= ~cleaning.touches_border(components, self.frame)
        return kept

    def _objects(self, stream: Iterable[Labelled]) -> Iterator[ResultBand]:
        """Filter, measure and number whole objects."""
        whole = labelling.upwards(stream, self.scratch)
        measured: Iterator[tuple[Labelled, Shapes | None, list[Measured]]]
        if self.needs_shapes or self.settings.measurements:
            gathered = labelling.gather((item, self._is_kept(item.components)) for item in whole)
            measured = self.plane.workers.map(self._measure_shapes, gathered)
        else:
            measured = ((item, None, []) for item in whole)
        numbering = labelling.Numbering()
        for item, shapes, results in backwards(measured, self.scratch):
            first = numbering.count + 1
            objects, runs = numbering.number(item, self._is_kept(item.components))
            table = self._add_objects(objects, first, results)
            yield ResultBand(self.plane.index, self._window(item.band), runs, table, shapes)

    def _measure_shapes(
        self, gathered: tuple[Labelled, Shapes]
    ) -> tuple[Labelled, Shapes | None, list[Measured]]:
        item, shapes = gathered
        results = [measure(shapes, self.size) for measure in self.settings.measurements]
        return item, shapes if self.needs_shapes else None, results

    def _add_objects(
        self, objects: Components, first: int, results: list[Measured]
    ) -> Array | None:
        """Add objects to the totals. Return their packed table, if an output needs it."""
        amounts: dict[str, Array] = {"objects": np.ones(len(objects))}
        density = (
            objects["sums"][:, DENSITY] / SUM_UNIT / objects["area"]
            if self.settings.stain
            else None
        )
        if self.settings.split and density is not None and (limits := self.settings.bin_limits):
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
        if "message" in self.settings.later_object_columns():
            columns["message"] = not_split + 2 * not_held - 1  # an index into `_too_large`
        return object_table.packed(columns)

    def _add_runs(self, band: ResultBand, sums: Sequence[str]) -> ResultBand:
        runs = band.runs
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

    def _rows(self, found: Classification) -> list[Row]:
        classes, columns = self.model.classes, self.settings.columns("detect")
        rows = class_rows(self.totals, classes, self.size, columns)
        is_empty, left_undone = not self.totals.measured.any(), _too_large(self.plane.pipeline)[-1]
        for row, label in zip(rows, cycle(range(1, len(classes) + 1))):
            row["threshold"] = None if math.isnan(found.threshold) else found.threshold
            if is_empty:
                warn(row, "no pixel was left to measure")
            elif row["threshold"] is None:
                warn(row, "isodata found no threshold, as the image is uniform")
            if found.white:
                row["white_r"], row["white_g"], row["white_b"] = found.white.levels.round(
                    2
                ).tolist()
                if found.white.warning:
                    warn(row, found.white.warning)
            if (count := self.too_large[label]) and row["object_pixels"]:
                warn(row, f"{count} of the plane's objects: {left_undone}")
                if "length" in row:
                    row["length"] = row["length_um"] = None
        return rows


def _too_large(pipeline: Pipeline) -> list[str]:
    """What is said of an object that was too large to split, to measure, or both."""
    settings, needs_outline = pipeline.settings, any(o.needs_shapes for o in pipeline.outputs)
    splitting = ["splitting"] if settings.split else []
    measuring = [*sorted(listed(settings.measure)), *(["outline"] if needs_outline else [])]
    start = f"its box is over {LARGEST_BOX // 10**6} megapixels, so this was left out: "
    return [start + ", ".join(steps) for steps in (splitting, measuring, splitting + measuring)]
