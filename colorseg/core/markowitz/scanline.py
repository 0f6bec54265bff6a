"""Three detectors of a transition along a line: section 4.2 of the second paper.

A position is the number of pixels before the transition: 50 lies between pixels 49 and 50.
"""

import numpy as np
from scipy import ndimage

from colorseg.core.arrays import Floats

_SIGMA = 1.5
_ELEMENT = 5  # about as wide as the gradient filter


def by_threshold(line: Floats) -> float:
    """Count the pixels on the first colour's side of the level half-way between the two."""
    first, last = _ends(line)
    return float(((line - (first + last) / 2) * (first - last) > 0).sum())


def by_gradient(line: Floats) -> float:
    return _middle_of_peak(np.abs(ndimage.gaussian_filter1d(line, _SIGMA, order=1)), _cut(line))


def by_morphology(line: Floats) -> float:
    return _middle_of_peak(ndimage.morphological_gradient(line, size=(_ELEMENT,)), _cut(line))


DETECTORS = {"threshold": by_threshold, "gradient": by_gradient, "morphology": by_morphology}


def contrast(line: Floats) -> float:
    """The step between the line's two sides, in standard deviations of its noise."""
    first, last = _ends(line)
    noise = 1.05 * np.median(np.abs(np.diff(line)))
    return float(abs(first - last) / max(noise, 1e-3 * np.abs(line).max(), 1e-12))


def _cut(line: Floats) -> int:
    """A rough position: the cut that explains most of the line's variance."""
    before = np.arange(1, len(line))
    sums = np.cumsum(line - line.mean())[:-1]
    return int(before[(sums**2 / (before * (len(line) - before))).argmax()])


def _ends(line: Floats) -> tuple[float, float]:
    first, last = np.split(line, [_cut(line)])
    return float(np.median(first)), float(np.median(last))


def _middle_of_peak(response: Floats, cut: int) -> float:
    """The mean position of the stretch in which the response is over half of its peak.

    The peak is sought near the rough position, as noise elsewhere can be higher.
    """
    first = max(cut - _ELEMENT, 0)
    peak = first + response[first : cut + _ELEMENT].argmax()
    stretches, _ = ndimage.label(
        response >= min((response[peak] + np.median(response)) / 2, response[peak])
    )
    return float(np.flatnonzero(stretches == stretches[peak]).mean() + 0.5)
