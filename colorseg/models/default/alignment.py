"""Bring the training images under one light, and record what they look like there."""

from dataclasses import replace

import numpy as np

from colorseg.core.arrays import Array, FloatImage
from colorseg.core.classes.colours import SCENE_PIXELS, ColourSample
from colorseg.core.classes.gamut import Gamut
from colorseg.core.classes.patches import MARGIN, SIDE
from colorseg.core.light.field import CLIPPED, LIT, Light
from colorseg.core.light.palette import Palette
from colorseg.models.default.reference import Reference
from colorseg.sampling.sample import Sample


def undo_light_in_place(sample: Sample) -> Palette | None:
    """Undo each plane's light in the sample's squares and crops, and scale them to 8 bits."""
    sample.step = _step_with_headroom(sample)
    views = {key: v._replace(levels=v.levels / sample.step) for key, v in sample.views.items()}
    seen = [view for view in views.values() if len(view.levels)]
    is_lit = seen and np.quantile(np.vstack([v.levels for v in seen]).max(axis=1), 0.75) > LIT
    palette = Palette.learn(seen) if is_lit else None
    lights = {key: palette.estimate(view)[0] if palette else Light() for key, view in views.items()}

    def undo(colours: FloatImage, light: Light, rows: Array, columns: Array) -> None:
        colours *= light.undo_down(rows)[..., None, None] / np.float32(sample.step)
        colours *= light.undo_across(columns)[..., None, :, :]

    offsets = np.arange(-MARGIN, SIDE + MARGIN)
    for patches in (sample.scene, *sample.marked):
        keys = np.column_stack([patches.place["image"], patches.place["plane"]])
        starts = np.flatnonzero(np.diff(keys, axis=0, prepend=[[-1, -1]]).any(axis=1))
        for run in map(slice, starts, [*starts[1:], len(patches)], strict=False):
            rows, columns = (patches.place[side][run, None] + offsets for side in ("top", "left"))
            undo(patches.colours[run], lights[tuple(keys[run.start])], rows, columns)
    for image, plane, (top, left, bottom, right), pixels in sample.crops:
        undo(pixels.values, lights[image, plane], np.arange(top, bottom), np.arange(left, right))
    return palette


def _step_with_headroom(sample: Sample) -> float:
    """A file that states no range must not have its rare, bright objects clipped at 8 bits."""
    if sample.storage == "stated":
        return sample.step
    drawn = [(sample.scene, sample.scene.usable), *((p, p.marked) for p in sample.marked)]
    levels = [patches.points(where, 1 << 17)[0] for patches, where in drawn]
    peak = max(float(np.quantile(some.max(axis=1), 0.9999)) for some in levels if len(some))
    return sample.step * float(2 ** np.ceil(np.log2(max(peak / sample.step / 256, 1))))


def reference_of(sample: Sample, palette: Palette | None, colours: ColourSample) -> Reference:
    clipped = [(v.levels / sample.step).max(axis=1) for v in sample.views.values() if len(v.levels)]
    pixels = sample.scene.points(sample.scene.usable, SCENE_PIXELS)[0]
    return Reference(
        sample.step,
        palette,
        Gamut.around(colours, is_dark_field=palette is None),
        max((float((levels >= CLIPPED).mean()) for levels in clipped), default=0),
        sample.icc_profile or b"",
        round(palette.misfit(pixels), 3) if palette else 0.0,  # its last digits vary with BLAS
        sample.flat,
    )


def with_margins(reference: Reference, margins: Array, weights: Array) -> Reference:
    """Add how much of the training images is object, how clearly, and how much is borderline."""
    inside = margins.max(axis=0)
    borderline, area = (float(weights @ side) for side in (np.abs(inside) < 1, inside > 0))
    depth = float(weights @ inside.clip(0)) / (area or 1)
    return replace(reference, borderline=borderline, area=area, depth=depth)
