"""Regions, splitting, shape, length, density and outlines, against SciPy and scikit-image."""

import json
from pathlib import Path

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from skimage import color, measure, morphology, segmentation

import colorseg
from colorseg.core.objects import runs, watershed
from colorseg.measure.density import STAINS
from colorseg.measure.skeleton import skeletonize
from colorseg.objects import shapes
from sample_images.generate import stained_nuclei
from tests.conftest import read_table, run, use_blocks_of
from tests.nearest import IGNORED, NearestColour, picture_of
from tests.pipeline.test_several_classes import random_labels

ONE, THREE = NearestColour(("object",)), NearestColour()
Y, X = np.mgrid[:128, :160] + 0.5
seeds = st.integers(0, 999)


def disc(x, y, radius):
    return np.hypot(X - x, Y - y) <= radius


def blobs(seed, share=0.35, blur=1.5, shape=(60, 70)):
    field = ndimage.gaussian_filter(np.random.default_rng(seed).random(shape), blur)
    return field < np.quantile(field, share)


def detect(mask, **options):
    return colorseg.detect(ONE, picture_of(mask.astype(int)), **options)


def box(left, top, right, bottom, **properties):
    ring = [[left, top], [right, top], [right, bottom], [left, bottom], [left, top]]
    geometry = {"type": "Polygon", "coordinates": [ring]}
    return {"type": "Feature", "geometry": geometry, "properties": properties}


def save_boxes(path, *features):
    Path(path).write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return path


def test_regions_may_overlap_nest_or_be_empty(tmp_path):
    labels = disc(30, 30, 10) + 2 * disc(78, 60, 10) + IGNORED * (Y > 120)
    frames = {"all": (0, 0, 160, 128), "left": (0, 0, 75, 100), "none": (120, 0, 140, 20)}
    features = [box(*f, name=n, classification={"name": n.upper()}) for n, f in frames.items()]
    picture = picture_of(labels)
    found = colorseg.detect(THREE, picture, regions=save_boxes(tmp_path / "r.json", *features))
    assert [row["objects"] for row in found.rows] == [1, 1, 0, 1, 0, 0, 0, 0, 0]
    for row in found.rows:
        left, top, right, bottom = frames[row["region"]]
        part, label = labels[top:bottom, left:right], THREE.classes.index(row["class"]) + 1
        assert row["region_class"] == row["region"].upper() and row["status"] == "ok"
        assert row["object_pixels"] == (part == label).sum()
        assert row["measured_pixels"] == (part != IGNORED).sum()
        assert row["left_out_fraction"] == (part == IGNORED).mean()
        if row["object_pixels"]:
            blue = picture[top:bottom, left:right, 2][part == label].mean()
            assert row["mean_b"] == pytest.approx(blue, abs=1e-3)
    assert found.objects["region"].tolist() == ["left", "all"]


@given(seeds)
def test_the_values_of_a_label_image_are_regions(seed):
    mask, regions = blobs(seed), random_labels(seed + 1, blur=4)
    found = detect(mask, regions=regions.astype(np.uint8))
    pieces, count = ndimage.label(mask, np.ones((3, 3)))
    centres = np.array(ndimage.center_of_mass(mask, pieces, range(1, count + 1)))
    homes = regions[tuple(np.floor(centres + 0.5).astype(int).T)]
    assert [(row["region"], row["object_pixels"], row["objects"]) for row in found.rows] == [
        (str(value), mask[regions == value].sum(), (homes == value).sum())
        for value in np.unique(regions[regions > 0])
    ]


def test_a_grid_covers_the_within_box_and_names_rows_past_z():
    found = detect(disc(100, 50, 5), grid="2x3", within=(40, 40, 90, 60))
    assert {row["region"]: row["objects"] for row in found.rows} == {
        "A1": 0, "A2": 0, "A3": 1, "B1": 0, "B2": 0, "B3": 0,
    }  # fmt: skip
    assert {row["measured_pixels"] for row in found.rows} == {900}
    assert detect(disc(100, 50, 5), grid=(28, 1)).rows[-1]["region"] == "AB1"


def test_a_changed_file_of_regions_is_measured_again(lab):
    command = "detect -m minimal.json in/a.tif -o out --regions r.geojson --json"
    for side in (20, 30):
        save_boxes("r.geojson", box(0, 0, side, side))
        assert json.loads(run(command).stdout)["measured_pixels"] == side**2


