import base64
import json
from pathlib import Path

import imageio.v3 as iio
import numpy as np
import PIL.Image
import pytest
import roifile
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from roifile import ROI_TYPE, ImagejRoi
from skimage.measure import points_in_poly

import colorseg
from colorseg.core import polygons
from colorseg.io.formats.image import Reading, open_image
from colorseg.io.formats.tiff_page import PageReader
from colorseg.io.regions import Roi
from tests.conftest import run

Y, X = np.indices((60, 80)) + 0.5
BOX = (X > 10) & (X < 40) & (Y > 5) & (Y < 25)
HOLE = (X > 20) & (X < 30) & (Y > 10) & (Y < 20)
OUTER, INNER = [[10, 5], [40, 5], [40, 25], [10, 25]], [[20, 10], [30, 10], [30, 20], [20, 20]]

pytestmark = pytest.mark.usefixtures("lab")


def mask_of(roi, stack=()):
    with (
        open_image(np.zeros((*stack, 60, 80, 3), np.uint8), Reading()) as image,
        Roi.parse(roi).over(image) as region,
    ):
        return np.squeeze([region.read(plane, image.frame) for plane in range(image.planes)])


def feature(name, *rings, kind="Polygon"):
    geometry = {"type": kind, "coordinates": list(rings)}
    return {
        "type": "Feature",
        "geometry": geometry,
        "properties": {"classification": {"name": name}},
    }


@given(st.integers(0, 999))
def test_polygons_match_scikit_image(seed):
    ring = np.random.default_rng(seed).uniform(-20, 100, (7, 2))
    expected = points_in_poly(np.column_stack([X.ravel(), Y.ravel()]), ring).reshape(X.shape)
    np.testing.assert_array_equal(polygons.Polygon([ring]).fill(7, 9, 40, 50), expected[7:47, 9:59])


def test_rectangles_and_mask_images():
    iio.imwrite("ones.png", np.uint8(BOX))
    iio.imwrite("colour.png", BOX[..., None] * np.uint8([0, 200, 0]))
    tifffile.imwrite("bits.tif", BOX)
    PIL.Image.fromarray(BOX).save("bits.png")
    tifffile.imwrite("inverted_lut.tif", np.uint8(BOX) * 255, photometric="miniswhite")
    optimised = PIL.Image.fromarray(np.uint8(~BOX))
    optimised.putpalette([255, 255, 255, 0, 0, 0])
    optimised.save("palette.png")
    for roi in (
        "10,5,30,20",
        " 10, 5, 30, 20",
        (10, 5, 30, 20),
        BOX,
        *Path().glob("*.png"),
        *Path().glob("*.tif"),
    ):
        np.testing.assert_array_equal(mask_of(roi), BOX, str(roi))


def test_imagej_rois(caplog):
    bounds = {"left": 10, "top": 5, "right": 40, "bottom": 25}
    path = [
        n
        for ring in (OUTER, INNER)
        for n in (*(v for i, p in enumerate(ring) for v in (min(i, 1), *p)), 4)
    ]
    rois = {
        "box": (ImagejRoi(roitype=ROI_TYPE.RECT, **bounds), BOX),
        "oval": (
            ImagejRoi(roitype=ROI_TYPE.OVAL, **bounds),
            np.hypot((X - 25) / 15, (Y - 15) / 10) < 1,
        ),
        "freehand": (ImagejRoi.frompoints(INNER), HOLE),
        "donut": (
            ImagejRoi(
                roitype=ROI_TYPE.RECT,
                shape_roi_size=len(path),
                multi_coordinates=np.float32(path),
                **bounds,
            ),
            BOX & ~HOLE,
        ),
    }
    for name, (roi, expected) in rois.items():
        roi.name = name
        roi.tofile(f"{name}.roi")
        np.testing.assert_array_equal(mask_of(f"{name}.roi"), expected, name)
    line = ImagejRoi(roitype=ROI_TYPE.LINE, x1=1, y1=1, x2=50, y2=50, name="line")
    roifile.roiwrite("RoiSet.zip", [rois["donut"][0], rois["freehand"][0], line])
    np.testing.assert_array_equal(mask_of("RoiSet.zip"), BOX)
    np.testing.assert_array_equal(mask_of("RoiSet.zip:freehand"), HOLE)
    assert "no area" in caplog.text


@pytest.mark.parametrize("axis", ["position", "z", "t"])
@pytest.mark.parametrize("plane", range(3))
def test_an_roi_drawn_on_one_slice_stays_there(axis, plane):
    ImagejRoi.frompoints(OUTER, **{axis: plane}).tofile("a.roi")
    assert np.flatnonzero(mask_of("a.roi", stack=(3,)).any(axis=(1, 2))).tolist() == [plane]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_geojson_with_holes_and_classes(encoding):
    features = [
        feature("Tumour: é", OUTER, INNER),
        feature("Stroma", [INNER], kind="MultiPolygon"),
        feature("Dot", 3, 4, kind="Point"),
    ]
    text = json.dumps(
        {"type": "FeatureCollection", "features": features}, indent=1, ensure_ascii=False
    )
    Path("a.geojson").write_text(text, encoding, newline="\r\n")
    np.testing.assert_array_equal(mask_of("a.geojson:Tumour: é"), BOX & ~HOLE)
    np.testing.assert_array_equal(mask_of("a.geojson:Stroma"), HOLE)
    for roi in ("a.geojson", "a.geojson:Other"):
        with pytest.raises(colorseg.ColorsegError, match="'Stroma', 'Tumour: é'"):
            mask_of(roi)


