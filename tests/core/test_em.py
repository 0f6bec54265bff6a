from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.mixture import GaussianMixture

from colorseg.core.bayes.em import free_em
from colorseg.core.bayes.gaussian import Mixture
from colorseg.core.classes import mixture as scene_mixture
from colorseg.core.classes.colours import COVARIANCE_FLOOR
from colorseg.core.classes.kmeans import nearest

FLOOR = 1 / 12
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def overlapping(seed):
    rng = np.random.default_rng(seed)
    clouds = [
        rng.normal(size=(n, 3)) @ rng.normal(0, 9, (3, 3)) + rng.uniform(90, 130, 3)
        for n in (300, 900)
    ]
    return np.vstack(clouds).round()


def sklearn_from(start, x, steps, kind):
    classes = start.object, start.background
    precisions = np.linalg.inv([c.covariance for c in classes])
    return GaussianMixture(
        2, covariance_type=kind, tol=0, reg_covar=FLOOR, max_iter=steps,
        weights_init=[c.prior for c in classes], means_init=[c.mean for c in classes],
        precisions_init=precisions if kind == "full" else precisions[0],
    ).fit(x)  # fmt: skip


@given(st.integers(0, 1000))
def test_published_em_agrees_with_scikit_learn(seed):
    x = overlapping(seed)
    start = Mixture.fit(x, FLOOR, x[:, 0] > np.median(x[:, 0]))
    outcome = free_em(x, FLOOR, start)
    theirs = sklearn_from(start, x, outcome.iterations, "full")
    assert outcome.converged
    for k, ours in enumerate((outcome.mixture.object, outcome.mixture.background)):
        np.testing.assert_allclose(ours.prior, theirs.weights_[k], rtol=1e-6)
        np.testing.assert_allclose(ours.mean, theirs.means_[k], rtol=1e-6)
        np.testing.assert_allclose(ours.covariance, theirs.covariances_[k], rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("seed", range(5))
def test_likelihood_never_falls_and_em_stops_when_the_labels_do(seed):
    x = overlapping(seed)
    start = Mixture.fit(x, FLOOR, x[:, 1] > np.median(x[:, 1]))
    steps = [
        start,
        *(
            free_em(x, FLOOR, start, n).mixture
            for n in range(1, free_em(x, FLOOR, start).iterations + 1)
        ),
    ]
    likelihoods = [
        np.logaddexp(m.object.log_joint(x), m.background.log_joint(x)).sum() for m in steps
    ]
    assert likelihoods == sorted(likelihoods)
    changes = [((a.log_odds(x) > 0) != (b.log_odds(x) > 0)).any() for a, b in pairwise(steps)]
    assert all(changes[:-1]) and not changes[-1]


@pytest.mark.parametrize("seed", range(5))
def test_em_without_anchors_agrees_with_scikit_learn(seed):
    x = overlapping(seed)
    starts = x[[0, 400, 800]]
    clusters = [x[nearest(x, starts) == k] for k in range(3)]
    scatter = sum(np.cov(c.T, ddof=0) * len(c) for c in clusters) / len(x)
    theirs = GaussianMixture(
        3, covariance_type="tied", tol=0, reg_covar=COVARIANCE_FLOOR,
        max_iter=scene_mixture.EM_STEPS - 1, weights_init=[len(c) / len(x) for c in clusters],
        means_init=[c.mean(axis=0) for c in clusters],
        precisions_init=np.linalg.inv(scatter + COVARIANCE_FLOOR * np.eye(3)),
    ).fit(x)  # fmt: skip
    ours = scene_mixture.anchored_em(x, np.ones(len(x)), starts[:0], starts)
    np.testing.assert_allclose(ours.means, theirs.means_, atol=0.01)
    np.testing.assert_allclose(ours.covariance, theirs.covariances_, atol=0.05)
