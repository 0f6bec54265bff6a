from typing import Any

import click

from colorseg.cli import batch, options


def _threshold(text: str) -> float | str:
    return text if text == "isodata" else float(text)


@click.command("detect", epilog=options.ROI_HELP)
@click.option(
    "--threshold",
    type=_threshold,
    metavar="VALUE|isodata",
    help="Of dp for a model of fit, else of chi-squared. Default: the model's.",
)
@click.option("--sigma", type=float, help="Of the smoothing, in pixels. Default: the model's.")
@click.option("--window", type=int, help="Of the published local deviation. Default: 3.")
@click.option(
    "--save",
    multiple=True,
    type=click.Choice(["labels", "outlines", "snr", "chi2", "fused"]),
    help="Also write this float image. Repeatable.",
)
@click.option("--min-area", metavar="AREA", help="Drop smaller objects: pixels, or such as 20um2.")
@click.option("--max-area", metavar="AREA", help="Drop larger objects.")
@click.option("--exclude-edges", is_flag=True, help="Drop objects that touch the image's border.")
@click.option("--split", is_flag=True, help="Count objects that touch one by one.")
@click.option("--diameter", metavar="LENGTH", help="Of a typical object, for --split.")
@click.option(
    "--measure", multiple=True, type=click.Choice(["shape", "length"]), help="More columns."
)
@click.option(
    "--stain",
    type=click.Choice(["dab", "hematoxylin", "eosin"]),
    help="Measure its optical density.",
)
@click.option("--white", metavar="R,G,B", help="The colour of bare glass, for --stain.")
@click.option("--bins", metavar="A,B,C", help="The least densities of weak, moderate and strong.")
@options.roi("--regions", "Write rows for each shape or label value.")
@click.option("--grid", metavar="ROWSxCOLUMNS", help="Write rows for each well: A1, A2, ...")
@click.option("--fill-holes", is_flag=True, help="Add what an object encloses to it.")
@click.option("--objects", type=options.FILE, help="Write a CSV row for each object.")
@click.option("--report", type=options.FILE, help="Write an HTML page for the batch, and previews.")
@batch.shared_options
def command(**keywords: Any) -> None:
    """Write masks, and measure the object.

    The model is from `fit` or `train-weights`. Masks are DIR/<stem>_mask.tif. Repeating the
    command does only what is new or changed.

    \b
    Example:
      colorseg detect -m model.json images/ -o masks/ --table areas.csv
    """
    batch.run_command("detect", **keywords)
