"""Whether a table or report that is there already may be replaced.

It may be if colorseg wrote it for this recipe, nobody has edited it, and the new one loses none of
its results. A file's checksum is kept in an extended attribute. Copies, many editors and some file
systems drop that, so without it the table is compared with what colorseg writes.
"""

import csv
import hashlib
import io
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import IO

from colorseg.batch.plan import Job, Task
from colorseg.errors import blame
from colorseg.io import text
from colorseg.io.outputs import record

_CHECKSUM = "user.colorseg.sha256"
_RECIPE = re.compile(r"\bcs-[0-9a-f]{12}\b")


@dataclass
class Contents:
    """What an existing summary holds."""

    recipes: set[str] = field(default_factory=set)
    measured: set[str] = field(default_factory=set)  # the inputs that it has results of
    is_edited: bool = False
    has_other_recipe: bool = False


def store_checksum(file: io.BufferedRandom) -> None:
    """Store the checksum of a finished draft with it, where the file system allows."""
    file.seek(0)
    with suppress(OSError, AttributeError):
        os.setxattr(file.fileno(), _CHECKSUM, hashlib.file_digest(file, "sha256").digest())


def read_report(path: str) -> Contents:
    with blame(path), open(path, encoding="utf-8", errors="replace") as file:
        return Contents(
            set(_RECIPE.findall(file.read(200))), is_edited=_matches_checksum(path) is False
        )


def read_table(
    path: str, delimiter: str, known: Sequence[str], job: Job, tasks: Sequence[Task]
) -> Contents:
    """`known` are the columns that colorseg writes in such a table, with any options."""
    is_intact = _matches_checksum(path)
    contents, unverified = Contents(is_edited=is_intact is False), defaultdict(list)
    with blame(path), open(path, encoding="utf-8", errors="surrogateescape", newline="") as file:
        lines = _Lines(file)
        try:
            reader = csv.reader(lines, delimiter=delimiter)
            header = next(reader)
            recipe_at = header.index("recipe")
            has_own_layout = set(header) <= set(known)
            for cells in reader:
                has_own_layout &= len(cells) == len(header) and lines.last.endswith("\r\n")
                if len(cells) > recipe_at and cells[recipe_at]:
                    contents.recipes.add(cells[recipe_at])
                    contents.measured.add(cells[0])
                    if is_intact is None and "status" in header:
                        unverified[cells[0]].append(_row_hash(header, cells))
        except csv.Error, ValueError:
            return Contents(contents.recipes, contents.measured, is_edited=True)
        written = os.stat(path).st_mtime_ns
    if is_intact is None:
        contents.is_edited = not has_own_layout or not all(
            _matches_record(hashes, header, task.stem + job.main_ending, written, contents.recipes)
            for task in tasks
            if (hashes := unverified.get(str(text.cells({"path": task.path}, ["path"])[0])))
        )
    return contents


def other_recipes(contents: Contents, job: Job, tasks: Sequence[Task]) -> tuple[bool, bool]:
    """Whether it has results of another recipe, and whether their outputs are in this folder."""
    others, are_here = contents.recipes - {job.recipe}, False
    for task in tasks:
        if not others:
            break
        found = _read_record(task.stem + job.main_ending)
        if found and found["recipe"] in others:
            if not job.has_made(found):
                are_here = True
                break
            others.remove(found["recipe"])  # an earlier release's name for this recipe
    return bool(others), are_here


class _Lines:
    """The lines of a file. `last` is the latest, with its line end, which `csv` drops."""

    def __init__(self, file: IO[str]) -> None:
        self._file, self.last = file, ""

    def __iter__(self) -> Iterator[str]:
        for self.last in self._file:  # noqa: B020
            yield self.last


def _matches_checksum(path: str) -> bool | None:
    """None if no checksum is stored with the file."""
    try:
        stored = os.getxattr(path, _CHECKSUM)
    except OSError, AttributeError:
        return None
    with blame(path), open(path, "rb") as file:
        return stored == hashlib.file_digest(file, "sha256").digest()


def _matches_record(
    hashes: list[int], header: list[str], output: str, written: int, recipes: set[str]
) -> bool:
    """Whether an image's rows are those in its output, unless that was made after the table."""
    found = _read_record(output)
    if not found or found["recipe"] not in recipes or os.stat(output).st_mtime_ns >= written:
        return True
    return hashes == [_row_hash(header, text.cells(row, header)) for row in found["rows"]]


def _row_hash(header: list[str], cells: Sequence[object]) -> int:
    """Without the columns that a record does not hold."""
    pairs = zip(header, cells, strict=False)
    return hash(tuple("" if v is None else str(v) for k, v in pairs if k not in ("path", "recipe")))


def _read_record(path: str) -> record.Record | None:
    with suppress(OSError):
        return record.read(path)
    return None
