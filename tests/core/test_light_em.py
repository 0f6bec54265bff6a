"""The fits of a palette and of a plane's light, against densities written out with SciPy."""

import numpy as np
import pytest
from pytest import approx
from scipy import optimize, stats

from colorseg.core.light import em as light_em
from colorseg.core.light.em import DEGREES, FOREIGN_DENSITY, SHARES_PULL
from colorseg.core.light.field import Light, View
from colorseg.core.light.palette import _PRIOR, EVIDENCE, Palette

COLOURS, PIXELS = 3, 300


class Problem:
    """Pixels of a random palette in other shares, under a random light, and a few outliers."""

    def __init__(self, seed):
        rng = np.random.default_rng(seed)
        roots = rng.normal(0, 0.04, (COLOURS, 3, 3))
        means, covariances = rng.uniform(3.5, 5.5, (COLOURS, 3)), roots @ roots.mT + np.eye(3) / 900
        self.palette = Palette(rng.dirichlet([5] * COLOURS), means, covariances)
        self.colours = [
            stats.multivariate_t(*own, df=DEGREES) for own in zip(means, covariances, strict=True)
        ]
        u, v = rng.uniform(-1, 1, (2, PIXELS))
        self.terms = np.array([u, v, u * u + v * v - 2 / 3])
        counts = rng.multinomial(PIXELS - 20, rng.dirichlet([5] * COLOURS))
        drawn = [t.rvs(n, random_state=rng) for t, n in zip(self.colours, counts, strict=True)]
        self.light = rng.normal(0, 0.06, 6)
        self.logs = np.vstack([*drawn, rng.uniform(3, 6, (20, 3))]) + self.shift(self.light)
        root = rng.normal(0, 60, (6, 6))
        self.prior = root @ root.T

    def shift(self, light):
        return light[:3] + (light[3:] @ self.terms)[:, None]

    def densities(self, light, shares):
        undone = self.logs - self.shift(light)
        return FOREIGN_DENSITY + shares @ [t.pdf(undone) for t in self.colours]

    def log_posterior(self, light, shares):
        """The shares have a Dirichlet prior, and a Lagrange term in place of their fixed sum."""
        of_shares = SHARES_PULL * self.palette.shares @ np.log(shares)
        of_shares -= (1 + SHARES_PULL) * shares.sum()
        of_light = -light @ self.prior @ light / 2
        return np.log(self.densities(light, shares)).sum() + of_light + PIXELS * of_shares

    def maximum(self):
        start = np.r_[self.light, np.log(self.palette.shares)]
        best = optimize.minimize(lambda p: -self.log_posterior(p[:6], np.exp(p[6:])), start).x
        return best[:6], np.exp(best[6:])

    @property
    def pixels(self):
        return np.vstack([self.logs.T, self.terms], dtype=np.float32)

    def fit(self, starts, steps):
        return light_em.fit(self.pixels, self.palette._components, self.prior, starts, steps)


@pytest.mark.parametrize("seed", range(5))
def test_em_ends_at_the_maximum_of_the_posterior(seed):
    problem = Problem(seed)
    best_light, best_shares = problem.maximum()
    assert np.abs(best_light - problem.light).max() > 0.005  # the prior counts
    starts = np.array([np.zeros(6), 2 * problem.light])
    for light, shares, densities in zip(*problem.fit(starts, 60), strict=True):
        assert light == approx(best_light, abs=1e-5)
        assert shares == approx(best_shares, abs=1e-4)
        assert densities == approx(problem.densities(light, shares), rel=1e-3)


def test_no_step_leaves_the_start_as_it_is():
    problem = Problem(0)
    (light,), (shares,), (densities,) = problem.fit(problem.light[None], 0)
    assert (light == problem.light).all() and (shares == problem.palette.shares).all()
    assert densities == approx(problem.densities(light, shares), rel=1e-3)


def test_the_likelihood_is_that_of_each_colours_best_component():
    problem = Problem(1)
    samples = problem.logs.reshape(2, -1, 3)
    expected = np.max([t.logpdf(samples) for t in problem.colours], axis=0).mean(axis=1)
    assert problem.palette.likelihood(np.exp(samples)) == approx(expected, abs=1e-3)


def test_lights_are_ranked_by_their_posterior():
    problem = Problem(0)
    problem.prior = _PRIOR * PIXELS / EVIDENCE
    starts = np.array([np.zeros(6), [-0.8] * 3 + [0] * 3])
    lights, shares, odds = problem.palette._fit(problem.pixels, starts, 20, EVIDENCE)
    for light, own, found in zip(lights, shares, odds, strict=True):
        plain = problem.log_posterior(light, own) + PIXELS * (1 + SHARES_PULL) * own.sum()
        assert found == approx(plain * EVIDENCE / PIXELS, abs=0.01)


def test_less_light_is_not_taken_for_more_of_the_darker_greys():
    """Under any light each pixel has a component close by: free shares fit, and EM creeps."""
    rng = np.random.default_rng(0)
    greys = stats.norm.ppf(np.linspace(0.04, 0.96, 12), 4.5, 0.2)
    covariances = np.tile(np.eye(3) * 0.02**2 + 0.08**2, (12, 1, 1))
    palette = Palette(np.full(12, 1 / 12), np.outer(greys, [1, 1, 1]), covariances)
    logs = rng.normal(4.5 - 0.15, 0.2, 1000) + rng.normal(0, 0.02, (3, 1000))
    pixels = np.vstack([logs, np.zeros((3, 1000))], dtype=np.float32)
    few, many = (palette._fit(pixels, np.zeros((1, 6)), n, 200)[0] for n in (18, 300))
    assert many[0, :3] == approx(-0.15, abs=0.02)
    assert few == approx(many, abs=0.02)


def test_a_palette_explains_its_colours_as_well_as_their_true_distribution():
    truth = stats.multivariate_t([4.5] * 3, 0.01 * np.eye(3) + 0.03, df=DEGREES)
    logs, zeros = truth.rvs(3000, random_state=0), np.zeros(3000, int)
    palette = Palette.of([View(np.exp(logs), zeros, zeros, (1, 1), False)], [Light()])
    parts = zip(palette.means, palette.covariances, strict=True)
    density = palette.shares @ [stats.multivariate_t(*part, df=DEGREES).pdf(logs) for part in parts]
    assert np.log(density).mean() == approx(truth.logpdf(logs).mean(), abs=0.04)
