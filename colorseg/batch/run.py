"""Run a batch: skip what is done, hand out the rest, and wait for what other runs hold."""

import os
import time
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from itertools import islice
from typing import TYPE_CHECKING

from colorseg.batch.plan import Job, Task, inspect, unmeasured
from colorseg.errors import ColorsegError
from colorseg.io.outputs import atomic
from colorseg.measure.table import Row

if TYPE_CHECKING:
    from colorseg.batch.pools import Answers, Pool

_PATIENCE = 10.0  # seconds to wait for the last images that another run holds


def run(
    job: Job, tasks: Sequence[Task], jobs: int | None = None, scheduler: str | None = None
) -> Generator[tuple[int, list[Row]], None, None]:
    """Yield each task's index and rows: first those with nothing to do, then as they finish."""
    folders = {job.folder, *(os.path.dirname(task.stem) for task in tasks)}
    for folder in folders:
        atomic.sweep(folder)
    sizes = {}
    for index, task in enumerate(tasks):
        state = inspect(job, task)
        if state.rows is None:
            sizes[index] = state.stamp[0]
        else:
            yield index, state.rows
    if not sizes:
        return
    from colorseg.batch import pools

    try:
        for todo, opened in pools.assign(job, sizes, jobs, scheduler):
            with opened as pool:
                yield from _until_done(tasks, todo, pool)
    except BrokenExecutor as error:
        raise ColorsegError("a worker process was killed; the same command goes on") from error
    finally:
        for folder in folders:
            atomic.sweep(folder)


def _until_done(
    tasks: Sequence[Task], todo: list[int], pool: "Pool"
) -> Iterator[tuple[int, list[Row]]]:
    """Images that another run holds come last: by then they are done, or that run has died."""
    last_progress = time.monotonic()
    while todo and time.monotonic() - last_progress < _PATIENCE:
        held = []
        for index, rows in _hand_out(tasks, todo, pool):
            if rows is None:
                held.append(index)
            else:
                last_progress = time.monotonic()
                yield index, rows
        todo = held
        time.sleep(0.05 if held else 0)
    for index in todo:
        yield index, unmeasured("pending", "another run is at work on it")


def _hand_out(
    tasks: Sequence[Task], todo: list[int], pool: "Pool"
) -> Iterator[tuple[int, list[Row] | None]]:
    lots = (todo[start : start + pool.lot] for start in range(0, len(todo), pool.lot))
    running: dict[Future[Answers], list[int]] = {}
    while True:
        for lot in islice(lots, pool.ahead - len(running)):
            running[pool.submit([tasks[index] for index in lot])] = lot
        if not running:
            return
        for future in wait(running, return_when=FIRST_COMPLETED).done:
            lot = running.pop(future)
            if (error := future.exception()) and not isinstance(error, BrokenExecutor):
                yield from ((i, unmeasured("failed", f"the cluster lost it: {error}")) for i in lot)
            else:
                yield from zip(lot, future.result(), strict=True)
