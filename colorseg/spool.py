"""Lists that move to an unnamed temporary file when they grow large."""

import pickle
import sys
import tempfile
import threading
from array import array
from collections.abc import Iterable, Iterator
from dataclasses import is_dataclass
from types import TracebackType
from typing import IO, Self

import numpy as np


class Spool[T]:
    """A list that is pickled to a file once it has more than `in_memory` bytes.

    Threads may use it at the same time. Items must not change after they are appended.
    """

    def __init__(self, folder: str | None = None, in_memory: int = 24 << 20) -> None:
        self._folder, self._room = folder, in_memory
        self._items: list[T] = []
        self._file: IO[bytes] | None = None
        self._offsets = array("q", [0])
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, trace: TracebackType | None) -> None:
        self._items.clear()
        if self._file:
            self._file.close()

    def __len__(self) -> int:
        return len(self._items) + len(self._offsets) - 1

    def append(self, item: T) -> int:
        """Return the item's index."""
        with self._lock:
            self._items.append(item)
            self._room -= 0 if self._file else _size(item)
            if self._room < 0:
                self._file = self._file or tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115
                self._file.seek(self._offsets[-1])
                for each in self._items:
                    pickle.dump(each, self._file, pickle.HIGHEST_PROTOCOL)
                    self._offsets.append(self._file.tell())
                self._items.clear()
            return len(self) - 1

    def __getitem__(self, index: int) -> T:
        with self._lock:
            if not self._file:
                return self._items[index]
            self._file.seek(self._offsets[index])
            item: T = pickle.load(self._file)
        return item

    def pop(self) -> T:
        """Take the last item, and free its room."""
        if not self._file:
            return self._items.pop()
        item = self[len(self) - 1]
        self._offsets.pop()
        self._file.truncate(self._offsets[-1])
        return item


class Sorter[T](Spool[T]):
    """Takes items in any order, from any thread, and gives them back in the order of their keys."""

    def __init__(self, folder: str | None = None) -> None:
        super().__init__(folder, in_memory=4 << 20)
        self._indices: dict[tuple[int, ...], int] = {}

    def put(self, key: tuple[int, ...], item: T) -> None:
        self._indices[key] = self.append(item)

    def __iter__(self) -> Iterator[T]:
        return (self[self._indices[key]] for key in sorted(self._indices))


def backwards[T](items: Iterable[T], folder: str | None) -> Iterator[T]:
    """Reverse a stream of any length in bounded memory."""
    with Spool[T](folder) as spool:
        for item in items:
            spool.append(item)
        while len(spool):
            yield spool.pop()


def _size(item: object) -> int:
    """About the bytes that an item takes, with the arrays and texts that it holds."""
    if isinstance(item, np.ndarray):
        return 128 + item.nbytes
    if isinstance(item, dict):
        return sys.getsizeof(item) + sum(map(_size, item.values()))
    if isinstance(item, list | tuple):
        return sys.getsizeof(item) + sum(map(_size, item))
    return _size(vars(item)) if is_dataclass(item) else sys.getsizeof(item)
