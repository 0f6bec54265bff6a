"""Threads, behind an ordered map that bounds what is under way."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from colorseg.cores import usable_cores


class Stopped(BaseException):
    """Unwinds the work of a thread after the run was interrupted."""


@dataclass(frozen=True)
class Workers:
    """An ordered map that keeps only a few items under way. Maps may feed each other."""

    pool: Executor | None = None  # None: work in the calling thread
    count: int = 1
    stop: threading.Event = field(default_factory=threading.Event)
    _unfinished: set[Future[Any]] = field(default_factory=set)

    def map[T, R](self, function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        running: deque[Future[R]] = deque()
        for item in items:
            if self.stop.is_set():
                raise Stopped
            if self.pool is None:
                yield function(item)
                continue
            running.append(future := self.pool.submit(function, item))
            self._unfinished.add(future)
            future.add_done_callback(self._unfinished.discard)
            if len(running) > self.count:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()

    @contextmanager
    def scope(self) -> Iterator[Workers]:
        """The same threads, for tasks that must not outlive the files that they use.

        After an error, a task could else write to a descriptor that is another file's by then.
        """
        scoped = Workers(self.pool, self.count, self.stop)
        try:
            yield scoped
        finally:
            wait([future for future in scoped._unfinished.copy() if not future.cancel()])

    def serial(self) -> Workers:
        return Workers(stop=self.stop)


@contextmanager
def threads(jobs: int | None = None) -> Iterator[Workers]:
    # Once it has freed this much at once, glibc keeps freed memory of that size for reuse.
    # Otherwise it returns every block's arrays to the system, and page faults double the time.
    np.empty(30 << 20, np.uint8)
    count = jobs or usable_cores()
    with ThreadPoolExecutor(count) as pool:
        yield Workers(pool if count > 1 else None, count)
