"""`--stain`: optical density by colour deconvolution.

Ruifrok and Johnston (2001), Quantification of histochemical staining by color deconvolution.
Analytical and Quantitative Cytology and Histology 23, 291-299.
"""

import numpy as np

from colorseg.core.arrays import Array, FloatImage, Floats

# Each stain's absorbance of red, green and blue, as in `skimage.color.rgb_from_hed`.
STAINS = {"hematoxylin": (0.65, 0.70, 0.29), "eosin": (0.07, 0.99, 0.11), "dab": (0.27, 0.57, 0.78)}

_DARKEST = 1 / 512  # of the white: half a level of 8 bits, so that black has a finite density
_BRIGHTEST_SHARE = 0.01  # of the pixels; glass must cover about this much
GLASS_TOLERANCE = 0.04  # pixels this much darker than the brightest are glass too, with noise


def unmixing(stain: str, colours: Floats) -> FloatImage:
    """One stain's column of M⁻¹, where the rows of M are `colours`, in the order of `STAINS`."""
    return np.linalg.inv(colours)[:, list(STAINS).index(stain)].astype(np.float32)


def optical_density(levels: FloatImage, white: Array, weights: FloatImage) -> FloatImage:
    """One stain's base-10 optical density in each pixel: max(0, −log10(levels / white) · weights).

    Args:
        levels: Colours (n, 3).
        white: The colour of bare glass: (3,), or (n, 3) where the light is uneven.
        weights: From `unmixing`.

    >>> brown = 250 * 10 ** (-0.5 * np.float32([STAINS["dab"]]))
    >>> optical_density(brown, np.full(3, 250), unmixing("dab", [*STAINS.values()])).round(3)
    array([0.5], dtype=float32)
    """
    logs = np.log10(np.fmax(levels / white.astype(np.float32), np.float32(_DARKEST)))
    red, green, blue = weights
    density: FloatImage = -(red * logs[:, 0] + green * logs[:, 1] + blue * logs[:, 2])
    return np.maximum(density, 0)


def brightest_colour(colours: Array, shares: Floats | None = None) -> Floats:
    """The mean of the brightest cluster of colours (n, 3): the glass, if any is in view."""
    brightness, shares = colours.sum(axis=1), np.ones(len(colours)) if shares is None else shares
    top = np.quantile(brightness, 1 - _BRIGHTEST_SHARE, weights=shares, method="inverted_cdf")
    near = np.abs(brightness - top) <= GLASS_TOLERANCE * top
    return np.asarray(np.average(colours[near], axis=0, weights=shares[near]))
