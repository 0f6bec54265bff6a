"""Thin a mask to lines that are one pixel wide.

Lee, Kashyap and Chu (1994), Building skeleton models via 3-D medial surface/axis thinning
algorithms. Computer Vision, Graphics, and Image Processing 56, 462-478.

The result is that of `skimage.morphology.skeletonize(mask, method="lee")`. That function scans the
whole image for each layer that it removes; this one visits only the pixels beside a removed one.
"""

import numpy as np

from colorseg.core.arrays import Array, Integers, Mask
from colorseg.core.jit.kernel import Kernel

_OBJECT, _QUEUED = 1, 3  # values of the pixels that remain; the lowest bit is the mask


def skeletonize(mask: Mask) -> Mask:
    """The outermost rows and columns of `mask` must be background."""
    image, width = mask.astype(np.uint8).ravel(), mask.shape[1]
    flat = mask.ravel()
    is_interior = flat[: -2 * width] & flat[2 * width :]
    is_interior &= flat[width - 1 : -width - 1] & flat[width + 1 : len(flat) - width + 1]
    queue = width + np.flatnonzero(flat[width:-width] & ~is_interior)
    image[queue] = _QUEUED
    while len(queue):
        for side in (-width, width, 1, -1):
            following = np.empty(9 * len(queue), np.int64)
            queue = np.sort(following[: _remove_layer(image, width, side, queue, following)])
    return image.view(bool).reshape(mask.shape)


def _neighbourhood(image: Array, i: int, width: int) -> tuple[int, int]:
    """The number of a pixel's neighbours, and of the separate groups that they form.

    The second is Yokoi's connectivity number. Where it is 1, the pixel can be removed without
    changing the number of objects or holes.
    """
    n, e, s, w = image[i - width] & 1, image[i + 1] & 1, image[i + width] & 1, image[i - 1] & 1
    nw, ne = image[i - width - 1] & 1, image[i - width + 1] & 1
    sw, se = image[i + width - 1] & 1, image[i + width + 1] & 1
    groups = (~n & (ne | e)) + (~e & (se | s)) + (~s & (sw | w)) + (~w & (nw | n))
    return n + ne + e + se + s + sw + w + nw, groups


@Kernel
def _remove_layer(image: Array, width: int, side: int, queue: Integers, following: Integers) -> int:
    """Remove the queued pixels that have background at the offset `side`, and end no line.

    `queue` is in raster order, and is overwritten. The pixels to look at again go to `following`,
    and their number is returned.
    """
    candidates = count = 0
    for i in queue:
        neighbours, groups = _neighbourhood(image, i, width)
        if groups != 1 or neighbours == 1:
            image[i] = _OBJECT
        elif image[i + side]:
            following[count] = i
            count += 1
        else:
            queue[candidates] = i
            candidates += 1
    for i in queue[:candidates]:
        if _neighbourhood(image, i, width)[1] > 1:  # the removals before it have made it a bridge
            following[count] = i
            count += 1
            continue
        image[i] = 0
        for row in (i - width, i, i + width):
            for j in (row - 1, row, row + 1):
                if image[j] == _OBJECT:
                    image[j], following[count] = _QUEUED, j
                    count += 1
    return count
