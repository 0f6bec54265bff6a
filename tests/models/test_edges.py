import json
from itertools import combinations, pairwise
from pathlib import Path

import imageio.v3 as iio
import numpy as np
import pytest
from scipy import ndimage

import colorseg
from benchmarks.experiments import STRIPE, fusion_errors, marked_shares, stripes
from tests.conftest import noisy, run

PAIRS = list(combinations(["red", "green", "blue", "yellow", "cyan", "purple"], 2))


@pytest.mark.parametrize("pair", PAIRS, ids="-".join)
def test_an_edge_model_marks_its_transition_alone_under_other_light(pair):
    shares = dict(zip(PAIRS, marked_shares(pair, PAIRS), strict=True))
    assert shares.pop(pair) >= 0.9 and max(shares.values()) <= 0.05


@pytest.mark.parametrize("angle", [0, 30, 45, 90, 180])
def test_an_edge_is_found_in_any_direction_and_only_there(angle):
    names = ["red", "yellow", "green", "blue"]
    model = colorseg.train_weights(stripes(names, 0), (60, 5, 40, 70), feature="edge")
    sides = np.repeat(np.arange(4), STRIPE)[None].repeat(80, axis=0)
    picture, sides = (
        ndimage.rotate(a, angle, order=0, mode="nearest") for a in (stripes(names, 1), sides)
    )
    edge = (sides == 1) & ndimage.binary_dilation(sides == 2)
    mask = colorseg.detect(model, picture).mask
    assert ndimage.binary_dilation(mask)[edge].mean() > 0.9
    assert not (mask & ~ndimage.binary_dilation(edge, iterations=3)).any()


def test_published_edge_weights_are_the_high_end_of_the_frontier():
    picture = stripes(["yellow", "purple"], 0)
    model = colorseg.train_weights(picture, (20, 5, 40, 70), feature="edge", method="published")
    assert sorted(model.weights) == [-1] * 5 + [0] + [1] * 6
    assert np.flatnonzero(colorseg.detect(model, picture).mask.all(axis=0)).tolist() == [39, 40]


def test_an_roi_without_an_edge_is_refused():
    with pytest.raises(colorseg.ColorsegError, match="edge"):
        colorseg.train_weights(stripes(["red", "blue"], 0), (5, 5, 20, 60), feature="edge")


def test_fused_detectors_beat_equal_weights_on_new_transitions():
    spreads = {name: errors.std() for name, errors in fusion_errors().items()}
    assert spreads["fused"] < 0.95 * spreads["equal weights"]
    assert spreads["fused"] < 1.02 * min(spreads.values())


def test_locate_edge_and_fuse_work_together(lab):
    Path("edges").mkdir()
    for x in range(20, 40):
        iio.imwrite(
            f"edges/{x}.png",
            noisy(np.where(np.arange(64)[None, :, None] < x, (200, 90, 40), 90), 9, x),
        )
    header, *lines = run("locate-edge edges").stdout.splitlines()
    assert header == "path,plane,row,threshold,gradient,morphology"
    Path("t.csv").write_text(
        "\n".join([header + ",true", *(f"{line},{line[6:8]}" for line in lines)])
    )
    assert "frontier" in run("fuse t.csv --truth true -o fusion.json").stdout
    for line in run("locate-edge edges -m fusion.json").stdout.splitlines()[1:]:
        assert [float(cell) for cell in line.split(",")[3:]] == pytest.approx(
            [int(line[6:8])] * 4, abs=1.1
        )
    iio.imwrite("edges/flat.png", noisy(np.full((3, 64, 3), 99)))
    assert "flat.png: row 1 crosses no transition" in run("locate-edge edges", code=3).stderr


@pytest.fixture
def estimates():
    rng = np.random.default_rng(0)
    truth = rng.uniform(10, 90, 400)
    return {
        "truth": truth,
        "a": truth + rng.normal(0.3, 1, 400),
        "b": truth + rng.normal(-0.6, 2, 400),
    }


def test_the_objectives_of_fuse(estimates):
    errors = np.array([estimates["a"], estimates["b"]]) - estimates["truth"]
    least = np.linalg.solve(np.cov(errors), np.ones(2))
    assert list(colorseg.fuse(estimates, "truth").weights.values()) == pytest.approx(
        least / least.sum()
    )
    unbiased = colorseg.fuse(estimates, "truth", objective="unbiased")
    assert (unbiased.combine(estimates) - estimates["truth"]).mean() == pytest.approx(0, abs=1e-9)


def as_csv(estimates):
    return "name,truth,a,b\n" + "".join(
        "x,{:.2f},{:.2f},{:.2f}\n".format(*row) for row in zip(*estimates.values(), strict=True)
    )


@pytest.mark.parametrize(
    "save",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: "sep=;\n" + text.replace(",", ";").replace(".", ","),
        lambda text: "Positions,,,\n\n" + text.replace("\n", "\n,,,\n", 5) + "\n\n",
        lambda text: text.replace(",", "\t"),
        lambda text: text.replace("\n", "\r"),
        lambda text: "Against the truth, in px\n" + text.replace(",", ";"),
        lambda text: text.replace(",", ";").replace(".", ",").replace("name", "name, in full"),
        lambda text: text.replace("name", '"name; in full"').replace("x,", '"two\nlines",'),
        lambda text: text.replace("x,", "a\u2028b\x0c,"),
        lambda text: text.replace(",", ", "),
        lambda text: text.replace("truth", "Truth") + "Total,20000,20100,19800\n",
    ],
)
def test_tables_as_spreadsheets_save_them(tmp_path, estimates, save):
    texts = as_csv(estimates), save(as_csv(estimates))
    for name, text in enumerate(texts):
        (tmp_path / f"{name}.csv").write_bytes(text.encode())
    clean, saved = (colorseg.fuse(tmp_path / f"{name}.csv", "truth").weights for name in range(2))
    assert saved == clean


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("t,a,b\n1,2,3\n1,oops,3\n", "line 3, column 'a': 'oops' is not a number"),
        ("t;a;b\n1;2,5;3\n1;1.234;3\n", "decimal or a thousands comma"),
        ("t,a,b\n1,2,5,3,1\n", "line 2 has more cells"),
        ("x,a,b\n1,2,3\n", "no column 't'"),
        ("x;y,t,a,b\n1,2,3,4\n", "mixes commas and semicolons"),
        ('t;a;b\n1;2,000;"3,500"\n', "decimal or a thousands comma"),
        ("t,a,b\n1,2,3\n", "too few"),
        ("t,a,a\n1,2,3\n", "same name"),
    ],
)
def test_bad_tables_are_named(lab, text, cause):
    Path("t.csv").write_text(text)
    said = run("fuse t.csv --truth t -o f.json", code=1).stderr
    assert "t.csv" in said and cause in said and not Path("f.json").exists()


def test_train_weights_prints_and_stores_its_results(lab):
    printed = run("train-weights in/a.tif --roi 70,15,10,8 -o w.json --method published").stdout
    model = json.loads(Path("w.json").read_text())
    assert [line.split()[0] for line in printed.splitlines()[1:]] == list(model["weights"])
    assert model["expected"] == pytest.approx(
        np.dot(list(model["weights"].values()), model["training"]["mean"])
    )
    assert all(a["expected"] < b["expected"] for a, b in pairwise(model["training"]["frontier"]))
