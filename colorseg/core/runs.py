"""Run-length encoded label images, and their connected components.

A run is a stretch of one row with one label. It carries the sums of its pixels' values, so that
objects can be measured after the pixels are gone. Sums are integers: they do not depend on where
blocks cut the runs.
"""

from collections.abc import Sequence
from functools import cache
from itertools import chain, repeat
from typing import Any

import numpy as np

from colorseg.core.arrays import Array, Integers
from colorseg.core.jit import Kernel, inline

Runs = Array  # of `run_dtype`, in raster order unless stated
Components = Array  # of `component_dtype`
Values = tuple[Array, float]  # a flat array of what runs sum, and the scale of its unit

LEFT_OUT = 255  # the label of a pixel that does not count, as if it were transparent
SUM_UNIT = 257 * 16  # sums count this many for a level, which is exact for 8- and 16-bit colours
ROW_STRIDE = 1 << 32  # a pixel's place in raster order is row * ROW_STRIDE + column


@cache
def run_dtype(sums: int) -> np.dtype[Any]:
    return np.dtype(
        [
            ("row", "i4"),
            ("start", "i4"),
            ("stop", "i4"),  # just past the last pixel
            ("label", "i4"),
            ("piece", "i4"),  # tells apart objects of one class that touch
            ("object", "i4"),  # the number of its object, once objects are numbered
            ("offset", "i8"),  # where its pixels' values are kept, if they are
            ("sums", "i8", (sums,)),
        ]
    )


@cache
def component_dtype(sums: int) -> np.dtype[Any]:
    return np.dtype(
        [
            ("first", "i8"),  # the place of its first pixel, which identifies it
            ("label", "i4"),  # of its first run
            ("piece", "i4"),
            ("top", "i4"),
            ("left", "i4"),
            ("bottom", "i4"),  # just outside, as is `right`
            ("right", "i4"),
            ("area", "i8"),
            ("sum_x", "i8"),
            ("sum_y", "i8"),
            ("sums", "i8", (sums,)),
        ]
    )


def places(runs: Runs) -> Integers:
    """The place in raster order of each run's first pixel."""
    found: Integers = runs["row"] * np.int64(ROW_STRIDE) + runs["start"]
    return found


def lengths(runs: Runs) -> Array:
    found: Array = runs["stop"] - runs["start"]
    return found


def shift(runs: Runs, dy: int | Integers, dx: int | Integers) -> None:
    runs["row"] += dy
    runs["start"] += dx
    runs["stop"] += dx


def join(parts: Sequence[Array]) -> Array:
    """`np.concatenate` for runs or components. As plain bytes it is several times faster."""
    filled = [part for part in parts if len(part)] or parts[:1]
    if len(filled) == 1:
        return filled[0]
    return np.concatenate([part.view(np.uint8) for part in filled]).view(parts[0].dtype)


def merge(parts: Sequence[Runs]) -> Runs:
    """Join runs, and put them in raster order."""
    runs = join(parts)
    return runs.take(np.argsort(places(runs), kind="stable"))


