"""One pass over the inputs of `check`, for a random sample of the pixels of each label."""

import logging
import os
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import batched
from multiprocessing import current_process, get_context, parent_process
from typing import NamedTuple

import numpy as np

from colorseg.batch.memory import open_within_budget
from colorseg.core import survey
from colorseg.core.arrays import Array, Mask
from colorseg.errors import ColorsegError, blame
from colorseg.io.regions import Within
from colorseg.measure.table import Row
from colorseg.models import MixtureModel, WeightsModel
from colorseg.pipeline.classification import Classification
from colorseg.pipeline.recipe import Recipe
from colorseg.pipeline.run import set_up
from colorseg.pipeline.stream import Plane
from colorseg.tiles import Block
from colorseg.workers import Workers, threads

_LARGE_FILE = 1 << 26  # bytes: it gets all the threads
_SMALL_FILE, _MANY_FILES, _LOT = 1 << 20, 200, 16  # as in `batch/pools.py`

log = logging.getLogger(__name__)


class Input(NamedTuple):
    number: int
    path: str
    within: Within


class _Scan(NamedTuple):
    recipe: Recipe
    seed: int
    size: int

    def images(
        self, workers: Workers | None, sharing: int, lot: tuple[Sequence[Input], list[int]]
    ) -> tuple[list[tuple[int, Array]], list[str]]:
        """The samples of some images, below the limits so far, and their warnings."""
        found, warnings = survey.Reservoir(self.size, lot[1]), []
        for item in lot[0]:
            with (
                blame(item.path),
                open_within_budget(item.path, self.recipe.reading, sharing) as image,
                set_up(self.recipe, image, workers or Workers(), item.within, None) as pipeline,
            ):
                rows = pipeline.run(partial(self._plane, found, item.number))
            warnings += [f"{item.path}: {row['message']}" for row in rows if row["message"]][:1]
        return found.samples(), warnings

    def _plane(self, found: survey.Reservoir, image: int, plane: Plane) -> list[Row]:
        model, classification = plane.model, Classification(plane, None, 0)
        seed = int(
            np.random.SeedSequence([self.seed, image, plane.index]).generate_state(1, "u8")[0]
        )
        is_signed = isinstance(model, MixtureModel | WeightsModel)  # its score is the object's

        def offer(block: Block, used: Mask | None) -> None:
            tile, classified = classification.label(block, used)
            if classified is None or tile.labels is None:
                return
            core, scores = tile.window, classified.score[block.inner]
            keys = survey.Keys(seed, range(core.top, core.bottom), range(core.left, core.right))
            for label, limit in enumerate(found.limits):
                if not (count := int(np.count_nonzero(own := tile.labels == label))):
                    continue
                y, x, lowest = keys.lowest(own, limit, self.size)
                pixels = np.empty(len(y), survey.PIXEL)
                pixels["key"], pixels["image"], pixels["plane"] = lowest, image, plane.index
                pixels["y"], pixels["x"] = y + core.top, x + core.left
                odds = np.nan_to_num(model.log_odds(scores[y, x] * classified.score_scale))
                pixels["odds"] = -odds if is_signed and not label else odds
                found.add(label, count, pixels)

        for _ in plane.map_blocks(model.halo, offer):
            pass
        return [{}]


def sample_pixels(
    recipe: Recipe, inputs: Sequence[Input], size: int, seed: int, jobs: int | None
) -> list[tuple[int, Array]]:
    """`Reservoir.samples` of all inputs. One that cannot be read raises its error."""
    scan, warnings = _Scan(recipe, seed, size), []
    found = survey.Reservoir(size, [survey.NO_LIMIT] * (len(recipe.model.classes) + 1))

    def run(
        outer: Workers, inner: Workers | None, sharing: int, items: Sequence[Input], lot: int
    ) -> None:
        lots = ((some, found.limits.copy()) for some in batched(items, lot, strict=False))
        for samples, said in outer.map(partial(scan.images, inner, sharing), lots):
            warnings.extend(said)
            for label, (count, pixels) in enumerate(samples):
                found.add(label, count, pixels)

    sizes = {item.number: os.path.getsize(item.path) for item in inputs}
    small = [item for item in inputs[1:] if sizes[item.number] <= _SMALL_FILE]
    forked = {item.number for item in small} if len(small) >= _MANY_FILES else set()
    rest = [item for item in inputs if item.number not in forked]
    with threads(jobs) as workers, workers.scope() as shared:
        count = workers.count
        alone = {i.number for i in rest if sizes[i.number] > _LARGE_FILE or len(rest) <= count}
        try:
            run(Workers(), shared, 1, [item for item in rest if item.number in alone], 1)
            run(shared, shared.serial(), count, [i for i in rest if i.number not in alone], 1)
        finally:
            workers.stop.set()
    if forked:  # now that the first image has loaded the kernels
        with _pool(count) as pool, Workers(pool, count).scope() as shared:
            run(shared, None, 1, small, _LOT)
    if warnings:
        others = f" ({len(warnings) - 1} more images have a warning)" if warnings[1:] else ""
        log.warning("%s%s", warnings[0], others)
    return found.samples()


@contextmanager
def _pool(count: int) -> Iterator[Executor]:
    """Small images spend their time in Python, so they go to processes where that is safe."""
    may_fork = threading.active_count() == 1 and not current_process().daemon
    try:
        with (
            ProcessPoolExecutor(count, get_context("fork"), _follow_parent)
            if may_fork and count > 1 and sys.platform == "linux"
            else ThreadPoolExecutor(count)
        ) as pool:
            yield pool
    except BrokenExecutor:
        raise ColorsegError("a worker process was killed") from None


def _follow_parent() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if parent := parent_process():
        threading.Thread(target=lambda: (parent.join(), os._exit(1)), daemon=True).start()  # type: ignore[func-returns-value]