@given(seeds, st.floats(0.2, 0.95), st.sampled_from([3, 99]))
def test_distances_equal_scipy(seed, share, cap):
    mask = np.pad(blobs(seed, share, 3, (40, 300)), 1)
    found = watershed.distances(
        runs.encode(mask.view(np.uint8), 3, breaks=blobs(0, 0.5, 0, mask.shape)), mask.shape, cap
    )
    np.testing.assert_allclose(found, np.minimum(ndimage.distance_transform_edt(mask), cap), 1e-6)


@given(seeds)
def test_basins_agree_with_scikit_image(seed):
    mask = np.pad(blobs(seed, 0.6, 4), 1)
    height = ndimage.gaussian_filter(np.random.default_rng(seed).random(mask.shape), 4)
    height = np.where(mask, height, -1).astype(np.float32)
    basins, peaks = watershed.watershed(runs.encode(mask.view(np.uint8), 3), height)
    is_peak = mask & (height == ndimage.maximum_filter(height, 3))
    assert sorted(peaks[1:]) == np.flatnonzero(is_peak).tolist()
    flooded = segmentation.watershed(-height, basins * is_peak, connectivity=2, mask=mask)
    np.testing.assert_array_equal(basins, flooded)


def test_touching_discs_are_counted_apart_and_long_objects_are_not_cut():
    centres = [(20, 20), (37, 20), (80, 64), (97, 64), (88, 79), (20, 105)]
    mask = np.any([disc(x, y, 10) for x, y in centres], axis=0)
    mask |= np.hypot((X - 130) / 15, (Y - 20) / 9) <= 1
    mask |= np.hypot(np.maximum(abs(X - Y - 30) - 20, 0), X + Y - 225) <= 11  # a rod
    assert detect(mask).rows[0]["objects"] == 5
    for options in ({"diameter": 20}, {"diameter": "0.01mm", "pixel_size": 0.5}):
        found = detect(mask, split=True, **options)
        places = np.column_stack([found.objects["centroid_x"], found.objects["centroid_y"]]) + 0.5
        assert len(places) == 8 and np.array_equal(found.mask, mask)
        assert all(np.hypot(*(places - centre).T).min() < 1.5 for centre in [*centres, (130, 20)])
    with pytest.raises(colorseg.ColorsegError, match="--diameter"):
        detect(mask, split=True)


def test_with_split_the_least_area_follows_from_the_diameter_only_if_none_was_learnt():
    mask = disc(40, 40, 10) | disc(90, 40, 2.5)
    for learnt, options, count in (
        (None, {}, 1), (None, {"min_area": 0}, 2), (None, {"diameter": 12}, 2), (3, {}, 2)
    ):  # fmt: skip
        model = NearestColour(diameter=20, least_area=learnt)
        found = colorseg.detect(model, picture_of(1 * mask), split=True, **options)
        assert len(found.objects["area"]) == count and np.array_equal(found.mask, mask)


def test_a_nucleus_of_two_colours_is_one_object_of_the_commoner():
    labels = np.where(disc(40, 40, 10), 1 + (X > 44), 2 * disc(58, 40, 10))
    found = colorseg.detect(NearestColour(diameter=20), picture_of(labels), split=True)
    assert found.objects["class"].tolist() == ["brown", "blue"]
    assert [row["count_fraction"] for row in found.rows] == [0.5, 0.5, 0]
    assert [row["object_pixels"] for row in found.rows[:2]] == found.objects["area"].tolist()
    assert found.classes[40, 46] == 1


EVERYTHING = {
    "split": True, "diameter": 7, "measure": ["shape", "length"], "stain": "dab",
    "bins": (0.1, 0.3, 0.5), "grid": "3x2", "save": ["labels", "outlines"], "pixel_size": 0.5,
}  # fmt: skip


