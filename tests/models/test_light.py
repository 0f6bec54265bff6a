"""The same number under other light, and no stain where there is none."""

import numpy as np
import pytest
import tifffile
from pytest import approx

import colorseg
from colorseg.core.light.field import View
from colorseg.core.light.palette import Palette
from colorseg.io.formats import views
from colorseg.io.formats.image import Reading, open_image
from colorseg.models.lighting import correct_light
from tests.conftest import dice, read_table, run, use_blocks_of
from tests.painting import (
    BROWN_BOX,
    CENTRES,
    PAPER,
    ROUNDING,
    SIDE,
    U,
    V,
    X,
    Y,
    box,
    brown_model,
    covered,
    disc,
    discs,
    lit,
    nuclei,
    paint,
    row_of,
    stain,
    two_stain_model,
    vignette,
)  # fmt: skip

both_trainers = pytest.mark.parametrize("kind", ["fit", "weights"])
BROWN_PIXELS = (nuclei()[1] == 1).sum()
LIGHTS = {
    "dim": 0.6,
    "bright": 1.08,
    "warm": (0.95, 0.85, 0.72),
    "cold": (0.75, 0.85, 0.95),
    "vignette": vignette(0.5),
    "slope": 0.8 * np.exp(0.15 * U - 0.1 * V)[..., None],
    "all": vignette(0.35) * (0.8, 0.72, 0.64),
}


def view(levels, shaded=True):
    y, x = Y[2::5, 2::5].ravel(), X[2::5, 2::5].ravel()
    return View(levels[y, x].astype(np.float32), y, x, (SIDE, SIDE), shaded)


@pytest.fixture(scope="module")
def palette():
    return Palette.learn([view(nuclei()[0])])


@pytest.mark.parametrize("seed", range(12))
def test_known_gains_and_shading_are_recovered(palette, seed):
    rng = np.random.default_rng(seed)
    log_gains = rng.uniform(-0.6, 0.3) + rng.uniform(-0.1, 0.1, 3)
    shading = rng.choice([-1, 1], 3) * rng.uniform(0.08, 0.2, 3)
    field = np.stack([U, V, U**2 + V**2 - 2 / 3], axis=-1) @ shading
    picture = nuclei(seed + 1, positive=2 * seed)[0] * np.exp(log_gains + field[..., None])
    found = palette.estimate(view(picture))[0]
    assert found.log_gains == approx(log_gains, abs=0.015)
    assert found.shading == approx(shading, abs=0.015)


def test_foreign_colours_do_not_steer_the_light(palette):
    picture = covered(lit(nuclei(1)[0], 0.8), X > 50, (20, 150, 60))
    found = palette.estimate(view(picture))[0]
    assert np.exp(found.log_gains) == approx(0.8, abs=0.01) and not found.shading.any()


@pytest.mark.parametrize(
    "picture",
    [
        lit(stain(0.75 * (X < 96), 0.08 + 0 * X), 0.4),
        covered(lit(nuclei(1)[0], 0.4), Y % 16 < 3, (255,) * 3),
    ],
    ids=["its median is stain", "its white is glints"],
)
def test_a_dim_lamp_is_found_where_one_statistic_misleads(palette, picture):
    assert palette.estimate(view(picture))[0].exposure == approx(0.4, rel=0.02)


def test_a_gradient_in_a_field_full_of_stain_is_not_taken_for_shading(palette):
    found = palette.estimate(view(stain(0.6 + 0.3 * X / SIDE, 0.08 + 0 * X)))[0]
    assert np.r_[found.log_gains, found.shading] == approx(0, abs=0.02)


def test_a_channel_at_black_does_not_steer_the_light():
    def on_paper(gain, seed):
        leaf = disc(80, 80, 80), np.multiply((72, 128, 0), gain)
        return view(paint(np.multiply(PAPER, gain), leaf, seed=seed))

    found = Palette.learn([on_paper(1, 0)]).estimate(on_paper(0.6, 1))[0]
    assert np.exp(found.log_gains) == approx(0.6, rel=0.02)


