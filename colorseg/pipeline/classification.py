"""The first half of `detect`: from the blocks of a plane to runs that carry their sums."""

import math
from collections.abc import Iterator

import numpy as np

from colorseg.core.arrays import Array, Integers, Mask, Pixels
from colorseg.core.markowitz import isodata
from colorseg.core.objects import runs as rl
from colorseg.core.objects.runs import LEFT_OUT, Runs, Values
from colorseg.io.outputs.base import Tile
from colorseg.measure.density import optical_density
from colorseg.measure.regions import Regions, borders
from colorseg.measure.rows import BIN_SUMS
from colorseg.measure.totals import Totals
from colorseg.models import Classified
from colorseg.models.base import Threshold
from colorseg.objects.splitting import PixelStore
from colorseg.pipeline.stream import Plane
from colorseg.pipeline.white import White, find_white
from colorseg.tiles import Block, Window

Counts = list[tuple[int, int, int]]  # a region, and its pixels that are measured, and left out


class Classification:
    """Classifies a plane. With a `store`, the values of the objects' pixels are kept in it."""

    def __init__(self, plane: Plane, regions: Regions | None, store: PixelStore | None) -> None:
        self._plane, self._regions, self._store = plane, regions, store
        self._model, self._recipe = plane.model, (recipe := plane.pipeline.recipe)
        self._halo = max(self._model.halo, int(recipe.exclude_edges))
        self._cut: Threshold = self._isodata() if recipe.cut is None else recipe.cut
        self.thresholds = np.broadcast_to(self._cut, len(self._model.classes)).astype(float)
        self.white: White | None = find_white(plane) if recipe.stain else None
        self._pixel_bins = () if recipe.split else recipe.bins
        self.sums: tuple[str, ...] = (  # the names of each run's sums
            *("red", "green", "blue", "score"),
            *(["at_edge"] if recipe.exclude_edges else []),
            *(["density"] if self.white else []),
            *(BIN_SUMS if self._pixel_bins else ()),
        )

    def sum_of(self, objects: Array, name: str) -> Array:
        found: Array = objects["sums"][:, self.sums.index(name)]
        return found

    def runs(self, totals: Totals) -> Iterator[tuple[Window, Runs]]:
        """The runs of each block. The pixels that count are added to `totals` on the way."""
        for window, runs, counts in self._plane.map_blocks(self._halo, self._classify):
            for region, measured, left_out in counts:
                totals.measured[region] += measured
                totals.left_out[region] += left_out
            yield window, runs

    def _isodata(self) -> float:
        """NaN if it finds no threshold: no pixel passes that."""
        model = self._model

        def histogram(block: Block, used: Mask | None) -> Integers:
            values = model.features(block.pixels, model.thresholded, 0, block.origin)[block.inner]
            return isodata.histogram(values if used is None else values[used])

        found = isodata.isodata(np.asarray(sum(self._plane.map_blocks(model.halo, histogram))))
        return math.nan if found is None else found

    def _classify(self, block: Block, used: Mask | None) -> tuple[Window, Runs, Counts]:
        plane, core, found = self._plane, block.core, None
        if plane.is_blank(block, used):
            labels = np.full(core.shape, LEFT_OUT, np.uint8)
        else:
            names = [feature.name for feature in plane.pipeline.features]
            found = self._model.classify(block.pixels, self._cut, names, block.origin)
            labels = found.labels[block.inner]
            if used is not None:
                labels = np.where(used, labels, np.uint8(LEFT_OUT))
        for feature in plane.pipeline.features:
            plane.write_feature(feature, block, used, found.images[feature.name] if found else None)
        pieces = list(self._regions.read(plane.index, core)) if self._regions else []
        tile = Tile(plane.index, core, block.pixels[block.inner], used, labels, pieces)
        plane.write_tile(tile)

        with_gaps = self._recipe.fill_holes
        runs = rl.encode(
            labels, len(self.sums), with_gaps, borders(core, pieces) if pieces else None
        )
        rl.shift(runs, core.top, core.left)
        is_left_out = runs["label"] == LEFT_OUT
        counts = self._count(tile, int(rl.lengths(runs)[is_left_out].sum()))
        if is_left_out.any() and not with_gaps:
            runs = runs.compress(~is_left_out)
        if found is not None and len(runs):
            self._add_sums(runs, block, found)
        return core, runs, counts

    def _count(self, tile: Tile, unmeasured: int) -> Counts:
        """`unmeasured` are the tile's pixels that are not used, or that the model left out."""
        assert tile.labels is not None
        if self._regions is None:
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

    def _add_sums(self, runs: Runs, block: Block, found: Classified) -> None:
        top, left = block.origin
        offsets = (runs["row"] - top) * np.int64(block.window.shape[1]) + (runs["start"] - left)
        colours, scale = block.pixels.flat(), block.pixels.scale
        values: list[Values] = [(colours, scale), (found.score.ravel(), found.score_scale)]
        if self._recipe.exclude_edges:
            values.append((_beside_unused(self._plane.used(block, block.window), block), 1.0))
        if self.white or self._store is not None:
            offsets, values = rl.pack(runs, offsets, values)
        if self.white and self._recipe.stain:
            levels = Pixels(values[0][0].reshape(-1, 3), scale).levels()
            density = optical_density(levels, self.white.under(runs), self._recipe.stain)
            values += [(density, 1.0), *((density >= limit, 1.0) for limit in self._pixel_bins)]
        rl.add_sums(runs, offsets, values)
        if self._store is not None:
            self._store.keep(runs, offsets, values)


def _beside_unused(used: Mask | None, block: Block) -> Mask:
    """Flat, for each pixel of a block: whether one of the 3×3 around it does not count."""
    if used is None:
        return np.zeros(math.prod(block.window.shape), bool)
    unused = np.pad(~used, 1)
    unused = unused[:-2] | unused[1:-1] | unused[2:]
    return (unused[:, :-2] | unused[:, 1:-1] | unused[:, 2:]).ravel()
