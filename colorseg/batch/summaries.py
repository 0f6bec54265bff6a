"""The files that sum up a batch: the table and the table of objects."""

import csv
import io
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple, TextIO, cast

from colorseg.batch import ownership
from colorseg.batch.plan import Job, Task
from colorseg.errors import FileError, UsageError, blame
from colorseg.io import text
from colorseg.io.outputs import record
from colorseg.io.outputs.atomic import replacing
from colorseg.io.outputs.object_table import read_objects
from colorseg.measure.objects import BASIC_COLUMNS, NAME_COLUMNS
from colorseg.measure.table import DETECT_COLUMNS, Row
from colorseg.spool import Spool

_OTHER_FORMATS = (
    ".xls", ".xlsx", ".xlsm", ".ods", ".numbers", ".parquet", ".feather", ".arrow", ".json",
    ".jsonl", ".xml", ".html", ".htm", ".pdf", ".h5", ".hdf5", ".sqlite", ".db", ".rds", ".mat",
    ".gz", ".bz2", ".xz", ".zst", ".zip",
)  # fmt: skip


class Results(Sequence[tuple[Task, list[Row]]]):
    """Each task with its rows, in the order of the inputs. Many rows are kept on disk."""

    def __init__(self, tasks: Sequence[Task], spool: Spool[list[Row]]) -> None:
        self._tasks, self._spool, self._places = tasks, spool, [0] * len(tasks)

    def put(self, index: int, rows: list[Row]) -> None:
        self._places[index] = self._spool.append(rows)

    def __len__(self) -> int:
        return len(self._tasks)

    def __getitem__(self, index: int) -> tuple[Task, list[Row]]:  # type: ignore[override]
        return self._tasks[index], self._spool[self._places[index]]


class Summary(NamedTuple):
    """A kind of file that sums up a batch."""

    start: Callable[[str], str]  # how such a file of this name begins
    write: Callable[[str, Job, Results], None]
    read: Callable[[str, Job, Sequence[Task]], ownership.Contents]


def completed(job: Job, task: Task, rows: list[Row]) -> list[Row]:
    """Rows with every column. What is unknown is None."""
    blank = dict.fromkeys(job.settings.columns(job.command)) | {"path": task.path}
    return [
        cast(Row, blank | dict(row) | {"recipe": job.recipe if "plane" in row else None})
        for row in rows
    ]


def _delimiter(path: str) -> str:
    suffix = os.path.splitext(path)[1].lower()
    if suffix in _OTHER_FORMATS:
        raise UsageError(f"{path}: colorseg writes no {suffix} tables; name it .csv or .tsv")
    return "\t" if suffix in (".tsv", ".tab") else ","


@contextmanager
def text_draft(path: str) -> Iterator[TextIO]:
    with replacing(path) as draft:
        file = io.TextIOWrapper(draft.file, "utf-8", "backslashreplace", newline="")
        try:
            yield file
            file.flush()
            ownership.sign(draft.file)
        finally:
            with suppress(OSError):
                file.detach()


def _write_table(path: str, job: Job, results: Results) -> None:
    with text_draft(path) as file:
        writer, names = (
            csv.writer(file, delimiter=_delimiter(path)),
            job.settings.columns(job.command),
        )
        writer.writerow(names)
        writer.writerows(text.cells(row, names) for _, rows in results for row in rows)


def _write_objects(path: str, job: Job, results: Results) -> None:
    names = _object_columns(job)
    with text_draft(path) as file:
        writer = csv.writer(file, delimiter=_delimiter(path))
        writer.writerow(names)
        for task, rows in results:
            if not rows[0]["recipe"]:
                continue
            mask = task.stem + job.outputs[0]
            with blame(mask):
                found = record.read(mask)
            if not found or not job.made(found) or "objects" not in found:
                raise FileError(mask, "another run has replaced it; run this one again")
            for part in read_objects(mask, found):
                columns = {name: values.tolist() for name, values in part.items()}
                for name in NAME_COLUMNS:
                    safe = {v: text.cells({name: v}, (name,))[0] for v in set(columns[name])}
                    columns[name] = [safe[value] for value in columns[name]]
                for name in ("path", "recipe"):
                    columns[name] = text.cells(rows[0], (name,)) * len(part["area"])
                writer.writerows(zip(*(columns[name] for name in names), strict=True))


def _read_table(path: str, job: Job, tasks: Sequence[Task]) -> ownership.Contents:
    return ownership.read_table(path, _delimiter(path), tuple(Row.__annotations__), job, tasks)


def _read_objects(path: str, job: Job, tasks: Sequence[Task]) -> ownership.Contents:
    return ownership.read_table(path, _delimiter(path), _object_columns(job), job, tasks)


def _object_columns(job: Job) -> tuple[str, ...]:
    return ("path", *BASIC_COLUMNS, "recipe", *job.settings.later_object_columns())


TABLE = Summary(lambda path: _delimiter(path).join(DETECT_COLUMNS[:6]), _write_table, _read_table)
OBJECTS = Summary(
    lambda path: _delimiter(path).join(("path", *BASIC_COLUMNS)), _write_objects, _read_objects
)
