import click

from colorseg.cli import options
from colorseg.cli.output import SOME_FAILED, say, start_table
from colorseg.errors import FileError


@click.command("evaluate", epilog=options.ROI_HELP)
@click.argument("masks", nargs=-1, required=True, type=options.EITHER)
@options.roi("--truth", "The true masks, matched by stem.", required=True)
@options.limits
@click.option("--recursive", is_flag=True, help="Look in sub-folders too.")
def command(
    masks: tuple[str, ...],
    truth: str,
    within: tuple[str, ...],
    outside: tuple[str, ...],
    recursive: bool,
) -> None:
    """Score masks against true masks.

    Prints Dice, IoU, precision and recall as CSV: a row for each mask, then one for all their
    pixels pooled.

    \b
    Example:
      colorseg evaluate masks/ --truth labels/
    """
    from colorseg.io.formats.search import Search
    from colorseg.io.regions import Matcher, Roi, Within
    from colorseg.scoring import COUNTS, SCORES, evaluate, scores

    found = Search(recursive, masks=True).find(masks)
    if not found:
        raise FileError(masks[0], "no masks were found")
    truths = Matcher(Roi.parse(truth), found, masks=True)
    limit_for = Within.parse(within, outside).matcher(found, masks=True)
    print_row = start_table(("path", *SCORES, *COUNTS))
    pooled, failed = [0, 0, 0], False
    for item in found:
        path = item.path
        try:
            if (own := truths.roi_for(item)) is None:
                raise FileError(path, f"--truth has nothing for it: {truths.why_not}")
            limit = limit_for(item)
            row = evaluate(path, own, limit.inside, limit.outside)
            pooled = [total + row[name] for total, name in zip(pooled, COUNTS, strict=True)]
        except FileError as error:
            say(f"colorseg: failed: {error}")
            failed, row = True, {}
        print_row({"path": path, **row})
    print_row({"path": "pooled", **scores(*pooled)})
    click.get_current_context().exit(SOME_FAILED if failed else 0)
