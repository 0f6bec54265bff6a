import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linprog, minimize

from colorseg.core.markowitz.portfolio import Portfolio
from tests import oracles

# Stokman and Gevers, Tables 6 and 7: edge, morphology, threshold (%); error, deviation (pixels).
FRONTIER = [
    (5, 17, 78, -0.22, 0.60), (17, 11, 72, -0.19, 0.61), (29, 5, 66, -0.16, 0.66),
    (40, 0, 60, -0.12, 0.73), (52, -6, 54, -0.09, 0.82), (64, -11, 47, -0.06, 0.91),
    (76, -17, 41, -0.03, 1.03), (87, -22, 35, 0.00, 1.15), (99, -28, 29, 0.03, 1.27),
    (100, -100, 100, 0.07, 1.67),
]  # fmt: skip


def test_tables_6_and_7_follow_from_tables_4_and_5():
    deviations = np.array([1.29, 1.22, 0.65])
    correlations = np.array([[1, 0.33, 0.28], [0.33, 1, 0.13], [0.28, 0.13, 1]])
    portfolio = Portfolio(
        np.array([0.03, -0.27, -0.23]), correlations * np.outer(deviations, deviations)
    )
    for weights, row in zip(portfolio.frontier(10), FRONTIER, strict=True):
        assert np.abs(np.round(100 * weights) - row[:3]).max() <= 1
        found = np.round([100 * portfolio.expected(weights), 100 * portfolio.spread(weights)])
        assert np.abs(found - np.round(100 * np.array(row[3:]))).max() <= 1


@given(
    st.floats(1, 200), st.floats(1, 200), st.floats(0.5, 20), st.floats(0.5, 20), st.floats(-0.9, 0)
)
def test_equation_12_for_two_planes(d, e, sd, se, correlation):
    cov = correlation * sd * se
    expected = (d * se**2 - e * cov) / (d * se**2 + e * sd**2 - (d + e) * cov)
    weights = Portfolio(np.array([d, e]), np.array([[sd**2, cov], [cov, se**2]])).best_ratio()
    np.testing.assert_allclose(weights, [expected, 1 - expected], atol=1e-6)


@given(st.integers(0, 10_000))
def test_no_general_solver_does_better_on_the_singular_planes(seed):
    rng = np.random.default_rng(seed)
    colours = rng.normal(size=(300, 3)) @ rng.normal(0, 8, (3, 3)) + rng.uniform(40, 215, 3)
    values = oracles.planes(colours.clip(0, 255).round())
    portfolio = Portfolio(values.mean(axis=0), np.cov(values.T), 1 / 12)
    risk, mean = portfolio.covariance + np.eye(12) / 12, portfolio.mean

    def check(weights, cost, *equations):
        assert weights.sum() == pytest.approx(1) and np.abs(weights).max() <= 1 + 1e-6
        constraints = [{"type": "eq", "fun": f} for f in (lambda w: w.sum() - 1, *equations)]
        other = minimize(cost, weights, bounds=[(-1, 1)] * 12, constraints=constraints, tol=1e-12)
        assert cost(weights) <= other.fun + 1e-4 * abs(other.fun)

    check(portfolio.least_variance(), lambda w: w @ risk @ w)
    check(portfolio.best_ratio(), lambda w: -w @ mean / np.sqrt(w @ risk @ w))
    highest = -linprog(-mean, A_eq=np.ones((1, 12)), b_eq=[1], bounds=(-1, 1)).fun
    assert portfolio.expected(portfolio.highest_response()) == pytest.approx(highest)
    for target in highest * np.array([0.3, 0.999]):
        assert portfolio.expected(portfolio.at(target)) == pytest.approx(target)
        check(portfolio.at(target), lambda w: w @ risk @ w, lambda w, t=target: w @ mean - t)
