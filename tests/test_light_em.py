"""The kernel that fits a plane's light, against its log posterior written out with SciPy."""

import numpy as np
import pytest
from pytest import approx
from scipy import optimize, stats

from colorseg.core import light_em
from colorseg.core.light_em import DEGREES, FOREIGN_DENSITY, SHARES_PULL
from colorseg.core.light_fit import Palette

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

    def fit(self, starts, steps):
        pixels = np.vstack([self.logs.T, self.terms], dtype=np.float32)
        components, shares = self.palette._components, self.palette.shares
        return light_em.fit(pixels, components, self.prior, starts, shares, steps)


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
