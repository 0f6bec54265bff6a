"""The files that one call reads and writes, so that it never replaces any of them."""

import os
from collections.abc import Iterable
from functools import lru_cache

from colorseg.errors import FileError


class FilesInUse:
    """Paths are compared by where they lead, through linked files and linked folders."""

    def __init__(self, read: Iterable[str] = ()) -> None:
        self._real_folder = lru_cache(None)(os.path.realpath)
        self._read: set[str] = set()
        self._written: set[str] = set()
        self.add_read(read)

    def add_read(self, paths: Iterable[str]) -> None:
        """Every link on the way to a file counts as read too."""
        for path in paths:
            while (place := self.place_of(path)) not in self._read:
                self._read.add(place)
                if os.path.islink(place):
                    path = os.path.join(os.path.dirname(place), os.readlink(place))

    def is_read(self, path: str) -> bool:
        return self.place_of(path) in self._read

    def add_written(self, path: str) -> None:
        """Refuse a file that is written through links, if the call has another use for it."""
        target = os.path.realpath(path)
        if target in self._read:
            raise FileError(path, "it is one of the inputs")
        if target in self._written:
            raise FileError(path, "it is also the name of another output")
        self._written.add(target)

    def place_of(self, path: str) -> str:
        """The directory entry that a rename to `path` would replace."""
        folder, name = os.path.split(path)
        return os.path.join(self._real_folder(folder), name)
