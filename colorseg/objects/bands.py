"""From the runs of blocks to the runs of whole rows."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np

from colorseg.core.objects.runs import Runs, join
from colorseg.spool import Spool
from colorseg.tiles import Window

ENOUGH_RUNS, MOST_PIXELS = 1 << 14, 1 << 24  # a band ends when it has either


@dataclass(frozen=True)
class Band:
    """The runs of whole rows, from `top` to just before `bottom`."""

    top: int
    bottom: int
    runs: Runs


def bands(
    blocks: Iterable[tuple[Window, Runs]], frame: Window, rows: int, folder: str | None
) -> Iterator[Band]:
    """Regroup the runs of blocks, which come in raster order, into bands.

    A band's height is a multiple of `rows`. Each band costs a fixed time in Python, so one with
    few runs takes in the next rows too.
    """
    top = end = count = 0
    held: list[Runs] = []
    for bottom, runs in _whole_rows(blocks, frame, rows, folder):
        while end < bottom and (following := min(end + rows, frame.bottom)) <= bottom:
            cut, end = int(np.searchsorted(runs["row"], following)), following
            held.append(runs[:cut])
            runs, count = runs[cut:], count + cut
            if (
                count >= ENOUGH_RUNS
                or (end - top) * frame.right >= MOST_PIXELS
                or end == frame.bottom
            ):
                yield Band(top, end, join(held))
                top, held, count = end, [], 0
        held.append(runs)
        count += len(runs)


def _whole_rows(
    blocks: Iterable[tuple[Window, Runs]], frame: Window, rows: int, folder: str | None
) -> Iterator[tuple[int, Runs]]:
    """Yield runs in raster order, each time with the row that they are complete up to."""
    with ExitStack() as stack:
        for window, runs in blocks:
            if window.shape[1] == frame.right:
                yield window.bottom, runs
                continue
            if window.left == 0:
                stack.close()
                spool = stack.enter_context(Spool[Runs](folder))
                slices: defaultdict[int, list[int]] = defaultdict(list)
            ends = [*range((window.top // rows + 1) * rows, window.bottom, rows), window.bottom]
            cuts = np.searchsorted(runs["row"], ends[:-1])
            for end, part in zip(ends, np.split(runs, cuts), strict=True):
                slices[end].append(spool.append(part))
            if window.right == frame.right:
                for end, indices in slices.items():
                    joined = join([spool[index] for index in indices])
                    yield end, joined.take(np.argsort(joined["row"], kind="stable"))
