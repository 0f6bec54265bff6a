"""Recognise a thumbnail or pyramid level that its TIFF does not flag, by its pixels."""

from itertools import product

import numpy as np
from tifffile import PHOTOMETRIC

from colorseg.core.arrays import Array
from colorseg.io.formats.tiff_page import PageReader
from colorseg.tiles import Window

_PATCHES = 4  # along each side
_PATCH_SIDE = 32  # in the smaller page
_LARGEST_PATCH_SIDE = 1024  # in the larger page
_MOST_DIFFERENCE = 0.5  # of the standard deviation; unrelated pictures differ by 1.4 or more
_COMPRESSION_NOISE = 0.01  # of the full scale


def is_reduced_copy(small: PageReader, large: PageReader) -> bool:
    """Whether `small` shows the same picture as `large`, judged on 16 patches."""
    height, width = small.page.imagelength, small.page.imagewidth
    down, across = large.page.imagelength / height, large.page.imagewidth / width
    if abs(large.page.imagelength / across - height) > 2 + 0.02 * height:
        return False
    side = int(np.clip(_LARGEST_PATCH_SIDE / across, 1, _PATCH_SIDE))
    copies, averaged, subsampled = [], [], []
    for top, left in product(_starts(height, side), _starts(width, side)):
        patch = Window(top, left, min(top + side, height), min(left + side, width))
        ys = (np.arange(patch.top, patch.bottom + 1) * down + 1e-6).astype(int)
        xs = (np.arange(patch.left, patch.right + 1) * across + 1e-6).astype(int)
        original = _levels(large, Window(int(ys[0]), int(xs[0]), int(ys[-1]), int(xs[-1])))
        rows, columns = ys[:-1] - ys[0], xs[:-1] - xs[0]
        sums = np.add.reduceat(np.add.reduceat(original, rows, 0), columns, 1)
        copies.append(_levels(small, patch))
        averaged.append(sums / np.maximum(np.outer(np.diff(ys), np.diff(xs)), 1)[..., None])
        subsampled.append(original[np.ix_(rows, columns)])
    copy = np.array(copies)
    if copy.shape != np.shape(averaged):
        return False
    difference = min(np.mean((copy - reduced) ** 2) for reduced in (averaged, subsampled)) ** 0.5
    spread = copy.var(axis=(0, 1, 2)).mean() ** 0.5
    return bool(difference <= max(_MOST_DIFFERENCE * spread, _COMPRESSION_NOISE))


def _starts(length: int, side: int) -> list[int]:
    centres = (np.arange(_PATCHES) + 0.5) * length / _PATCHES
    return sorted({int(max(min(centre - side / 2, length - side), 0)) for centre in centres})


def _levels(reader: PageReader, window: Window) -> Array:
    """The first three samples, on 0..1."""
    samples, colormap = reader.read(window)[0][..., :3], reader.page.colormap
    if reader.page.photometric == PHOTOMETRIC.PALETTE and colormap is not None:
        samples = colormap.T[samples[..., 0].astype(np.intp)]
    full = np.iinfo(samples.dtype).max if samples.dtype.kind in "ui" else 1
    return samples.astype(np.float32) / full
