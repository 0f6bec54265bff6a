"""YCbCr in a TIFF, where no codec converts it (TIFF 6.0, section 21)."""

import math

import numpy as np
from tifffile import TiffPage

from colorseg.core.arrays import Array
from colorseg.errors import ColorsegError


def expand_chroma(data: bytes, width: int, across: int, down: int) -> Array:
    """Subsampled data as (h, w, 3). Each unit is `down` × `across` luma samples, a Cb and a Cr."""
    size, columns = across * down + 2, math.ceil(width / across)
    raw = np.frombuffer(data, np.uint8)
    units = raw[: len(raw) // (size * columns) * size * columns].reshape(-1, columns, size)
    out = np.empty((len(units), down, columns, across, 3), np.uint8)
    out[..., 0] = units[..., :-2].reshape(-1, columns, down, across).swapaxes(1, 2)
    out[..., 1:] = units[:, None, :, None, -2:]
    return out.reshape(len(units) * down, -1, 3)


def to_rgb(samples: Array, page: TiffPage) -> Array:
    if samples.dtype != np.uint8 or samples.shape[-1] != 3:
        raise ColorsegError("YCbCr is supported with three 8-bit samples only")
    red, green, blue = _rationals(page, "YCbCrCoefficients", (0.299, 0.587, 0.114))
    limits = _rationals(page, "ReferenceBlackWhite", (0, 255, 128, 255, 128, 255))
    black, white = limits.reshape(3, 2).T
    from_cb, from_cr = 2 - 2 * blue, 2 - 2 * red
    matrix = [
        [1, 1, 1],
        [0, -from_cb * blue / green, from_cb],
        [from_cr, -from_cr * red / green, 0],
    ]
    mix = (np.array([255, 127, 127]) / (white - black))[:, None] * matrix
    rgb = samples.astype(np.float32) @ mix.astype(np.float32)
    rgb += (0.5 - black @ mix).astype(np.float32)
    return np.asarray(np.clip(rgb, 0, 255, out=rgb), np.uint8)


def _rationals(page: TiffPage, tag: str, default: tuple[float, ...]) -> Array:
    value = np.array(page.tags.valueof(tag, default), float)
    return value if len(value) == len(default) else value[::2] / value[1::2]