@given(seeds, st.sampled_from([50, 400]), st.booleans())
def test_no_measurement_depends_on_tiles_or_threads(tmp_path, monkeypatch, seed, size, fill):
    picture = picture_of(random_labels(seed, blur=2))
    whole = colorseg.detect(THREE, picture, jobs=1, fill_holes=fill, **EVERYTHING)
    tifffile.imwrite(tmp_path / "a.tif", picture, tile=(16, 32))
    with monkeypatch.context() as patch:
        use_blocks_of(patch, size)
        cut = colorseg.detect(THREE, tmp_path / "a.tif", jobs=3, fill_holes=fill, **EVERYTHING)
    assert cut.rows == whole.rows and cut.outlines == whole.outlines
    np.testing.assert_equal((cut.images, cut.objects), (whole.images, whole.objects))
    numbers = cut.images["labels"]
    assert measure.label(numbers).max() == numbers.max() == len(cut.outlines["features"])
    green = ndimage.mean(picture[..., 1], numbers, cut.objects["object"])
    np.testing.assert_allclose(cut.objects["mean_g"], green, atol=1e-3)


@given(seeds, st.floats(0.1, 0.7), st.sampled_from([0, 1, 3]))
def test_shapes_equal_scikit_image(seed, share, blur):
    found = detect(blobs(seed, share, blur), measure="shape", save="labels", grid="1x4")
    parts = measure.regionprops(found.images["labels"])
    expected = {
        "perimeter": [part.perimeter_crofton for part in parts],
        "major_axis": [part.axis_major_length for part in parts],
        "minor_axis": [part.axis_minor_length for part in parts],
        "solidity": [part.solidity for part in parts],
        "circularity": [min(4 * np.pi * p.area / p.perimeter_crofton**2, 1) for p in parts],
    }
    for name, values in expected.items():
        np.testing.assert_allclose(found.objects[name], values, atol=1e-4, err_msg=name)
    assert set(found.objects["perimeter_um"]) == {None}


def test_shape_and_length_in_micrometres_where_pixels_are_not_square(tmp_path):
    mask = (np.hypot((X - 60) / 50, (Y - 40) / 25) <= 1) | (abs(X - 140) < 2) & (abs(Y - 60) < 50)
    tags = {"resolution": (1e4, 0.5e4), "resolutionunit": "CENTIMETER"}
    tifffile.imwrite(tmp_path / "a.tif", picture_of(mask.astype(int)), **tags)
    table = colorseg.detect(ONE, tmp_path / "a.tif", measure=["shape", "length"]).objects
    names = "perimeter_um", "major_axis_um", "minor_axis_um", "circularity"
    assert [table[name][1] for name in names] == pytest.approx([100 * np.pi, 100, 100, 1], 0.02)
    assert (table["length"][0], table["length_um"][0]) == pytest.approx((100, 200), 0.02)


@given(seeds, st.floats(0.1, 0.95), st.sampled_from([0, 0.6, 1, 2, 5]))
def test_skeletons_equal_scikit_image(seed, share, blur):
    mask = np.pad(blobs(seed, share, blur), 1)
    np.testing.assert_array_equal(skeletonize(mask), morphology.skeletonize(mask, method="lee"))


@pytest.mark.parametrize("half_width", [0.6, 2, 5])
def test_length_does_not_depend_on_direction(half_width):
    for angle in np.radians(np.arange(0, 91, 7.5)):
        cos, sin = np.cos(angle), np.sin(angle)
        along, across = (X - 80) * cos + (Y - 64.2) * sin, (Y - 64.2) * cos - (X - 80) * sin
        thread = np.hypot(np.maximum(abs(along) - 55 + half_width, 0), across) <= half_width
        assert detect(thread, measure="length").rows[0]["length"] == pytest.approx(110, 0.03)


@given(seeds, st.floats(0.1, 0.6), st.sampled_from([0, 1, 2]))
def test_every_object_has_a_length(seed, share, blur):
    mask = blobs(seed, share, blur).repeat(1 + seed % 3, 0).repeat(1 + seed % 3, 1)
    table = detect(mask, measure="length").objects
    assert (table["length"] > 0).all() and (table["length"] < 2 * table["area"]).all()