def test_six_lights_in_training_leave_one_colour_of_stroma():
    gains = 1, 0.55, (0.9, 0.8, 0.7), 0.7, (0.7, 0.75, 0.85), 0.85
    lights = map(np.multiply, gains, map(vignette, (0, 0.3, 0.5, 0.2, 0.4, 0.1)), strict=False)
    planes = [view(lit(nuclei(seed)[0], light)) for seed, light in enumerate(lights)]
    learnt, is_stroma = Palette.learn(planes), (nuclei()[1] == 0)[planes[0].y, planes[0].x]
    stroma = [plane.under(learnt.estimate(plane)[0])[is_stroma].mean(axis=0) for plane in planes]
    assert np.ptp(stroma, axis=0).max() < 1


def test_faint_shading_is_left_alone_and_a_few_pixels_show_no_light(palette):
    assert not palette.estimate(view(nuclei(1)[0] * np.exp(0.02 * U)[..., None]))[0].shading.any()
    levels, y, x, *rest = view(nuclei(1)[0] * 0.6)
    assert palette.estimate(View(levels[:5], y[:5], x[:5], *rest))[0].exposure == 1


def test_a_slide_gets_gains_but_no_shading(palette, monkeypatch):
    picture = lit(nuclei(1)[0], 0.7 * np.exp(0.06 * U)[..., None])
    with open_image(picture, Reading()) as image:
        photograph = palette.estimate(views.view_of(image, 0))[0]
        monkeypatch.setattr(views, "SLIDE_PIXELS", SIDE**2 - 1)
        slide = palette.estimate(views.view_of(image, 0))[0]
    assert photograph.shading[0] > 0.03 and not slide.shading.any()
    assert slide.exposure == approx(0.7, abs=0.02)


def test_a_camera_frame_is_shaded_and_a_scan_is_not():
    assert views.is_shaded((6000, 8000)) and not views.is_shaded((20_000, 30_000))
    assert not views.is_shaded((2000, 3000), "region.SVS")


@both_trainers
@pytest.mark.parametrize("light", LIGHTS)
def test_the_area_holds_under_other_light(kind, light):
    picture, labels = nuclei(1, positive=10)
    found = colorseg.detect(brown_model(kind), lit(picture, LIGHTS[light]))
    assert dice(found.mask, labels == 1) > 0.98 and found.rows[0]["message"] is None
    assert found.rows[0]["exposure"] == approx(np.exp(np.log(LIGHTS[light]).mean()), rel=0.02)


@pytest.mark.parametrize("light", LIGHTS)
def test_distances_hold_under_other_light(light):
    picture = nuclei(1)[0]
    usual, other = (
        colorseg.transform(two_stain_model(), p) for p in (picture, lit(picture, LIGHTS[light]))
    )
    assert np.abs(other - usual).mean() < 0.02 * np.abs(usual).mean()


@both_trainers
@pytest.mark.parametrize("gains", [1, 0.55, (0.7, 0.62, 0.52)])
@pytest.mark.parametrize(
    "control", [nuclei(1, positive=0)[0], stain(0 * X, 0.08 + 0 * X)], ids=["nuclei", "stroma"]
)
def test_a_negative_control_stays_empty(kind, gains, control):
    assert row_of(brown_model(kind), lit(control, gains))["object_pixels"] == 0


@both_trainers
def test_a_field_full_of_stain_is_not_taken_for_a_dim_lamp(kind):
    assert row_of(brown_model(kind), stain(0.75 + 0 * X, 0.08 + 0 * X))["area_fraction"] > 0.99


@both_trainers
def test_a_dose_series_keeps_its_slope(kind):
    for seed, share in enumerate([0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 0.98]):
        truth = share * SIDE > X  # on one side, as shading would be
        row = row_of(brown_model(kind), lit(stain(0.75 * truth, 0.08 + 0 * X, seed), 0.85))
        assert row["area_fraction"] == approx(truth.mean(), abs=0.005)
        assert row["exposure"] == approx(0.85, rel=0.06)


def test_a_pale_section_on_yellowed_glass():
    def section(edge, seed):
        return stain(0 * X, 0.1 * (edge <= X), seed)

    model = colorseg.fit(section(80, 0), object=(100, 20, 20, 20), background=(10, 20, 20, 20))
    yellowed = lit(section(48, 1), (0.93, 0.9, 0.83))
    assert row_of(model, yellowed)["area_fraction"] == approx(0.7, abs=0.01)


