"""Convert between ICC colour profiles, with Little CMS. An empty profile stands for sRGB."""

import functools

import numpy as np

from colorseg.core.arrays import Pixels
from colorseg.errors import ColorsegError

_COLOUR_SPACE = slice(16, 20)  # of a profile's header
_LOOK_UP_TABLE = b"A2B0"  # its tag, in the table of tags behind the header
_SAME_COLOURS = 1  # levels; profiles that differ by no more are the same


@functools.lru_cache(16)
def profiles_differ(source: bytes, target: bytes) -> bool:
    """Whether converting between two profiles changes colours.

    A file without a profile is sRGB beside a display's profile. Beside a scanner's, which is a
    look-up table, it is an export from that scanner: slide viewers drop the profile unapplied.
    """
    is_rgb = all(profile[_COLOUR_SPACE] in (b"", b"RGB ") for profile in (source, target))
    is_export = not (source and target) and _LOOK_UP_TABLE in (source + target)[:1024]
    if source == target or not is_rgb or is_export:
        return False
    grid = np.uint8(np.indices((6, 6, 6)).reshape(3, -1).T * 51)
    converted = convert(Pixels(np.ascontiguousarray(grid)), source, target).values
    return bool(np.abs(converted - grid.astype(int)).max() > _SAME_COLOURS)


def convert(pixels: Pixels, source: bytes, target: bytes) -> Pixels:
    import imagecodecs

    if not pixels.values.size:
        return pixels
    values, scale = pixels.values, pixels.scale
    if values.dtype != np.uint8 or scale != 1:
        levels = np.nan_to_num(pixels.levels()).clip(0, 255)
        values, scale = (levels * 257 + 0.5).astype(np.uint16), 1 / 257
    source, target = (profile or imagecodecs.cms_profile("srgb") for profile in (source, target))
    try:
        converted = imagecodecs.cms_transform(
            np.ascontiguousarray(values).reshape(1, -1, 3),
            source,
            target,
            colorspace="rgb",
            outcolorspace="rgb",
            intent=imagecodecs.CMS.INTENT.RELATIVE_COLORIMETRIC,
        )
    except imagecodecs.CmsError:
        raise ColorsegError("its colour profile, or the model's, is damaged") from None
    return Pixels(converted.reshape(values.shape), scale, pixels.valid)
