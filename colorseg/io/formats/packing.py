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
        return interleave(np.unstack(values, axis=-1))
    out = np.empty(values.shape, values.dtype)
    is_transposed = abs(values.strides[0]) < abs(values.strides[1])
    _gather(values, out.reshape(len(out), -1), _CACHED_COLUMNS if is_transposed else len(out[0]))
    return out


@Kernel
def _gather(values: Array, rows: Array, columns: int) -> None:
    """Copy (h, w, 3) to (h, 3 * w), in bands of so many `columns`. NumPy is slow to turn one."""
    for band in range((values.shape[1] + columns - 1) // columns):  # a variable step could raise
        left = band * columns
        for y in range(len(values)):
            part, rgb = values[y, left : left + columns], rows[y, 3 * left :]
            for x in range(len(part)):
                rgb[3 * x], rgb[3 * x + 1], rgb[3 * x + 2] = part[x, 0], part[x, 1], part[x, 2]