def test_training_images_under_different_lights_make_one_model(tmp_path):
    for seed, gains in enumerate([1, 0.55, vignette(0.4) * (0.9, 0.8, 0.7)]):
        tifffile.imwrite(tmp_path / f"{seed}.tif", lit(nuclei(seed)[0], gains))
    model = colorseg.fit(tmp_path, object="13,13,6,6@1.tif")
    rows = [row_of(model, tmp_path / f"{seed}.tif") for seed in range(3)]
    assert [row["object_pixels"] for row in rows] == approx([BROWN_PIXELS] * 3, rel=ROUNDING)
    assert rows[1]["exposure"] / rows[0]["exposure"] == approx(0.55, rel=0.02)
    assert np.prod([row["exposure"] for row in rows]) == approx(1, abs=0.05)
    assert [row["message"] for row in rows] == [None] * 3


def test_starts_that_end_in_one_light_cost_no_classification(monkeypatch):
    model, plane = brown_model(), view(nuclei(1)[0])
    assert len(model.reference.palette.estimate(plane)) > 1
    monkeypatch.setattr(type(model), "margins", lambda *_: pytest.fail("it was classified"))
    assert correct_light(model, plane).warning is None


def test_fixed_light_corrects_nothing():
    picture, model = lit(nuclei(1)[0], 0.7), two_stain_model()
    dp = colorseg.transform(model, picture, light="fixed")[0]
    roots = 24 * np.sqrt(picture + 16.0)
    np.testing.assert_allclose(dp, model.boundary.distance(roots, 1), atol=0.01)
    row = row_of(model, picture, light="fixed")
    assert row["exposure"] == approx(0.7, rel=0.02) and "is not corrected" in row["message"]


def test_each_plane_has_its_own_light():
    stack = np.array([lit(nuclei(1)[0], gain) for gain in (1, 0.6, 0.8)])
    rows = colorseg.detect(brown_model(), stack).rows
    assert [row["exposure"] for row in rows] == approx([1, 0.6, 0.8], rel=0.02)
    assert [row["object_pixels"] for row in rows] == approx([BROWN_PIXELS] * 3, rel=ROUNDING)


@pytest.mark.filterwarnings("error")
def test_a_transparent_plane_has_the_usual_light():
    assert row_of(brown_model(), np.dstack([nuclei(1)[0], np.uint8(0 * X)]))["object_pixels"] == 0


def test_the_light_of_a_small_cut_out_is_found():
    picture = np.dstack([lit(nuclei(1)[0], 0.7), 255 * np.uint8(box(6, 6, 18, 18))])
    assert row_of(brown_model(), picture)["exposure"] == approx(0.7, rel=0.03)


@both_trainers
@pytest.mark.parametrize("layout", [{"tile": (32, 48)}, {"rowsperstrip": 7, "compression": "zlib"}])
def test_the_correction_does_not_depend_on_tiles_or_threads(tmp_path, monkeypatch, kind, layout):
    picture = covered(lit(nuclei(1)[0], LIGHTS["all"]), np.abs(X - Y) < 2, (20, 160, 60))
    model = two_stain_model() if kind == "fit" else brown_model(kind)

    def results(image, jobs):
        found = colorseg.detect(model, image, save=model.images, jobs=jobs)
        dp = colorseg.transform(model, image, jobs=jobs) if model.metrics else None
        return found.rows, found.classes, found.objects, found.images, dp

    whole = results(picture, 1)
    tifffile.imwrite(tmp_path / "a.tif", picture, **layout)
    use_blocks_of(monkeypatch, 1500)
    np.testing.assert_equal(results(tmp_path / "a.tif", 3), whole)


def test_a_result_does_not_depend_on_the_rest_of_the_batch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    colorseg.save_model(brown_model(), "m.json")
    for name, gains in zip("abc", (0.55, LIGHTS["all"], 1.05), strict=True):
        tifffile.imwrite(f"{name}.tif", lit(nuclei(1)[0], gains))
    run("detect -m m.json a.tif b.tif c.tif -o all --table all.csv")
    run("detect -m m.json b.tif -o one --table one.csv")
    together, alone = read_table("all.csv")[1], read_table("one.csv")[0]
    for column in ("object_pixels", "exposure", "mean_score", "drift", "status"):
        assert together[column] == alone[column]
    np.testing.assert_array_equal(*(tifffile.imread(f"{d}/b_mask.tif") for d in ("all", "one")))


