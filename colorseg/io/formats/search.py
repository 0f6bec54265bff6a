"""From the user's files and folders to a list of images."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatch
from functools import lru_cache
from typing import NamedTuple

from colorseg.io.formats.companions import is_slide_folder, main_file
from colorseg.io.formats.identify import SUFFIXES, refusal, suffix_of
from colorseg.io.outputs import record

_MAY_BE_OUTPUT = re.compile(
    r"(_(dp|da|dl|da-scaled|snr|chi2|fused|mask|classes|labels)\.tif|_preview\.jpg|\.png)\Z"
)


class Found(NamedTuple):
    path: str  # as the user would write it
    subfolder: str = ""  # under the folder that was named


@dataclass(frozen=True)
class Search:
    """Which files of a folder are inputs."""

    recursive: bool = False
    include: Sequence[str] = ()
    exclude: Sequence[str] = ()
    avoid: str | None = None  # a folder that is never entered: that of the outputs
    masks: bool = False  # colorseg's own masks are wanted

    def find(self, inputs: Iterable[str]) -> list[Found]:
        """Each image once. What is missing or unreadable is listed too, to fail by name later."""
        real_folder = lru_cache(None)(os.path.realpath)

        def identity(path: str) -> tuple[str, str]:
            folder, name = os.path.split(path)
            return real_folder(folder), name

        found: dict[tuple[str, str], Found] = {}
        avoided = {os.path.realpath(self.avoid)} if self.avoid else set()
        for path in inputs:
            if not os.path.isdir(path):
                is_wanted = self._is_wanted(Found(path)) or not os.path.isfile(path)
                items: Iterable[Found] = [Found(path)] if is_wanted else []
            elif refusal(path):
                items = [Found(path.rstrip(os.sep))]
            else:
                items = self._walk(path, "", {*avoided})
            for item in items:
                found.setdefault(identity(item.path), item)

        def is_companion(item: Found) -> bool:
            main = main_file(item.path)
            return main != item.path and identity(main) in found

        return [item for item in found.values() if not is_companion(item)]

    def _walk(self, folder: str, subfolder: str, visited: set[str]) -> Iterator[Found]:
        visited.add(os.path.realpath(folder))
        try:
            entries = sorted(
                (e.name, _is_folder(e)) for e in os.scandir(folder) if e.name[0] != "."
            )
        except OSError:
            yield Found(folder, os.path.dirname(subfolder))
            return
        for name, is_folder in entries:
            path = os.path.join(folder, name)
            if refusal(path) if is_folder else suffix_of(name) in SUFFIXES:
                if self._is_wanted(Found(path, subfolder)):
                    yield Found(path, subfolder)
            elif is_folder and self.recursive and not is_slide_folder(path):  # noqa: SIM102
                if os.path.realpath(path) not in visited:
                    yield from self._walk(path, os.path.join(subfolder, name), visited)

    def _is_wanted(self, item: Found) -> bool:
        name = os.path.basename(item.path)

        def matches(patterns: Sequence[str]) -> bool:
            names = name.lower(), os.path.join(item.subfolder, name).lower()
            return any(fnmatch(text, pattern.lower()) for pattern in patterns for text in names)

        if name.startswith(".") or (self.exclude and matches(self.exclude)):
            return False
        if self.include and not matches(self.include):
            return False
        is_wanted_mask = self.masks and name.endswith(("_mask.tif", "_classes.tif"))
        if _MAY_BE_OUTPUT.search(name) and not is_wanted_mask and os.path.isfile(item.path):
            with suppress(OSError):
                return record.read(item.path) is None
        return True


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # a link that loops, or that leads where we may not go
        return False
