"""Named classes, marks that are obeyed, colour names, and the sizes that `fit` learns."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
import tifffile
from pytest import approx
from sklearn.mixture import GaussianMixture

import colorseg
from colorseg import ColorsegError
from tests.conftest import dice, noisy, read_table, run
from tests.painting import (
    BLUE_BOX,
    BROWN_BOX,
    CENTRES,
    LEAF,
    LESION,
    PAPER,
    ROUNDING,
    STROMA_BOX,
    X,
    Y,
    box,
    disc,
    discs,
    leaf,
    nuclei,
    paint,
    row_of,
    stain,
    typed,
)  # fmt: skip

BROWN, BLUE, STROMA = map(typed, (BROWN_BOX, BLUE_BOX, STROMA_BOX))
LEAF_MARKS = {"lesion": (78, 78, 4, 4), "leaf": (60, 100, 8, 8)}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """in/a.tif has 6 brown nuclei of 25, and in/b.tif has none."""
    monkeypatch.chdir(tmp_path)
    Path("in").mkdir()
    tifffile.imwrite("in/a.tif", nuclei()[0])
    tifffile.imwrite("in/b.tif", nuclei(1, positive=0)[0])


def counts():
    run("detect -m m.json in -o out --table t.csv")
    return {(Path(r["path"]).stem, r["class"]): int(r["objects"]) for r in read_table("t.csv")}


def draw(path, **boxes):
    features = [
        {
            "type": "Feature",
            "properties": {"classification": {"name": name}},
            "geometry": {
                "type": "Polygon",
                "coordinates": [[[x, y], [x + w, y], [x + w, y + h], [x, y + h], [x, y]]],
            },
        }
        for name, (x, y, w, h) in boxes.items()
    ]
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text(json.dumps({"type": "FeatureCollection", "features": features}))


COUNTS = {("a", "brown"): 6, ("a", "blue"): 19, ("b", "brown"): 0, ("b", "blue"): 25}


@pytest.mark.parametrize(
    "background", ["", f"--background {STROMA}", f"--class Background={STROMA}"]
)
def test_two_stains_in_one_pass(background):
    said = run(
        f"fit in/a.tif --class brown={BROWN} --class blue={BLUE} {background} -o m.json"
    ).stderr
    assert "warning" not in said and "brown: colour" in said
    assert counts() == COUNTS
    row, labels = read_table("t.csv")[0], nuclei()[1]
    assert float(row["class_fraction"]) == approx(6 / 25, rel=0.02)
    assert float(row["count_fraction"]) == approx(6 / 25)
    assert (tifffile.imread("out/a_classes.tif") == labels).mean() > 0.99
    run("transform -m m.json in/a.tif -o dp")
    assert dice(tifffile.imread("dp/a_blue_dp.tif") > 0, labels == 2) > 0.99


def test_marks_from_annotations_need_not_have_every_class_in_every_image():
    draw("marks/a.geojson", brown=BROWN_BOX)
    draw("marks/b.geojson", blue=BROWN_BOX, background=STROMA_BOX)
    run("fit in --marks marks -o m.json")
    assert counts() == COUNTS


def test_a_box_can_belong_to_one_image():
    run(f"fit in --class brown={BROWN}@a.tif --class blue={BROWN}@b.tif -o m.json")
    assert counts() == COUNTS


def test_labels_for_each_class():
    Path("labels").mkdir()
    tifffile.imwrite("labels/a.tif", np.uint8(nuclei()[1]))
    tifffile.imwrite("labels/b.tif", np.uint8(nuclei(positive=0)[1]))
    said = run("fit in --labels brown=labels:1 --labels blue=labels:2 -o m.json").stderr
    assert (
        counts() == COUNTS and float(re.search(r"Dice against the labels: (\S+)", said)[1]) > 0.98
    )


def test_severity_counts_lesions_on_the_margin():
    model, (picture, labels) = colorseg.fit(leaf()[0], classes=LEAF_MARKS), leaf(1)
    severity = (labels == 1).sum() / (labels > 0).sum()
    assert row_of(model, picture)["class_fraction"] == approx(severity, rel=ROUNDING)


def test_ignored_colours_leave_the_denominator_without_a_warning():
    picture, labels = nuclei(positive=4)
    picture = np.where((X >= 128)[..., None], paint((30, 140, 90)), picture)
    model = colorseg.fit(picture, classes={"object": BROWN_BOX, "ignore": (140, 60, 6, 6)})
    row = row_of(model, picture)
    assert model.classes == ("object",) and row["status"] == "ok"
    assert row["left_out_fraction"] == approx(0.2, abs=0.002)
    assert row["area_fraction"] == approx((labels == 1).mean() / 0.8, rel=ROUNDING)


def test_sixteen_classes():
    cube = 40 + 90 * np.indices((3, 3, 3)).reshape(3, -1).T
    colours = cube[np.ptp(cube, axis=1) > 0][:16]
    layers = [(disc(*centre, 10), colour) for centre, colour in zip(CENTRES, colours, strict=False)]
    boxes = {f"dye {k}": (x - 3, y - 3, 6, 6) for k, (x, y) in enumerate(CENTRES[:16])}
    model = colorseg.fit(paint(PAPER, *layers), classes={**boxes, "background": STROMA_BOX})
    found = colorseg.detect(model, paint(PAPER, *layers, seed=1))
    assert [row["class"] for row in found.rows] == list(boxes)
    assert min(dice(found.classes == k + 1, own) for k, (own, _) in enumerate(layers)) > 0.97


def test_a_class_of_several_colours():
    picture, labels = nuclei()
    model = colorseg.fit(picture, object=[BROWN_BOX, BLUE_BOX])
    assert dice(colorseg.detect(model, nuclei(1)[0]).mask, labels > 0) > 0.98


@pytest.mark.parametrize("glass", [(2, 2, 5, 5), (0, 0, 45, 160)])
def test_a_large_box_does_not_outvote_small_ones(glass):
    tissue, pen = X > 50, (np.abs(Y - 80) < 4) & (X > 100)
    picture = paint((236, 236, 236), (tissue, (170, 110, 170)), (pen, (135, 105, 175)), noise=4)
    small = [(x, 78, 4, 4) for x in (105, 125, 145)]
    model = colorseg.fit(picture, object=(70, 10, 60, 50), background=[glass, *small])
    mask = colorseg.detect(model, picture).mask
    assert mask[pen].mean() < 0.1 and dice(mask, tissue & ~pen) > 0.99


@pytest.mark.parametrize("background", [None, (70, 4, 8, 8)])
def test_boxes_on_a_pale_stain_do_not_select_glass(background):
    fibres = (X > 50) & (Y % 32 > 20)
    picture = paint((238, 238, 240), (X > 50, (170, 70, 100)), (fibres, (185, 200, 228)), noise=5)
    boxes = [(60 + 20 * k, 24 + 32 * k, 5, 5) for k in range(4)]
    model = colorseg.fit(picture, object=boxes, background=background)
    assert dice(colorseg.detect(model, picture).mask, fibres) > 0.97


def test_marking_only_the_background_selects_all_the_rest():
    picture = paint((240, 240, 240), (X > 50, (205, 205, 225)), (disc(110, 80, 12), (110, 70, 40)))
    model = colorseg.fit(picture, background=(5, 5, 10, 10))
    assert dice(colorseg.detect(model, picture).mask, X > 50) > 0.99


def test_a_box_on_one_object_stands_for_paler_and_darker_ones():
    amounts = np.resize([0.7, 0.5, 0.9, 0.6, 1.0, 0.8, 0.55], 14)
    dab = sum(amount * disc(*centre, 9) for amount, centre in zip(amounts, CENTRES, strict=False))
    picture = stain(dab, 0.08 + 0.47 * discs(CENTRES[14:], 9))
    mask = colorseg.detect(colorseg.fit(picture, object=BROWN_BOX), picture).mask
    assert dice(mask, dab > 0) > 0.98


def test_a_mark_that_the_model_contradicts_is_named():
    right = " ".join(f"--object {x - 3},13,6,6" for x, _ in CENTRES[:5])
    stroma = " ".join(f"--background {x + 12},28,8,8" for x, _ in CENTRES[:4])
    said = run(f"fit in/a.tif {right} --object 92,92,6,6 {stroma} -o m.json").stderr
    (warning,) = (line for line in said.splitlines() if "warning" in line)
    assert "92,92,6,6" in warning and "marked 'object', but looks like 'background'" in warning


def test_of_many_contradicted_marks_ten_are_named():
    right, wrong = ([(4 + 5 * k, y, 4, 4) for k in range(n)] for y, n in ((10, 30), (100, 13)))
    ground = [(4 + 5 * k, 140, 4, 4) for k in range(30)]
    model = colorseg.fit(paint(PAPER, (Y < 40, LESION)), object=right + wrong, background=ground)
    assert model.training["warnings"][10:] == ["3 more marks are contradicted"]


def test_classes_that_colour_cannot_tell_apart_are_named():
    classes = {"first": BROWN_BOX, "blue": BLUE_BOX, "second": (45, 13, 6, 6)}
    brown, blue = discs(CENTRES[:6], 9), discs(CENTRES[6:], 9)
    model = colorseg.fit(stain(0.75 * brown, 0.08 + 0.47 * blue), classes=classes)
    pairs = [warning for warning in model.training["warnings"] if "cannot tell" in warning]
    assert pairs == ["colour cannot tell 'first' from 'second'"]


SEVENTEEN = " ".join(f"--class c{k}={8 * k},0,4,4" for k in range(17))


@pytest.mark.parametrize(
    ("options", "code", "cause"),
    [
        ("--class brown", 2, "'brown' has no marks"),
        ("--class brown=", 2, "'brown' has no marks"),
        (f"--class brown={BROWN} --class blue=empty.tif", 1, "'blue' has no marks"),
        (f"--class brown={BROWN} --class blue=0,0,1,2", 1, "it has 2 pixels, and 4 are needed"),
        *(
            (f"--class {name}={BROWN}", 2, "cannot be part of a file name")
            for name in ("../up", "a/b", "a\\b", ".hidden", "a:b", "end.", "", "x" * 41, "a*")
        ),
        (f"--class dab={BROWN} --class DAB={BLUE}", 2, "would name the same files"),
        (SEVENTEEN, 2, "17 classes, and a model holds 16"),
        (f"--class a={BROWN} --class b=15,15,6,6", 1, "'a' and 'b' are marked on the same"),
        (f"--object {BROWN} --background 0,0,60,60", 1, f"same pixels: 100% of .*{BROWN}"),
        (f"--class ignore={BROWN}", 2, "mark an object or the background"),
        (f"--labels {BROWN} --object {BLUE}", 2, "either --labels or marks"),
        (f"--object {BROWN} --object-color brown", 2, "only one of"),
        (f"--class a={BROWN} --class b={BLUE} --method published", 2, "one object class"),
        ("--labels 0,0,160,160", 1, "the labels cover everything"),
        ("--object-color brwon", 2, "a name, #rrggbb, or R,G,B"),
        ("--object-color 1,2,-3", 2, "a name, #rrggbb, or R,G,B"),
    ],
)
def test_marks_that_cannot_be_right_get_a_message_and_no_model(options, code, cause):
    tifffile.imwrite("empty.tif", np.zeros((160, 160), np.uint8))
    said = run(f"fit in/a.tif {options} -o m.json", code=code).stderr
    assert re.search(cause, said) and not Path("m.json").exists()


@pytest.mark.parametrize("name", ["Ki-67+", "Läsion (alt)", "CD3.1 high", "病斑"])
def test_class_names_as_people_write_them(name):
    assert colorseg.fit("in/a.tif", classes={name: BROWN_BOX}).classes == (name,)


def test_outlines_that_overlap_by_a_sliver_are_taken():
    picture = paint(PAPER, (box(20, 20, 40, 40), LEAF), (box(60, 20, 40, 40), LESION))
    model = colorseg.fit(picture, classes={"leaf": (20, 20, 41, 40), "lesion": (59, 20, 41, 40)})
    assert model.training["marks_right"] == {"leaf": 1, "lesion": approx(1)}


@pytest.mark.parametrize(
    ("name", "ground", "named", "other"),
    [
        ("brown", (215, 212, 225), (150, 115, 85), (110, 110, 170)),  # DAB, haematoxylin
        ("Blue", (215, 212, 225), (110, 110, 170), (150, 115, 85)),
        ("blue", (205, 200, 130), (80, 140, 135), (150, 130, 70)),  # GUS in a cleared leaf
        ("blue", (205, 200, 110), (95, 150, 120), (150, 130, 70)),  # the same, fainter
        ("teal", (205, 200, 130), (80, 140, 135), (150, 130, 70)),
        ("green", (130, 100, 70), (95, 125, 60), (190, 185, 180)),  # seedlings on soil
        ("red", (235, 225, 170), (170, 50, 70), (240, 240, 240)),  # Sirius red
        ("pink", (240, 240, 240), (230, 160, 195), (100, 70, 150)),  # eosin
        ("purple", (240, 240, 240), (100, 70, 150), (230, 160, 195)),
        ("yellow", (70, 120, 50), (200, 195, 80), (110, 70, 40)),  # chlorosis
        ("black", (200, 190, 150), (45, 42, 40), (60, 60, 170)),
        ("white", (150, 60, 50), (215, 212, 205), (70, 68, 66)),  # colonies on blood agar
        ("navy", (215, 212, 225), (70, 70, 140), (150, 115, 85)),
        ("#96734f", (215, 212, 225), (150, 115, 85), (110, 110, 170)),
    ],
)
def test_a_colour_name_means_the_stain_that_people_call_so(name, ground, named, other):
    wanted = discs(CENTRES[:6], 9)
    picture = paint(ground, (wanted, named), (discs(CENTRES[6:], 9), other))
    model = colorseg.fit(picture, object_color=name)
    assert dice(colorseg.detect(model, picture).mask, wanted) > 0.98


@pytest.mark.parametrize("colour", ["brown", "green", "black", "200,30,30"])
def test_an_absent_colour_is_refused_with_those_that_are_there(colour):
    listed = r"Their colours are: (blue|purple) \d+,\d+,\d+ \(2\d\.\d%\)"
    with pytest.raises(ColorsegError, match=f"nothing in the images is {colour}. {listed}"):
        colorseg.fit("in/b.tif", object_color=colour)


@pytest.mark.parametrize("radius", [4, 12])
def test_the_diameter_is_learnt_and_only_faint_specks_are_not_counted(radius):
    objects, specks = discs(CENTRES, radius), discs([(32, 32), (96, 64)], radius / 3)
    model = colorseg.fit(paint(PAPER, (objects, LESION)), object=(14, 14, 4, 4))
    assert model.sizes.diameters[0] == approx(2 * radius, rel=0.15)
    clear = paint(PAPER, (objects | specks, LESION), seed=1)
    assert row_of(model, clear, sigma=0)["objects"] == 27
    faint = 0.65 * np.array(LESION) + 0.35 * np.array(PAPER)
    dirty = paint(PAPER, (objects, LESION), (specks, faint), seed=1)
    default, every = (row_of(model, dirty, sigma=0, min_area=least) for least in (None, 0))
    assert (default["objects"], every["objects"]) == (25, 27)
    assert default["object_pixels"] == every["object_pixels"]


def test_small_lesions_on_a_large_leaf_survive():
    spots = [(x, y) for x in (50, 80, 110) for y in (50, 80, 110)]
    picture, labels = leaf(spots=spots, radius=3.2)
    model = colorseg.fit(picture, classes=LEAF_MARKS)
    row = row_of(model, picture)
    assert row["objects"] == 9 and row["object_pixels"] == approx((labels == 1).sum(), rel=0.15)


def test_small_objects_survive_among_large_ones_of_their_class():
    small = discs([(x, y) for x in range(100, 160, 16) for y in range(8, 160, 16)], 4)
    picture = paint(PAPER, (disc(45, 80, 36) | small, LESION))
    assert row_of(colorseg.fit(picture, object=(40, 75, 8, 8)), picture)["objects"] == 41


def test_a_huge_training_object_does_not_make_specks_of_ordinary_ones():
    model = colorseg.fit(paint(PAPER, (disc(80, 80, 60), LEAF)), object=(75, 75, 8, 8))
    assert (
        row_of(model, paint(PAPER, (disc(60, 60, 45) | disc(135, 135, 10), LEAF)))["objects"] == 2
    )


@pytest.mark.parametrize(
    ("truth", "colour", "noise", "wrong_sigma"),
    [(discs(CENTRES, 10), (205, 200, 205), 12, 0), (Y % 16 == 8, (120, 190, 170), 3, 1.5)],
    ids=["blobs", "threads"],
)
def test_noisy_objects_are_smoothed_and_thin_ones_are_spared(truth, colour, noise, wrong_sigma):
    picture = paint(PAPER, (truth, colour), noise=noise)
    model = colorseg.fit(picture, labels=truth)
    wrong = colorseg.detect(model, picture, sigma=wrong_sigma, min_area=0)
    assert dice(colorseg.detect(model, picture).mask, truth) > 0.93 > dice(wrong.mask, truth)


def test_a_very_dark_speck_does_not_outweigh_its_neighbours():
    objects = discs(CENTRES, 9)
    model = colorseg.fit(stain(0.15 * objects, 0 * X), object=BROWN_BOX)
    specks = (X % 32 == 0) & (Y % 32 == 0) & (X > 0) & (Y > 0)
    assert row_of(model, stain(0.15 * objects + 0.45 * specks, 0 * X), min_area=0)["objects"] == 25


def test_without_marks_the_stain_is_the_object_and_neither_glass_nor_dirt():
    stained = discs(CENTRES[:12], 9)
    picture = paint((235, 235, 235), (stained, (170, 140, 115)), (disc(80, 130, 6), (20, 90, 220)))
    assert dice(colorseg.detect(colorseg.fit(picture), picture).mask, stained) > 0.98
    tissue = X > 65
    picture = paint((235, 235, 235), (tissue, (190, 120, 170)))
    assert dice(colorseg.detect(colorseg.fit(picture), picture).mask, tissue) > 0.98


@pytest.mark.parametrize("background", [None, (100, 100, 12, 12)])
def test_published_em_from_marks_ends_where_scikit_learn_does(background):
    """The marks lie on a paler part of the object, so EM has a way to go."""
    truth = X < 50
    picture = noisy(np.where(truth[..., None], np.add(LESION, Y[..., None] / 8), PAPER), 6)
    model = colorseg.fit(
        picture, object=(5, 140, 12, 12), background=background, method="published"
    )
    theirs = GaussianMixture(2, means_init=[LESION, PAPER]).fit(picture.reshape(-1, 3) * 1.0)
    assert model.training["em"]["converged"] and model.training["em"]["iterations"] >= 1
    for k, ours in enumerate((model.mixture.object, model.mixture.background)):
        assert ours.prior == approx(theirs.weights_[k], abs=1e-3)
        assert ours.mean == approx(theirs.means_[k], abs=0.1)
        assert ours.covariance == approx(theirs.covariances_[k], abs=0.5)
    assert dice(colorseg.detect(model, picture).mask, truth) > 0.999


def test_an_unmarked_shade_between_the_marks_of_a_class_is_not_background():
    shades = np.array([(215, 205, 195), (70, 85, 10), (95, 115, 45), (130, 145, 85)])
    bands = np.repeat([0, 0, 0, 1, 2, 2, 2, 3], 30)[None].repeat(100, axis=0)
    picture = np.uint8(shades[bands] + np.random.default_rng(0).normal(0, 3, (100, 240, 3)))
    leaf = [(95, 10, 20, 20), (215, 10, 20, 20)]
    model = colorseg.fit(picture, classes={"leaf": leaf}, background=(10, 10, 20, 20))
    assert dice(colorseg.detect(model, picture).mask, bands > 0) > 0.99


def test_rare_bright_objects_keep_their_hue_in_a_file_that_states_no_range():
    y, x = np.mgrid[:600, :600]
    one, other = np.hypot(y - 100, x - 100) < 10, np.hypot(y - 500, x - 200) < 10
    picture = np.full((600, 600, 3), 110.0)
    picture[one], picture[other] = (3000, 1200, 300), (1200, 3000, 300)
    picture = np.random.default_rng(0).normal(picture, 8).astype(np.uint16)
    model = colorseg.fit(picture, classes={"a": (97, 97, 6, 6), "b": (197, 497, 6, 6)})
    classes = colorseg.detect(model, picture).classes
    assert dice(classes == 1, one) > 0.97 and dice(classes == 2, other) > 0.97
