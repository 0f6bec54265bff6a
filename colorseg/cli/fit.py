from collections.abc import Sequence
from typing import Any

import click

from colorseg.cli import options, training
from colorseg.cli.output import say


def _colour(text: str) -> tuple[float, ...]:
    if text.count(",") == 2 and "(" not in text:
        levels = tuple(map(float, text.split(",")))
        if not all(0 <= level < 1e9 for level in levels):
            raise ValueError("levels cannot be negative")
        return levels
    from PIL import ImageColor

    return ImageColor.getrgb(text)[:3]


def _spelled(colour: Sequence[float]) -> str:
    """Exactly enough for --object-color to find the same class again."""
    return ",".join(f"{level:.0f}" if max(colour) > 64 else f"{level:.3f}" for level in colour)


@click.command("fit", epilog=options.ROI_HELP)
@options.model_output
@options.roi("--object", "Some of the object. Repeatable.", multiple=True)
@options.roi("--background", "Some of the background. Repeatable.", multiple=True)
@options.roi("--labels", "All of the object; the rest is background.")
@click.option("--object-color", type=_colour, metavar="COLOR", help="R,G,B, #rrggbb or a name.")
@options.method
@options.images
@options.jobs
def command(output: str, plot: str | None, overwrite: bool, **given: Any) -> None:
    """Learn two colour classes, object and background.

    With no ROI and no colour, the object is the smaller class of the clearest split.

    \b
    Example:
      colorseg fit leaf.tif --object 120,80,10,10 -o model.json --plot model.png
    """
    from colorseg.io.formats.image import Reading
    from colorseg.train.mixture import fit

    images = training.training_images(given)
    given |= {name: list(given[name]) or None for name in ("object", "background")}
    model = fit(images, **given)

    def figure() -> Any:
        from colorseg.plots.mixture import mixture_figure

        return mixture_figure(model, images[0], Reading(given["bit_depth"], given["channels"]))

    training.save(model, output, plot, figure, overwrite, images)
    report, classes = model.training, (model.mixture.object, model.mixture.background)
    inside, outside = (_spelled(c.mean.tolist()) for c in classes)
    say(f"Object: colour {inside}, {report['object_share']:.1%} of the pixels")
    say(f"Background: colour {outside}; boundary: {report['boundary']}")
    training.say_quality(report)
    if given["method"] == "published" and not report["em"]["converged"]:
        say(f"EM was stopped after {report['em']['iterations']} steps, with labels still changing")
    for other in report.get("other_splits", []):
        colour = _spelled(other["color"])
        say(f"Another object, {other['share']:.1%} of the pixels: --object-color {colour}")
