"""The figure of `fit --plot`: where the marks lie, the classes, and the colours to choose from."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Rectangle

from colorseg.classifiers import ClassModel, MixtureModel
from colorseg.core.arrays import Array
from colorseg.core.classes.scene_colours import scene_colours
from colorseg.core.palette import CLASS_COLOURS
from colorseg.io.formats.image import Image, Reading, open_image
from colorseg.io.outputs.base import Feature
from colorseg.io.outputs.thumbnails import FeatureThumbnail, Lattice
from colorseg.io.regions import Within
from colorseg.pipeline.settings import Settings
from colorseg.pipeline.stream import Pipeline, transform_image
from colorseg.plots import preview
from colorseg.plots.figures import DIVERGING
from colorseg.plots.mixture import mixture_figure
from colorseg.tiles import chunks
from colorseg.train.classes import Classes
from colorseg.train.learning import SCENE_PIXELS, listed_colour, spelled
from colorseg.train.reference import even_out
from colorseg.train.sample import Training
from colorseg.train.sources import Source, find_sources
from colorseg.workers import threads

_MOST_IMAGES, _MOST_OUTLINES = 3, 500
_SPECIAL_COLOURS = {"background": (1.0, 1.0, 1.0), "ignore": (0.5, 0.5, 0.5)}


def training_figure(
    model: ClassModel | MixtureModel | None, images: Sequence[str], given: Mapping[str, Any]
) -> Figure:
    """A row for each of the first marked images. `given` has the keywords of `fit`.

    The model is None if `fit` refused the marks.
    """
    settings = Settings(given["bit_depth"], given["channels"], flat=given["flat"])
    if isinstance(model, MixtureModel):
        return mixture_figure(model, images[0], settings.reading)
    marked = [*given["classes"].items(), *((n, given[n]) for n in ("object", "background"))]
    classes = Classes.parse(images, marked, given["marks"], given["labels"])
    within = Within.parse(given["within"], given["outside"])
    sources = find_sources(images, list(classes.rois.values()), within, False)[:_MOST_IMAGES]
    colours = _SPECIAL_COLOURS | dict(zip(classes.objects, CLASS_COLOURS / 255, strict=False))

    figure = Figure((15 if model else 8, 1.6 + 4.4 * len(sources)), layout="constrained")
    top, bottom = figure.subfigures(2, height_ratios=(4.4 * len(sources), 1.6), squeeze=False).flat
    rows = top.subplots(len(sources), 3 if model else 1, squeeze=False)
    for source, row in zip(sources, rows, strict=True):
        with open_image(source.image, settings.reading) as image:
            picture = _thumbnail(image)
            for axes in row:
                axes.set(xlim=(0, image.frame.right), ylim=(image.frame.bottom, 0))
            _show(row[0], image, picture)
            _outline_marks(row[0], image, source, [colours[name] for name in classes.rois])
            if model:
                _show_classes(row[1], row[2], image, picture, model, settings)
    patches = [Patch(facecolor=colours[name], edgecolor="black") for name in classes.names]
    top.legend(patches, [_literal(n) for n in classes.names], loc="outside lower center", ncols=8)
    _list_colours(bottom.subplots(), images, within, settings.reading)
    return figure


def _thumbnail(image: Image) -> Array:
    lattice = Lattice.for_preview(image, np.float32, 3)
    for window in chunks(image.frame, image.grain):
        source, target = lattice.places(window)
        lattice.values[target] = image.read(image.planes // 2, window)[source].levels()
    levels = np.nan_to_num(lattice.values)
    white = 255 if image.storage == "stated" else np.quantile(levels, 0.999) or 1
    return np.asarray(np.clip(levels / white, 0, 1))


def _show(axes: Any, image: Image, picture: Array, **style: Any) -> Any:
    return axes.imshow(picture, extent=(0, image.frame.right, image.frame.bottom, 0), **style)


def _outline_marks(axes: Any, image: Image, source: Source, colours: Sequence[Any]) -> None:
    """A frame around each box or shape, wide enough to be seen."""
    axes.set(title=_literal(image.name.rpartition("/")[2]), xlabel="x (pixels)", ylabel="y")
    pad = max(image.frame.shape) / 200
    for rois, colour in zip(source.rois, colours, strict=True):
        for roi in rois:
            with roi.over(image) as region:
                frames = [part.frame for part in region.parts()[:_MOST_OUTLINES]]
            for top, left, bottom, right in frames:
                box = (left - pad, top - pad), right - left + 2 * pad, bottom - top + 2 * pad
                axes.add_patch(Rectangle(*box, fill=False, edgecolor="black", linewidth=3))
                axes.add_patch(Rectangle(*box, fill=False, edgecolor=colour, linewidth=1.5))


def _show_classes(
    tinted: Any, distance: Any, image: Image, picture: Array, model: ClassModel, settings: Settings
) -> None:
    outputs = [FeatureThumbnail(image, Feature("dp", k)) for k in range(len(model.classes))]
    with threads() as workers:
        transform_image(
            Pipeline(settings.prepared(image, model), model, settings, outputs, workers)
        )
    dp = np.nan_to_num([output.lattice.values for output in outputs], nan=-1)
    tint = (CLASS_COLOURS / 255)[dp.argmax(axis=0)]
    grey = picture.mean(axis=-1, keepdims=True)
    _show(tinted, image, np.where(dp.max(axis=0)[..., None] > 0, 0.7 * tint + 0.3 * grey, grey))
    tinted.set(title="Classes, before smoothing")
    end = preview.limit(model, "dp")
    shown = _show(distance, image, dp[0], cmap=DIVERGING, vmin=-end, vmax=end)
    distance.set(title=f"dp of {_literal(model.classes[0])}")
    distance.figure.colorbar(shown, ax=distance, shrink=0.7, label="levels")


def _list_colours(axes: Any, images: Sequence[str], within: Within, reading: Reading) -> None:
    sample = Training(images, within, reading, "default").draw([], "marks")
    even_out(sample)
    found = scene_colours(sample.scene.sample(sample.scene.usable, SCENE_PIXELS))
    axes.set(title="Colours of the scene, for --object-color", xlim=(0, 10), ylim=(-1, 1))
    axes.set_axis_off()
    for i, colour in enumerate(found):
        listed = listed_colour(colour, sample.step)
        axes.add_patch(Rectangle((i + 0.1, 0), 0.8, 1, color=np.clip(colour.levels / 255, 0, 1)))
        text = f"{i + 1}. {listed['name']}, {colour.share:.1%}\n{spelled(listed['color'])}"
        axes.text(i + 0.5, -0.1, text, ha="center", va="top", fontsize=8)


def _literal(text: str) -> str:
    """Matplotlib would take dollar signs for mathematics."""
    return text.encode(errors="replace").decode().replace("$", r"\$")
