"""Filling holes, and giving specks to the class around them."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from colorseg.core.arrays import Floats, Mask
from colorseg.core.objects.components import Components
from colorseg.core.objects.runs import LEFT_OUT, Runs, merge
from colorseg.objects.bands import Band
from colorseg.objects.labelling import complete, label
from colorseg.spool import Spool
from colorseg.tiles import Window


def touches_border(components: Components, frame: Window) -> Mask:
    sides = zip(("top", "left", "bottom", "right"), frame, strict=True)
    return np.any([components[name] == border for name, border in sides], axis=0)


def fill_holes(stream: Iterable[Band], frame: Window, folder: str | None) -> Iterator[Band]:
    """Add what objects enclose to them, as `scipy.ndimage.binary_fill_holes` does.

    The bands come with the runs of every label, and leave with those of objects alone. A hole
    takes the class to the left of its first pixel. Pixels that are left out stay so.
    """
    with Spool[Runs](folder) as objects:

        def gaps(band: Band) -> Band:
            """Set the objects aside. A gap's `piece` is the label of the run before it."""
            is_gap = np.isin(band.runs["label"], (0, LEFT_OUT))
            objects.append(band.runs.compress(~is_gap))
            runs = band.runs.compress(is_gap)
            runs["piece"] = np.roll(band.runs["label"], 1)[is_gap]
            return replace(band, runs=runs)

        labelled = label(map(gaps, stream), diagonal=False, by_class=False)
        for index, item in enumerate(complete(labelled, folder)):
            in_hole = ~touches_border(item.components, frame)[item.labels]
            filled = np.flatnonzero(in_hole & (item.band.runs["label"] == 0))
            runs = item.band.runs.take(filled)
            runs["label"], runs["piece"] = item.components["piece"][item.labels[filled]], 0
            yield replace(item.band, runs=merge([objects[index], runs]))


def absorb_specks(stream: Iterable[Band], min_areas: Floats, folder: str | None) -> Iterator[Band]:
    """Give the pixels of objects under `min_areas` to the class that lies on both their sides.

    Otherwise each speck of lesion that is too small to count would leave a hole in its leaf.
    """
    for item in complete(label(stream), folder):
        runs = item.band.runs
        is_speck = (item.components["area"] < min_areas[item.components["label"] - 1])[item.labels]
        specks, others = np.flatnonzero(is_speck), np.flatnonzero(~is_speck)
        if len(specks) and len(others):
            joined = (runs["row"][1:] == runs["row"][:-1]) & (
                runs["start"][1:] == runs["stop"][:-1]
            )
            stretch = np.append(0, np.cumsum(~joined))  # runs without a gap share a number
            after = np.searchsorted(others, specks)
            left, right = others.take(after - 1, mode="clip"), others.take(after, mode="clip")
            between = (left < specks) & (specks < right) & (stretch[left] == stretch[right])
            between &= runs["label"][left] == runs["label"][right]
            runs["label"][specks[between]] = runs["label"][left[between]]
        yield item.band
