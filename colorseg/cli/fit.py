from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

import click

from colorseg.cli import options, training
from colorseg.cli.output import say, without_notes
from colorseg.cli.sections import Sectioned
from colorseg.errors import ColorsegError, UsageError

if TYPE_CHECKING:
    from colorseg.classifiers import ClassModel, MixtureModel


def _by_name(texts: tuple[str, ...], default: str | None = None) -> dict[str, list[str]]:
    """Group NAME=ROI by name. With a `default` name, a path may itself hold an equals sign."""
    rois: dict[str, list[str]] = {}
    for text in texts:
        name, equals, roi = text.partition("=")
        if default and (not equals or os.path.exists(text.rpartition(":")[0] or text)):
            name, roi = default, text
        elif not roi:
            raise UsageError(f"the class {name!r} has no marks; write {name}=ROI")
        rois.setdefault(name, []).append(roi)
    return rois


class _Fit(Sectioned):
    sections = (
        ("What to learn", "--class --object --background --marks --labels --object-color --method"),
        ("Results", "--output --plot --overwrite"),
        ("Which images", "--recursive --include --exclude --null --within --outside"),
        ("How to read them", "--flat --bit-depth --channels --jobs"),
    )


@click.command("fit", cls=_Fit, epilog=options.ROI_HELP)
@options.model_output
@click.option(
    "--class",
    "classes",
    multiple=True,
    metavar="NAME=ROI",
    help="Some pixels of a class. Repeat it for more marks and classes. "
    "'background' is no object; 'ignore' is left out of every number.",
)
@options.roi("--object", "The same as --class object=ROI.", multiple=True)
@options.roi("--background", "The same as --class background=ROI.", multiple=True)
@options.roi("--marks", "Annotations: mark every class that they name.", multiple=True)
@click.option(
    "--labels",
    multiple=True,
    metavar="[NAME=]ROI",
    help="All pixels of a class. What no label covers is background.",
)
@click.option(
    "--object-color",
    metavar="COLOR",
    help="The object's colour, in place of marks: a name such as brown, R,G,B or #rrggbb.",
)
@options.method
@options.images
@options.flat
@options.jobs
def command(
    output: str,
    plot: str | None,
    overwrite: bool,
    classes: tuple[str, ...],
    object: tuple[str, ...],
    background: tuple[str, ...],
    labels: tuple[str, ...],
    **given: Any,
) -> None:
    """Learn the colours of one or more classes from a few marks.

    With no marks and no colour, the object is the colour that stands out most, and the other
    colours are listed.

    \b
    Example:
      colorseg fit leaf.jpg --class lesion=310,220,8,8 --class leaf=90,200,20,20 -o model.json
    """
    from colorseg.train.fit import fit

    images = training.training_images(given)
    given |= {"classes": _by_name(classes), "labels": _by_name(labels, "object") or None}
    given |= {"object": list(object) or None, "background": list(background) or None}
    given["marks"] = list(given["marks"])

    def figure(model: ClassModel | MixtureModel | None) -> Any:
        from colorseg.plots.training import training_figure

        with without_notes():  # the figure reads the ROIs again
            return training_figure(model, images, given)

    try:
        model = fit(images, **given)
    except ColorsegError:
        if plot:
            training.save_figure_of_refusal(plot, lambda: figure(None), overwrite, images)
        raise
    training.save(model, output, plot, lambda: figure(model), overwrite, images)
    _describe(model)


def _describe(model: ClassModel | MixtureModel) -> None:
    from colorseg.classifiers import MixtureModel
    from colorseg.train.learning import spelled

    report, colours = model.training, [spelled(c) for c in model.typical_colours.tolist()]
    if isinstance(model, MixtureModel):
        say(f"Object: colour {colours[0]}, {report['object_share']:.1%} of the pixels")
        say(f"Background: colour {colours[1]}; boundary: {report['boundary']}")
        if not report["em"]["converged"]:
            steps = report["em"]["iterations"]
            say(f"EM was stopped after {steps} steps, with labels still changing")
    else:
        background, *others = zip(report["shares"].items(), colours, strict=True)
        for (name, share), colour in (*others, background):
            title = name.title() if name in ("object", "background", "ignore") else name
            say(f"{title}: colour {colour}, {share:.1%} of the pixels")
    training.say_quality(model)
    for other in report.get("colours", [])[1:]:
        option = f"--object-color {spelled(other['color'])}"
        say(f"Also {other['name']}, {other['share']:.1%} of the pixels: {option}")
