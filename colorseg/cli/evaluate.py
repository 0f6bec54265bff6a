import os
from pathlib import Path

import click

from colorseg.cli import options
from colorseg.cli.output import SOME_FAILED, say, start_table
from colorseg.errors import FileError


@click.command("evaluate", epilog=options.ROI_HELP)
@click.argument("masks", nargs=-1, required=True, type=options.EITHER)
@options.roi("--truth", "The true masks, matched by stem.", required=True)
@options.roi("--within", "Use only these pixels.")
@click.option("--recursive", is_flag=True, help="Look in sub-folders too.")
def command(masks: tuple[str, ...], truth: str, within: str | None, recursive: bool) -> None:
    """Score masks against true masks.

    Prints Dice, IoU, precision and recall as CSV: a row for each mask, then one for all their
    pixels pooled.

    \b
    Example:
      colorseg evaluate masks/ --truth labels/
    """
    from colorseg.io.formats.search import Search
    from colorseg.io.regions.roi import Roi
    from colorseg.scoring import COUNTS, SCORES, evaluate, scores

    def matching(roi: Roi, path: str, subfolder: str) -> Roi:
        image = os.fspath(Path(path).with_stem(Path(path).stem.removesuffix("_mask")))
        if not (match := roi.match(path, subfolder) or roi.match(image, subfolder)):
            raise FileError(path, f"{roi.name} has no file of that stem")
        return match

    rois = [Roi.parse(given) for given in (truth, within) if given is not None]
    found = Search(recursive, masks=True).find(masks)
    if not found:
        raise FileError(masks[0], "no masks were found")
    print_row = start_table(("path", *SCORES, *COUNTS))
    pooled, failed = [0, 0, 0], False
    for path, subfolder in found:
        try:
            row = evaluate(path, *(matching(roi, path, subfolder) for roi in rois))
            pooled = [total + row[name] for total, name in zip(pooled, COUNTS, strict=True)]
        except FileError as error:
            say(f"colorseg: failed: {error}")
            failed, row = True, {}
        print_row({"path": path, **row})
    print_row({"path": "pooled", **scores(*pooled)})
    click.get_current_context().exit(SOME_FAILED if failed else 0)
