"""The one way of a pixel: reader, block, model, sink."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import chain
from typing import Protocol, TypeVar

import numpy as np

from colorseg.classifiers import Classifier
from colorseg.core.arrays import Array, FloatImage, Mask
from colorseg.core.scene import Likeness, Scene
from colorseg.io.formats.image import Image
from colorseg.io.regions import Region
from colorseg.io.text import Row
from colorseg.pipeline.quality import Lattice, Probe, judged_rows
from colorseg.tiles import BLOCK_PIXELS, Block, Cropped, Source, Window, Workers, blocks

R = TypeVar("R")

_PREVIEW_SIDE = 1024


class Sink(Protocol):
    def write(self, plane: int, window: Window, values: FloatImage) -> None: ...


class Thumbnail:
    """A sink that keeps a small copy of the middle plane."""

    def __init__(self, image: Image, dtype: type, *depth: int) -> None:
        side = max(image.frame.shape)
        self.plane = image.planes // 2
        self.lattice = Lattice(
            image.frame, max(math.ceil(side / _PREVIEW_SIDE), 1 + (side > 400)), dtype, *depth
        )

    def write(self, plane: int, window: Window, values: Array) -> None:
        if plane == self.plane:
            self.lattice.add(window, values)


@dataclass
class Pass:
    """Streams the planes of one image past a model."""

    image: Image
    within: Region | None
    workers: Workers
    sinks: dict[str, list[Sink]] = field(default_factory=dict)  # for the float images
    colours: Thumbnail | None = None
    _likenesses: dict[int, Likeness | None] = field(default_factory=dict)

    def planes(self, work: Callable[[int], Iterator[R]]) -> Iterator[R]:
        """Chain the results of each plane. Small planes run in parallel, else their blocks do."""
        numbers = range(self.image.planes)
        if self._by_plane:
            return chain.from_iterable(self.workers.map(lambda plane: list(work(plane)), numbers))
        return chain.from_iterable(map(work, numbers))

    @property
    def _by_plane(self) -> bool:
        return self.image.planes > 1 and math.prod(self.image.frame.shape) <= 4 * BLOCK_PIXELS

    def each(self, plane: int, halo: int, work: Callable[[Block, Mask | None], R]) -> Iterator[R]:
        """Call `work` on each block, with the pixels of its core that count, or None for all."""

        def one(block: Block) -> R:
            used = None if block.pixels.valid is None else block.pixels.valid[block.inner]
            if self.within is not None:
                inside = self.within.read(plane, block.core)
                used = inside if used is None else used & inside
            return work(block, used)

        source: Source = self.image
        if self.within is not None and self.colours is None:
            source = Cropped(self.image, self.within.frame.grown(halo))
        workers = self.workers.serial() if self._by_plane else self.workers
        return workers.map(one, blocks(source, plane, halo, workers))

    def scored(
        self, plane: int, halo: int, scene: Scene, work: Callable[[Block, Mask | None], R]
    ) -> Iterator[R]:
        """Like `each`, for the one pass over a plane that also looks at its colours."""
        probe = Probe(
            self.within.frame if self.within else self.image.frame, dense=bool(self.within)
        )

        def one(block: Block, used: Mask | None) -> R:
            pixels = block.pixels[block.inner]
            probe.add(block.core, pixels, used)
            if self.colours is not None and plane == self.colours.plane:
                source, target = self.colours.lattice.places(block.core)
                self.colours.lattice.values[target] = pixels[source].to_bytes(scene.display_gain)
            return work(block, used)

        yield from self.each(plane, halo, one)
        self._likenesses[plane] = probe.compare(scene)

    def write(
        self, name: str, plane: int, block: Block, values: FloatImage, used: Mask | None
    ) -> None:
        """Hand a float image to its sinks, with NaN outside `within` and where the input has it."""
        for sink in self.sinks.get(name, []):
            core = values[block.inner]
            if used is not None and (self.within or block.pixels.values.dtype == np.float32):
                core = np.where(used, core, np.float32(np.nan))
            sink.write(plane, block.core, core)

    def rows(self, scene: Scene) -> list[Row]:
        return judged_rows(
            self.image, scene, [self._likenesses[p] for p in range(self.image.planes)]
        )


def transform_image(model: Classifier, run: Pass) -> list[Row]:
    """Write every metric that has a sink, in one pass."""

    def one(plane: int) -> Iterator[None]:
        def work(block: Block, used: Mask | None) -> None:
            for metric in run.sinks:
                if run.within is None or used is None or used.any():
                    values = model.features(block.pixels, metric)
                else:
                    values = np.empty(block.window.shape, np.float32)  # written as NaN
                run.write(metric, plane, block, values, used)

        return run.scored(plane, 0, model.scene, work)

    for _ in run.planes(one):
        pass
    return run.rows(model.scene)