def test_length_follows_curves_and_branches_ignores_bumps_and_is_shared_among_regions():
    ring = disc(80, 64, 43) & ~disc(80, 64, 37)
    assert detect(ring, measure="length").rows[0]["length"] == pytest.approx(80 * np.pi, 0.01)
    wells = [row["length"] for row in detect(ring, measure="length", grid="2x2").rows]
    assert wells == pytest.approx([20 * np.pi] * 4, 0.03)
    stem = (abs(Y - 20) < 4) & (abs(X - 80) < 70)
    branch, bumps = (abs(X - 80) < 3) & (abs(Y - 60) < 40), (abs(Y - 20) < 7) & (X % 20 < 2)
    for mask, length in ((stem | branch, 220), (stem | bumps & (abs(X - 80) < 60), 140)):
        assert detect(mask, measure="length").rows[0]["length"] == pytest.approx(length, 0.03)


@given(seeds, st.sampled_from(list(STAINS)))
def test_densities_equal_scikit_image(seed, stain):
    picture, white, limits = picture_of(random_labels(seed)), (240, 245, 250), (0.05, 0.2, 0.5)
    found = colorseg.detect(THREE, picture, stain=stain, white=white, bins=limits, save="labels")
    density = 6 * color.rgb2hed(picture / white)[..., list(STAINS).index(stain)]  # its unit is 10⁻⁶
    means = ndimage.mean(density, found.images["labels"], found.objects["object"])
    np.testing.assert_allclose(found.objects["mean_density"], means, atol=4e-4)
    for label, row in enumerate(found.rows, start=1):
        own = density[found.classes == label]
        shares = np.bincount(np.digitize(own, limits), minlength=4) / len(own)
        assert row["mean_density"] == pytest.approx(own.mean(), abs=4e-4)
        assert [row[f"share_{k}"] for k in (1, 2, 3)] == pytest.approx(shares[1:], abs=0.005)
        assert row["h_score"] == pytest.approx(100 * shares @ range(4), abs=0.5)


def test_the_h_score_counts_objects_against_the_glass_that_is_found():
    densities, white = [0.35, 0.35, 0.5, 0.7, 0.9], np.array([236, 230, 222])
    dab = sum(d * disc(20 + 30 * k, 60, 8 + k) for k, d in enumerate(densities))
    picture = (white * 10 ** (-dab[..., None] * STAINS["dab"])).round().astype(np.uint8)
    options = {"split": True, "diameter": 20, "stain": "dab", "bins": "0.4,0.6,0.8"}
    found = colorseg.detect(ONE, picture, within=dab > 0.4, **options)
    (row,) = found.rows
    assert [row[f"white_{c}"] for c in "rgb"] == white.tolist() and row["status"] == "ok"
    np.testing.assert_allclose(found.objects["mean_density"][::-1], densities[2:], atol=0.01)
    assert row["h_score"] == 200 and row["share_3"] == 1 / 3
    (full,) = colorseg.detect(ONE, picture[55:65, 105:115], **options).rows
    assert "no bare glass" in full["message"] and full["mean_density"] > 0.6


def test_density_does_not_follow_exposure_or_shading():
    picture = stained_nuclei(0)
    boxes = [(10 + 47 * k, 26, 8, 8) for k in range(10)]
    model = colorseg.fit(picture, object=boxes, background=(20, 55, 20, 10))
    v, u = np.ogrid[-1:1:360j, -1:1:480j]
    dim = (picture * (0.8 * np.exp(-0.2 * (u * u + v * v)))[..., None]).round().astype(np.uint8)
    found = [colorseg.detect(model, p, split=True, stain="dab") for p in (picture, dim)]
    even, shaded = (np.sort(each.objects["mean_density"]) for each in found)
    np.testing.assert_allclose(shaded, even, atol=0.03)
    assert found[1].rows[0]["white_g"] == pytest.approx(242 * 0.8 * np.exp(-0.4 / 3), 0.02)


def test_three_discs_in_a_tight_cluster_are_three():
    for angle in np.linspace(0, 2, 9):
        turns = angle + 2 * np.pi / 3 * np.arange(3)
        mask = np.any([disc(60 + 10.2 * np.cos(t), 60 + 10.2 * np.sin(t), 10) for t in turns], 0)
        found = detect(ndimage.gaussian_filter(mask * 1.0, 1.5) > 0.5, split=True, diameter=21)
        assert found.objects["area"] == pytest.approx([mask.sum() / 3] * 3, 0.1)


