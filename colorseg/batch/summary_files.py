"""Write a call's tables and report, unless that would lose what the earlier ones hold."""

import codecs
import logging
import os
from collections.abc import Sequence

from colorseg.batch import ownership
from colorseg.batch.plan import Job, Task
from colorseg.batch.summaries import Results, Summary
from colorseg.errors import FileError, blame
from colorseg.io.outputs.atomic import check_writable, is_occupied
from colorseg.io.outputs.files_in_use import FilesInUse

log = logging.getLogger(__name__)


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
        self._checked: dict[str, tuple[object, ownership.Contents]] = {}
        for path, summary in wanted:
            in_use.add_written(path)
            target = os.path.realpath(path)
            stems = {target.removesuffix(e) for e in job.endings if target.endswith(e)}
            if stems and any(in_use.place_of(task.stem) in stems for task in tasks):
                raise FileError(path, "it is also the name of another output")
            self._contents(path, summary)
            check_writable(os.path.dirname(path) or ".")

    def write(self, inputs: Sequence[str], results: Results) -> None:
        """`inputs` are the files and folders that the user named."""
        if not self.wanted:
            return
        earlier = {path: self._contents(path, summary) for path, summary in self.wanted}
        measured = [task.path for task, rows in results if rows[0]["recipe"]]
        if measured and not self._job.overwrite:
            for path, contents in earlier.items():
                if folder := _emptied_folder(inputs, contents, self._tasks):
                    cause = f"it has results from {folder}, where no image is now"
                    raise FileError(path, f"{cause}; --overwrite replaces it")
        for path, summary in self.wanted:
            if earlier[path].has_other_recipe:
                log.warning("%s: kept, as it is from another model or other settings", path)
            elif earlier[path].recipes and not measured:
                log.warning("%s: kept, as this run has measured no image", path)
            else:
                summary.write(path, self._job, results)

    def _contents(self, path: str, summary: Summary) -> ownership.Contents:
        """The file is read again only if it has changed, as it may during a long run."""
        status = os.stat(path) if is_occupied(path) else None
        version = status and (status.st_ino, status.st_size, status.st_ctime_ns)
        if path not in self._checked or self._checked[path][0] != version:
            self._checked[path] = version, _check_replaceable(path, summary, self._job, self._tasks)
        return self._checked[path][1]


def _check_replaceable(
    path: str, summary: Summary, job: Job, tasks: Sequence[Task]
) -> ownership.Contents:
    """What the file holds. Refuse one that is the user's, or the only trace of other results."""
    start = summary.first_line(path).encode()
    if not is_occupied(path) or not os.path.getsize(path):
        return ownership.Contents()
    with blame(path), open(path, "rb") as file:
        is_summary = file.read(len(start) + 3).removeprefix(codecs.BOM_UTF8).startswith(start)
    contents = summary.read(path, job, tasks) if is_summary else ownership.Contents()
    if job.overwrite:
        return contents
    if not is_summary:
        raise FileError(path, "it exists, and colorseg did not write it; --overwrite replaces it")
    if contents.is_edited:
        raise FileError(path, "it has been edited; choose another name, or --overwrite replaces it")
    contents.has_other_recipe, outputs_are_here = ownership.other_recipes(contents, job, tasks)
    if contents.has_other_recipe and not outputs_are_here:  # else each image says so, and fails
        raise FileError(path, "it is from another model or other settings; --overwrite replaces it")
    return contents


def _emptied_folder(
    inputs: Sequence[str], contents: ownership.Contents, tasks: Sequence[Task]
) -> str | None:
    """A folder that the table has results from, and that is empty or gone, as if unmounted."""
    for folder in filter(lambda path: not os.path.isfile(path), inputs):
        inside = os.path.join(folder, "")
        had_images = any(path.startswith(inside) for path in contents.measured)
        if had_images and not any(task.path.startswith(inside) for task in tasks):
            return folder
    return None
