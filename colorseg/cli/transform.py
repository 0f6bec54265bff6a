from typing import Any

import click

from colorseg.cli import batch, options
from colorseg.cli.command import Command


@click.command("transform", cls=Command)
@options.model("The model, from mark or fit.")
@click.option(
    "--metric",
    multiple=True,
    default=["dp"],
    type=click.Choice(["dp", "da", "dl", "da-scaled"]),
    help="dp, the default, is the distance in colour levels. The others approximate it, and differ "
    "only with a model from fit --method published: da is the algebraic distance, dl that to a "
    "flat boundary, and da-scaled is da fitted to dp. Repeatable.",
)
@batch.shared_options
def command(**keywords: Any) -> None:
    """Write how clearly each pixel belongs to a class.

    That is its colour's distance to the class boundary, positive inside the class.

    INPUT is an image, a folder, or - for paths on standard input. The result for a.jpg is a float
    TIFF: DIR/a_dp.tif, or with several classes DIR/a_<class>_dp.tif.

    \b
    Example:
      colorseg transform -m model.json images/ -o features/ --preview
    """
    batch.run_command("transform", **keywords)
