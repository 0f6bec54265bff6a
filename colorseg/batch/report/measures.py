"""The numbers that the report plots: one for each image, from its rows of the table."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from colorseg.core.arrays import Floats
from colorseg.measure.table import Row


def _number(row: Row, column: str) -> float:
    value = row.get(column)
    return value if isinstance(value, int | float) else math.nan


def _total(rows: Sequence[Row], column: str) -> float:
    known = [value for row in rows if math.isfinite(value := _number(row, column))]
    return sum(known) if known else math.nan


def _mean(rows: Sequence[Row], column: str, weights: Iterable[float]) -> float:
    pairs = zip((_number(row, column) for row in rows), weights, strict=True)
    known = [(value, weight) for value, weight in pairs if math.isfinite(value * weight)]
    return sum(v * w for v, w in known) / (sum(w for _, w in known) or math.nan)


Pool = Callable[[Sequence[Row], Sequence[Row]], float]  # of the rows of one class, and of all


def _mean_by(column: str, weight: str) -> Pool:
    return lambda rows, _: _mean(rows, column, (_number(row, weight) for row in rows))


def _share_of(column: str) -> Pool:
    return lambda rows, all_rows: _total(rows, column) / (_total(all_rows, column) or math.nan)


def _left_out(rows: Sequence[Row], _: Sequence[Row]) -> float:
    """Each row's fraction is of its measured and its left-out pixels together."""
    kept = (1 - _number(row, "left_out_fraction") or math.nan for row in rows)
    pixels = (_number(row, "measured_pixels") / k for row, k in zip(rows, kept, strict=True))
    return _mean(rows, "left_out_fraction", pixels)


@dataclass(frozen=True)
class Measure:
    """One number for an image, pooled over its planes and regions. NaN where it is unknown."""

    title: str
    format: str
    pool: Pool
    by_class: bool = True
    scale: Callable[[Floats], Floats] = np.sqrt  # on which the batch is about symmetric


def measures(classes: int, split: bool) -> list[Measure]:
    """With `split`, the H-score is of objects, and else of pixels."""
    shares = [
        Measure("Share of area", "{:.1%}", _share_of("object_pixels")),
        Measure("Share of count", "{:.1%}", _share_of("objects")),
    ]
    return [
        Measure("Area", "{:.2%}", _mean_by("area_fraction", "measured_pixels")),
        Measure("Objects", "{:,.0f}", lambda rows, _: _total(rows, "objects")),
        *(shares if classes > 1 else []),
        Measure("H-score", "{:.0f}", _mean_by("h_score", "objects" if split else "object_pixels")),
        Measure("Light", "×{:.2f}", _mean_by("exposure", "measured_pixels"), False, np.log),
        Measure("Left out", "{:.1%}", _left_out, by_class=False),
    ]
