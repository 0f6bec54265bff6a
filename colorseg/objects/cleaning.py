"""Objects at the border, and specks within another class."""

from collections.abc import Iterable, Iterator

import numpy as np

from colorseg.core.arrays import Floats, Mask
from colorseg.core.objects.components import Components
from colorseg.objects.bands import Band
from colorseg.objects.labelling import complete, label
from colorseg.tiles import Window


def touches_border(components: Components, frame: Window) -> Mask:
    sides = zip(("top", "left", "bottom", "right"), frame, strict=True)
    return np.any([components[name] == border for name, border in sides], axis=0)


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
