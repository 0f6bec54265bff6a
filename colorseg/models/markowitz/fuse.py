"""`fuse`: Markowitz weights over estimates of one quantity."""

import logging
import os
import re
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from colorseg.core.markowitz.portfolio import Portfolio
from colorseg.errors import ColorsegError, UsageError, blame
from colorseg.io.csv_columns import read_columns
from colorseg.models import FusionModel
from colorseg.models.markowitz.train import statistics

# Columns that number or place the rows, or hold an earlier fusion.
_NO_ESTIMATES = {"path", "plane", "row", "fused", "id", "index"}
# Also as in "1 200 px", so that such a column is refused, and not passed over as text.
_LIKE_A_NUMBER = re.compile(r"[+−(-]?[\d.,'\s]*\d([eE][+-]?\d+)?\)?(\s+\w+|\s*%)?")

log = logging.getLogger(__name__)


def fuse(
    table: str | os.PathLike[str] | Mapping[str, ArrayLike],
    truth: str,
    *,
    objective: str = "min-variance",
    columns: Sequence[str] = (),
) -> FusionModel:
    """Learn Markowitz weights w over several estimates of one quantity.

    w minimises wᵀΣw, with Σwᵢ = 1 and each wᵢ in [−1, 1], where Σ is the covariance of the
    estimates' errors: equations 5 to 7 of the second paper.

    Args:
        table: A CSV file, or the values of each column by name.
        truth: The column of the true values.
        objective: "min-variance", or "unbiased" for the least variance with no mean error.
        columns: Those of the estimates. Default: all others that hold numbers.

    >>> table = {"true": [0, 0, 0, 0], "fine": [1, -1, 1, -1], "rough": [2, 2, -2, -2]}
    >>> round(fuse(table, "true").weights["fine"], 3)
    0.8
    """
    if objective not in ("min-variance", "unbiased"):
        raise UsageError("the objective is 'min-variance' or 'unbiased'")
    name = "table" if isinstance(table, Mapping) else os.fspath(table)
    with blame(name):
        data = table if isinstance(table, Mapping) else _read(name, truth, columns)
        names = [c for c in columns or data if c != truth]
        if missing := {truth, *names} - data.keys():
            raise ColorsegError(f"it has no column {min(missing)!r}")
        if len(names) < 2:
            raise ColorsegError("at least two columns of estimates are needed")
        errors = np.array([data[c] for c in names], float) - np.array(data[truth], float)
        complete = np.isfinite(errors).all(axis=0)
        if complete.sum() <= len(names):
            raise ColorsegError(
                f"{complete.sum()} complete rows are too few for {len(names)} weights"
            )
    if not complete.all():
        log.warning("%s: passed over %d rows with an empty cell", name, (~complete).sum())
    portfolio = Portfolio(errors[:, complete].mean(axis=1), np.cov(errors[:, complete]))
    weights = portfolio.least_variance() if objective == "min-variance" else portfolio.at(0)
    bias = portfolio.expected(weights)
    if objective == "unbiased" and abs(bias) > 1e-6 * np.abs(portfolio.mean).max():
        log.warning("%s: no weights in [-1, 1] remove the bias; the least is %.3g", name, bias)
    report = {
        "objective": objective,
        "rows": int(complete.sum()),
        "expected": bias,
        "spread": portfolio.spread(weights),
        **statistics(portfolio, names),
    }
    return FusionModel(dict(zip(names, weights.tolist(), strict=True)), report)


def _read(path: str, truth: str, chosen: Sequence[str]) -> dict[str, list[float]]:
    def is_wanted(name: str, cells: list[str]) -> bool:
        if chosen or name == truth:
            return name in (truth, *chosen)
        return any(map(_LIKE_A_NUMBER.fullmatch, cells)) and name.lower() not in _NO_ESTIMATES

    return read_columns(path, truth, is_wanted)