def test_labelme():
    png = base64.b64encode(
        iio.imwrite("<bytes>", np.uint8(BOX & ~HOLE)[5:25, 10:40], extension=".png")
    ).decode()
    shapes = {
        "rectangle": ([[40, 25], [10, 5]], BOX),
        "polygon": (INNER, HOLE),
        "circle": ([[30, 30], [36, 38]], np.hypot(X - 30, Y - 30) < 10),
        "mask": ([[10, 5], [39, 24]], BOX & ~HOLE),
    }
    drawn = [
        {"label": k, "shape_type": k, "points": points, "mask": png}
        for k, (points, _) in shapes.items()
    ]
    for shape, (kind, (_, expected)) in zip(drawn, shapes.items(), strict=True):
        Path("a.json").write_text(
            json.dumps({"shapes": [shape], "imageHeight": 60, "imageWidth": 80})
        )
        np.testing.assert_array_equal(mask_of(f"a.json:{kind}"), expected, kind)


@pytest.mark.parametrize("command", ["fit in/a.tif --object", "train-weights in/a.tif --roi"])
@pytest.mark.parametrize(
    ("roi", "cause"),
    [
        ("5,5,0,9", "empty"),
        ("blank.png", "empty"),
        ("500,5,9,9", "off the image"),
        ("small.png", "another size: 80x60, but in/a.tif is 160x120"),
        ("5,5,1,2", "too small"),
        ("gone.roi", "no such ROI"),
        ("model.json", "not an ImageJ ROI, GeoJSON"),
        ("mask.jpg", "JPEG"),
        ("none", "no file in it has the stem"),
    ],
)
def test_a_bad_roi_is_named_with_its_fault(command, roi, cause):
    iio.imwrite("blank.png", np.zeros((120, 160), np.uint8))
    iio.imwrite("mask.jpg", np.ones((120, 160), np.uint8))
    iio.imwrite("small.png", np.uint8(BOX))
    Path("none").mkdir()
    (line,) = run(f"{command} {roi} -o new.json", code=1).stderr.splitlines()
    assert roi in line and cause in line and not Path("new.json").exists()


def test_rois_are_matched_to_images_by_stem(cells):
    Path("rois").mkdir()
    iio.imwrite("rois/b_mask.png", np.uint8(cells[1][:110]))
    for roi in ("rois", "rois/b_mask.png"):
        model = colorseg.fit(["in/a.tif", "in/b.tif"], labels=roi)
        assert model.training["images"] == ["b.tif"] and model.training["dice"] > 0.98
    assert run("detect -m model.json in -o out --within rois", code=3).stderr.count("no ROI") == 2


def test_a_small_roi_on_a_slide_reads_only_its_tiles(monkeypatch, cells):
    tile = tifffile.TIFF.COMPRESSORS[8](np.tile(cells[0], (3, 2, 1))[:256, :256].copy())
    tifffile.imwrite(
        "slide.tif",
        iter([tile] * 40 * 40),
        shape=(10240, 10240, 3),
        dtype="u1",
        tile=(256, 256),
        compression=8,
    )
    decoded, decode = set(), PageReader._decode_segment
    monkeypatch.setattr(
        PageReader, "_decode_segment", lambda self, data, i: decoded.add(i) or decode(self, data, i)
    )
    colorseg.train_weights("slide.tif", (5200, 5200, 40, 40), method="published")
    model, box = colorseg.load_model("model.json"), (5200, 5200, 40, 40)
    found = colorseg.detect(model, "slide.tif", within=box, light="fixed")
    assert decoded == {20 * 40 + 20} and found.rows[0]["drift"] is not None
    colorseg.detect(model, "slide.tif", within=box)
    assert len(decoded) <= 1 + 0.08 * 40 * 40  # the sample from which the light is estimated


@pytest.mark.parametrize("kind", ["plane", "weights", "edge"])
def test_within_cuts_out_the_whole_images_mask(cells, models, small_blocks, kind):
    inside = np.zeros(cells[1].shape, bool)
    inside[15:70, 60:95] = True
    mask = colorseg.detect(models[kind], cells[0]).mask & inside
    found = colorseg.detect(models[kind], cells[0], within=(60, 15, 35, 55))
    assert mask.any() and np.array_equal(found.mask, mask)


def test_nothing_within_is_no_result_of_zero(cells, models):
    Path("none.geojson").write_text("[]")
    for within in (np.zeros(cells[1].shape, bool), "none.geojson"):
        (row,) = colorseg.detect(models["plane"], cells[0], within=within, fill_holes=True).rows
        assert (row["status"], row["area_fraction"]) == ("warning", None)
