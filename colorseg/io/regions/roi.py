"""Regions of interest, in every form that a user can give one."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Protocol

import numpy as np

from colorseg.core import polygons
from colorseg.core.arrays import Array, Mask
from colorseg.errors import FileError, blame
from colorseg.io.formats import identify
from colorseg.io.formats.image import Image, MaskImage, open_mask
from colorseg.io.regions import shapes
from colorseg.tiles import Grain, Window

RoiLike = str | os.PathLike[str] | tuple[int, int, int, int] | Array

NO_LIMIT = "--within has no ROI for it"
_RECTANGLE = re.compile(r"\s*,\s*".join([r"(-?\d+(?:\.\d*)?)"] * 4))


class Region(Protocol):
    """An ROI laid over one image. Nothing of it lies outside `frame`."""

    @property
    def frame(self) -> Window: ...
    @property
    def grain(self) -> Grain: ...
    def read(self, plane: int, window: Window) -> Mask: ...


@dataclass(frozen=True, eq=False)
class Roi:
    """A rectangle, an array, a file, or a folder of files."""

    name: str
    value: Window | Array | None = None  # None: `name` is a path
    chosen: str | None = None  # the class to take from a file that has several

    @classmethod
    def parse(cls, given: RoiLike) -> "Roi":
        if isinstance(given, np.ndarray):
            return cls("ROI array", given)
        text = ",".join(map(str, given)) if isinstance(given, tuple) else os.fspath(given)
        if match := _RECTANGLE.fullmatch(text.strip()):
            x, y, width, height = (round(float(number)) for number in match.groups())
            return cls(f"ROI {text}", Window(y, x, y + height, x + width))
        for end in [len(text), *(m.start() for m in re.finditer(":", text))]:
            if os.path.exists(text[:end]):
                return cls(text[:end], chosen=text[end + 1 :] if end < len(text) else None)
        raise FileError(text, "no such ROI file or folder, and not X,Y,WIDTH,HEIGHT")

    @cached_property
    def is_folder(self) -> bool:
        return self.value is None and os.path.isdir(self.name)

    @property
    def is_file(self) -> bool:
        return self.value is None and not self.is_folder

    def resolved(self) -> "Roi":
        """With an absolute path, which another process can use."""
        return self if self.value is not None else replace(self, name=os.path.realpath(self.name))

    def seen_from(self, folder: str) -> str:
        """A name that stays the same when the folder and the ROI are moved together."""
        if self.value is not None:
            return self.name
        return ":".join(filter(None, [os.path.relpath(self.name, folder), self.chosen]))

    def match(self, path: str, subfolder: str = "") -> "Roi | None":
        """The ROI of one image: a folder gives its file of the same stem, if it has one."""
        if not self.is_folder:
            return self
        stem = Path(path).stem
        for folder in dict.fromkeys([subfolder, ""]):
            found = [f for f in self._listing(folder).get(stem, []) if not _same_file(f, path)]
            if len(found) > 1:
                raise FileError(path, f"both {found[0]} and {found[1]} match it")
            if found:
                return Roi(found[0], chosen=self.chosen)
        return None

    def limit_for(self, path: str, subfolder: str = "") -> "Roi":
        """Like `match`, for `--within`, which every image must have."""
        if roi := self.match(path, subfolder):
            return roi
        raise FileError(path, NO_LIMIT)

    @contextmanager
    def over(self, target: Image | MaskImage) -> Iterator[Region]:
        if isinstance(self.value, Window):
            top, left, bottom, right = self.value
            if self.value.is_empty:
                raise FileError(self.name, "it is empty: its width and height must be positive")
            outline = polygons.sides([polygons.rectangle(left, top, right, bottom)])
            yield _Outlines(self.name, [shapes.Shape(outline)], target)
        elif self.value is None and Path(self.name).suffix.lower() in shapes.SUFFIXES:
            with blame(self.name):
                drawing = _read_drawing(self.name, self.chosen, os.stat(self.name).st_ctime_ns)
            self._check_size(drawing.size or target.frame.shape, target)
            yield _Outlines(self.name, drawing.shapes, target)
        elif self.chosen is not None:
            raise FileError(self.name, f"a mask has no classes to pick {self.chosen!r} from")
        else:
            with open_mask(self.name if self.value is None else self.value) as mask:
                self._check_size(mask.frame.shape, target)
                if mask.planes not in (1, target.planes):
                    counts = f"{mask.planes} planes, but {target.name} has {target.planes}"
                    raise FileError(self.name, f"it is of another size: {counts}")
                yield _Painted(mask)

    def _check_size(self, shape: tuple[int, int], target: Image | MaskImage) -> None:
        if shape != target.frame.shape:
            sizes = f"{_size(shape)}, but {target.name} is {_size(target.frame.shape)}"
            raise FileError(self.name, f"it is of another size: {sizes}")

    @cached_property
    def _listings(self) -> dict[str, dict[str, list[str]]]:
        return {}

    def _listing(self, subfolder: str) -> dict[str, list[str]]:
        if subfolder not in self._listings:
            by_stem = defaultdict(list)
            folder = os.path.join(self.name, subfolder)
            with blame(folder):
                names = sorted(os.listdir(folder)) if os.path.isdir(folder) else []
            for name in names:
                stem, suffix = os.path.splitext(name)
                if suffix.lower() in identify.SUFFIXES | shapes.SUFFIXES and not name.startswith(
                    "."
                ):
                    for key in {stem, stem.removesuffix("_mask")}:
                        by_stem[key].append(os.path.join(folder, name))
            self._listings[subfolder] = by_stem
        return self._listings[subfolder]


@contextmanager
def union(rois: Sequence[Roi], target: Image) -> Iterator[Region | None]:
    with ExitStack() as stack:
        regions = [stack.enter_context(roi.over(target)) for roi in rois]
        yield _Union(regions) if regions else None


@lru_cache(maxsize=4)
def _read_drawing(path: str, chosen: str | None, changed: int) -> shapes.Drawing:
    """One file may serve every image of a batch: read it, and remark on it, once."""
    return shapes.read_drawing(path, chosen)


def _same_file(one: str, other: str) -> bool:
    return (
        os.path.basename(one) == os.path.basename(other)
        and os.path.exists(other)
        and os.path.samefile(one, other)
    )


def _size(shape: tuple[int, int]) -> str:
    return f"{shape[1]}x{shape[0]}"


class _Painted:
    def __init__(self, mask: MaskImage) -> None:
        self._mask, self.frame, self.grain = mask, mask.frame, mask.grain

    def read(self, plane: int, window: Window) -> Mask:
        return self._mask.read(plane % self._mask.planes, window)


class _Union:
    def __init__(self, regions: list[Region]) -> None:
        self._regions, self.grain = regions, regions[0].grain
        self.frame = Window.around(region.frame for region in regions)

    def read(self, plane: int, window: Window) -> Mask:
        return np.asarray(np.logical_or.reduce([r.read(plane, window) for r in self._regions]))


class _Outlines:
    grain = Grain()

    def __init__(self, name: str, drawn: list[shapes.Shape], target: Image | MaskImage) -> None:
        self._target = target
        self._shapes = [(shape, shape.outline) for shape in drawn if shape.outline is not None]
        corners = [outline.reshape(-1, 2)[:, ::-1] for _, outline in self._shapes]
        boxes = [[*np.floor(c.min(axis=0)), *np.ceil(c.max(axis=0))] for c in corners]
        self._boxes = np.clip(np.reshape(boxes, (-1, 4)), 0, target.frame.shape * 2).astype(int)
        visible = [box for row in self._boxes.tolist() if not (box := Window(*row)).is_empty]
        if drawn and not visible:
            size = _size(target.frame.shape)
            raise FileError(name, f"it lies off the image: {target.name} is {size}")
        self.frame = Window.around(visible or [Window(0, 0, 0, 0)])

    def read(self, plane: int, window: Window) -> Mask:
        inside = np.zeros(window.shape, bool)
        near = (self._boxes[:, :2] < window[2:]) & (self._boxes[:, 2:] > window[:2])
        for index in np.flatnonzero(near.all(axis=1)):
            shape, outline = self._shapes[index]
            if self._lies_on(shape, plane):
                part = Window(*self._boxes[index].tolist()) & window
                inside[part.within(window)] |= polygons.fill(
                    outline, part.top, part.left, *part.shape
                )
        return inside

    def _lies_on(self, shape: shapes.Shape, plane: int) -> bool:
        if self._target.planes == 1:
            return True
        here = dict(
            zip(self._target.axes, np.unravel_index(plane, self._target.stack), strict=True)
        )
        wanted = zip(
            shape.place, (here.get("T"), here.get("Z", None if "T" in here else plane)), strict=True
        )
        return shape.plane in (None, plane) and all(None in (a, b) or a == b for a, b in wanted)
