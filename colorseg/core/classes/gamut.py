"""The colours that the training images make familiar. Any other is foreign: pen, dust, padding."""

from dataclasses import dataclass

import numpy as np

from colorseg.core.arrays import Array, Floats, Mask
from colorseg.core.classes.colours import MOST_STAIN, ColourSample, restained, to_levels, to_roots
from colorseg.core.jit.kernel import Kernel

RADIUS = 42.0  # units of roots; a colour farther than this from every familiar one is foreign
DARKEST_STAIN = np.array(50.0)  # levels; more stain than this leaves no hue to know it by
_FACTORS = np.geomspace(1 / MOST_STAIN, MOST_STAIN, 11)  # on a colour's stain or its brightness


@dataclass(frozen=True, eq=False)
class Gamut:
    centres: Floats  # (n, 3), in roots

    @classmethod
    def around(cls, sample: ColourSample, is_dark_field: bool) -> Gamut:
        """The sample's colours, and the same with less or more stain.

        In a dark field they may be dimmer or brighter too. Elsewhere that is shadow or glare.
        """
        seen = _cover(sample.denoised, RADIUS / 3)
        stained = restained(seen, sample.white, _FACTORS[:, None, None])
        has_hue = stained.max(axis=-1) >= np.minimum(seen.max(axis=-1), to_roots(DARKEST_STAIN))
        glowing = to_roots(to_levels(seen) * _FACTORS[:, None, None])
        variants = seen, stained[has_hue], *(glowing if is_dark_field else ())
        return cls(_cover(np.vstack(variants), RADIUS / 2).round(1))

    def including(self, roots: Array) -> Gamut:
        new = roots[self.is_foreign(roots)]
        return (
            Gamut(np.vstack([self.centres, _cover(new, RADIUS / 2).round(1)])) if len(new) else self
        )

    def is_foreign(self, roots: Array) -> Mask:
        """Which of the colours (n, 3) are farther than RADIUS from every centre."""
        foreign = np.empty(len(roots), bool)
        _find_far(np.ascontiguousarray(roots, np.float32), self.centres, foreign)
        return foreign


@Kernel
def _find_far(colours: Array, centres: Floats, is_far: Mask) -> None:
    """Each search starts at the centre that held the colour before, and mostly ends there."""
    k = 0
    for i in range(len(colours)):
        is_far[i] = True
        for _ in range(len(centres)):
            r, g = colours[i, 0] - centres[k, 0], colours[i, 1] - centres[k, 1]
            b = colours[i, 2] - centres[k, 2]
            if r * r + g * g + b * b <= RADIUS * RADIUS:
                is_far[i] = False
                break
            k = k + 1 if k + 1 < len(centres) else 0


def _cover(points: Floats, radius: float) -> Floats:
    """Farthest-point sampling: some of the points, with every other within `radius` of one."""
    chosen, distances = [0], np.full(len(points), np.inf)
    while True:
        distances = np.minimum(distances, ((points - points[chosen[-1]]) ** 2) @ np.ones(3))
        if distances.max() <= radius**2:
            return points[chosen]
        chosen.append(int(distances.argmax()))
