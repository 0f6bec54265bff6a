"""What the files that sum up a batch share. They are the two tables and the report."""

import io
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple, TextIO, cast

from colorseg.batch import ownership
from colorseg.batch.plan import Job, Task
from colorseg.io.outputs.atomic import replacing
from colorseg.measure.table import Row
from colorseg.spool import Spool


class Results(Sequence[tuple[Task, list[Row]]]):
    """Each task with its rows, in the order of the inputs. Many rows are kept on disk."""

    def __init__(self, tasks: Sequence[Task], spool: Spool[list[Row]]) -> None:
        self._tasks, self._spool, self._indices = tasks, spool, [0] * len(tasks)

    def put(self, index: int, rows: list[Row]) -> None:
        self._indices[index] = self._spool.append(rows)

    def __len__(self) -> int:
        return len(self._tasks)

    def __getitem__(self, index: int) -> tuple[Task, list[Row]]:  # type: ignore[override]
        return self._tasks[index], self._spool[self._indices[index]]


class Summary(NamedTuple):
    """A kind of file that sums up a batch."""

    first_line: Callable[[str], str]  # how a file of this kind begins, given its name
    write: Callable[[str, Job, Results], None]
    read: Callable[[str, Job, Sequence[Task]], ownership.Contents]


def with_all_columns(job: Job, task: Task, rows: list[Row]) -> list[Row]:
    """What is unknown is None."""
    blank = dict.fromkeys(job.settings.columns(job.command)) | {"path": task.path}
    return [
        cast(Row, blank | dict(row) | {"recipe": job.recipe if "plane" in row else None})
        for row in rows
    ]


@contextmanager
def text_draft(path: str) -> Iterator[TextIO]:
    """A text file that replaces `path`, with its checksum, if the block ends without error."""
    with replacing(path) as draft:
        file = io.TextIOWrapper(draft.file, "utf-8", "backslashreplace", newline="")
        try:
            yield file
            file.flush()
            ownership.store_checksum(draft.file)
        finally:
            with suppress(OSError):
                file.detach()
