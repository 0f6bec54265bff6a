"""The sparse sample of a plane: right, spread out, and cheap."""

import numpy as np
import PIL.Image
import pytest
import tifffile

from colorseg import tiles
from colorseg.errors import UsageError
from colorseg.io.formats.image import Reading, open_image
from colorseg.io.formats.pixel_size import parse_pixel_size
from colorseg.io.formats.tiff_page import PageReader
from colorseg.tiles import Window
from colorseg.workers import Workers


@pytest.fixture(scope="module")
def large():
    y, x = np.mgrid[:2100, :2300]
    return np.dstack([x % 251, y % 241, x // 251 * 16 + y // 241]).astype(np.uint8)


@pytest.fixture
def decoded(monkeypatch):
    """The index of each strip or tile that is decoded."""
    seen, decode = [], PageReader._decode_segment

    def counting(self, data, index):
        seen.append(index)
        return decode(self, data, index)

    monkeypatch.setattr(PageReader, "_decode_segment", counting)
    return seen


@pytest.mark.parametrize("orientation", [1, 6])
@pytest.mark.parametrize("layout", [{"rowsperstrip": 16}, {"tile": (128, 128)}])
def test_a_large_plane_is_sampled_from_few_segments(tmp_path, large, decoded, layout, orientation):
    path = tmp_path / "a.tif"
    tifffile.imwrite(
        path, large, compression="zstd", extratags=[(274, "H", 1, orientation)], **layout
    )
    shown = large if orientation == 1 else np.rot90(large, -1)
    with open_image(path, Reading()) as image, tifffile.TiffFile(path) as tiff:
        pixels, x, y = image.sample(0)
        assert len(decoded) <= 0.08 * len(tiff.pages.first.dataoffsets)
        assert image.tiff_orientation == orientation
    assert 1024 <= len(x) <= 2048 and np.array_equal(pixels.values, shown[y, x])
    quarters = np.histogram2d(y, x, 2, [(0, shown.shape[0]), (0, shown.shape[1])])[0]
    assert quarters.min() > 0.15 * len(x)


@pytest.mark.parametrize(
    ("rows", "layout"), [(2100, {"rowsperstrip": 2100}), (2100, {"tile": (512, 512)}), (300, {})]
)
def test_what_is_decoded_whole_is_decoded_once(tmp_path, large, decoded, rows, layout):
    tifffile.imwrite(tmp_path / "a.tif", large[:rows], compression="zstd", **layout)
    tifffile.imwrite(tmp_path / "raw.tif", large[:rows])
    with open_image(tmp_path / "a.tif", Reading()) as image:
        sample = image.sample(0)
        for block in tiles.blocks(image, 0, 0, Workers()):
            assert np.array_equal(block.pixels.values, large[block.core.within(image.frame)])
    assert decoded and len(decoded) == len(set(decoded))
    for source in (tmp_path / "raw.tif", large[:rows]):
        with open_image(source, Reading()) as image:
            assert np.array_equal(image.sample(0).pixels.values, sample.pixels.values)


def test_a_sample_keeps_to_its_area_and_knows_transparent_pixels(large):
    rgba = np.dstack([large[:99, :99], np.tri(99, dtype=np.uint8) * 255])
    with open_image(rgba, Reading()) as image:
        pixels, x, y = image.sample(0, Window(10, 20, 15, 200))
        assert not len(image.sample(0, Window(200, 0, 300, 9)).x)
        whole = image.sample(0)
    assert set(y) == set(range(10, 15)) and x.min() >= 20 and not pixels.valid_mask().any()
    assert np.array_equal(whole.pixels.valid_mask(), whole.x <= whole.y)


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.tif"])
def test_the_icc_profile_is_passed_on(tmp_path, large, name):
    for profile in (b"a profile", b"as large as a slide scanner's" * 100_000, None):
        PIL.Image.fromarray(large[:9, :9]).save(tmp_path / name, icc_profile=profile)
        with open_image(tmp_path / name, Reading()) as image:
            assert image.icc_profile == profile


def test_pixel_sizes_as_users_type_them():
    sizes = {0.5: 0.5, ".5 µm": 0.5, "0.25mm": 250, "600DPI": 25400 / 600, "2e2nm": 0.2}
    assert {given: parse_pixel_size(given) for given in sizes} == pytest.approx(sizes)
    for given in ("", "mm", "0", "-1", "nan", "inf", "1e999", "0dpi", "1,5", "3px", ".", "e5"):
        with pytest.raises(UsageError, match="600dpi"):
            parse_pixel_size(given)


@pytest.mark.parametrize("layout", [{}, {"tile": (64, 64), "compression": "zstd"}])
def test_a_regular_array_is_sampled_in_proportion(tmp_path, layout):
    y, x = np.ogrid[:4096, :4096]
    colonies = np.hypot(y % 128 - 64, x % 128 - 64) < 40
    tifffile.imwrite(tmp_path / "a.tif", np.dstack([colonies.view(np.uint8)] * 3), **layout)
    with open_image(tmp_path / "a.tif", Reading()) as image:
        assert image.sample(0).pixels.values.mean() == pytest.approx(colonies.mean(), abs=0.08)
