import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import colorseg
from colorseg.models import MixtureModel
from tests.conftest import MINIMAL_MODEL, noisy, read_table, run, use_blocks_of


@given(
    st.integers(0, 999), st.floats(0.1, 0.9), st.sampled_from([0, 0.8]), st.booleans(),
    st.sampled_from([0, 4, 30]), st.sampled_from([40, 300, 10**6]), st.booleans(),
)  # fmt: skip
def test_objects_equal_scipy_on_the_whole_mask(
    monkeypatch, models, seed, share, blur, fill, least, size, limited
):
    use_blocks_of(monkeypatch, size)
    rng = np.random.default_rng(seed)
    field = ndimage.gaussian_filter(rng.random((75, 90)), blur)
    mask = field < np.quantile(field, share)
    within = rng.random(mask.shape) < (0.9 if limited else 1)
    picture = noisy(np.where(mask[..., None], (70, 145, 135), (202, 198, 148)))
    model = MixtureModel.from_json(MINIMAL_MODEL)
    found = colorseg.detect(
        model, picture, fill_holes=fill, min_area=least, within=within, pixel_size=0.5
    )

    mask &= within
    mask = ndimage.binary_fill_holes(mask) & within if fill else mask
    labels, _ = ndimage.label(mask, np.ones((3, 3)))
    mask &= np.bincount(labels.ravel())[labels] >= least
    labels, count = ndimage.label(mask, np.ones((3, 3)))
    np.testing.assert_array_equal(found.mask, mask)
    (row,), table, numbers = found.rows, found.objects, np.arange(1, count + 1)
    assert (row["objects"], row["object_pixels"], row["area_um2"]) == (
        count,
        mask.sum(),
        mask.sum() / 4,
    )
    assert row["area_fraction"] == mask.sum() / within.sum()
    np.testing.assert_array_equal(table["area"], ndimage.sum_labels(mask, labels, numbers))
    if not count:
        assert row["mean_r"] is None
        return
    assert row["mean_g"] == pytest.approx(picture[mask, 1].mean(), abs=1e-3)
    assert row["mean_score"] == pytest.approx(
        colorseg.transform(model, picture)[mask].mean(), abs=2e-3
    )
    centroids = np.column_stack([table["centroid_y"], table["centroid_x"]])
    np.testing.assert_allclose(centroids, ndimage.center_of_mass(mask, labels, numbers), atol=1e-3)
    np.testing.assert_allclose(
        table["mean_b"], ndimage.mean(picture[..., 2], labels, numbers), atol=1e-3
    )
    boxes = [
        (x.start, y.start, x.stop - x.start, y.stop - y.start)
        for y, x in ndimage.find_objects(labels)
    ]
    assert list(zip(table["x"], table["y"], table["width"], table["height"], strict=True)) == boxes


def test_the_table_of_objects_includes_earlier_runs(lab, cells, models):
    run("detect -m model.json in/a.tif -o out")
    run("detect -m model.json in/b.tif -o out --objects first.csv")
    run("detect -m model.json in -o out --objects all.csv")
    rows = read_table("all.csv")
    assert [row for row in rows if row["path"] == "in/b.tif"] == read_table("first.csv")
    areas = colorseg.detect(models["plane"], cells[0]).objects["area"]
    assert [int(row["area"]) for row in rows if row["path"] == "in/a.tif"] == areas.tolist()
    assert {row["area_um2"] for row in rows} == {""}


def test_min_area_in_square_micrometres(cells, models):
    areas = np.sort(colorseg.detect(models["plane"], cells[0]).objects["area"])
    found = colorseg.detect(models["plane"], cells[0], min_area=f"{areas[1] * 4}um2", pixel_size=2)
    assert sorted(found.objects["area"]) == areas[1:].tolist()
    with pytest.raises(colorseg.ColorsegError, match="--pixel-size"):
        colorseg.detect(models["plane"], cells[0], min_area="5um2")


def test_percent_of_tissue_in_two_steps(lab):
    picture = np.full((200, 200, 3), (240, 240, 240))
    picture[40:160, 20:120] = 150, 150, 200
    picture[60:100, 40:100] = 140, 90, 50
    (lab / "slides").mkdir()
    tifffile.imwrite("slides/s.tif", noisy(picture))
    run("fit slides --background 150,20,30,30 -o tissue.json")
    run("detect -m tissue.json slides -o tissue --fill-holes")
    run("fit slides --within tissue --object 50,70,10,10 -o stain.json")
    run("detect -m stain.json slides --within tissue -o stain --table stain.csv")
    (row,) = read_table("stain.csv")
    assert row["status"] == "ok" and float(row["area_fraction"]) == pytest.approx(0.2, abs=0.003)
