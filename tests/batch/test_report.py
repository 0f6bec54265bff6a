import base64
import html
import io
import json
import re
import shutil
from pathlib import Path

import numpy as np
import PIL.Image
import pytest
import tifffile
from scipy.stats import median_abs_deviation

import colorseg
from colorseg.batch import memory
from colorseg.batch.report import page as report_page
from colorseg.batch.report.measures import measures
from colorseg.batch.report.outliers import find_outliers
from colorseg.plots.report_views import SIZES
from tests.conftest import MINIMAL_MODEL, noisy, run
from tests.nearest import IGNORED, NearestColour, picture_of

pytestmark = pytest.mark.usefixtures("lab")
OBJECT, BACKGROUND = (MINIMAL_MODEL[name]["mean"] for name in ("object", "background"))


def report(words, code=0):
    run(f"detect {words} -o out --report report.html", code=code)
    return Path("report.html").read_text()


def views(page, size="large"):
    """Of the first image: the overview and the crop, each with the overlay and without."""
    data = base64.b64decode(re.search(r'src="data:image/webp;base64,([^"]*)', page)[1])
    height, width, _ = SIZES[size]
    sheet = np.asarray(PIL.Image.open(io.BytesIO(data)), float).reshape(2, height, -1, 3)
    return sheet[:, :, :width], sheet[:, :, -height:]


def field(path, mask):
    tifffile.imwrite(path, np.uint8(np.where(mask[..., None], OBJECT, BACKGROUND)))


def test_trouble_comes_first_and_names_stay_text(cells):
    for i in range(6):
        tifffile.imwrite(f"in/{i}.tif", noisy(cells[0], 1, i))
    shutil.copy("in/a.tif", 'in/<img src=x onerror="alert(1)">#%.tif')
    Path("in/zz<b>.tif").write_text("x")
    tifffile.imwrite("in/yy.tif", np.full((20, 20, 3), np.nan, "f4"), photometric="rgb")
    tifffile.imwrite("in/xx.tif", np.tile(cells[0], (3, 3, 1)))
    model = json.loads(Path("model.json").read_text())
    model["training"]["warnings"] = ["<i>shape 2</i> is contradicted"]
    Path("warned.json").write_text(json.dumps(model))
    page = report("-m warned.json in", code=3)
    marks = [
        "&lt;i&gt;shape 2",
        "zz&lt;b&gt;",
        "in/yy.tif</a>",
        "<svg",
        "in/xx.tif</a>",
        "0.tif</a>",
    ]
    assert sorted(marks, key=page.index) == marks
    assert re.findall(r'"why">(Objects): \d+, where the median is', page) == ["Objects"]
    assert not re.search("<img src=x|zz<b>|<i>|<script", page)
    assert [source[:5] for source in re.findall(r' src="([^"]*)', page)] == ["data:"] * 12
    assert set(re.findall(r'href="#([^"]*)', page)) <= set(re.findall(r' id="([^"]*)', page))
    assert json.loads(html.unescape(re.search("<pre>(.*)</pre>", page, re.DOTALL)[1])) == model


def test_the_crop_shows_the_objects_pixel_for_pixel(small_blocks):
    y, x = np.ogrid[:700, :1500]
    field("far.tif", np.hypot(x - 1300, y - 500) < 40)
    _, (overlay, plain) = views(report("-m minimal.json far.tif --sigma 0"))
    is_object = plain[..., 0] < 136
    assert is_object.sum() == pytest.approx(np.pi * 40**2, rel=0.02)
    is_tinted = overlay[..., 0] - plain[..., 0] > 25
    assert (is_tinted & is_object).sum() / (is_tinted | is_object).sum() > 0.95


@pytest.mark.parametrize("size", SIZES)
def test_a_full_field_and_a_thin_line_show_in_the_overview(monkeypatch, size):
    monkeypatch.setattr(report_page, "_MOST_LARGE", 1 if size == "large" else 0)
    line = np.zeros((1500, 2000), bool)
    line[701] = True
    yellowing = {}
    for name, mask in {"none": line & False, "line": line, "all": line | True}.items():
        field(f"{name}.tif", mask)
        (overlay, plain), _ = views(report(f"-m minimal.json {name}.tif --sigma 0"), size)
        change = overlay - plain
        yellowing[name] = np.median(change[..., 0] - change[..., 2], axis=1).max()
    assert yellowing["none"] < 4 < 10 < yellowing["line"] < 100 < yellowing["all"]


def test_a_report_of_finished_results_reads_no_image(monkeypatch):
    run("detect -m model.json in -o out --preview")
    first = report("-m model.json in")
    assert first.count("image/webp") == 3
    monkeypatch.setattr(memory, "open_image", None)
    assert report("-m model.json in") == first


def test_many_rows_of_one_image_are_cut_short():
    page = report("-m model.json in/a.tif --grid 6x6")
    assert "D6" in page and "E1" not in re.sub('src="[^"]*', "", page) and "12 more rows" in page


def test_outliers_match_the_modified_z_score():
    values = np.random.default_rng(0).standard_t(2, 500) + 100
    scores = np.abs(values - np.median(values)) / median_abs_deviation(values, scale="normal")
    expected = (scores > 3.5) & (np.abs(values / np.median(values) - 1) > 0.1)
    assert 0 < expected.sum() < (scores > 3.5).sum()
    np.testing.assert_array_equal(find_outliers(values, np.array), expected)
    assert find_outliers(np.array([0, 0, 0, 0, 0, np.nan, 0.4]), np.sqrt).tolist() == [0] * 6 + [1]
    assert not find_outliers(np.array([1, 1.1, 0.9, 50]), np.sqrt).any()


def test_an_images_rows_are_pooled():
    columns = "area_fraction", "object_pixels", "measured_pixels", "objects"
    lesion, leaf = (
        [dict(zip(columns, row, strict=True)) for row in rows]
        for rows in ([(0.5, 5, 10, 1), (0.1, 9, 90, 2), (None, 0, 0, 0)], [(0.42, 42, 100, 1)])
    )
    pooled = {measure.title: measure.pool(lesion, lesion + leaf) for measure in measures(2, False)}
    expected = {"Area": 0.14, "Objects": 3, "Share of area": 0.25, "Share of count": 0.75}
    assert {k: v for k, v in pooled.items() if np.isfinite(v)} == pytest.approx(expected)


@pytest.mark.parametrize("split", [False, True])
def test_pooled_regions_give_the_numbers_of_the_whole_image(split):
    y, x = np.ogrid[:100, :200]
    small = np.hypot(x % 25 - 12, y % 25 - 12) < 5
    labels = np.where(x < 100, small, 2 * (np.hypot(x - 150, y - 22) < 15))
    labels[50:, 100:] = IGNORED
    model = NearestColour(diameter=30)
    options = {"split": split, "min_area": 0, "stain": "dab", "bins": (0.3, 0.7, 1.1)}
    picture = picture_of(np.where(labels == 2, 1, labels))
    picture[labels == 2] = picture[labels == 2] * 0.6
    whole = colorseg.detect(model, picture, **options).rows[0]
    rows = colorseg.detect(model, picture, grid="1x2", **options).rows
    first = [row for row in rows if row["class"] == whole["class"]]
    assert first[0]["h_score"] != first[1]["h_score"] is not None
    pooled = {measure.title: measure.pool(first, rows) for measure in measures(3, split)}
    assert pooled["H-score"] == pytest.approx(whole["h_score"], abs=0.01)
    assert pooled["Left out"] == pytest.approx(whole["left_out_fraction"])
    assert pooled["Left out"] == pytest.approx(0.25, abs=0.001)
