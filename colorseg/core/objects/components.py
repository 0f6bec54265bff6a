"""Connected components of runs, by union-find, with each one's box, area and sums."""

from functools import cache
from typing import Any

import numpy as np

from colorseg.core.arrays import Array, Integers
from colorseg.core.jit.kernel import Kernel
from colorseg.core.objects.runs import ROW_STRIDE, Runs, join

Components = Array  # of `component_dtype`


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


def root(parent: Array, node: int) -> int:
    """The root of a node in a union-find forest. The path to it is halved on the way."""
    while parent[node] != node:
        parent[node] = parent[parent[node]]
        node = parent[node]
    return node


def _unite(parent: Integers, one: int, other: int) -> None:
    one, other = root(parent, one), root(parent, other)
    parent[max(one, other)] = min(one, other)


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
