"""Choose squares of one image's grid, and read only the strips or tiles under them."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from colorseg.core.arrays import FloatImage, Integers, Mask, Pixels, spread_out
from colorseg.core.classes.patches import MARGIN, SIDE, Patches
from colorseg.io.formats.image import Image
from colorseg.io.regions import Part, Region
from colorseg.tiles import Window, chunks
from colorseg.workers import Workers

_MOST_MARKS = 256  # of one class on one image
_MOST_SEPARATED = 20_000  # squares; a larger part is one mark, even if it is in pieces

Reader = Callable[[int, Window], Mask]
Group = tuple[int, list[tuple[int, Window]]]  # a plane, and numbered squares that are read together


@dataclass(frozen=True)
class Squares:
    """Draws squares from one open image."""

    image: Image
    kinds: Sequence[Region | None]  # the ROI of each kind, such as each class
    limit: Region | None
    workers: Workers

    def anywhere(self, count: int) -> Patches:
        if self.limit is not None:
            return self.touching(self.limit, count)
        chosen = spread_out(math.prod(self._grid), count)
        return self._read(chosen, math.prod(self._grid) / len(chosen), [])

    def touching(self, region: Region, count: int) -> Patches:
        """Up to `count` of the squares that hold some of the region."""
        cells = self._touched(region, region.read, region.frame, range(self.image.planes))
        chosen = cells[spread_out(len(cells), count)]
        return self._read(chosen, len(cells) / max(len(chosen), 1), [region.read] * len(chosen))

    def on_each_mark(self, region: Region, count: int) -> tuple[Patches, list[str]]:
        """An equal share of `count` squares, or at least one, on each box, shape or painted spot.

        Returns the squares and a description of each mark, by `place["mark"]`.
        """
        parts = region.parts()
        marks = [
            mark
            for i in spread_out(len(parts), _MOST_MARKS)
            for mark in self._marks(region, parts[i])
        ]
        marks = [marks[i] for i in spread_out(len(marks), _MOST_MARKS)]
        share = max(count // max(len(marks), 1), 4)
        chosen = [cells[spread_out(len(cells), share)] for _, _, cells in marks]
        index = np.repeat(np.arange(len(marks)), [len(cells) for cells in chosen]).astype(int)
        cells = np.concatenate([np.empty(0, int), *chosen])
        patches = self._read(cells, 1, [marks[i][1] for i in index])
        patches.place["mark"] = index
        return patches, [description for description, _, _ in marks]

    @property
    def _grid(self) -> tuple[int, ...]:
        return (self.image.planes, *(math.ceil(side / SIDE) for side in self.image.frame.shape))

    def _marks(self, region: Region, part: Part) -> list[tuple[str, Reader, Integers]]:
        """A mask's value is one part, but each of its separate spots is a mark."""
        cells = self._touched(region, part.read, part.frame, part.planes)
        spots = _connected(cells, self._grid[2]) if len(cells) <= _MOST_SEPARATED else [cells]
        if len(spots) == 1:
            return [(part.description, part.read, cells)]
        corners = [SIDE * np.array(np.unravel_index(spot[0], self._grid)) for spot in spots]
        return [
            (f"{part.description}, its spot near {x + SIDE // 2},{y + SIDE // 2}", part.read, spot)
            for spot, (_, y, x) in zip(spots, corners, strict=True)
        ]

    def _read(self, cells: Integers, weight: float, marks: Sequence[Reader]) -> Patches:
        """`marks` has what each square is drawn for, or is empty."""
        patches, image = Patches.blank(len(cells)), self.image
        plane, row, column = np.unravel_index(cells, self._grid)
        patches.weight[:], patches.place["plane"] = weight, plane
        patches.place["top"], patches.place["left"] = SIDE * row, SIDE * column

        def read(group: Group) -> None:
            plane, squares = group
            area = Window.around(square for _, square in squares).grown(MARGIN) & image.frame
            pixels = image.read(plane, area)
            usable = pixels.valid_mask()
            usable = usable & self.limit.read(plane, area) if self.limit else usable
            insides = {
                k: kind.read(plane, area)
                for k, kind in enumerate(self.kinds)
                if kind and not (kind.frame & area).is_empty
            }
            for i, square in squares:
                core = square & area
                source, target = core.within(area), core.within(square)
                patches.colours[i] = _mirrored(pixels, area, square.grown(MARGIN))
                patches.usable[i][target] = usable[source]
                for k, inside in insides.items():
                    patches.kinds[i][target] |= (usable[source] & inside[source]) * np.uint32(
                        1 << k
                    )
                if marks:
                    patches.marked[i][target] = usable[source] & marks[i](plane, core)

        for _ in self.workers.map(read, _groups(image, np.c_[plane, row, column].tolist())):
            pass
        return patches

    def _touched(
        self, region: Region, read: Reader, frame: Window, planes: Sequence[int]
    ) -> Integers:
        """The squares, counted in raster order, that hold some of a region or of its part."""

        def scan(item: tuple[int, Window]) -> Integers:
            plane, window = item
            inside = read(plane, window)
            for axis, start in enumerate(window[:2]):
                edges = np.maximum(np.arange(-(start % SIDE), inside.shape[axis], SIDE), 0)
                inside = np.logical_or.reduceat(inside, edges, axis)
            rows, columns = np.nonzero(inside)
            place = rows * 0 + plane, rows + window.top // SIDE, columns + window.left // SIDE
            return np.asarray(np.ravel_multi_index(place, self._grid))

        frame = frame & self.image.frame
        windows = [] if frame.is_empty else list(chunks(frame, region.grain))
        found = self.workers.map(scan, ((plane, w) for plane in planes for w in windows))
        return np.unique(np.concatenate([np.empty(0, np.int64), *found]))


def _connected(cells: Integers, width: int) -> list[Integers]:
    """Group squares that touch by a side or a corner."""
    left, groups = set(cells.tolist()), []
    steps = [down * width + across for down in (-1, 0, 1) for across in (-1, 0, 1)]
    for first in cells.tolist():
        if first in left:
            left.remove(first)
            group = [first]
            for cell in group:
                found = [cell + step for step in steps if cell + step in left]
                left.difference_update(found)
                group += found
            groups.append(np.sort(group))
    return groups


def _groups(image: Image, cells: list[list[int]]) -> list[Group]:
    rows = max(image.grain.height, 128)
    columns = max(image.grain.width, 128) if image.grain.width > 1 else image.frame.right
    groups = defaultdict(list)
    for i, (plane, row, column) in enumerate(cells):
        top, left = row * SIDE, column * SIDE
        square = Window(top, left, top + SIDE, left + SIDE)
        groups[plane, top // rows, left // columns].append((i, square))
    return [(key[0], squares) for key, squares in groups.items()]


def _mirrored(pixels: Pixels, area: Window, window: Window) -> FloatImage:
    """The levels of a window that may reach over the image's border."""
    part = window & area
    piece = pixels[part.within(area)]
    levels = piece.levels()
    if piece.valid is not None:  # what lies under transparency must not colour its neighbours
        levels[~piece.valid] = np.median(levels[piece.valid], axis=0) if piece.valid.any() else 0
    if part != window:
        rows = part.top - window.top, window.bottom - part.bottom
        columns = part.left - window.left, window.right - part.right
        levels = np.pad(levels, [rows, columns, (0, 0)], "symmetric")
    return levels
