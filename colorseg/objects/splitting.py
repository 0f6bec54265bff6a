"""`--split`: cut the objects of a stream of bands apart where they touch."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from colorseg.core.arrays import Array, Floats, Integers
from colorseg.core.objects import runs as rl
from colorseg.core.objects import watershed
from colorseg.core.objects.runs import Runs, Values
from colorseg.objects.bands import Band
from colorseg.objects.labelling import Labelled, gather, label, upwards
from colorseg.objects.shapes import Shapes, fits_in_memory
from colorseg.spool import Spool, backwards
from colorseg.workers import Workers

NOT_SPLIT = -1  # the `piece` of an object that was too large
_BLOCK_STRIDE = 1 << 32


class PixelStore(Spool[Sequence[Values]]):
    """The values of the objects' pixels, from which a run that is cut gets its sums again."""

    def keep(self, runs: Runs, offsets: Integers, values: Sequence[Values]) -> None:
        """Store a block's packed values, and note in its runs where they are."""
        runs["offset"] = self.append(values) * _BLOCK_STRIDE + offsets

    def summed(self, runs: Runs) -> Runs:
        """The same runs in another order, with their sums."""
        runs = runs.take(np.argsort(runs["offset"], kind="stable"))
        blocks, offsets = np.divmod(runs["offset"], _BLOCK_STRIDE)
        numbers, starts = np.unique(blocks, return_index=True)
        for block, (start, stop) in zip(numbers, pairwise([*starts, len(runs)]), strict=True):
            rl.add_sums(runs[start:stop], offsets[start:stop], self[block])
        return runs


def split(
    stream: Iterable[Band],
    diameters: Floats,
    store: PixelStore,
    workers: Workers,
    folder: str | None,
) -> Iterator[Band]:
    """Give the runs of each object a `piece` of their own, and the class that most of it has.

    Objects of all classes are split together, as a nucleus may be part brown and part blue.
    """

    def cut(gathered: tuple[Labelled, Shapes]) -> tuple[Band, Runs]:
        item, shapes = gathered
        too_large = item.band.runs.compress(~fits_in_memory(item.components)[item.labels])
        too_large["piece"] = NOT_SPLIT
        return replace(item.band, runs=too_large), _pieces(shapes, diameters, store)

    whole = upwards(label(stream, by_class=False), folder)
    gathered = gather((item, np.ones(len(item.components), bool)) for item in whole)
    waiting: list[Runs] = []  # of objects that began in a band above; each in raster order
    for band, pieces in backwards(workers.map(cut, gathered), folder):
        ends = [(runs, np.searchsorted(runs["row"], band.bottom)) for runs in (*waiting, pieces)]
        waiting = [runs[end:] for runs, end in ends if end < len(runs)]
        yield replace(band, runs=rl.merge([band.runs, *(runs[:end] for runs, end in ends)]))


def _pieces(shapes: Shapes, diameters: Floats, store: PixelStore) -> Runs:
    """The runs of whole objects in raster order, cut and numbered."""
    objects, counts = shapes.objects, np.diff(shapes.bounds)
    shapes.runs["piece"] = np.repeat(np.arange(1, len(objects) + 1), counts)
    own = diameters[_commonest_labels(shapes.runs, len(objects), len(diameters))[1:] - 1]
    sides = objects["bottom"] - objects["top"], objects["right"] - objects["left"]
    may_be_several = watershed.may_be_several(*sides, own)
    parts, count = [shapes.runs.compress(np.repeat(~may_be_several, counts))], len(objects)
    changed = [shapes.runs[:0]]
    for diameter in np.unique(diameters).tolist():
        for strip in shapes.strips(watershed.margin(diameter), may_be_several & (own == diameter)):
            runs, is_cut = watershed.separate(strip.runs, strip.shape, diameter)
            rl.shift(runs, strip.dy[runs["object"]], strip.dx[runs["object"]])
            runs["piece"] += count
            count = int(runs["piece"].max())
            parts.append(runs.compress(~is_cut))
            changed.append(runs.compress(is_cut))
    runs = rl.merge([*parts, store.summed(rl.join(changed))])
    runs["label"] = _commonest_labels(runs, count, len(diameters))[runs["piece"]]
    return runs


def _commonest_labels(runs: Runs, pieces: int, classes: int) -> Array:
    """By the number of each piece, the label that most of its pixels have."""
    if classes == 1:
        return np.ones(pieces + 1, np.int32)
    cells = runs["piece"] * np.int64(classes) + runs["label"] - 1
    areas = np.bincount(cells, rl.lengths(runs), (pieces + 1) * classes).reshape(-1, classes)
    return np.asarray(areas.argmax(axis=1) + 1)
