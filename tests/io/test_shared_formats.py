"""Files from microscopes and other programs, if a folder of them lies beside the checkout."""

import json
from pathlib import Path

import numpy as np
import pytest
import tifffile

from colorseg import ColorsegError
from colorseg.io.formats.image import Reading, open_image

FORMATS = Path(__file__).parents[3] / "shared" / "formats"
EXPECTED = json.loads((FORMATS / "expected.json").read_text()) if FORMATS.is_dir() else {}


@pytest.mark.parametrize("name", [n for n, e in EXPECTED.items() if e["kind"] == "colour"])
def test_colour_files_match(name):
    expected = EXPECTED[name]
    with open_image(FORMATS / name, Reading()) as image:
        levels = [image.read(plane, image.frame).levels() for plane in range(image.planes)]
    if "premultiplied" in expected.get("note", ""):  # the means are listed as they are stored
        stored = tifffile.imread(FORMATS / name)
        levels = [levels[0] * (stored[..., 3:] / np.iinfo(stored.dtype).max)]
    means = np.array([plane.mean(axis=(0, 1), dtype=float) for plane in levels])
    shape = expected["height"], expected["width"]
    assert levels[0].shape[:2] == (shape[::-1] if expected["orientation"] > 4 else shape)
    wanted = expected.get("plane_mean_rgb", [expected["mean_rgb"]])
    assert means.shape == np.shape(wanted)
    np.testing.assert_allclose(means, wanted, atol=expected["tolerance"])


@pytest.mark.parametrize("name", [n for n, e in EXPECTED.items() if e["kind"] == "grey"])
def test_grey_files_are_refused_unless_they_are_three_channels(name):
    if name.endswith("composite_3ch.tif"):
        with open_image(FORMATS / name, Reading()) as image:
            mean = image.read(0, image.frame).levels().mean(axis=(0, 1), dtype=float)
        np.testing.assert_allclose(mean, np.array(EXPECTED[name]["plane_mean_rgb"])[:, 0], atol=0.1)
    else:
        with pytest.raises(ColorsegError, match="grey"), open_image(FORMATS / name, Reading()):
            pass
