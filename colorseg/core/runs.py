"""Masks as runs of like pixels, and their connected components.

Sums are integers, so that they do not depend on where blocks cut the runs.
"""

import numpy as np

from colorseg.core.arrays import Array, FloatImage, Integers, Pixels
from colorseg.core.jit import Kernel, inline

BACKGROUND, OBJECT, LEFT_OUT = 0, 1, 2  # the states of a pixel
PER_LEVEL = 257 * 16  # the unit of the sums: exact for 8- and 16-bit colours

# Columns of runs (n, 8), which are in raster order. SCORE closes the sums.
ROW, START, STOP, STATE, RED, GREEN, BLUE, SCORE = range(8)
# Columns of components (n, 11). These are summed, then come minima, then maxima. SUM_X holds
# twice the sum, FIRST is the place of the first pixel, and RIGHT and BOTTOM lie just outside.
AREA, SUM_X, SUM_Y, SUM_RED, SUM_GREEN, SUM_BLUE, FIRST, LEFT, TOP, RIGHT, BOTTOM = range(11)
ROW_STRIDE = 1 << 32  # FIRST is row * ROW_STRIDE + column


def extract(
    states: Array, pixels: Pixels, score: FloatImage, top: int, left: int, keep_all: bool
) -> Integers:
    """The runs of `states` (uint8): the object's, or all.

    The states are those of the part of `pixels` and `score` that begins at (top, left).
    """
    changes = np.empty(states.shape, bool)
    changes[:, 0] = True
    np.not_equal(states[:, 1:], states[:, :-1], out=changes[:, 1:])
    starts = np.flatnonzero(changes)
    stops, state = np.append(starts[1:], states.size), states.ravel()[starts]
    if not keep_all:
        chosen = state == OBJECT
        starts, stops, state = starts[chosen], stops[chosen], state[chosen]
    runs = np.zeros((len(starts), 8), np.int64)
    runs[:, ROW], runs[:, START] = np.divmod(starts, states.shape[1])
    runs[:, STOP], runs[:, STATE] = runs[:, START] + stops - starts, state
    runs[:, :STATE] += (top, left, left)
    _sum_runs(pixels.flat(), pixels.scale * PER_LEVEL, np.ascontiguousarray(score), runs)
    return runs


def left_out(top: int, left: int, bottom: int, right: int, keep_all: bool) -> Integers:
    """What `extract` gives for a window in which no pixel counts."""
    runs = np.zeros((bottom - top if keep_all else 0, 8), np.int64)
    runs[:, ROW], runs[:, START : STATE + 1] = top + np.arange(len(runs)), (left, right, LEFT_OUT)
    return runs


def paint(runs: Integers, top: int, height: int, width: int) -> Array:
    """The rows from `top` on as a mask image: 255 for the object."""
    runs = runs[runs[:, STATE] == OBJECT]
    edges = ((runs[:, ROW] - top) * width)[:, None] + runs[:, START : STOP + 1]
    mask = np.zeros((height, width), np.uint8)
    _paint(edges, mask.ravel())
    return mask


def connect(
    runs: Integers, rim: Integers, rim_labels: Integers, carried: Integers, diagonal: bool
) -> tuple[Integers, Integers, Integers]:
    """Label runs that continue the `carried` components, whose runs in the row above are `rim`.

    Return the label of each run, the label of each carried component, and the components.
    Labels follow the carried components, then the order in which the new ones begin.
    """
    roots = np.empty(len(carried) + len(runs), np.int64)
    nodes = np.concatenate([rim_labels, np.arange(len(carried), len(roots))])
    count = _label(np.concatenate([rim, runs]), nodes, int(diagonal), roots)
    components = np.zeros((count, 11), np.int64)
    components[:, FIRST:RIGHT] = np.iinfo(np.int64).max
    _gather(np.ascontiguousarray(runs), carried, roots, components)
    return roots[len(carried) :], roots[: len(carried)], components


@Kernel
def _sum_runs(rgb: Array, scale: float, score: FloatImage, runs: Integers) -> None:
    for k in range(len(runs)):
        if runs[k, STATE] == LEFT_OUT:
            continue
        scores = score[runs[k, ROW], runs[k, START] : runs[k, STOP]]
        colours = rgb[3 * (runs[k, ROW] * score.shape[1] + runs[k, START]) :]
        red = green = blue = total = 0
        for i in range(len(scores)):
            red += int(colours[3 * i] * scale + 0.5)
            green += int(colours[3 * i + 1] * scale + 0.5)
            blue += int(colours[3 * i + 2] * scale + 0.5)
            total += int(np.float64(scores[i]) * PER_LEVEL)
        runs[k, RED], runs[k, GREEN], runs[k, BLUE], runs[k, SCORE] = red, green, blue, total


@Kernel
def _paint(edges: Integers, mask: Array) -> None:
    for k in range(len(edges)):
        pixels = mask[edges[k, 0] : edges[k, 1]]
        for i in range(len(pixels)):
            pixels[i] = 255


@inline
def _root(parent: Integers, node: int) -> int:
    while parent[node] != node:
        parent[node] = parent[parent[node]]
        node = parent[node]
    return node


@inline
def _unite(parent: Integers, one: int, other: int) -> None:
    one, other = _root(parent, one), _root(parent, other)
    parent[max(one, other)] = min(one, other)


@Kernel
def _label(runs: Integers, nodes: Integers, reach: int, parent: Integers) -> int:
    """Union-find over the runs' nodes. Replace each parent by its label; return their number."""
    for node in range(len(parent)):
        parent[node] = node
    above = 0
    for k in range(1, len(runs)):
        row, start, stop = runs[k, ROW], runs[k, START], runs[k, STOP]
        if runs[k - 1, ROW] == row and runs[k - 1, STOP] == start:
            _unite(parent, nodes[k - 1], nodes[k])
        while runs[above, ROW] < row - 1 or (
            runs[above, ROW] == row - 1 and runs[above, STOP] + reach <= start
        ):
            above += 1
        j = above
        while runs[j, ROW] == row - 1 and runs[j, START] < stop + reach:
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


@Kernel
def _gather(runs: Integers, carried: Integers, labels: Integers, components: Integers) -> None:
    part = np.empty(11, np.int64)
    for node in range(len(labels)):
        if node < len(carried):
            for column in range(11):
                part[column] = carried[node, column]
        else:
            run = runs[node - len(carried)]
            row, start, stop = run[ROW], run[START], run[STOP]
            area = stop - start
            part[AREA], part[SUM_X], part[SUM_Y] = area, area * (start + stop - 1), area * row
            part[SUM_RED], part[SUM_GREEN], part[SUM_BLUE] = run[RED], run[GREEN], run[BLUE]
            part[FIRST], part[LEFT], part[TOP] = row * ROW_STRIDE + start, start, row
            part[RIGHT], part[BOTTOM] = stop, row + 1
        whole = components[labels[node]]
        for column in range(FIRST):
            whole[column] += part[column]
        for column in range(FIRST, RIGHT):
            whole[column] = min(whole[column], part[column])
        for column in range(RIGHT, 11):
            whole[column] = max(whole[column], part[column])
