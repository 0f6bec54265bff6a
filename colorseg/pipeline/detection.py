"""`detect` on one image: from classified blocks to objects, outputs and rows."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass

import numpy as np

from colorseg.core import runs as rl
from colorseg.core.arrays import Array, Integers, Mask
from colorseg.core.markowitz import isodata
from colorseg.core.runs import LEFT_OUT, Components, Runs
from colorseg.errors import ColorsegError, FileError, UsageError
from colorseg.io.formats.search import Found
from colorseg.io.outputs.base import ResultBand, Tile
from colorseg.io.regions import Matcher, Roi, RoiLike
from colorseg.measure import objects as object_table
from colorseg.measure.regions import Regions, borders
from colorseg.measure.rows import SUMS, class_rows
from colorseg.measure.table import Row, warn
from colorseg.measure.totals import Totals
from colorseg.objects import cleaning, labelling
from colorseg.objects.bands import Band, bands
from colorseg.objects.labelling import Labelled
from colorseg.pipeline.settings import Settings
from colorseg.pipeline.stream import Pipeline, Plane
from colorseg.tiles import Block, Window


@dataclass(frozen=True)
class Detection:
    """What `detect` needs besides the pipeline."""

    band_rows: int  # the height of the bands that outputs get
    regions: Regions | None
    scratch: str | None  # the folder for what does not fit in memory
    names: object_table.Names
    warnings: Sequence[str] = ()  # for every row

    @classmethod
    @contextmanager
    def of(
        cls, pipeline: Pipeline, roi: Roi | None, band_rows: int, scratch: str | None = None
    ) -> Iterator["Detection"]:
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
            texts = object_table.Names(pipeline.model.classes, regions.names if regions else ())
            yield cls(band_rows, regions, scratch, texts, drawn.warnings if drawn else ())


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
    for output in pipeline.outputs:
        output.start(detection.names)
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
    def __init__(self, plane: Plane, detection: Detection) -> None:
        pipeline = plane.pipeline
        self.plane, self.model = plane, plane.quality.classifier
        self.settings, self.outputs = pipeline.settings, pipeline.outputs
        scene = pipeline.image.at(plane.index)
        self.frame, self.size = scene.frame, self.settings.pixel_size_of(scene)
        self.band_rows, self.regions = detection.band_rows, detection.regions
        self.scratch = detection.scratch
        self.min_area, self.max_area = self.settings.area_limits(self.model, self.size)
        self.totals = Totals(plane.index, len(self.model.classes), self.regions)
        self.threshold = self._threshold()

    def run(self) -> list[Row]:
        stream = bands(self._runs(), self.frame, self.band_rows, self.scratch)
        if self.settings.fill_holes:
            stream = cleaning.fill_holes(stream, self.frame, self.scratch)
        if self.min_area > 1 and len(self.model.classes) > 1:
            stream = cleaning.absorb_specks(stream, self.min_area, self.scratch)
        labelled = labelling.label(stream)
        results = self._objects(labelled) if self._needs_objects() else self._counted(labelled)
        for _ in self.plane.workers.map(self._write, map(self._add_runs, results)):
            pass
        rows = class_rows(self.totals, self.model.classes, self.size)
        for row in rows:
            row["threshold"] = None if math.isnan(self.threshold) else self.threshold
            if not self.totals.measured.any():
                warn(row, "no pixel was left to measure")
            elif row["threshold"] is None:
                warn(row, "isodata found no threshold, as the image is uniform")
        return rows

    def _threshold(self) -> float:
        """NaN if isodata finds none: no pixel passes that."""
        chosen = self.settings.threshold
        chosen = self.model.threshold if chosen is None else chosen
        if chosen is not None and chosen != "isodata":
            return float(chosen)

        def histogram(block: Block, used: Mask | None) -> Integers:
            values = self.model.features(block.pixels, self.model.thresholded, 0, block.origin)
            return isodata.histogram(values[block.inner][... if used is None else used])

        counts = sum(self.plane.map_blocks(self.model.halo, histogram))
        found = isodata.isodata(np.asarray(counts))
        return math.nan if found is None else found

    def _runs(self) -> Iterator[tuple[Window, Runs]]:
        for window, runs, counts in self.plane.map_blocks(self.model.halo, self._classify):
            for region, measured, left_out in counts:
                self.totals.measured[region] += measured
                self.totals.left_out[region] += left_out
            yield window, runs

    def _classify(
        self, block: Block, used: Mask | None
    ) -> tuple[Window, Runs, list[tuple[int, int, int]]]:
        """A block's runs, and for each region in it the pixels that are measured and left out."""
        features, core, found = self.plane.pipeline.features, block.core, None
        if not self.plane.is_blank(block, used):
            names = [feature.name for feature in features]
            found = self.model.classify(block.pixels, self.threshold, names, block.origin)
            labels = found.labels[block.inner]
            if used is not None:
                labels = np.where(used, labels, np.uint8(LEFT_OUT))
        else:
            labels = np.full(core.shape, LEFT_OUT, np.uint8)
        for feature in features:
            image = found.images[feature.name] if found else None
            self.plane.write_feature(feature, block, used, image)
        pieces = list(self.regions.read(self.plane.index, core)) if self.regions else []
        tile = Tile(self.plane.index, core, block.pixels[block.inner], used, labels, pieces)
        self.plane.write_tile(tile)

        breaks = borders(core, pieces) if pieces else None
        runs = rl.encode(labels, len(SUMS), self.settings.fill_holes, breaks)
        runs["row"] += core.top
        runs["start"] += core.left
        runs["stop"] += core.left
        is_left_out = runs["label"] == LEFT_OUT
        counts = self._count_pixels(tile, int(rl.lengths(runs)[is_left_out].sum()))
        if is_left_out.any() and not self.settings.fill_holes:
            runs = runs.compress(~is_left_out)
        if found is not None:
            top, left = block.origin
            offsets = (runs["row"] - top) * np.int64(block.window.shape[1]) + (runs["start"] - left)
            values = [
                (block.pixels.flat(), block.pixels.scale),
                (found.score.ravel(), found.score_scale),
            ]
            rl.add_sums(runs, offsets, values)
        return core, runs, counts

    def _count_pixels(self, tile: Tile, unmeasured: int) -> list[tuple[int, int, int]]:
        """`unmeasured` are the tile's pixels that are not used, or that the model left out."""
        assert tile.labels is not None
        if self.regions is None:
            used = tile.labels.size if tile.used is None else int(np.count_nonzero(tile.used))
            measured = tile.labels.size - unmeasured
            return [(0, measured, used - measured)]
        counts = []
        for region, crop, inside in tile.regions:
            place = crop.within(tile.window)
            inside = inside if tile.used is None else inside & tile.used[place]
            used = measured = int(np.count_nonzero(inside))
            if unmeasured:
                measured = int(np.count_nonzero(inside & (tile.labels[place] != LEFT_OUT)))
            counts.append((region, measured, used - measured))
        return counts

    def _needs_objects(self) -> bool:
        """Whether objects must be known whole, for which the bands are spooled."""
        filtered = self.min_area > 1 or self.max_area < math.inf or self.settings.exclude_edges
        return filtered or bool(self.regions) or any(o.needs_objects for o in self.outputs)

    def _counted(self, stream: Iterable[Labelled]) -> Iterator[ResultBand]:
        """Count objects as they begin, less those that turn out to be one."""
        classes, carried = len(self.model.classes), np.zeros(0, np.int64)
        for item in stream:
            labels = item.components["label"] - 1
            gained = np.bincount(labels, minlength=classes) - np.bincount(
                carried, minlength=classes
            )
            self.totals.sums["objects"] += gained
            carried = labels[item.left_open]
            yield ResultBand(self.plane.index, self._window(item.band), item.band.runs)

    def _is_kept(self, components: Components) -> Mask:
        kept: Mask = (self.min_area <= components["area"]) & (components["area"] <= self.max_area)
        if self.settings.exclude_edges:
            kept &= ~cleaning.touches_border(components, self.frame)
        return kept

    def _objects(self, stream: Iterable[Labelled]) -> Iterator[ResultBand]:
        """Filter, number and measure whole objects."""
        numbering = labelling.Numbering()
        for item in labelling.complete(stream, self.scratch):
            first, kept = numbering.count + 1, self._is_kept(item.components)
            objects, runs = numbering.number(item, kept)
            table = self._measure(objects, first)
            yield ResultBand(self.plane.index, self._window(item.band), runs, table)

    def _measure(self, objects: Components, first: int) -> Array | None:
        """Add objects to the totals. Return their packed table, if an output needs it."""
        amounts = {"objects": np.ones(len(objects))}
        pairs = self.totals.add(*object_table.centres(objects), objects["label"], amounts)
        if not any(output.needs_objects for output in self.outputs):
            return None
        columns = object_table.basic_columns(objects, self.plane.index, first, self.size)
        columns["class"], columns["region"] = objects["label"] - 1, np.full(len(objects), -1)
        if self.regions and pairs:
            columns["region"] = self.regions.innermost(len(objects), *pairs)
        return object_table.packed(columns)

    def _add_runs(self, band: ResultBand) -> ResultBand:
        runs = band.runs
        amounts = dict(zip(SUMS, runs["sums"].T, strict=True)) | {"pixels": rl.lengths(runs)}
        self.totals.add(runs["row"], runs["start"], runs["label"], amounts)
        return band

    def _write(self, band: ResultBand) -> None:
        for output in self.outputs:
            output.write_band(band)

    def _window(self, band: Band) -> Window:
        return Window(band.top, 0, band.bottom, self.frame.right)
