"""Stream one image into its open output files."""

import json
import os
import threading
from contextlib import ExitStack
from typing import IO

import numpy as np

from colorseg.batch.plan import Job, Task
from colorseg.core.arrays import Integers
from colorseg.io.formats.image import open_image
from colorseg.io.outputs.record import Record
from colorseg.io.outputs.tiff_writer import FloatWriter, Layout, MaskWriter
from colorseg.io.text import Row
from colorseg.objects import Band
from colorseg.pipeline.detection import PACKED_COLUMNS, Detection
from colorseg.pipeline.stream import Pass, Sink, Thumbnail, transform_image
from colorseg.plots import preview
from colorseg.spool import Spool
from colorseg.tiles import Workers

_LARGE = 1 << 26  # pixels
_one_large_image = threading.Lock()  # it has all the threads, so a second would only add memory

Files = dict[str, IO[bytes]]  # by the ending of their names


def write_outputs(
    job: Job, task: Task, files: Files, workers: Workers, alone: bool
) -> tuple[list[Row], Record]:
    """Return the image's rows, and what the mask's record needs to find its objects.

    Images are the better unit of parallel work. Only one that is large, or `alone`, shares its
    blocks among the `workers`.
    """
    with ExitStack() as stack:
        image = stack.enter_context(open_image(task.source, job.settings.reading))
        region = stack.enter_context(task.within.over(image))
        if image.pixels > _LARGE and workers.pool:
            stack.enter_context(_one_large_image)
        else:
            workers = workers.sized_for(image.pixels) if alone else workers.serial()
        notes = {"colorseg_model": job.model_hash, "colorseg_settings": json.dumps(job.described)}
        layout = Layout(image, job.settings.pixel_size_of(image), notes)
        sinks: dict[str, list[Sink]] = {
            name: [FloatWriter(file, layout)]
            for name in job.floats
            if (file := files.get(f"_{name}.tif"))
        }
        run = Pass(image, region, stack.enter_context(workers.scope()), sinks)
        if job.command == "transform":
            return _transform(job, run, files), {}
        return _detect(job, run, files, layout, scratch=os.path.dirname(task.stem))


def _transform(job: Job, run: Pass, files: Files) -> list[Row]:
    shown = [metric for metric in job.floats if f"_{metric}_preview.jpg" in files]
    thumbnails = {metric: Thumbnail(run.image, np.float32) for metric in shown}
    for metric, thumbnail in thumbnails.items():
        run.sinks.setdefault(metric, []).append(thumbnail)
    rows = transform_image(job.model, run)
    for metric, thumbnail in thumbnails.items():
        picture = preview.feature(thumbnail.lattice.values, job.model, metric)
        files[f"_{metric}_preview.jpg"].write(picture)
    return rows


def _detect(
    job: Job, run: Pass, files: Files, layout: Layout, scratch: str
) -> tuple[list[Row], Record]:
    file, writer, outline = files.get("_mask.tif"), MaskWriter(layout), None
    if "_mask_preview.jpg" in files:
        run.colours, outline = Thumbnail(run.image, np.uint8, 3), Thumbnail(run.image, bool)
    extras: Record = {}
    with Spool[Integers](scratch) as found:
        on_objects = found.append if job.objects else None
        detection = Detection(job.model, run, job.settings, on_objects, scratch)

        def encode(item: tuple[int, Band]) -> list[bytes]:
            plane, band = item
            window, mask = detection.paint(band)
            if outline:
                outline.write(plane, window, mask)
            return writer.encode(mask) if file else []

        encoded = run.workers.map(encode, detection.bands(writer.rows))
        if file:
            writer.write(file, encoded)
        for _ in encoded:  # the writer stops at its last segment, just before the totals
            pass
        if file and job.objects:
            start = file.seek(0, os.SEEK_END)
            size = sum(file.write(found[i].astype("<i8").tobytes()) for i in range(len(found)))
            count = size // 8 // PACKED_COLUMNS
            extras = {"objects": [start, count], "pixel_size": layout.pixel_size}
    if outline and run.colours:
        picture = preview.outlined(run.colours.lattice.values, outline.lattice.values)
        files["_mask_preview.jpg"].write(picture)
    return detection.rows(), extras
