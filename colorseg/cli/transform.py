from typing import Any

import click

from colorseg.cli import batch, options
from colorseg.cli.sections import Sectioned


class _Transform(Sectioned):
    sections = (
        ("Model and results", "--model --output --metric --table --json --preview --pixel-size"),
        ("Light", "--light --flat"),
        *batch.SECTIONS,
    )


@click.command("transform", cls=_Transform, epilog=options.ROI_HELP)
@click.option(
    "--metric",
    multiple=True,
    default=["dp"],
    type=click.Choice(["dp", "da", "dl", "da-scaled"]),
    help="dp, the default, is the distance in colour levels. The others are the first paper's "
    "stand-ins for it: algebraic, to a flat boundary, and da fitted to dp. Repeatable.",
)
@batch.shared_options
def command(**keywords: Any) -> None:
    """Write how clearly each pixel belongs to a class.

    That is its colour's distance to the class boundary, positive inside the class. Outputs are
    float TIFFs: DIR/<stem>_dp.tif, or with several classes DIR/<stem>_<class>_dp.tif.

    \b
    Example:
      colorseg transform -m model.json images/ -o features/ --preview
    """
    batch.run_command("transform", **keywords)
