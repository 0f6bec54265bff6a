"""The way of every pixel: reader, block, classifier, outputs."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from colorseg.core.arrays import FloatImage, Mask
from colorseg.io.formats.image import Image
from colorseg.io.outputs.base import Feature, Output, Tile
from colorseg.io.regions import Region
from colorseg.measure.table import Row, warn
from colorseg.models import Classifier
from colorseg.pipeline.quality import PlaneQuality, quality_rows
from colorseg.pipeline.settings import Settings
from colorseg.tiles import BLOCK_PIXELS, Block, Cropped, Source, blocks
from colorseg.workers import Workers


@dataclass(frozen=True)
class Pipeline:
    """One open image, on its way through a model to a list of outputs."""

    image: Image
    model: Classifier
    settings: Settings
    outputs: Sequence[Output]
    workers: Workers
    within: Region | None = None

    @cached_property
    def features(self) -> list[Feature]:
        """The float images that the outputs ask for."""
        return list(dict.fromkeys(output.feature for output in self.outputs if output.feature))

    def run[R](self, work: Callable[[Plane], R]) -> list[tuple[Row, R]]:
        """Do each plane, and finish the outputs. Return the start of its row, and its result.

        The planes of a stack run in parallel if they are small, else the blocks of each do.
        """
        by_plane = self.image.planes > 1 and math.prod(self.image.frame.shape) <= 4 * BLOCK_PIXELS
        with self.workers.scope() as workers:
            outer, inner = (workers, workers.serial()) if by_plane else (workers.serial(), workers)

            def one(index: int) -> tuple[Any, R]:
                quality = PlaneQuality(
                    self.image.at(index), index, self.model, self.settings, self.within
                )
                result = work(Plane(self, index, quality, inner))
                return quality.report(), result

            reports, results = zip(*outer.map(one, range(self.image.planes)), strict=True)
        rows = quality_rows(self.image, self.model, reports)
        for row, message in product(rows, self.within.warnings if self.within else ()):
            warn(row, message)
        for output in self.outputs:
            output.finish()
        return list(zip(rows, results, strict=True))


@dataclass(frozen=True)
class Plane:
    """One plane of the image, while it streams."""

    pipeline: Pipeline
    index: int
    quality: PlaneQuality
    workers: Workers

    def map_blocks[R](self, halo: int, work: Callable[[Block, Mask | None], R]) -> Iterator[R]:
        """Call `work` on each block, with the pixels of its core that count, or None for all."""
        image, within = self.pipeline.image.at(self.index), self.pipeline.within

        def one(block: Block) -> R:
            used = None if block.pixels.valid is None else block.pixels.valid[block.inner]
            if within is not None:
                inside = within.read(self.index, block.core)
                used = inside if used is None else used & inside
            return work(block, used)

        source: Source = image
        if within is not None and not any(o.needs_whole_image for o in self.pipeline.outputs):
            source = Cropped(image, within.frame.grown(halo))
        return self.workers.map(one, blocks(source, self.index, halo, self.workers))

    def write_tile(self, tile: Tile) -> None:
        self.quality.add(tile)
        for output in self.pipeline.outputs:
            output.write_tile(tile)

    def is_blank(self, block: Block, used: Mask | None) -> bool:
        """Whether a block need not be classified at all."""
        if used is None or (self.pipeline.features and self._only_transparent(block)):
            return False
        return not used.any()

    def _only_transparent(self, block: Block) -> bool:
        """Whether transparency is the only reason for which a pixel of the block may not count."""
        has_no_nan = block.pixels.values.dtype.kind == "u"
        return self.pipeline.image.has_transparency and has_no_nan and not self.pipeline.within

    def write_feature(
        self, feature: Feature, block: Block, used: Mask | None, values: FloatImage | None
    ) -> None:
        """Hand a block's float image to its outputs, with NaN where pixels do not count.

        A transparent pixel has a colour, and keeps its value. See `is_blank` for values of None.
        """
        if values is None:
            core = np.full(block.core.shape, np.nan, np.float32)
        else:
            core = values[block.inner]
            if used is not None and not self._only_transparent(block):
                core = np.where(used, core, np.float32(np.nan))
        for output in self.pipeline.outputs:
            if output.feature == feature:
                output.write_feature(self.index, block.core, core)


def transform_image(pipeline: Pipeline) -> list[Row]:
    """Write every feature that an output asks for, in one pass. Return a row for each plane."""

    def transform_plane(plane: Plane) -> None:
        def work(block: Block, used: Mask | None) -> None:
            plane.write_tile(Tile(plane.index, block.core, block.pixels, used))
            is_blank = plane.is_blank(block, used)
            for feature in pipeline.features:
                values = None
                if not is_blank:
                    values = plane.quality.classifier.features(block.pixels, *feature, block.origin)
                plane.write_feature(feature, block, used, values)

        for _ in plane.map_blocks(0, work):
            pass

    return [row for row, _ in pipeline.run(transform_plane)]
