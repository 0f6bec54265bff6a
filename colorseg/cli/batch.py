"""What `transform` and `detect` share: their options, and the run from inputs to exit code."""

from __future__ import annotations

import json
import os
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Any

import click

from colorseg.cli import options
from colorseg.cli.output import SOME_FAILED, say
from colorseg.errors import blame

if TYPE_CHECKING:
    from colorseg.batch.plan import Job, Task
    from colorseg.io.regions import Within


def _shard(text: str) -> tuple[int, int]:
    index, _, count = text.partition("/")
    if not (index.isdigit() and count.isdigit() and int(index) <= int(count) > 0):
        raise ValueError("I/N is needed, with I from 1 to N, or from 0 to N-1")
    return int(index), int(count)


shared_options = options.together(
    options.model(),
    click.option(
        "-o",
        "--output",
        required=True,
        type=options.EITHER,
        metavar="DIR",
        help="The folder to write to.",
    ),
    click.option(
        "--table", type=options.FILE, help="Write a CSV row for each plane of each input."
    ),
    click.option("--json", is_flag=True, help="Print the rows as JSON Lines, as they finish."),
    click.option("--preview", is_flag=True, help="Also write a small picture of each result."),
    click.option(
        "--pixel-size", type=float, metavar="UM", help="In micrometres, where a file has none."
    ),
    options.images,
    click.option(
        "--min-age",
        type=click.FloatRange(0),
        default=0,
        metavar="SECONDS",
        help="Leave younger files for the next run.",
    ),
    click.option("--dry-run", is_flag=True, help="List the inputs that would be done."),
    options.overwrite,
    options.jobs,
    click.option(
        "--shard", type=_shard, metavar="I/N", help="Do the I-th of N shares of the inputs."
    ),
    click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster."),
)


def run_command(command: str, given: dict[str, Any]) -> None:
    from colorseg.batch.plan import make_tasks

    job, within = _job(command, given)
    tasks = make_tasks(job, options.find_images(given, job.folder), within, given["shard"])
    counts = _list(job, tasks, given["json"]) if given["dry_run"] else _run(job, tasks, given)
    if sys.stderr.isatty():
        say(
            ", ".join(f"{count} {status}" for status, count in counts.items())
            or "No images were found"
        )
    click.get_current_context().exit(SOME_FAILED if counts["failed"] else 0)


def _job(command: str, given: dict[str, Any]) -> tuple[Job, Within]:
    from colorseg.batch.plan import Job
    from colorseg.io.formats.image import Reading
    from colorseg.io.model_file import load_model, model_hash
    from colorseg.io.regions import Within
    from colorseg.pipeline.settings import Settings, check_outputs, tuned

    model, folder = load_model(given["model"]), os.path.realpath(given["output"])
    with blame(given["model"]):
        check_outputs(model, command, given["floats"])
    settings = Settings(
        Reading(given["bit_depth"], given["channels"]),
        given["pixel_size"],
        given.get("threshold"),
        given.get("min_area") or 0,
        given.get("fill_holes", False),
    )
    within = Within.parse(given["within"], given["outside"]).resolved()
    job = Job(
        command,
        tuned(model, given.get("sigma"), given.get("window")),
        model_hash(model),
        folder,
        tuple(dict.fromkeys(given["floats"])),
        settings,
        within.seen_from(folder),
        preview=given["preview"] or bool(given.get("report")),
        objects=bool(given.get("objects")),
        overwrite=given["overwrite"],
        min_age=given["min_age"],
    )
    return job, within


def _list(job: Job, tasks: Sequence[Task], as_json: bool) -> Counter[str]:
    from colorseg.batch.plan import inspect
    from colorseg.io.text import one_line

    counts: Counter[str] = Counter()
    for task in tasks:
        rows = inspect(job, task).rows
        counts[rows[0]["status"] if rows else "to do"] += 1
        if rows is None:
            click.echo(
                json.dumps({"path": task.path, "status": "pending"})
                if as_json
                else one_line(task.path)
            )
        elif rows[0]["status"] == "failed":
            say(f"colorseg: failed: {task.path}: {rows[0]['message']}")
    return counts


def _run(job: Job, tasks: Sequence[Task], given: dict[str, Any]) -> Counter[str]:
    from colorseg.batch import report, summaries
    from colorseg.batch.run import run
    from colorseg.io.outputs.atomic import check_writable
    from colorseg.io.text import Row
    from colorseg.spool import Spool

    kinds = {
        "table": (summaries.TABLE_START, summaries.write_table),
        "objects": (summaries.OBJECTS_START, summaries.write_objects),
        "report": (report.START, report.write_report),
    }
    wanted = [(given[name], *kind) for name, kind in kinds.items() if given.get(name)]
    if len({os.path.realpath(path) for path, _, _ in wanted}) < len(wanted):
        raise click.UsageError("--table, --objects and --report each need a file of their own")
    check_writable(given["output"])
    for path, start, _ in wanted:
        summaries.check_replaceable(path, start, job, tasks)

    counts: Counter[str] = Counter()
    places = [0] * len(tasks)
    with Spool[list[Row]](job.folder, in_memory=1 << 20) as kept:
        with (
            closing(run(job, tasks, given["jobs"], given["scheduler"])) as finished,
            _progress(len(tasks)) as advance,
        ):
            for index, found in finished:
                rows = summaries.completed(job, tasks[index], found)
                if wanted:
                    places[index] = kept.append(rows)
                counts.update(row["status"] for row in rows)
                advance(rows, given["json"])
        for path, _, write in wanted:
            write(
                path, job, lambda: ((task, kept[i]) for task, i in zip(tasks, places, strict=True))
            )
    return counts


def _announce(rows: list[dict[str, Any]], as_json: bool) -> None:
    for row in rows:
        if row["status"] in ("failed", "warning"):
            plane = f" (plane {row['plane']})" if len(rows) > 1 else ""
            say(f"colorseg: {row['status']}: {row['path']}{plane}: {row['message']}")
        if as_json:
            click.echo(json.dumps(row))


@contextmanager
def _progress(total: int) -> Iterator[Callable[[list[dict[str, Any]], bool], None]]:
    """Yield the function that announces an image, under a bar if someone is watching."""
    if not sys.stderr.isatty():
        yield _announce
        return
    from tqdm import tqdm

    tqdm.monitor_interval = 0  # no thread, as the run may fork
    with tqdm(total=total, unit="image", leave=False) as bar:

        def advance(rows: list[dict[str, Any]], as_json: bool) -> None:
            if as_json or any(row["message"] for row in rows):
                bar.clear()
                _announce(rows, as_json)
                bar.refresh()
            bar.update()

        yield advance
