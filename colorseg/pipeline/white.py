"""The colour of bare glass, against which `--stain` measures optical density."""

from dataclasses import dataclass

import numpy as np

from colorseg.core.arrays import Floats
from colorseg.core.runs import Runs
from colorseg.measure.density import brightest_colour
from colorseg.pipeline.stream import Plane

_SIDE = 64  # of the lattice of pixels in which glass is sought
_DIMMEST = 0.85  # of the training images' white, in every channel; a dimmer colour is no glass


@dataclass(frozen=True)
class White:
    levels: Floats  # (3,)
    warning: str | None = None

    def under(self, runs: Runs) -> Floats:
        """The white behind the pixels of these runs."""
        return self.levels


def find_white(plane: Plane) -> White:
    """By `--white`, else the plane's brightest colour, also outside `--within`.

    In a field without glass that is a stain, and every density would be too low.
    """
    if given := plane.pipeline.settings.white_levels:
        return White(np.array(given))
    pixels = plane.pipeline.image.sample(plane.index, side=_SIDE).pixels
    colours, expected = pixels.levels()[pixels.valid_mask()], plane.pipeline.model.scene.bright
    found = brightest_colour(colours) if len(colours) else np.zeros(3)
    if found.min() > _DIMMEST * expected:
        return White(found)
    warning = "no bare glass was seen, so the training images' white was used; --white sets it"
    return White(np.full(3, expected or 255), warning)
