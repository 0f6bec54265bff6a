"""What a batch is to do, and what of it is done already."""

import hashlib
import json
import os
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

from colorseg.batch.outputs import output_files
from colorseg.classifiers import Classifier
from colorseg.errors import ColorsegError, FileError
from colorseg.io.formats.companions import companions
from colorseg.io.formats.identify import refusal
from colorseg.io.formats.search import Found
from colorseg.io.outputs import record
from colorseg.io.regions import Matcher, Roi, Within
from colorseg.measure.table import Row, Status
from colorseg.pipeline.detection import regions_for
from colorseg.pipeline.settings import Command, Settings


@dataclass(frozen=True, eq=False)
class Job:
    """The same for every image. Paths are absolute, so that another machine can use them."""

    command: Command
    model: Classifier
    model_hash: str
    folder: str
    save: tuple[str, ...]  # the values of --metric or --save
    settings: Settings
    within: str | None = None  # the ROI's name, for the recipe
    regions: str | None = None  # likewise
    preview: bool = False
    objects: bool = False
    overwrite: bool = False
    min_age: float = 0

    @cached_property
    def outputs(self) -> tuple[str, ...]:
        """The end of each output's name, after the stem. The first output is the main one."""
        return tuple(output_files(self))

    @cached_property
    def described(self) -> dict[str, Any]:
        """Every setting that a result depends on."""
        rois = {"within": self.within, "regions": self.regions}
        return self.settings.described(self.command, self.model) | rois

    @cached_property
    def recipe(self) -> str:
        """A short name for the model and the settings together. It leaves out what is not set."""
        settings = {name: value for name, value in self.described.items() if value is not None}
        text = json.dumps([self.command, self.model_hash, settings], sort_keys=True)
        return "cs-" + hashlib.sha256(text.encode()).hexdigest()[:12]

    def made(self, found: record.Record) -> bool:
        """Whether an output is from this model and these settings."""
        if found["recipe"] == self.recipe:
            return True
        if found["format_version"] > 1 or found["model"] != self.model_hash:
            return False
        # Format 1 hashed the settings as they were typed, such as "20px" for "20".
        typed = dict(found["settings"])
        within = typed.pop("within")
        settings = Settings(**typed)
        command: Command = "detect" if "sigma" in typed else "transform"
        model = settings.classifier(self.model)
        old = replace(
            self, command=command, model=model, settings=settings, within=within, regions=None
        )
        return old.recipe == self.recipe


class Task(NamedTuple):
    path: str  # as the user would write it
    source: str  # absolute
    link: str  # relative to the outputs' folder: stays true when both are moved or mounted anew
    stem: str  # the outputs' absolute path, up to their endings
    within: Within = Within()
    fault: str | None = None  # why it cannot be done
    regions: Roi | None = None


class State(NamedTuple):
    stamp: list[int]  # changes with the input or its ROI
    missing: list[str]  # the endings of the outputs to write
    rows: list[Row] | None  # if there is nothing to do


def make_tasks(
    job: Job,
    found: Sequence[Found],
    within: Within,
    shard: tuple[int, int] | None,
    regions: Roi | None = None,
) -> list[Task]:
    @lru_cache(None)
    def locate(folder: str, subfolder: str) -> tuple[str, str]:
        source, target = os.path.realpath(folder), os.path.join(job.folder, subfolder)
        return source, os.path.relpath(source, target)

    sharing = defaultdict(list)
    for item in found:
        if not refusal(item.path):  # a camera's RAW file must not cost its JPEG
            sharing[_output_name(item)].append(item.path)
    sources = {
        os.path.join(locate(os.path.dirname(i.path), i.subfolder)[0], os.path.basename(i.path))
        for i in found
    }
    tasks, within_for = [], within.matcher(found)
    region_files = Matcher(regions, found) if regions else None
    for item in found:
        output = _output_name(item)
        if shard and _shard_of(output, shard[1]) != shard[0] % shard[1]:
            continue
        folder, name = os.path.split(item.path)
        source, link = locate(folder, item.subfolder)
        stem, roi, fault = os.path.join(job.folder, output), Within(), None
        own = None
        if why := refusal(item.path):
            fault = why
        elif len(sharing[output]) > 1:
            fault = f"{' and '.join(sharing[output][:5])} would share one output name; rename one"
        elif any(stem + ending in sources for ending in job.outputs):
            fault = "one of its outputs would replace another input; choose another output folder"
        else:
            try:
                roi = within_for(item) if within else roi
                own = regions_for(region_files, item) if region_files else None
            except FileError as error:
                fault = error.cause if error.path == item.path else str(error)
        tasks.append(
            Task(
                item.path,
                os.path.join(source, name),
                os.path.join(link, name),
                stem,
                roi,
                fault,
                own,
            )
        )
    return tasks


