"""Colour names as people use them of stains: DAB is brown, and GUS is blue."""

import colorsys
from typing import NamedTuple

import numpy as np

from colorseg.core.arrays import Array, Floats, Mask

LEAST_CHROMA = 12.0  # levels between the highest and the lowest channel of a colour that has a hue
_STRONG = 0.5  # of the best pixels' match with a name: pixels that match this well are its marks


class Hue(NamedTuple):
    centre: float  # degrees, as in HSV
    reach: float  # to either side


HUES = {
    "red": Hue(355, 35),
    "brown": Hue(25, 35),
    "orange": Hue(30, 25),
    "yellow": Hue(52, 25),
    "green": Hue(115, 60),
    "teal": Hue(180, 45),
    "blue": Hue(210, 60),
    "purple": Hue(275, 40),
    "magenta": Hue(305, 35),
    "pink": Hue(330, 40),
}
_ADAPTATION = 35.0  # degrees by which the surroundings may turn a hue
_OTHER_REACH = 40.0  # of a CSS name that is none of these


def pixels_named(name: str, css: Floats, levels: Array, usual: Floats) -> Mask:
    """Which of a scene's colours (n, 3) are good examples of a name. Perhaps none.

    A name with a hue means the most colourful pixels of about that hue, however dark or pale.
    The eye judges hue against the `usual` colour around it too: on a yellow leaf, green is blue.
    Black, grey and white mean the colourless pixels of about the lightness of their `css` value.
    """
    chroma = np.ptp(levels, axis=1)
    if name in HUES or np.ptp(css) >= 2 * LEAST_CHROMA:
        centre, reach = HUES.get(name) or Hue(360 * colorsys.rgb_to_hsv(*css)[0], _OTHER_REACH)
        turn = _turn(_hues(levels), centre)
        adapted = _turn(_hues(levels / np.maximum(usual, 1)), centre)
        turn = np.where(turn < reach + _ADAPTATION, np.minimum(turn, adapted), turn)
        match = chroma * (1 - (turn / reach) ** 2)
    else:
        is_colourless = chroma < 3 * LEAST_CHROMA
        match = is_colourless * (110 - np.abs(levels.mean(axis=1) - css.mean()))
    best = np.sort(match)[-min(max(len(match) // 200, 4), len(match))]
    named: Mask = (match >= _STRONG * best) & (best >= LEAST_CHROMA)
    return named


def name_of(levels: Floats) -> str:
    """A plain word for a colour, for messages.

    >>> name_of(np.array([24, 7, 13])), name_of(np.array([140, 90, 50]))
    ('black', 'brown')
    """
    if levels.max() < 3 * LEAST_CHROMA or np.ptp(levels) < max(LEAST_CHROMA, 0.09 * levels.max()):
        return "black" if levels.max() < 60 else "grey" if levels.max() < 200 else "white"
    hue = _hues(levels[None])[0]
    name = min(HUES, key=lambda name: _turn(hue, HUES[name].centre) / HUES[name].reach)
    if name in ("brown", "orange"):
        return "orange" if levels.max() > 200 and np.ptp(levels) > 100 else "brown"
    return name


def _hues(levels: Array) -> Floats:
    red, green, blue = levels.T
    return np.asarray(np.degrees(np.arctan2(np.sqrt(3) * (green - blue), 2 * red - green - blue)))


def _turn(hues: Array, centre: float) -> Array:
    return np.asarray(np.abs((hues - centre + 180) % 360 - 180))
