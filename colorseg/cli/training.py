"""What the commands that write a model share."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import click

from colorseg.cli import files_read, options
from colorseg.cli.output import say
from colorseg.errors import ColorsegError, FileError, blame

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from colorseg.classifiers import Classifier, Model

_REFUSAL = "Marks that colorseg fit refused"  # the title in the figure's metadata
_LARGEST_FIGURE = 64 << 20


def training_images(given: dict[str, Any]) -> list[str]:
    first = given["inputs"][0]
    images = [found.path for found in options.find_images(given)]
    if not images:
        raise FileError(first, "no images were found")
    files_read.check_outputs(images)
    return images


def save(
    model: Model,
    path: str,
    plot: str | None,
    figure: Callable[[], Figure],
    overwrite: bool,
    inputs: Sequence[str],
) -> None:
    """Write the model and its figure, or neither."""
    from colorseg.io.model_file import to_bytes

    files = {path: to_bytes(model)}
    if plot:
        from colorseg.plots.figures import render

        files[plot] = render(figure(), plot)
    _write(files, overwrite, inputs)


def _write(files: Mapping[str, bytes], overwrite: bool, inputs: Sequence[str]) -> None:
    from colorseg.io.outputs import atomic

    replaces = {name: overwrite or _shows_refusal(name) for name in files}
    for name, data in files.items():
        if os.path.realpath(name) in map(os.path.realpath, inputs):
            raise FileError(name, "it is one of the inputs")
        atomic.check_writable(os.path.dirname(name) or ".")
        atomic.check_unchanged(name, data, replaces[name])
    for name, data in files.items():
        atomic.write_once(name, data, replaces[name])


def _shows_refusal(path: str) -> bool:
    """Such a figure belongs to no model, so the next try may replace it."""
    if not os.path.isfile(path) or os.path.getsize(path) > _LARGEST_FIGURE:
        return False
    with blame(path), open(path, "rb") as file:
        return _REFUSAL.encode() in file.read()


def save_figure_of_refusal(
    plot: str, figure: Callable[[], Figure], overwrite: bool, inputs: Sequence[str]
) -> None:
    """Show where refused marks lie. If that fails too, the refusal is the news."""
    from colorseg.plots.figures import render

    with suppress(ColorsegError):
        _write({plot: render(figure(), plot, _REFUSAL)}, overwrite, inputs)
        say(f"{plot} shows where the marks lie")


def say_quality(model: Classifier) -> None:
    report = model.training
    if "dice" in report:
        say(f"Dice against the labels: {report['dice']:.3f}")
    for name, share in report.get("marks_right", {}).items():
        say(f"Marked {name} pixels on the right side: {share:.0%}")
    if separation := report.get("separation"):
        say(f"Separation: {separation:.1f} standard deviations")
    if model.diameter:
        say(
            f"Objects are about {model.diameter:g} pixels across: smoothing {model.sigma:g}, "
            f"least area {model.min_area or 0:g} pixels"
        )
    for warning in report.get("warnings", []):
        say(f"colorseg: warning: {warning}")


def print_weights(weights: Mapping[str, float], training: Mapping[str, Any], kind: str) -> None:
    from colorseg.io.text import one_line

    width = max(len(name) for name in (kind, *weights))
    click.echo(f"{kind:{width}} {'weight':>8} {'mean':>10} {'spread':>10}")
    for i, (name, weight) in enumerate(weights.items()):
        mean, spread = training["mean"][i], training["covariance"][i][i] ** 0.5
        click.echo(f"{one_line(name):{width}} {weight:8.3f} {mean:10.3f} {spread:10.3f}")
