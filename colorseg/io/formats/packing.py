"""Copy a view of RGB samples, however it is turned or ordered, into the layout of the kernels."""

import numpy as np

from colorseg.core.arrays import Array
from colorseg.core.jit import Kernel
from colorseg.io.formats.raster import interleave

_WORTH_A_KERNEL = 1 << 18  # pixels; fewer do not repay the loading of numba


def pack(values: Array) -> Array:
    """`values` (..., 3) as a contiguous array, which is `values` itself if it is one."""
    size = values.itemsize
    if values.flags.c_contiguous or values.strides[-2:] == (3 * size, size):
        return np.ascontiguousarray(values)
    if values.ndim != 3 or values.size < 3 * _WORTH_A_KERNEL:
        return interleave([values[..., channel] for channel in range(3)])
    out = np.empty(values.shape, values.dtype)
    if values.strides[-2:] == (3 * size, -size):
        _swap_red_and_blue(values[..., ::-1].ravel(), out.ravel())
    else:
        _gather(values, out)
    return out


@Kernel
def _swap_red_and_blue(bgr: Array, rgb: Array) -> None:
    for i in range(len(rgb) // 3):
        rgb[3 * i], rgb[3 * i + 1], rgb[3 * i + 2] = bgr[3 * i + 2], bgr[3 * i + 1], bgr[3 * i]


@Kernel
def _gather(values: Array, out: Array) -> None:
    for y in range(out.shape[0]):
        for x in range(out.shape[1]):
            for channel in range(3):
                out[y, x, channel] = values[y, x, channel]
