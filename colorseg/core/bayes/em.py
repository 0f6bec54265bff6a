"""Expectation maximisation: as published, and with one shared covariance."""

from dataclasses import dataclass

import numpy as np

from colorseg.core.arrays import Array, Floats
from colorseg.core.bayes.gaussian import Gaussian, Mixture, posterior


@dataclass(frozen=True)
class Outcome:
    """A mixture, and how the estimation ended."""

    mixture: Mixture
    iterations: int
    converged: bool


def free_em(x: Floats, floor: float, start: Mixture, limit: int = 1000) -> Outcome:
    """Equations 3 to 6 on colours x (n, 3), until no label changes or for `limit` steps."""
    packed, counts = np.unique(np.ascontiguousarray(x).view("V24"), return_counts=True)
    x = packed.view(np.float64).reshape(-1, 3)
    mixture, odds = start, start.log_odds(x)
    for iteration in range(1, limit + 1):
        mixture = Mixture.fit(x, floor, posterior(odds), counts)
        before, odds = odds, mixture.log_odds(x)
        if np.array_equal(before > 0, odds > 0):
            return Outcome(mixture, iteration, True)
    return Outcome(mixture, limit, False)


def shared_em(
    x: Floats, floor: float, starts: Array, limit: int, anchor: Floats | None = None
) -> list[Outcome]:
    """EM with one covariance for both classes, from each row of memberships in `starts` (k, n).

    The shared covariance is the total one less the scatter of the two means. So a step needs
    only the first moments, and all starts advance in one matrix product. An `anchor` is held as
    the object's mean. A start has converged when no membership moves by 0.001.
    """
    total = Gaussian.fit(x, floor)
    centred = np.ones((4, len(x)), np.float32)
    centred[:3] = (x - total.mean).T
    membership = starts.astype(np.float32)
    running = np.arange(len(starts))
    outcomes: dict[int, Outcome] = {}
    for iteration in range(1, limit + 1):
        moments = (membership @ centred.T).astype(np.float64) / len(x)
        first, share = moments[:, :3], np.clip(moments[:, 3:], 1e-6, 1 - 1e-6)
        inside, outside = first / share, -first / (1 - share)
        shared = _floored(
            total.covariance - np.einsum("ki,kj->kij", first, inside - outside), floor
        )
        if anchor is not None:
            inside = np.broadcast_to(anchor - total.mean, inside.shape)
        normal = np.linalg.solve(shared, (inside - outside)[..., None])[..., 0]
        offset = np.log(share / (1 - share)) - (normal * (inside + outside) / 2).sum(1)[:, None]
        updated = posterior(np.hstack([normal, offset]).astype(np.float32) @ centred)
        converged = np.abs(updated - membership).max(axis=1) < 1e-3
        for k in np.flatnonzero(converged | (iteration == limit)):
            mixture = Mixture(
                Gaussian(float(share[k, 0]), total.mean + inside[k], shared[k]),
                Gaussian(float(1 - share[k, 0]), total.mean + outside[k], shared[k]),
            )
            outcomes[running[k]] = Outcome(mixture, iteration, bool(converged[k]))
        running, membership = running[~converged], updated[~converged]
        if not len(running):
            break
    return [outcomes[k] for k in range(len(starts))]


def _floored(covariances: Floats, floor: float) -> Floats:
    """Undo the rounding that can take a difference of covariances under the floor."""
    values, axes = np.linalg.eigh(covariances)
    floored: Floats = (axes * np.maximum(values, floor)[:, None, :]) @ axes.mT
    return (floored + floored.mT) / 2
