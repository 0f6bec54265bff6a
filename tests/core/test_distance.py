import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import curve_fit
from scipy.stats import ortho_group

import colorseg
from colorseg.core.arrays import Pixels
from colorseg.core.bayes.distance import algebraic, perpendicular
from colorseg.core.bayes.gaussian import Gaussian, Mixture
from colorseg.core.bayes.quadric import Quadric
from tests import oracles

CENTRE = np.array([100.0, 120, 140])
seeds = st.integers(0, 2**32 - 1)


def random_mixture(rng):
    def gaussian(prior):
        axes = ortho_group.rvs(3, random_state=rng)
        covariance = axes @ np.diag(10 ** rng.uniform(0, 3, 3)) @ axes.T
        return Gaussian(prior, rng.uniform(20, 235, 3), covariance)

    return Mixture(gaussian(0.3), gaussian(0.7))


def centred(curvature, constant):
    """Σ λᵢ (pᵢ − centreᵢ)² + constant"""
    curvature = np.array(curvature, float)
    return Quadric(np.eye(3), curvature, -curvature * CENTRE, constant + curvature @ CENTRE**2)


def both_depths(colours):
    return Pixels(colours.astype(np.uint8)), Pixels((colours * 257).astype(np.uint16), 1 / 257)


@pytest.fixture(scope="module")
def offsets():
    """From the centre: in general position, on symmetry planes and axes, and none at all."""
    rng = np.random.default_rng(0)
    return rng.integers(-100, 101, (4000, 3)) * (rng.random((4000, 3)) < 0.6)


@given(seeds)
def test_dp_matches_the_companion_matrix(seed):
    rng = np.random.default_rng(seed)
    mixture, colours = random_mixture(rng), rng.integers(0, 256, (40, 3))
    form = oracles.boundary(mixture)
    exact = [oracles.companion_distance(colour, *form) for colour in colours]
    exact *= np.sign(oracles.algebraic(colours, *form))
    for pixels in both_depths(colours):
        np.testing.assert_allclose(
            perpendicular(pixels, Quadric.between(mixture)), exact, atol=0.01
        )


@given(seeds)
def test_da_and_dl_match_their_equations(seed):
    rng = np.random.default_rng(seed)
    mixture, colours = random_mixture(rng), rng.integers(0, 256, (50, 3))
    pooled = 0.3 * mixture.object.covariance + 0.7 * mixture.background.covariance
    linear = Mixture(
        *(Gaussian(c.prior, c.mean, pooled) for c in (mixture.object, mixture.background))
    )
    for ours, theirs in ((mixture, mixture), (mixture.pooled(), linear)):
        found = algebraic(both_depths(colours)[1], Quadric.between(ours))
        exact = oracles.algebraic(colours, *oracles.boundary(theirs))
        np.testing.assert_allclose(found, exact, rtol=1e-6, atol=1e-4)


@given(seeds)
def test_dp_changes_no_faster_than_the_colour(seed):
    rng = np.random.default_rng(seed)
    colours = rng.uniform(0, 255, (2000, 3))
    moved = colours + rng.normal(0, 1, colours.shape)
    quadric = Quadric.between(random_mixture(rng))
    change = perpendicular(Pixels.of(colours), quadric) - perpendicular(Pixels.of(moved), quadric)
    assert (np.abs(change) <= np.linalg.norm(colours - moved, axis=1) + 0.02).all()


def revolved(offsets, profile):
    """The distance to a surface of revolution about the blue axis, by search on its profile."""
    points = np.stack([np.hypot(*offsets[:, :2].T), np.abs(offsets[:, 2])], axis=1)
    return np.array([np.linalg.norm(profile - point, axis=1).min() for point in points])


U = np.linspace(0, 1, 60_001)[:, None]
SURFACES = {
    "ellipsoid": (
        [-1 / 900, -1 / 900, -1 / 3600],
        1,
        np.hstack([30 * np.cos(2 * U), 60 * np.sin(2 * U)]),
    ),
    "one-sheet hyperboloid": (
        [-1 / 400, -1 / 400, 1 / 900],
        1,
        np.hstack([20 * np.cosh(3 * U), 30 * np.sinh(3 * U)]),
    ),
    "two-sheet hyperboloid": (
        [-1 / 400, -1 / 400, 1 / 900],
        -1,
        np.hstack([20 * np.sinh(3 * U), 30 * np.cosh(3 * U)]),
    ),
    "cylinder": ([-1, -1, 0], 25**2, np.hstack([25 + 0 * U, 120 * U])),
    "cone": ([-1, -1, 1], 0, np.hstack([150 * U, 150 * U])),
    "pair of planes": ([0, 0, 1], -(40**2), np.hstack([150 * U, 40 + 0 * U])),
}


@pytest.mark.parametrize("shape", SURFACES)
def test_dp_on_symmetry_planes_and_at_the_centre(shape, offsets):
    curvature, constant, profile = SURFACES[shape]
    quadric, offsets = centred(curvature, constant), offsets[:250]
    assert quadric.shape() == shape and not offsets.any(axis=1).all()
    exact = revolved(offsets, profile) * np.sign(offsets**2 @ curvature + constant)
    for pixels in both_depths(CENTRE + offsets):
        np.testing.assert_allclose(perpendicular(pixels, quadric), exact, atol=0.01)


@pytest.mark.parametrize("radius", [0.05, 3, 80])
def test_dp_of_a_sphere(radius, offsets):
    found = perpendicular(both_depths(CENTRE + offsets)[0], centred([-1, -1, -1], radius**2))
    np.testing.assert_allclose(found, radius - np.linalg.norm(offsets, axis=1), atol=0.01)


@pytest.mark.parametrize("bend", [0, 1e-15, 1e-12, 1e-9])
def test_dp_of_a_nearly_flat_boundary(bend, offsets):
    normal = np.array([0.6, 0, -0.8])
    quadric = Quadric(np.eye(3), bend * np.array([-1.0, 0.5, 2]), normal / 2, 30.0)
    found = perpendicular(both_depths(CENTRE + offsets)[1], quadric)
    np.testing.assert_allclose(found, (CENTRE + offsets) @ normal + 30, atol=0.01)


def test_da_scaled_is_the_least_squares_fit_to_dp(cells, models):
    dp, da, scaled = (
        colorseg.transform(models["curved"], cells[0], m).ravel() for m in ("dp", "da", "da-scaled")
    )
    factor, exponent = models["curved"].power
    np.testing.assert_allclose(scaled, np.sign(da) * factor * np.abs(da) ** exponent, rtol=1e-4)
    (c, gamma), _ = curve_fit(lambda x, c, gamma: c * x**gamma, np.abs(da), np.abs(dp))
    least = np.sqrt(np.mean((c * np.abs(da) ** gamma - np.abs(dp)) ** 2))
    assert np.sqrt(np.mean((scaled - dp) ** 2)) < 1.05 * least