def encode(labels: Array, sums: int, background: bool = False, breaks: Array | None = None) -> Runs:
    """The runs of a uint8 label image, with sums of zero.

    Runs of label 0 are left out unless `background` is set. A new run also starts wherever the
    boolean image `breaks` is true.
    """
    labels, found = np.ascontiguousarray(labels), np.empty((labels.size, 4), np.int32)
    breaks = np.empty((0, 0), bool) if breaks is None else np.ascontiguousarray(breaks)
    words = np.zeros(labels.shape[1] // 8 + 1, np.uint64)
    count = _find_runs(labels, breaks, background, words.view(np.uint8), words, found)
    runs = np.zeros(count, run_dtype(sums))
    runs.view(np.int32).reshape(-1, runs.itemsize // 4)[:, :4] = found[: len(runs)]
    return runs


def add_sums(runs: Runs, offsets: Integers, values: Sequence[Values]) -> None:
    """Fill in the sums of each run.

    `values` are first the colours, with three numbers for each pixel, then any with one. A run's
    pixels begin at its offset in them.
    """
    (colours, scale), *others = values
    _sum_colours(runs, offsets, colours, scale * SUM_UNIT)
    for column, (plane, scale) in enumerate(others, start=3):
        plane = plane.view(np.uint8) if plane.dtype == bool else plane
        _sum_values(runs, offsets, plane, scale * SUM_UNIT, column)


def pack(runs: Runs, offsets: Integers, values: Sequence[Values]) -> tuple[Integers, list[Values]]:
    """The offsets and values of `add_sums`, without the pixels that lie in no run."""
    counts, packed = lengths(runs).astype(np.int64), []
    for (array, scale), samples in zip(values, chain([3], repeat(1)), strict=False):
        kept = np.empty(samples * counts.sum(), array.dtype)
        size = samples * array.itemsize
        _copy_stretches(array.view(np.uint8), offsets * size, counts * size, kept.view(np.uint8))
        packed.append((kept, scale))
    return np.cumsum(counts) - counts, packed


def pixel_indices(offsets: Integers, counts: Array) -> Integers:
    """The index of every pixel of the runs that begin at `offsets` and have these lengths."""
    shifts = offsets - (np.cumsum(counts) - counts)
    indices: Integers = np.repeat(shifts, counts)
    indices += np.arange(len(indices))
    return indices


def paint(runs: Runs, values: Array, top: int, shape: tuple[int, int]) -> Array:
    """An image of the rows from `top` on, in which each run has its value, and the rest is 0."""
    image = np.zeros(shape, values.dtype)
    _paint(runs, np.ascontiguousarray(values), top, image)
    return image


def connect(
    runs: Runs, rim: Runs, rim_labels: Integers, carried: Components, diagonal: bool, by_class: bool
) -> tuple[Integers, Integers, Components]:
    """Label runs that continue the `carried` components, whose runs in the row above are `rim`.

    Runs that touch are connected: at corners too if `diagonal`, and only those of one label and
    piece if `by_class`. Return the component of each run, that of each carried component, and the
    components. They follow the carried components, then the order in which the new ones begin.
    """
    roots = np.empty(len(carried) + len(runs), np.int64)
    nodes = np.concatenate([rim_labels, np.arange(len(carried), len(roots))])
    count = _label(join([rim, runs]), nodes, int(diagonal), by_class, roots)
    components = np.zeros(count, carried.dtype)
    _gather(runs, carried, roots, np.empty(1, carried.dtype), components)
    return roots[len(carried) :], roots[: len(carried)], components


@Kernel
def _find_runs(
    labels: Array, breaks: Array, background: bool, is_last: Array, words: Array, found: Array
) -> int:
    """List the row, start, stop and label of each run.

    `is_last` notes which pixels of a row end a run. `words` is the same memory, eight at a time.
    """
    height, width = labels.shape
    is_last[width - 1], count = 1, 0
    for y in range(height):
        row, following, start = labels[y], labels[y, 1:], 0
        for x in range(width - 1):
            is_last[x] = row[x] != following[x]
        if len(breaks):
            forced = breaks[y, 1:]
            for x in range(width - 1):
                is_last[x] |= forced[x]
        for word in range(len(words)):
            if words[word]:
                for x in range(8 * word, 8 * word + 8):
                    if is_last[x]:
                        if background or row[x]:
                            found[count, 0], found[count, 1] = y, start
                            found[count, 2], found[count, 3] = x + 1, row[x]
                            count += 1
                        start = x + 1
    return count


@Kernel
def _sum_colours(runs: Runs, offsets: Integers, rgb: Array, scale: float) -> None:
    whole = int(scale)
    for k in range(len(runs)):
        run = runs[k]
        count = run["stop"] - run["start"]
        colours = rgb[3 * offsets[k] : 3 * (offsets[k] + count)]
        red = green = blue = 0
        if whole == scale and rgb.itemsize < 4:  # integers, which need no rounding
            for i in range(count):
                red += int(colours[3 * i])
                green += int(colours[3 * i + 1])
                blue += int(colours[3 * i + 2])
            red, green, blue = red * whole, green * whole, blue * whole
        else:
            for i in range(count):
                red += int(colours[3 * i] * scale + 0.5)
                green += int(colours[3 * i + 1] * scale + 0.5)
                blue += int(colours[3 * i + 2] * scale + 0.5)
        run["sums"][0], run["sums"][1], run["sums"][2] = red, green, blue


@Kernel
def _sum_values(runs: Runs, offsets: Integers, plane: Array, scale: float, column: int) -> None:
    for k in range(len(runs)):
        values = plane[offsets[k] : offsets[k] + runs[k]["stop"] - runs[k]["start"]]
        total = 0
        for i in range(len(values)):
            total += int(np.float64(values[i]) * scale)
        runs[k]["sums"][column] = total


@Kernel
def _copy_stretches(source: Array, starts: Integers, counts: Integers, target: Array) -> None:
    end = 0
    for k in range(len(starts)):
        stretch, place = source[starts[k] : starts[k] + counts[k]], target[end:]
        for i in range(len(stretch)):
            place[i] = stretch[i]
        end += counts[k]


@Kernel
def _paint(runs: Runs, values: Array, top: int, image: Array) -> None:
    for k in range(len(runs)):
        run, value = runs[k], values[k]
        pixels = image[run["row"] - top, run["start"] : run["stop"]]
        for i in range(len(pixels)):
            pixels[i] = value


@inline
def root(parent: Array, node: int) -> int:
    """The root of a node in a union-find forest. The path to it is halved on the way."""
    while parent[node] != node:
        parent[node] = parent[parent[node]]
        node = parent[node]
    return node


@inline
def _unite(parent: Integers, one: int, other: int) -> None:
    one, other = root(parent, one), root(parent, other)
    parent[max(one, other)] = min(one, other)


@inline
def _alike(one: Any, other: Any, by_class: bool) -> bool:
    return not by_class or (one["label"] == other["label"] and one["piece"] == other["piece"])


@Kernel
def _label(runs: Runs, nodes: Integers, reach: int, by_class: bool, parent: Integers) -> int:
    """Union-find over the runs' nodes. Replace each parent by its label; return their number."""
    for node in range(len(parent)):
        parent[node] = node
    above = 0
    for k in range(1, len(runs)):
        run, before = runs[k], runs[k - 1]
        row, start, stop = run["row"], run["start"], run["stop"]
        if before["row"] == row and before["stop"] == start and _alike(before, run, by_class):
            _unite(parent, nodes[k - 1], nodes[k])
        while runs[above]["row"] < row - 1 or (
            runs[above]["row"] == row - 1 and runs[above]["stop"] + reach <= start
        ):
            above += 1
        j = above
        while runs[j]["row"] == row - 1 and runs[j]["start"] < stop + reach:
            if _alike(runs[j], run, by_class):
                _unite(parent, nodes[j], nodes[k])
            j += 1
    count = 0
    for node in range(len(parent)):  # a parent comes before its children, so it has its label
        if parent[node] == node:
            parent[node] = count
            count += 1
        else:
            parent[node] = parent[parent[node]]
    return count


@inline
def _add(whole: Any, part: Any) -> None:
    """Add a part to a component, which may be empty so far."""
    if whole["area"] == 0:
        whole["first"], whole["top"], whole["left"] = part["first"], part["top"], part["left"]
    if part["first"] <= whole["first"]:
        whole["first"], whole["label"], whole["piece"] = part["first"], part["label"], part["piece"]
    whole["top"], whole["left"] = min(whole["top"], part["top"]), min(whole["left"], part["left"])
    whole["bottom"] = max(whole["bottom"], part["bottom"])
    whole["right"] = max(whole["right"], part["right"])
    whole["area"] += part["area"]
    whole["sum_x"] += part["sum_x"]
    whole["sum_y"] += part["sum_y"]


@Kernel
def _gather(
    runs: Runs, carried: Components, labels: Integers, scratch: Components, components: Components
) -> None:
    for k in range(len(carried)):
        whole = components[labels[k]]
        _add(whole, carried[k])
        for column in range(len(whole["sums"])):
            whole["sums"][column] += carried[k]["sums"][column]
    for k in range(len(runs)):
        run, whole, part = runs[k], components[labels[len(carried) + k]], scratch[0]
        row, start, stop = np.int64(run["row"]), np.int64(run["start"]), np.int64(run["stop"])
        part["first"] = row * ROW_STRIDE + start
        part["label"], part["piece"] = run["label"], run["piece"]
        part["top"], part["left"], part["bottom"], part["right"] = row, start, row + 1, stop
        part["area"], part["sum_y"] = stop - start, (stop - start) * row
        part["sum_x"] = (stop - start) * (start + stop - 1) // 2
        _add(whole, part)
        for column in range(len(whole["sums"])):
            whole["sums"][column] += run["sums"][column]
