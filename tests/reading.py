"""Helpers for the tests of image formats."""

import numpy as np
import pytest
import tifffile

from colorseg import ColorsegError, tiles
from colorseg.io.formats.image import Reading, open_image
from colorseg.workers import Workers

RGB = np.random.default_rng(0).integers(0, 256, (50, 70, 3), np.uint8)
DEEP = np.random.default_rng(1).integers(0, 65536, (50, 70, 3), np.uint16)


def read(path, **reading):
    """Levels, assembled from the blocks that the commands see; NaN where a pixel is left out."""
    with open_image(path, Reading(**reading)) as image:
        out = np.empty((image.planes, *image.frame.shape, 3))
        for plane in range(image.planes):
            for block in tiles.blocks(image, plane, 0, Workers()):
                levels = np.where(
                    block.pixels.valid_mask()[..., None], block.pixels.levels(), np.nan
                )
                out[plane][block.core.within(image.frame)] = levels
        return out.reshape(*image.stack, *out.shape[1:])


def check(path, expected, tolerance=1e-3, **reading):
    found = read(path, **reading)
    assert found.shape == expected.shape
    np.testing.assert_allclose(found, expected, atol=tolerance)


def refused(path, cause, **reading):
    with pytest.raises(ColorsegError, match=cause):
        read(path, **reading)


def retag(path, **tags):
    with tifffile.TiffFile(path, mode="r+") as tiff:
        for name, value in tags.items():
            tiff.pages.first.tags[name].overwrite(value)


def scenes(path):
    """The name, pixel size and levels of each plane; NaN where a pixel is left out."""
    with open_image(path, Reading()) as image:
        views = [image.at(plane) for plane in range(image.planes)]
        planes = [view.read(plane, view.frame) for plane, view in enumerate(views)]
    levels = [np.where(p.valid_mask()[..., None], p.levels(), np.nan) for p in planes]
    return [view.scene for view in views], [view.pixel_size for view in views], levels
