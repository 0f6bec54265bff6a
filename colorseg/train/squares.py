"""Choose squares of one image's grid, and read only the strips or tiles under them."""

import math
from collections import defaultdict

import numpy as np

from colorseg.core.arrays import FloatImage, Integers, Mask, Pixels, spread_out
from colorseg.core.patches import MARGIN, SIDE, Patches
from colorseg.io.formats.image import Image
from colorseg.io.regions import Region
from colorseg.tiles import Window, Workers, chunks

Group = tuple[int, list[tuple[int, Window]]]  # a plane, and numbered squares that are read together


def fill(
    patches: Patches,
    image: Image,
    source: Region | None,
    marks: Region | None,
    limit: Region | None,
    workers: Workers,
) -> None:
    """Fill `patches`, as far as there are squares that touch `source`."""
    grid = (image.planes, *(math.ceil(side / SIDE) for side in image.frame.shape))
    cells = None if source is None else _touched(source, grid, image.frame, workers)
    count = math.prod(grid) if cells is None else len(cells)
    chosen = spread_out(count, len(patches.weight))
    patches.weight[: len(chosen)] = count / max(len(chosen), 1)

    def read(group: Group) -> None:
        plane, squares = group
        area = Window.around(square for _, square in squares).grown(MARGIN) & image.frame
        pixels = image.read(plane, area)
        usable = pixels.valid_mask() & limit.read(plane, area) if limit else pixels.valid_mask()
        marked = usable & marks.read(plane, area) if marks else None
        for i, square in squares:
            core = square & area
            patches.colours[i] = _mirrored(pixels, area, square.grown(MARGIN))
            patches.usable[i][core.within(square)] = usable[core.within(area)]
            if marked is not None:
                patches.marked[i][core.within(square)] = marked[core.within(area)]

    places = np.unravel_index(chosen if cells is None else cells[chosen], grid)
    for _ in workers.map(read, _groups(image, np.transpose(places).tolist())):
        pass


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
    levels = pixels[part.within(area)].levels()
    if part != window:
        rows = part.top - window.top, window.bottom - part.bottom
        columns = part.left - window.left, window.right - part.right
        levels = np.pad(levels, [rows, columns, (0, 0)], "symmetric")
    return levels if pixels.valid is None else np.nan_to_num(levels)


def _touched(region: Region, grid: tuple[int, ...], frame: Window, workers: Workers) -> Integers:
    """The squares, counted in raster order, that hold some of the region."""

    def scan(item: tuple[int, Window]) -> tuple[tuple[int, slice, slice], Mask]:
        plane, window = item
        inside, place = region.read(plane, window), []
        for axis, start in enumerate(window[:2]):
            edges = np.maximum(np.arange(-(start % SIDE), inside.shape[axis], SIDE), 0)
            inside = np.logical_or.reduceat(inside, edges, axis)
            place.append(slice(start // SIDE, start // SIDE + len(edges)))
        return (plane, place[0], place[1]), inside

    touched = np.zeros(grid, bool)
    windows = [
        w for chunk in chunks(frame, region.grain) if not (w := chunk & region.frame).is_empty
    ]
    for place, inside in workers.map(scan, ((p, w) for p in range(grid[0]) for w in windows)):
        touched[place] |= inside
    return np.flatnonzero(touched)
