"""From the user's files and folders to a list of images."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatch
from functools import lru_cache
from typing import NamedTuple

from colorseg.io.formats.image import SUFFIXES
from colorseg.io.outputs import record

_MAY_BE_OUTPUT = re.compile(
    r"(_(dp|da|dl|da-scaled|snr|chi2|fused|mask)\.tif|_preview\.jpg|\.png)\Z"
)


class Found(NamedTuple):
    path: str  # as the user would write it
    subfolder: str = ""  # under the folder that was named


@dataclass(frozen=True)
class Search:
    recursive: bool = False
    include: Sequence[str] = ()
    exclude: Sequence[str] = ()
    avoid: str | None = None  # a folder that is never entered: that of the outputs
    masks: bool = False  # colorseg's own masks are wanted

    def find(self, inputs: Iterable[str]) -> list[Found]:
        """Each image once. What is missing or unreadable is listed too, to fail by name later."""
        real_folder = lru_cache(None)(os.path.realpath)
        found: dict[tuple[str, str], Found] = {}
        avoided = {os.path.realpath(self.avoid)} if self.avoid else set()
        for path in inputs:
            for item in self._walk(path, "", {*avoided}) if os.path.isdir(path) else [Found(path)]:
                folder, name = os.path.split(item.path)
                if self._is_wanted(item, name) or not os.path.isfile(item.path):
                    found.setdefault((real_folder(folder), name), item)
        return list(found.values())

    def _walk(self, folder: str, subfolder: str, visited: set[str]) -> Iterator[Found]:
        visited.add(os.path.realpath(folder))
        try:
            entries = sorted((e.name, e.is_dir()) for e in os.scandir(folder) if e.name[0] != ".")
        except OSError:
            yield Found(folder, os.path.dirname(subfolder))
            return
        for name, is_folder in entries:
            path = os.path.join(folder, name)
            if not is_folder and os.path.splitext(name)[1].lower() in SUFFIXES:
                yield Found(path, subfolder)
            elif is_folder and self.recursive and os.path.realpath(path) not in visited:
                yield from self._walk(path, os.path.join(subfolder, name), visited)

    def _is_wanted(self, item: Found, name: str) -> bool:
        def matches(patterns: Sequence[str]) -> bool:
            names = name.lower(), os.path.join(item.subfolder, name).lower()
            return any(fnmatch(text, pattern.lower()) for pattern in patterns for text in names)

        if name.startswith(".") or (self.exclude and matches(self.exclude)):
            return False
        if self.include and not matches(self.include):
            return False
        if _MAY_BE_OUTPUT.search(name) and not (self.masks and name.endswith("_mask.tif")):
            with suppress(OSError):
                return record.read(item.path) is None
        return True
