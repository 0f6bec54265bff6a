from typing import Any

import click

from colorseg.cli import batch, options


@click.command("transform", epilog=options.ROI_HELP)
@click.option(
    "--metric",
    multiple=True,
    default=["dp"],
    type=click.Choice(["dp", "da", "dl", "da-scaled"]),
    help="The distance to write. Repeatable. Default: dp.",
)
@batch.shared_options
def command(**keywords: Any) -> None:
    """Write each pixel's distance to the class boundary.

    Outputs are float TIFFs, DIR/<stem>_<metric>.tif, positive on the object's side. dp is the
    exact distance in colour levels, da the algebraic one, and dl that to the linear boundary.

    \b
    Example:
      colorseg transform -m model.json images/ -o features/ --metric dp --metric dl
    """
    batch.run_command("transform", **keywords)
