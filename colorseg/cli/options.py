"""Options that several commands share, each declared once."""

import os
import sys
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import click

F = TypeVar("F", bound=Callable[..., Any])

ROI_HELP = """\b
An ROI is X,Y,WIDTH,HEIGHT, with @IMAGE for one input alone; a mask or label
image; an ImageJ .roi or RoiSet.zip; GeoJSON; labelme JSON; or a folder of
such files, named after their images. FILE:NAME or FOLDER:NAME picks a class
or a named shape; :2, :#ff0000 or :nonzero picks pixels of a label image."""

FILE, EITHER = click.Path(dir_okay=False), click.Path(readable=False)


def together(*decorators: Callable[[F], F]) -> Callable[[F], F]:
    def decorate(function: F) -> F:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


def _channels(text: str) -> tuple[int, ...]:
    numbers = tuple(map(int, text.split(",")))
    if len(numbers) != 3 or min(numbers) < 1:
        raise ValueError("three numbers are needed, counted from 1, such as 1,2,4")
    return numbers


def _figure(path: str) -> str:
    if not path.lower().endswith((".png", ".pdf", ".svg")):
        raise ValueError("the name must end in .png, .pdf or .svg")
    return path


def roi(name: str, help: str, *dest: str, **more: Any) -> Callable[[F], F]:
    return click.option(name, *dest, type=EITHER, metavar="ROI", help=help, **more)


limits = together(
    roi(
        "--within",
        "Use only these pixels; shares are of their area. Repeat it to add more.",
        multiple=True,
    ),
    roi(
        "--outside",
        "Leave these pixels out, such as folds or pen marks. Repeatable.",
        multiple=True,
    ),
)
images = together(
    click.argument("inputs", nargs=-1, required=True, type=EITHER, metavar="INPUT..."),
    click.option("-0", "--null", is_flag=True, help="Paths on standard input (-) end in NUL."),
    click.option("--recursive", is_flag=True, help="Look in sub-folders too."),
    click.option(
        "--include",
        multiple=True,
        metavar="GLOB",
        help="Take only names like this, such as '*.tif'. Repeatable.",
    ),
    click.option(
        "--exclude", multiple=True, metavar="GLOB", help="Pass over names like this. Repeatable."
    ),
    click.option(
        "--bit-depth",
        type=click.IntRange(1, 32),
        metavar="N",
        help="The range of files that do not state it: 12 for 0..4095, 8 for floats on 0..255.",
    ),
    click.option(
        "--channels",
        type=_channels,
        metavar="A,B,C",
        help="The channels to use as red, green and blue, counted from 1.",
    ),
    limits,
)
flat = click.option(
    "--flat",
    type=FILE,
    metavar="IMAGE",
    help="A picture of the empty field. Dividing by it removes uneven light and dust.",
)
light = click.option(
    "--light",
    type=click.Choice(["auto", "fixed"]),
    help="'auto', the default, corrects each image's exposure, colour cast and shading. "
    "'fixed' corrects nothing, and warns.",
)
jobs = click.option(
    "--jobs",
    type=click.IntRange(1),
    metavar="N",
    help="The cores to use. Results do not depend on it. Default: all that are allowed.",
)
overwrite = click.option(
    "--overwrite",
    is_flag=True,
    help="Replace results of other settings, and edited tables. Inputs are never replaced.",
)
method = click.option(
    "--method",
    type=click.Choice(["default", "published"]),
    default="default",
    help="'published' is the paper as printed.",
)
model_output = together(
    click.option("-o", "--output", required=True, type=FILE, help="The model to write, as JSON."),
    click.option("--plot", type=_figure, metavar="FILE", help="Draw the model: PNG, PDF or SVG."),
    overwrite,
)


def model(required: bool = True) -> Callable[[F], F]:
    return click.option(
        "-m", "--model", required=required, type=EITHER, metavar="FILE", help="The model."
    )


def paths(inputs: Sequence[str], null: bool) -> list[str]:
    """The inputs, with the paths on standard input in place of "-"."""
    piped = []
    if "-" in inputs:
        data = sys.stdin.buffer.read()
        if not null and b"\0" in data:
            raise click.UsageError("the paths on standard input end in NUL; add -0")
        piped = [
            os.fsdecode(line) for line in (data.split(b"\0") if null else data.splitlines()) if line
        ]
    return [path for given in inputs for path in (piped if given == "-" else [given])]


def find_images(options: dict[str, Any], avoid: str | None = None) -> list[Any]:
    """Take the options that choose images out of `options`, and return what they find."""
    from colorseg.io.formats.search import Search

    search = Search(options.pop("recursive"), options.pop("include"), options.pop("exclude"), avoid)
    return search.find(paths(options.pop("inputs"), options.pop("null")))
