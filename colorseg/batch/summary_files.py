"""Write a call's tables and report, unless that would lose what the earlier ones hold."""

import logging
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from colorseg.batch import ownership
from colorseg.batch.plan import Job, Task
from colorseg.batch.summaries import Results, Summary
from colorseg.errors import FileError, blame
from colorseg.io import text
from colorseg.io.outputs import record
from colorseg.io.outputs.atomic import check_writable, is_occupied
from colorseg.io.outputs.files_in_use import FilesInUse

# A measured row's cell, or the comment in a report with results.
_RECIPE = re.compile(r"(?:[,\t]|<!-- )(cs-[0-9a-f]{12})\s?[,\t\n-]")

log = logging.getLogger(__name__)


class _Earlier(NamedTuple):
    """The file that a summary is to replace."""

    has_results: bool = False
    has_other_recipe: bool = False
    needs_backup: bool = False


class SummaryFiles:
    """Made before any image is read, so that a file which may not be replaced costs no work."""

    def __init__(
        self,
        job: Job,
        tasks: Sequence[Task],
        wanted: Sequence[tuple[str, Summary]],
        in_use: FilesInUse,
    ) -> None:
        self._job, self._tasks, self.wanted = job, tasks, wanted
        self._own_names = {job.recipe_name}  # kept, as this run may replace the outputs with one
        for path, summary in wanted:
            in_use.add_written(path)
            target = os.path.realpath(path)
            stems = {target.removesuffix(e) for e in job.endings if target.endswith(e)}
            if stems and any(in_use.place_of(task.stem) in stems for task in tasks):
                raise FileError(path, "it is also the name of another output")
            self._check(path, summary)
            check_writable(os.path.dirname(path) or ".")

    def write(self, inputs: Sequence[str], results: Results) -> None:
        """`inputs` are the files and folders that the user named."""
        if not self.wanted:
            return
        has_measured = any(rows[0]["recipe"] for _, rows in results)
        empty = self._empty_folders(inputs) if has_measured and not self._job.overwrite else {}
        checked = [self._check(path, summary, empty) for path, summary in self.wanted]
        for (path, summary), earlier in zip(self.wanted, checked, strict=True):
            if earlier.has_other_recipe:
                log.warning("%s: kept, as it is from another model or other settings", path)
            elif earlier.has_results and not has_measured:
                log.warning("%s: kept, as this run has measured no image", path)
            else:
                with blame(path), ownership.text_draft(path, earlier.needs_backup) as file:
                    summary.write(file, path, self._job, results)

    def _check(self, path: str, summary: Summary, empty: dict[str, str] | None = None) -> _Earlier:
        """Refuse a file that is the user's, or the only trace of some results."""
        if not is_occupied(path) or not os.path.getsize(path):
            return _Earlier()
        recipes, first_line = set(), summary.first_line(path)
        with blame(path), open(path, encoding="utf-8", errors="replace", newline="\n") as file:
            is_summary = first_line in file.read(len(first_line) + 1)  # after any byte order mark
            for line in file if is_summary else ():
                if found := _RECIPE.search(line):
                    recipes.add(found[1])
                    for start, folder in empty.items() if empty else ():
                        if line.removeprefix('"').startswith(start):
                            cause = f"has results from {folder}, where no image is now"
                            raise _refusal(path, cause)
            if self._job.overwrite:
                return _Earlier(bool(recipes))
            is_edited = ownership.is_edited(path)
        if not is_summary:
            raise _refusal(path, "exists, and colorseg did not write it")
        if is_edited:
            raise FileError(
                path, "it has been edited; choose another name, or --overwrite replaces it"
            )
        return _Earlier(bool(recipes), self._has_other_recipe(path, recipes), is_edited is None)

    def _has_other_recipe(self, path: str, recipes: set[str]) -> bool:
        """True only if that recipe's outputs are here. Each image then says so, and fails."""
        others = recipes - self._own_names
        for task in self._tasks:
            if not others:
                break
            with suppress(OSError):
                found = record.read(task.stem + self._job.main_ending)
                if found and found["recipe"] in others:
                    if not self._job.has_made(found):
                        return True
                    others.remove(found["recipe"])  # an earlier release's name for this recipe
                    self._own_names.add(found["recipe"])
        if others:
            raise _refusal(path, "is from another model or other settings")
        return False

    def _empty_folders(self, inputs: Sequence[str]) -> dict[str, str]:
        """The folders that are empty or gone, as if unmounted, by how their rows would begin."""
        folders = {os.path.join(path, ""): path for path in inputs if not os.path.isfile(path)}
        return {
            str(text.cells({"path": inside}, ["path"])[0]).replace('"', '""'): folder
            for inside, folder in folders.items()
            if not any(task.path.startswith(inside) for task in self._tasks)
        }


def _refusal(path: str, cause: str) -> FileError:
    return FileError(path, f"it {cause}; --overwrite replaces it")
