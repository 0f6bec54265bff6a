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
_COMPRESSION_NOISE = 0.01  # of the brightest value
_MOST_SEARCHED = 1 << 22  # pixels


def is_reduced_copy(small: PageReader, large: PageReader) -> bool:
    """Whether `small` shows the same picture as `large`, judged on 16 patches."""
    height, width = small.page.imagelength, small.page.imagewidth
    down, across = large.page.imagelength / height, large.page.imagewidth / width
    if abs(large.page.imagelength / across - height) > 2 + 0.02 * height:
        return False
    side = int(np.clip(_LARGEST_PATCH_SIDE / across, 1, _PATCH_SIDE))
    copies, averaged, subsampled = [], [], []
    for patch in _patches(small, side):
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
    return bool(difference <= max(_MOST_DIFFERENCE * spread, _COMPRESSION_NOISE * copy.max()))


def _patches(page: PageReader, side: int) -> list[Window]:
    """One in each cell of a grid: where most is to be seen, or in a large page at the centre."""
    height, width = page.page.imagelength, page.page.imagewidth
    rows, columns = min(side, height), min(side, width)
    down, across = height // rows, width // columns
    contrast = None
    if height * width <= _MOST_SEARCHED:
        levels = _levels(page, Window(0, 0, down * rows, across * columns))
        contrast = levels.reshape(down, rows, across, columns, -1).var(axis=(1, 3)).sum(axis=-1)
    cells = (np.array_split(np.arange(count), min(count, _PATCHES)) for count in (down, across))
    patches = []
    for ys, xs in product(*cells):
        y, x = len(ys) // 2, len(xs) // 2
        if contrast is not None:
            y, x = divmod(int(contrast[np.ix_(ys, xs)].argmax()), len(xs))
        top, left = int(ys[y]) * rows, int(xs[x]) * columns
        patches.append(Window(top, left, top + rows, left + columns))
    return patches


def _levels(reader: PageReader, window: Window) -> Array:
    """The first three samples, on 0..1."""
    samples, colormap = reader.read(window)[0][..., :3], reader.page.colormap
    if reader.page.photometric == PHOTOMETRIC.PALETTE and colormap is not None:
        samples = colormap.T[samples[..., 0].astype(np.intp)]
    full = np.iinfo(samples.dtype).max if samples.dtype.kind in "ui" else 1
    return samples.astype(np.float32) / full