def inspect(job: Job, task: Task) -> State:
    """Compare the outputs' records with the input and the job. Reads no pixel."""
    try:
        if task.fault:
            raise ColorsegError(task.fault)
        stamp = take_stamp(task)
        records = {ending: _current(job, task, stamp, ending) for ending in job.outputs}
    except OSError as error:
        other = "" if error.filename == task.source else f"{error.filename}: "
        return State([], [], unmeasured("failed", other + (error.strerror or str(error))))
    except ColorsegError as error:
        return State([], [], unmeasured("failed", str(error)))
    main = records[job.outputs[0]]
    if main and job.objects and "objects" not in main:
        records[job.outputs[0]] = None
    missing = [ending for ending, found in records.items() if found is None]
    if main and not missing:
        return State(stamp, [], main["rows"])
    if job.min_age and _age(stamp) < job.min_age:
        return State(stamp, [], unmeasured("pending", "it is younger than --min-age"))
    return State(stamp, missing, None)


def take_stamp(task: Task) -> list[int]:
    """Size and both times: a copy can keep the time of modification, but not that of change."""
    paths = [task.source, *task.within.files]
    paths += [task.regions.name] if task.regions and task.regions.is_file else []
    paths += companions(task.source)
    return [n for s in map(os.stat, paths) for n in (s.st_size, s.st_mtime_ns, s.st_ctime_ns)]


def unmeasured(status: Status, message: str) -> list[Row]:
    return [{"status": status, "message": message}]


def _age(stamp: list[int]) -> float:
    return time.time() - stamp[1] / 1e9


def _current(job: Job, task: Task, stamp: list[int], ending: str) -> record.Record | None:
    """The output's record if it is up to date, or None if it may be written."""
    path = task.stem + ending
    try:
        found = record.read(path)
    except FileNotFoundError:
        return None
    if found is None:
        conflict = "was not written by colorseg, or has been changed"
    elif found["format_version"] > record.VERSION:
        conflict = "is from a newer colorseg"
    elif other := _other_input(task, stamp, found):
        if os.path.dirname(other) == os.path.dirname(task.source) and os.path.exists(other):
            raise ColorsegError(f"{other} and {task.path} would share one output name; rename one")
        conflict = f"is the result of {other}"
    elif not job.made(found):
        conflict = "is from another model or other settings"
    else:
        return found if found["stamp"] == stamp else None
    if job.overwrite:
        return None
    raise ColorsegError(f"{path} {conflict}; --overwrite replaces it")


def _other_input(task: Task, stamp: list[int], found: record.Record) -> str | None:
    """The input that an output was made from, unless that is this one, where it was or moved."""
    if found["input"] == task.link:
        return None
    other: str = os.path.normpath(os.path.join(os.path.dirname(task.stem), found["input"]))
    alike = (
        os.path.basename(other) == os.path.basename(task.source) and found["stamp"][:2] == stamp[:2]
    )
    if os.path.exists(other):
        return None if os.path.samefile(other, task.source) else other
    return None if alike else other


def _output_name(item: Found) -> str:
    return os.path.join(item.subfolder, os.path.splitext(os.path.basename(item.path))[0])


def _shard_of(name: str, count: int) -> int:
    return int.from_bytes(hashlib.sha256(os.fsencode(name)).digest()[:8]) % count
