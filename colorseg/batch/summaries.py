"""The files that sum up a batch: the table and the table of objects."""

import csv
import io
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TextIO

from colorseg.batch.plan import Job, Task
from colorseg.errors import FileError, blame
from colorseg.io import text
from colorseg.io.outputs import record
from colorseg.io.outputs.atomic import Draft, check_writable, is_occupied
from colorseg.io.text import Row
from colorseg.pipeline.detection import OBJECT_COLUMNS, PACKED_COLUMNS, object_columns

_COMMON = ("path", "plane", "status", "message", "width", "height")
_MEASURES = (
    "object_pixels", "area_fraction", "area_um2", "objects", "measured_pixels", "pixel_size_um",
    "mean_r", "mean_g", "mean_b", "mean_score", "threshold",
)  # fmt: skip
TABLE_START = ",".join(_COMMON)
OBJECTS_START = ",".join(("path", *OBJECT_COLUMNS))

Results = Callable[[], Iterable[tuple[Task, list[Row]]]]  # in the order of the inputs


def columns(job: Job) -> tuple[str, ...]:
    return (
        *_COMMON,
        *(_MEASURES if job.command == "detect" else ()),
        "unexplained",
        "drift",
        "recipe",
    )


def completed(job: Job, task: Task, rows: list[Row]) -> list[Row]:
    """Rows with every column. What is unknown is None."""
    blank = dict.fromkeys(columns(job)) | {"path": task.path}
    return [blank | row | {"recipe": job.recipe if "plane" in row else None} for row in rows]


def check_replaceable(path: str, start: str, job: Job, tasks: Sequence[Task]) -> None:
    """Before any work, refuse a file that is not a summary, or the only trace of other results.

    A summary of the results in this output folder can be written again from those at any time.
    """
    check_writable(os.path.dirname(path) or ".")
    if not is_occupied(path):
        return
    if os.path.realpath(path) in (task.source for task in tasks):
        raise FileError(path, "it is one of the inputs")
    if job.overwrite:
        return
    with blame(path), open(path, encoding="utf-8", errors="replace") as file:
        head = file.read(1 << 20)
    if head and not head.startswith(start):
        raise FileError(path, "it exists, and colorseg did not write it; --overwrite replaces it")
    others = set(re.findall(r"\bcs-[0-9a-f]{12}\b", head)) - {job.recipe}
    if others and not any(_recipe_at(task.stem + job.outputs[0]) in others for task in tasks):
        raise FileError(path, "it is from another model or other settings; --overwrite replaces it")


@contextmanager
def text_draft(path: str) -> Iterator[TextIO]:
    with blame(path), Draft(os.path.realpath(path), wait=True) as draft:
        file = io.TextIOWrapper(draft.file, "utf-8", "surrogateescape", newline="")
        yield file
        file.flush()
        draft.commit()


def write_table(path: str, job: Job, results: Results) -> None:
    with text_draft(path) as file:
        writer, names = csv.writer(file), columns(job)
        writer.writerow(names)
        writer.writerows(text.cells(row, names) for _, rows in results() for row in rows)


def write_objects(path: str, job: Job, results: Results) -> None:
    with text_draft(path) as file:
        writer = csv.writer(file)
        writer.writerow(("path", *OBJECT_COLUMNS, "recipe"))
        for task, rows in results():
            if not rows[0]["recipe"]:
                continue
            mask, (name,) = task.stem + "_mask.tif", text.cells(rows[0], ("path",))
            with blame(mask):
                found = record.read(mask)
            if not found or found["recipe"] != job.recipe or "objects" not in found:
                raise FileError(mask, "another run has replaced it; run this one again")
            for packed in record.read_objects(mask, found, PACKED_COLUMNS):
                values = (c.tolist() for c in object_columns(packed, found["pixel_size"]).values())
                writer.writerows((name, *row, job.recipe) for row in zip(*values, strict=True))


def _recipe_at(path: str) -> str | None:
    with suppress(OSError):
        return (record.read(path) or {}).get("recipe")
    return None
