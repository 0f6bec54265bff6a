from typing import Any

import click

from colorseg.cli import options, training
from colorseg.cli.output import say


@click.command("train-weights", epilog=options.ROI_HELP)
@options.model_output
@options.roi(
    "--roi",
    "Some of the object, or a stretch of the edge. Repeatable.",
    multiple=True,
    required=True,
)
@click.option(
    "--feature",
    type=click.Choice(["color", "edge"]),
    default="color",
    help="Learn a colour, or the transition between two.",
)
@options.method
@options.images
@options.flat
@options.jobs
def command(
    output: str, plot: str | None, overwrite: bool, roi: tuple[str, ...], **given: Any
) -> None:
    """Learn weights over twelve colour planes from examples.

    \b
    Example:
      colorseg train-weights leaf.tif --roi 120,80,10,10 -o weights.json
    """
    from colorseg.core.markowitz.planes import NAMES
    from colorseg.train.weights import train_weights

    images = training.training_images(given)
    model = train_weights(images, list(roi), **given)
    weights = dict(zip(NAMES, model.weights.tolist(), strict=True))

    def figure() -> Any:
        from colorseg.plots.frontier import frontier_figure

        colour = "mean" if given["method"] == "published" else "mean, less the background's"
        return frontier_figure(
            model.training, weights, colour if given["feature"] == "color" else "gradient"
        )

    training.save(model, output, plot, figure, overwrite, images)
    training.print_weights(weights, model.training, "plane")
    pixels = model.training["pixels"]
    say(f"Fused value: {model.expected:.4g} ± {model.spread:.3g}, from {pixels} pixels")
    training.say_quality(model)
