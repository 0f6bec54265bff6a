from typing import Any

import click

from colorseg.cli import options
from colorseg.cli.output import SOME_FAILED, say, start_table
from colorseg.errors import FileError, blame


@click.command("locate-edge", epilog=options.ROI_HELP)
@options.model(required=False)
@click.option(
    "--row", type=click.IntRange(0), metavar="Y", help="The scan line. Default: the middle."
)
@options.images
def command(model: str | None, **given: Any) -> None:
    """Print where a horizontal line crosses a transition.

    The CSV table has a column for each of three detectors, and with a model from `fuse`, one for
    their fusion. A position is the number of pixels to the left of the transition.

    \b
    Example:
      colorseg locate-edge edges/ -m fusion.json > positions.csv
    """
    from colorseg.core.markowitz.scanline import DETECTORS
    from colorseg.io.model_file import load_model
    from colorseg.io.regions import Within
    from colorseg.locating import check_model, locate_edge

    fusion = load_model(model) if model else None
    with blame(model):
        check_model(fusion)
    print_row = start_table(("path", "plane", "row", *DETECTORS, *(["fused"] if model else [])))
    failed = False
    images = options.find_images(given)
    limit_for = Within.parse(given.pop("within"), given.pop("outside")).matcher(images)
    for found in images:
        try:
            own = limit_for(found)
            rows = locate_edge(found.path, fusion, within=own.inside, outside=own.outside, **given)
        except FileError as error:
            say(f"colorseg: failed: {error}")
            failed, rows = True, [{}]
        for row in rows:
            print_row({"path": found.path, **row})
    click.get_current_context().exit(SOME_FAILED if failed else 0)
