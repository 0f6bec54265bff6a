"""The colour of bare glass, against which `--stain` measures optical density."""

from dataclasses import dataclass

import numpy as np

from colorseg.core.arrays import Array, Floats
from colorseg.core.light.field import Light
from colorseg.core.objects.runs import Runs, lengths, pixel_indices
from colorseg.measure.density import brightest_colour
from colorseg.models import Classifier
from colorseg.pipeline.stream import Plane

_SIDE = 64  # of the lattice of pixels in which glass is sought
_DIMMEST = 0.85  # of the training images' white, in every channel; a dimmer colour is no glass


@dataclass(frozen=True)
class White:
    corrected: Floats  # (3,): its levels with `light` undone
    light: Light
    warning: str | None = None

    @property
    def levels(self) -> Floats:
        """As stored, on average over the plane."""
        return np.asarray(self.corrected * np.exp(self.light.log_gains))

    def under(self, runs: Runs) -> Array:
        """The stored levels of the white behind each pixel of these runs, or behind all."""
        if not self.light.shading.any():
            return self.levels
        counts, columns = lengths(runs), np.arange(runs["stop"].max())
        across = (self.corrected / self.light.undo_across(columns)).astype(np.float32)
        white: Array = across.take(pixel_indices(runs["start"], counts), axis=0)
        white /= self.light.undo_down(runs["row"]).repeat(counts)[:, None]
        return white


def find_white(plane: Plane) -> White:
    """By `--white`, else the plane's brightest colour, also outside `--within`.

    In a field without glass that is a stain, and every density would be too low.
    """
    if given := plane.pipeline.recipe.white:
        return White(np.array(given), Light())
    light, expected = plane.model.light, _training_white(plane.model)
    pixels, x, y = plane.pipeline.image.sample(plane.index, side=_SIDE)
    colours = (pixels.levels() * light.undo_at(y, x))[pixels.valid_mask()]
    found = brightest_colour(colours) if len(colours) else np.zeros(3)
    if (found > _DIMMEST * expected).all():
        return White(found, light)
    warning = "no bare glass was seen, so the training images' white was used; --white sets it"
    return White(expected, light, warning)


def _training_white(model: Classifier) -> Floats:
    if model.reference is None or model.reference.palette is None:
        return np.full(3, model.scene.bright or 255)
    logs = model.reference.palette.means
    return np.asarray(np.exp(logs[logs.sum(axis=1).argmax()]) * model.reference.step)
