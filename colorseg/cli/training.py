"""What the commands that write a model share."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import click

from colorseg.cli import files_read, options
from colorseg.cli.output import say
from colorseg.errors import FileError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from colorseg.classifiers import Model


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
    from colorseg.io.outputs import atomic

    files = {path: to_bytes(model)}
    if plot:
        from colorseg.plots.figures import render

        files[plot] = render(figure(), plot)
    for name, data in files.items():
        if os.path.realpath(name) in map(os.path.realpath, inputs):
            raise FileError(name, "it is one of the inputs")
        atomic.check_writable(os.path.dirname(name) or ".")
        atomic.check_unchanged(name, data, overwrite)
    for name, data in files.items():
        atomic.write_once(name, data, overwrite)


def say_quality(training: Mapping[str, Any]) -> None:
    if "dice" in training:
        say(f"Dice against the labels: {training['dice']:.3f}")
    for name in ("object", "background"):
        if (share := training.get(f"{name}_marks_right")) is not None:
            say(f"Marked {name} pixels on the right side: {share:.0%}")
    if separation := training.get("separation"):
        overlap = separation < 3 and training.get("boundary", "plane") == "plane"
        doubt = "; the classes overlap, so check the masks" if overlap else ""
        say(f"Separation: {separation:.1f} standard deviations{doubt}")


def print_weights(weights: Mapping[str, float], training: Mapping[str, Any], kind: str) -> None:
    from colorseg.io.text import one_line

    width = max(len(name) for name in (kind, *weights))
    click.echo(f"{kind:{width}} {'weight':>8} {'mean':>10} {'spread':>10}")
    for i, (name, weight) in enumerate(weights.items()):
        mean, spread = training["mean"][i], training["covariance"][i][i] ** 0.5
        click.echo(f"{one_line(name):{width}} {weight:8.3f} {mean:10.3f} {spread:10.3f}")
