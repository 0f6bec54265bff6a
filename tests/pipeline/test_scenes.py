"""Scenes of one file that differ in size and pixel size are measured as if each stood alone."""

import numpy as np
import pytest
import tifffile

import colorseg
from colorseg.io.outputs import tiff_writer
from tests.conftest import read_table, run


@pytest.fixture
def pictures(lab, cells):
    found = {"=small": cells[0][:50, :70], "wide": cells[0][:90], "tall": cells[0][:, :100]}
    with tifffile.TiffWriter("all.ome.tif") as tiff:
        for size, (name, picture) in enumerate(found.items(), start=1):
            tiff.write(picture, metadata={"Name": name, "PhysicalSizeX": size})
            tifffile.imwrite(f"{size}.ome.tif", picture, metadata={"PhysicalSizeX": size})
    return list(found.values())


@pytest.mark.parametrize("tiled", [False, True])
@pytest.mark.parametrize("options", ["", "--grid 2x2 --exclude-edges", "--within 20,10,45,35"])
def test_rows_and_outputs_are_those_of_single_files(
    pictures, monkeypatch, small_blocks, tiled, options
):
    if tiled:
        monkeypatch.setattr(tiff_writer, "CLASSIC_BYTES", 0)
    command = f"detect -m weights.json -o out --save snr --min-area 30um2 --preview {options}"
    run(f"{command} all.ome.tif --table all.csv")
    run(f"{command} 1.ome.tif 2.ome.tif 3.ome.tif --table each.csv")
    together, apart = read_table("all.csv"), read_table("each.csv")
    assert list(dict.fromkeys(row["scene"] for row in together)) == ["'=small", "wide", "tall"]
    unlike = dict.fromkeys(["path", "plane", "scene"])
    assert [row | unlike for row in together] == [row | unlike for row in apart]
    for ending in ("mask", "snr"):
        with tifffile.TiffFile(f"out/all.ome_{ending}.tif") as tiff:
            for size, page in enumerate(tiff.pages, start=1):
                alone = tifffile.imread(f"out/{size}.ome_{ending}.tif")
                np.testing.assert_array_equal(page.asarray(), alone)
                assert page.resolution[0] == pytest.approx(1e4 / size)


def test_arrays_are_padded_and_a_mask_of_scenes_is_an_roi(pictures, models):
    dp = colorseg.transform(models["plane"], "all.ome.tif")
    assert np.array_equal(dp[0, :50, :70], colorseg.transform(models["plane"], pictures[0]))
    assert dp.shape == (3, 120, 160) and np.isnan(dp[0, 50:]).all()
    run("detect -m model.json all.ome.tif -o out --table t.csv")
    rows = colorseg.detect(models["plane"], "all.ome.tif", within="out/all.ome_mask.tif").rows
    areas = [int(row["object_pixels"]) for row in read_table("t.csv")]
    assert [row["measured_pixels"] for row in rows] == areas
    assert colorseg.fit("all.ome.tif").method == "default"