@pytest.mark.parametrize("factor", [257, 16])
def test_the_light_of_deeper_files_is_corrected_too(factor):
    def deep(picture):
        return picture.astype(np.uint16) * np.uint16(factor)

    model = colorseg.fit(deep(nuclei()[0]), object=BROWN_BOX)
    row = row_of(model, deep(lit(nuclei(1)[0], LIGHTS["warm"])))
    assert row["object_pixels"] == approx(BROWN_PIXELS, rel=ROUNDING) and row["message"] is None


FOREIGN = {
    "padding": (X >= SIDE - 4, (0, 0, 0)),
    "scale bar": (box(90, 126, 50, 4), (0, 0, 0)),
    "pen": (box(0, 62, SIDE, 4), (30, 30, 35)),
    "green ink": (box(0, 62, SIDE, 4), (20, 130, 60)),
    "carbon": (discs([(32, 64), (96, 32), (64, 96)], 5), (35, 32, 30)),
}


@both_trainers
@pytest.mark.parametrize("name", FOREIGN)
def test_foreign_colours_are_neither_stain_nor_denominator(kind, name):
    where, colour = FOREIGN[name]
    row = row_of(brown_model(kind), covered(nuclei(1, positive=0)[0], where, colour))
    assert row["object_pixels"] == 0 and row["message"] is None
    assert row["left_out_fraction"] == approx(where.mean(), rel=0.15)
    assert row["measured_pixels"] == approx((~where).sum(), rel=0.002)


@both_trainers
def test_the_surround_of_a_round_field_is_not_measured(kind):
    field, (picture, labels) = disc(80, 80, 80), nuclei(1, positive=15)
    row = row_of(brown_model(kind), covered(picture, ~field, (5, 5, 5)))
    assert row["area_fraction"] == approx((labels == 1)[field].mean(), rel=ROUNDING)
    assert row["message"] is None


@both_trainers
@pytest.mark.parametrize("strength", [1.5, 2])
def test_more_of_the_stain_is_still_stain(kind, strength):
    row = row_of(brown_model(kind), nuclei(1, strength=strength)[0])
    assert row["objects"] == 6 and row["left_out_fraction"] == 0


def test_black_is_not_more_of_a_dark_stain():
    model = colorseg.fit(nuclei(strength=2)[0], object=BROWN_BOX)
    row = row_of(model, covered(nuclei(1, positive=0)[0], X >= SIDE - 8, (0, 0, 0)))
    assert row["object_pixels"] == 0 and row["left_out_fraction"] == approx(0.05)


def test_an_object_that_is_black_is_found():
    threads = np.abs(Y % 40 - 20) < 2
    picture = paint((200, 195, 150), (threads, (12, 12, 12)))
    model = colorseg.fit(picture, object=(60, 19, 8, 2))
    assert dice(colorseg.detect(model, lit(picture, 0.7)).mask, threads) > 0.99


@pytest.mark.parametrize("brightness", [0.9, 1.5, 2])
def test_a_dark_field_has_no_light_to_correct_and_brighter_cells_are_still_cells(brightness):
    def cells(count, brightness, seed):
        where = discs(CENTRES[:count], 8)
        return paint((4, 5, 4), (where, np.multiply((15, 110, 30), brightness)), seed=seed), where

    model = colorseg.fit(cells(8, 1, 0)[0], object=BROWN_BOX)
    picture, truth = cells(20, brightness, 1)
    found = colorseg.detect(model, picture)
    assert dice(found.mask, truth) > 0.98 and found.rows[0]["exposure"] is None
    empty = row_of(model, cells(0, 1, 2)[0])
    assert (empty["area_fraction"], empty["message"]) == (0, None)


def test_a_field_full_of_a_slightly_weaker_stain_stays_full():
    assert row_of(brown_model(), stain(0.6 + 0 * X, 0.08 + 0 * X))["area_fraction"] == 1
