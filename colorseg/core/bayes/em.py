"""Expectation maximisation, as in the first paper."""

from dataclasses import dataclass

import numpy as np

from colorseg.core.arrays import Floats
from colorseg.core.bayes.gaussian import Mixture, posterior


@dataclass(frozen=True)
class EmResult:
    """A mixture, and how the estimation ended."""

    mixture: Mixture
    iterations: int
    converged: bool


def free_em(x: Floats, floor: float, start: Mixture, limit: int = 1000) -> EmResult:
    """Equations 3 to 6 on colours x (n, 3), until no label changes or for `limit` steps."""
    packed, counts = np.unique(np.ascontiguousarray(x).view("V24"), return_counts=True)
    x = packed.view(np.float64).reshape(-1, 3)
    mixture, odds = start, start.log_odds(x)
    for iteration in range(1, limit + 1):
        mixture = Mixture.fit(x, floor, posterior(odds), counts)
        before, odds = odds, mixture.log_odds(x)
        if np.array_equal(before > 0, odds > 0):
            return EmResult(mixture, iteration, True)
    return EmResult(mixture, limit, False)