@given(seeds, st.sampled_from([0, 1.5]))
def test_outlines_hold_exactly_their_objects_and_never_touch_themselves(seed, blur):
    found = detect(blobs(seed, 0.5, blur, (25, 30)), save=["labels", "outlines"])
    ys, xs = np.indices(found.mask.shape).reshape(2, -1) + 0.5
    for number, feature in enumerate(found.outlines["features"], start=1):
        rings = feature["geometry"]["coordinates"]
        outer, *holes = (measure.points_in_poly(np.c_[xs, ys], ring) for ring in rings)
        inside = outer & ~np.any([outer & False, *holes], axis=0)
        np.testing.assert_array_equal(inside, found.images["labels"].ravel() == number)
        corners = [tuple(point) for ring in rings for point in ring[1:]]
        assert len(set(corners)) == len(corners) and all(ring[0] == ring[-1] for ring in rings)
        assert feature["properties"]["measurements"]["area"] == inside.sum()


def test_labels_and_outlines_are_files_that_stay_current(lab):
    stack = np.stack([picture_of(disc(40, 40, 9) + 2 * disc(90, 70, r)) for r in (5, 12)])
    tifffile.imwrite("s.ome.tif", stack, metadata={"axes": "ZYXS"})
    options = {"save": ["outlines", "labels"], "measure": "shape"}
    colorseg.run_batch("detect", THREE, "s.ome.tif", "out", objects="o.csv", **options)
    again = colorseg.run_batch("detect", THREE, "s.ome.tif", "out", dry_run=True, **options)
    expected, table = colorseg.detect(THREE, stack, **options), read_table("o.csv")
    assert again == {"ok": 1} and [row["object"] for row in table] == list("1212")
    np.testing.assert_array_equal(
        tifffile.imread("out/s.ome_labels.tif"), expected.images["labels"]
    )
    features = json.loads(Path("out/s.ome_outlines.geojson").read_text())["features"]
    assert [f["geometry"].get("plane") for f in features[1:3]] == [None, {"c": -1, "z": 1, "t": 0}]
    for feature, row in zip(features, table, strict=True):
        assert feature["properties"]["objectType"] == "detection"
        assert feature["properties"]["classification"].keys() == {"name", "color"}
        assert feature["properties"]["classification"]["name"] == row["class"]
        assert feature["properties"]["measurements"]["solidity"] == float(row["solidity"])


def test_an_object_too_large_to_hold_is_counted_and_says_what_was_left_out(monkeypatch):
    monkeypatch.setattr(shapes, "LARGEST_BOX", 1000)
    mask = disc(50, 64, 30) | disc(100, 64, 30) | disc(145, 10, 6)
    found = detect(
        mask, split=True, diameter=60, min_area=0, measure=["shape", "length"], save="outlines"
    )
    (row,), (small, large) = found.rows, found.objects["message"]
    assert (row["objects"], row["object_pixels"], row["length"]) == (2, mask.sum(), None)
    assert row["status"] == "warning" and large in row["message"] and small is None
    assert large.endswith("splitting, length, shape, outline")
    assert found.objects["perimeter"][1] is None and len(found.outlines["features"]) == 1


@pytest.mark.parametrize(
    "words",
    [
        "--grid 0x3", "--grid 8", "--grid 2x2 --regions 0,0,5,5", "--diameter 9", "--split",
        "--split --diameter 3um2", "--bins 0.2,0.4,0.6", "--stain dab --bins 0.4,0.2,0.6",
        "--stain dab --bins 1,2", "--stain dab --white 0,0,0", "--min-area 9 --max-area 5",
        "--max-area 5um", "--pixel-size 0",
    ],
)  # fmt: skip
def test_wrong_usage(lab, words):
    assert "--" in run(f"detect -m minimal.json in -o out {words}", code=2).stderr
    assert not Path("out").exists()


def test_results_are_the_same_when_everything_spills_to_disk(monkeypatch, small_blocks):
    picture = picture_of(random_labels(1, blur=2))
    held = colorseg.detect(THREE, picture, fill_holes=True, **EVERYTHING)
    monkeypatch.setattr("colorseg.spool._size", lambda item: 10**7)
    spilled = colorseg.detect(THREE, picture, fill_holes=True, **EVERYTHING)
    assert spilled.rows == held.rows and spilled.outlines == held.outlines
    np.testing.assert_equal((spilled.images, spilled.objects), (held.images, held.objects))
