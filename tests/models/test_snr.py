from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from skimage.filters import threshold_isodata

import colorseg
from colorseg.core.markowitz.isodata import histogram, isodata
from colorseg.core.markowitz.planes import planes
from tests import oracles
from tests.conftest import noisy

FLOATS = ("fused", "snr", "chi2")


@given(arrays(np.uint16, (64, 3)), st.sampled_from([1 / 257, 1 / 4000]))
def test_planes_match_their_definitions_and_scikit_image(values, scale):
    np.testing.assert_allclose(planes(values * scale), oracles.planes(values * scale), atol=1e-3)


@pytest.mark.parametrize(("window", "sigma"), [(3, 1.5), (5, 2.0), (7, 0.6)])
@pytest.mark.parametrize("shape", [(90, 70), (5, 3), (1, 40)])
def test_streamed_snr_matches_equations_14_to_19(cells, models, small_blocks, window, sigma, shape):
    model, picture = models["published"], noisy(cells[0][: shape[0], : shape[1]], 12)
    found = colorseg.detect(model, picture, window=window, sigma=sigma, save=FLOATS, threshold=900)
    fused = oracles.planes(picture) @ model.weights
    snr = oracles.snr(fused, window, sigma)
    np.testing.assert_allclose(found.images["fused"], fused, atol=1e-3)
    np.testing.assert_allclose(found.images["snr"], snr, rtol=2e-3)
    chi2 = (found.images["snr"] - model.expected / model.spread) ** 2
    np.testing.assert_allclose(found.images["chi2"], chi2, rtol=1e-3, atol=1e-3)
    np.testing.assert_array_equal(found.mask, found.images["chi2"] < 900)


def test_snr_is_precise_for_the_papers_grass(models):
    """91.0 ± 0.3, where the mean of squares less the squared mean fails in float32."""
    red = np.random.default_rng(0).normal(91, 0.3, (40, 40))
    model = replace(models["published"], weights=np.eye(12)[0], spread=0.3)
    picture = np.dstack([red, red, red]).astype(np.float32)
    found = colorseg.detect(model, picture, bit_depth=8, save=["snr"]).images["snr"]
    np.testing.assert_allclose(found, oracles.snr(red, 3, 1.5), rtol=1e-3)


@pytest.mark.parametrize("kind", ["weights", "published", "edge"])
@pytest.mark.parametrize("level", [0, 128, 255])
def test_flat_black_and_saturated_areas_are_finite(models, kind, level):
    found = colorseg.detect(models[kind], np.full((40, 40, 3), level, np.uint8), save=FLOATS)
    assert all(np.isfinite(values).all() for values in found.images.values())


@pytest.mark.parametrize("method", ["default", "published"])
@pytest.mark.parametrize("level", [0, 255])
def test_an_roi_of_one_colour_gives_a_usable_model(cells, method, level):
    picture = cells[0].copy()
    picture[:30, :30] = level
    model = colorseg.train_weights(picture, (5, 5, 10, 10), method=method)
    found = colorseg.detect(model, picture, save=FLOATS)
    assert model.weights.sum() == pytest.approx(1)
    assert all(np.isfinite(values).all() for values in found.images.values())


def test_isodata_matches_scikit_image():
    rng = np.random.default_rng(0)
    values = np.append(rng.normal(-20, 9, 70_000), rng.normal(55, 20, 30_000)).astype(np.float32)
    assert isodata(histogram(values)) == pytest.approx(threshold_isodata(values, 4096), abs=0.1)
    assert isodata(histogram(np.ones(9, np.float32))) is None


def test_the_isodata_threshold_is_that_of_the_whole_image(cells, models, small_blocks):
    found = colorseg.detect(models["published"], cells[0], save=["chi2"])
    chi2, threshold = found.images["chi2"], found.rows[0]["threshold"]
    halfway = (chi2[chi2 < threshold].mean() + chi2[chi2 >= threshold].mean()) / 2
    assert threshold == pytest.approx(halfway, rel=0.01)
