"""Copy a view of RGB samples, however it is turned or ordered, into the layout of the kernels."""

import numpy as np

from colorseg.core.arrays import Array
from colorseg.core.jit.kernel import Kernel
from colorseg.io.formats.raster import interleave

_WORTH_A_KERNEL = 1 << 18  # pixels; fewer do not repay loading one
_CACHED_COLUMNS = 64  # of a transposed image: each is a stored row, with a cache line of its own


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
        is_transposed = abs(values.strides[0]) < abs(values.strides[1])
        columns = _CACHED_COLUMNS if is_transposed else len(out[0])
        _gather(values, out.reshape(len(out), -1), columns)
    return out


@Kernel
def _swap_red_and_blue(bgr: Array, rgb: Array) -> None:
    for i in range(len(rgb) // 3):
        rgb[3 * i], rgb[3 * i + 1], rgb[3 * i + 2] = bgr[3 * i + 2], bgr[3 * i + 1], bgr[3 * i]


@Kernel
def _gather(values: Array, rows: Array, columns: int) -> None:
    """Copy (h, w, 3) to (h, 3 * w), in bands of so many `columns`."""
    for band in range((values.shape[1] + columns - 1) // columns):  # a variable step could raise
        left = band * columns
        for y in range(len(values)):
            part, rgb = values[y, left : left + columns], rows[y, 3 * left :]
            for x in range(len(part)):
                rgb[3 * x], rgb[3 * x + 1], rgb[3 * x + 2] = part[x, 0], part[x, 1], part[x, 2]
