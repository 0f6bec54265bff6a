"""Regions of drawn shapes: read a file of them, choose among them, and lay them over an image."""

import logging
import math
import os
import threading
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from pathlib import Path

import numpy as np

from colorseg.core.arrays import Mask
from colorseg.errors import ColorsegError, FileError, blame
from colorseg.io.formats.image import Image, MaskImage
from colorseg.io.formats.orientation import Orientation
from colorseg.io.json_file import read_json
from colorseg.io.regions import geojson, labelme
from colorseg.io.regions.region import (
    MOST_PARTS,
    Part,
    Piece,
    Region,
    enclosing,
    listed,
    overlapping,
    size_text,
)
from colorseg.io.regions.shapes import IGNORE, Drawing, Position, Shape
from colorseg.tiles import Window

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
    """One file may serve every image of a batch: read it, and remark on it, once."""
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
    if flat := len(drawing.shapes) - len(areas):
        log.warning("%s: passed over %d shapes with no area, such as points and lines", path, flat)
    return replace(drawing, shapes=areas)


def choose(
    drawing: Drawing, selector: str | None, all_classes: bool, optional: bool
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


class DrawnRegion(Region):
    """The `chosen` shapes of a drawing, less those that cover them."""

    def __init__(
        self, source: str, drawing: Drawing, chosen: Sequence[Shape], image: Image | MaskImage
    ) -> None:
        self._source, self._layered = source, drawing.layered
        turn = Orientation.of(image.tiff_orientation if drawing.unrotated else 1)
        self._shapes = _Placed(chosen, image, turn)
        covers = [s for s in drawing.shapes if drawing.layered or s.class_name == IGNORE]
        self._covers = _Placed(covers, image, turn)
        self.frame = enclosing(self._shapes.frames)
        if lost := self._shapes.lost:
            planes = f", with {image.planes} planes" if image.planes > 1 else ""
            size = f"{image.name} is {size_text(image.frame.shape)}{planes}"
            if len(lost) == len(chosen):
                raise FileError(source, f"it lies off the image: {size}")
            names = listed([shape.name or str(shape.number) for shape in lost], most=3)
            counts = f"{len(lost)} of {len(chosen)} shapes of {os.path.basename(source)}"
            self.warnings = (f"{counts} lie off the image: {names}",)

    def read(self, plane: int, window: Window) -> Mask:
        inside = np.zeros(window.shape, bool)
        for _, crop, pixels in self.read_parts(plane, window):
            inside[crop.within(window)] |= pixels
        return inside

    def read_parts(self, plane: int, window: Window) -> Iterator[Piece]:
        for index in self._shapes.near(plane, window):
            crop = self._shapes.frames[index] & window
            yield index, crop, self._read_shape(index, plane, crop)

    def parts(self) -> list[Part]:
        return self._parts

    @cached_property
    def _parts(self) -> list[Part]:
        placed = self._shapes
        return [
            Part(
                shape.name or str(shape.number),
                shape.class_name,
                self._describe(shape, placed.frames[index]),
                placed.frames[index],
                placed.planes[index],
                partial(self._read_shape, index),
            )
            for index, shape in enumerate(placed.shapes)
        ]

    def _describe(self, shape: Shape, frame: Window) -> str:
        if not shape.number:  # a typed box
            return self._source
        which = repr(shape.name) if shape.name else shape.number
        return f"shape {which} of {os.path.basename(self._source)}, at {frame.left},{frame.top}"

    def _read_shape(self, index: int, plane: int, window: Window) -> Mask:
        shape, inside = self._shapes.shapes[index], np.zeros(window.shape, bool)
        crop = self._shapes.frames[index] & window
        if crop.is_empty or plane not in self._shapes.planes[index]:
            return inside
        inside[crop.within(window)] = self._shapes.fill(index, crop)
        for other in self._covers.near(plane, crop):
            cover = self._covers.shapes[other]
            on_top = cover.number > shape.number or not self._layered
            if on_top and cover.class_name != shape.class_name:
                covered = self._covers.frames[other] & crop
                inside[covered.within(window)] &= ~self._covers.fill(other, covered)
        return inside


class _Placed:
    """The shapes that lie on an image, with the bounding box and the planes of each."""

    def __init__(
        self, shapes: Sequence[Shape], image: Image | MaskImage, turn: Orientation
    ) -> None:
        self._turn, self._frame = turn, image.frame
        self.shapes: list[Shape] = []
        self.frames: list[Window] = []
        self.planes: list[Sequence[int]] = []
        self.lost: list[Shape] = []  # off the image, or on a slice that it lacks
        planes_at = {p: _planes_at(p, image) for p in {shape.position for shape in shapes}}
        for shape in shapes:
            frame = turn.shown(_bounding_box(shape), image.frame) & image.frame
            planes = planes_at[shape.position]
            if frame.is_empty or not planes:
                self.lost.append(shape)
            else:
                self.shapes.append(shape)
                self.frames.append(frame)
                self.planes.append(planes)
        self._boxes = np.array(self.frames, np.int64, order="F").reshape(-1, 4)

    def near(self, plane: int, window: Window) -> list[int]:
        if not self.shapes:
            return []
        return [i for i in overlapping(self._boxes, window) if plane in self.planes[i]]

    def fill(self, index: int, window: Window) -> Mask:
        window = self._turn.stored(window, self._frame)
        first, *others = self.shapes[index].figures
        inside = first.fill(window.top, window.left, *window.shape)
        for figure in others:
            if not (crop := _pixels_under(figure.bounds) & window).is_empty:
                inside[crop.within(window)] |= figure.fill(crop.top, crop.left, *crop.shape)
        return self._turn.apply(inside)


def _bounding_box(shape: Shape) -> Window:
    return Window.around(_pixels_under(figure.bounds) for figure in shape.figures)


def _pixels_under(bounds: tuple[float, float, float, float]) -> Window:
    left, top, right, bottom = bounds
    return Window(math.floor(top), math.floor(left), math.ceil(bottom), math.ceil(right))


def _planes_at(position: Position, image: Image | MaskImage) -> Sequence[int]:
    """An image of one plane, such as a projection, takes the shapes of every slice."""
    if image.planes == 1 or position == Position():
        return range(image.planes)
    time, depth, plane = position
    planes = np.arange(image.planes)
    if "T" in image.axes or "Z" in image.axes:
        indices = dict(zip(image.axes, np.unravel_index(planes, image.stack), strict=True))
        wanted = [(indices.get("T", 0), time), (indices.get("Z", 0), depth), (planes, plane)]
    else:  # programs differ in whether they take unnamed pages as times or as slices
        wanted = [(planes, time if depth is None else time or depth), (planes, plane)]
    here = np.ones(image.planes, bool)
    for found, index in wanted:
        here &= index is None or found == index
    return np.flatnonzero(here).tolist()
