"""Files of drawn shapes: read one of any program, and choose among its shapes."""

import logging
import os
import threading
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from colorseg.errors import ColorsegError, blame
from colorseg.io.json_file import read_json
from colorseg.io.regions import geojson, labelme
from colorseg.io.regions.region import MOST_PARTS, listed
from colorseg.io.regions.shapes import Drawing, Shape

SUFFIXES = {".roi", ".zip", ".geojson", ".json"}

_MOST_BYTES = 256 << 20
_reading = threading.Lock()  # else every thread would parse its own copy of one file

log = logging.getLogger(__name__)


def is_drawing(path: str) -> bool:
    return Path(path).suffix.lower() in SUFFIXES


def read_drawing(path: str) -> Drawing:
    """The shapes of a file that have an area."""
    with blame(path, "not an ImageJ ROI, GeoJSON or labelme file"):
        if not os.path.isfile(path):
            raise ColorsegError("not a file")
        status = os.stat(path)
        if status.st_size > _MOST_BYTES:
            raise ColorsegError(f"it is over the limit of {_MOST_BYTES >> 20} MB")
        with _reading:
            return _read_drawing(path, (status.st_ino, status.st_size, status.st_ctime_ns))


@lru_cache(maxsize=4)
def _read_drawing(path: str, version: object) -> Drawing:
    """One file may serve every image of a batch: read it, and log its notes, once."""
    suffix = Path(path).suffix.lower()
    if suffix in (".roi", ".zip"):
        from colorseg.io.regions import imagej

        with open(path, "rb") as file:
            drawing = (
                imagej.read_roi(file) if suffix == ".roi" else imagej.read_set(file, _MOST_BYTES)
            )
    else:
        data = read_json(path, _MOST_BYTES, geojson.compact)
        is_labelme = isinstance(data, dict) and "shapes" in data
        drawing = labelme.read(data) if is_labelme else geojson.read(data)
    if len(drawing.shapes) > MOST_PARTS:
        raise ColorsegError(f"it has more than the limit of {MOST_PARTS:,} shapes")
    areas = [
        replace(shape, figures=figures)
        for shape in drawing.shapes
        if (figures := [figure for figure in shape.figures if figure.has_area])
    ]
    if without_area := len(drawing.shapes) - len(areas):
        note = "%s: passed over %d shapes with no area, such as points and lines"
        log.warning(note, path, without_area)
    return replace(drawing, shapes=areas)


def choose(
    drawing: Drawing, selector: str | None, *, all_classes: bool = False, optional: bool = False
) -> list[Shape]:
    """The shapes of the class or name `selector`. Without one, the file must have one class.

    With `all_classes` it may have several. With `optional` it may lack the selector.
    """
    shapes = drawing.shapes
    if selector is None:
        chosen = [shape for shape in shapes if not shape.is_hole]
        labels = sorted({shape.label for shape in chosen or shapes})
        if (len(labels) > 1 and not all_classes) or (shapes and not chosen):
            classes = "the classes" if chosen else "only"
            raise ColorsegError(
                f"it has {classes} {_quoted(labels)}; pick one as FILE:{labels[-1]}"
            )
        return chosen
    chosen = [s for s in shapes if selector in (s.label, s.class_name, s.name or s.label)]
    if not chosen and not optional:
        known = sorted({s.label for s in shapes} - {""}) + [s.name for s in shapes if s.name]
        others = f", only {_quoted(known)}" if known else ""
        raise ColorsegError(f"it has no class or name {selector!r}{others}")
    return chosen


def _quoted(names: Sequence[str]) -> str:
    return listed([repr(name) for name in dict.fromkeys(names)])
