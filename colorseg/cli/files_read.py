"""Keep a training command from writing over a file that it reads."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import click

from colorseg.errors import FileError


def check_outputs(images: Sequence[str]) -> None:
    """Refuse an `--output` or `--plot` that is an image, an ROI, or the other of the two."""
    from colorseg.io.outputs.files_in_use import FilesInUse

    context = click.get_current_context()
    in_use = FilesInUse([*images, *_files_of_options(context, images)])
    for path in filter(None, map(context.params.get, ("output", "plot"))):
        in_use.add_written(path)


def _files_of_options(context: click.Context, images: Sequence[str]) -> Iterator[str]:
    """Of each option that takes an ROI, NAME=ROI or an IMAGE."""
    from colorseg.io.regions import Matcher, Roi
    from colorseg.train.sources import as_inputs

    for option in context.command.params:
        if not (option.metavar or "").endswith(("ROI", "IMAGE")):
            continue
        given = context.params[option.name or ""]
        for text in given if option.multiple else filter(None, [given]):
            for spelling in {text, text.partition("=")[2]}:
                with suppress(FileError):  # training reports a bad ROI
                    roi = Roi.parse(spelling)
                    yield from Matcher(roi, as_inputs(images)).files
