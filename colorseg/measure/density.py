"""`--stain`: optical density by colour deconvolution.

Ruifrok and Johnston (2001), Quantification of histochemical staining by color deconvolution.
Analytical and Quantitative Cytology and Histology 23, 291-299.
"""

import numpy as np

from colorseg.core.arrays import Array, FloatImage, Floats

# Each stain's absorbance of red, green and blue, as in `skimage.color.rgb_from_hed`.
STAINS = {"hematoxylin": (0.65, 0.70, 0.29), "eosin": (0.07, 0.99, 0.11), "dab": (0.27, 0.57, 0.78)}

_UNMIXING = dict(
    zip(STAINS, np.linalg.inv(list(STAINS.values())).T.astype(np.float32), strict=True)
)
_DARKEST = 1 / 512  # of the white: half a level of 8 bits, so that black has a finite density
_BRIGHTEST_SHARE = 0.01  # of the pixels; glass must cover about this much
_GLASS_TOLERANCE = 0.04  # pixels this much darker than the brightest are glass too, with noise


def optical_density(levels: FloatImage, white: Array, stain: str) -> FloatImage:
    """One stain's base-10 optical density in each pixel: max(0, −log10(levels / white) · M⁻¹).

    Args:
        levels: Colours (n, 3).
        white: The colour of bare glass: (3,), or (n, 3) where the light is uneven.
        stain: A key of `STAINS`, whose values are the rows of M.

    >>> brown = 250 * 10 ** (-0.5 * np.float32([STAINS["dab"]]))
    >>> optical_density(brown, np.full(3, 250), "dab").round(3)
    array([0.5], dtype=float32)
    """
    logs = np.log10(np.fmax(levels / white.astype(np.float32), np.float32(_DARKEST)))
    red, green, blue = _UNMIXING[stain]
    density: FloatImage = -(red * logs[:, 0] + green * logs[:, 1] + blue * logs[:, 2])
    return np.maximum(density, 0)


def brightest_colour(colours: FloatImage) -> Floats:
    """The mean of the brightest cluster of a sample (n, 3): the glass, if any is in view."""
    brightness = colours.sum(axis=1)
    top = np.quantile(brightness, 1 - _BRIGHTEST_SHARE, method="lower")
    near = np.abs(brightness - top) <= _GLASS_TOLERANCE * top
    return np.asarray(colours[near].mean(axis=0, dtype=float))
