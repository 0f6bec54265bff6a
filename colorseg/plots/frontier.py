"""The figure of `train-weights` and `fuse`: the efficient frontier, weights and correlations."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from colorseg.core.markowitz.portfolio import Portfolio
from colorseg.plots.figures import BACKGROUND, DIVERGING, OBJECT, literal


def frontier_figure(
    training: Mapping[str, Any], weights: Mapping[str, float], quantity: str
) -> Figure:
    names = list(map(literal, weights))
    chosen = np.array(list(weights.values()))
    portfolio = Portfolio(
        np.array(training["mean"]), np.array(training["covariance"]), np.array(training["noise"])
    )
    spreads = np.sqrt(np.diag(portfolio.covariance))
    figure = Figure((15, 5.2), layout="constrained")
    plane, bars, matrix = figure.subplots(1, 3, width_ratios=(1.3, 0.8, 1.2))

    curve = [(portfolio.spread(w), portfolio.expected(w)) for w in portfolio.frontier(60)]
    plane.plot(*zip(*curve, strict=True), color="0.2", label="frontier")
    plane.scatter(spreads, portfolio.mean, color=BACKGROUND, label="each alone", zorder=3)
    point = portfolio.spread(chosen), portfolio.expected(chosen)
    plane.scatter(
        *point, s=220, color=OBJECT, marker="*", edgecolors="black", label="chosen", zorder=4
    )
    for rank, k in enumerate(np.argsort(portfolio.mean)):  # neighbours go to opposite sides
        side = 1 if rank % 2 else -1
        align = "left" if side > 0 else "right"
        place = spreads[k], portfolio.mean[k]
        plane.annotate(names[k], place, (6 * side, -3), textcoords="offset points", ha=align)
    plane.set(title="Optimal frontier", xlabel="standard deviation", ylabel=quantity)
    shown = np.column_stack([np.append(spreads, point[0]), np.append(portfolio.mean, point[1])])
    room = 0.3 * np.ptp(shown, axis=0) + 1e-9  # the frontier's far end would crowd these
    low, high = shown.min(axis=0) - room / 2, shown.max(axis=0) + room
    plane.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]))
    plane.legend()

    colours = [OBJECT if weight > 0 else BACKGROUND for weight in chosen]
    bars.bar_label(bars.barh(names, chosen, color=colours), fmt="%.2f", padding=2)
    bars.axvline(0, color="0.2", linewidth=0.6)
    bars.set(title="Weights", xlim=(-1.4, 1.4))
    bars.invert_yaxis()

    correlation = portfolio.covariance / np.maximum(np.outer(spreads, spreads), 1e-30)
    matrix.imshow(correlation, cmap=DIVERGING, vmin=-1, vmax=1)
    for (row, column), value in np.ndenumerate(correlation):
        ink = "white" if abs(value) > 0.6 else "black"
        matrix.text(column, row, f"{value:.2f}", ha="center", va="center", color=ink, size=7)
    matrix.set_xticks(range(len(names)), names)
    matrix.set_yticks(range(len(names)), names)
    matrix.set_title("Correlations")
    return figure
