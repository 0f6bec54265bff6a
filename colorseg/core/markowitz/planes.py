"""The twelve colour planes of the second paper, section 4.1, and their weighted sum."""

import numpy as np

from colorseg.core.arrays import Array, FloatImage, Floats, Pixels
from colorseg.core.jit.kernel import Kernel

NAMES = ("R", "G", "B", "r", "g", "RG", "YB", "L", "a", "b", "S", "V")

# Each plane as a sum of the terms that the kernel computes; fx is f(X/Xn) of CIE L*a*b*.
_TERMS = np.array([
    # R     G      B    r  g  fx   fy    fz    max min  1
    [1,     0,     0,   0, 0, 0,   0,    0,    0,  0,   0],
    [0,     1,     0,   0, 0, 0,   0,    0,    0,  0,   0],
    [0,     0,     1,   0, 0, 0,   0,    0,    0,  0,   0],
    [0,     0,     0,   1, 0, 0,   0,    0,    0,  0,   0],
    [0,     0,     0,   0, 1, 0,   0,    0,    0,  0,   0],
    [1,     -1,    0,   0, 0, 0,   0,    0,    0,  0,   0],
    [-0.25, -0.25, 0.5, 0, 0, 0,   0,    0,    0,  0,   0],
    [0,     0,     0,   0, 0, 0,   116,  0,    0,  0,   -16],
    [0,     0,     0,   0, 0, 500, -500, 0,    0,  0,   0],
    [0,     0,     0,   0, 0, 0,   200,  -200, 0,  0,   0],
    [0,     0,     0,   0, 0, 0,   0,    0,    1,  -1,  0],
    [0,     0,     0,   0, 0, 0,   0,    0,    1,  0,   0],
])  # fmt: skip

# Linear sRGB to XYZ, each row over the D65 white point.
_X = tuple(np.float32(v / 0.95047) for v in (0.412453, 0.357580, 0.180423))
_Y = tuple(np.float32(v) for v in (0.212671, 0.715160, 0.072169))
_Z = tuple(np.float32(v / 1.08883) for v in (0.019334, 0.119193, 0.950227))

f32 = np.float32  # a plain literal would turn a kernel's arithmetic into float64


def fused(pixels: Pixels, weights: Floats) -> FloatImage:
    """Equation 2: the weighted sum of the planes, none of which is ever stored."""
    out = np.empty(pixels.shape, np.float32)
    terms = tuple((weights @ _TERMS).astype(np.float32))
    _fuse(pixels.flat(), f32(pixels.scale), terms, out.ravel())
    return out


def planes(colours: Array) -> Floats:
    """The planes (..., 12) of a sample of colours (..., 3)."""
    pixels = Pixels.of(colours)
    return np.moveaxis(np.array([fused(pixels, unit) for unit in np.eye(len(NAMES))], float), 0, -1)


def _guess_inverse_root(x: f32, n: f32) -> f32:
    """x^(−1/n) within 4%: the bits of a float, read as an integer, are nearly its logarithm."""
    one = f32(1064866805)  # the bits of 1.0, lowered to centre the error
    return np.int32(one + (one - f32(f32(x).view(np.int32))) * (f32(1) / n)).view(np.float32)


def _linear_light(level: f32) -> f32:
    """Undo the sRGB curve. Newton's steps vectorise, where a call of pow would not."""
    x = level * f32(1 / 255 / 1.055) + f32(0.055 / 1.055)
    y = _guess_inverse_root(x, f32(5))
    for _ in range(3):
        y += y * (f32(0.2) - (f32(0.2) * x * y) * ((y * y) * (y * y)))
    root = x * y  # x^0.8
    return root * root * root if level > f32(0.04045 * 255) else level * f32(1 / 255 / 12.92)


def _lab_curve(x: f32) -> f32:
    y = _guess_inverse_root(x, f32(3))
    for _ in range(3):
        y += y * (f32(1 / 3) - (f32(1 / 3) * x * y) * (y * y))
    return x * y * y if x > f32(0.008856) else f32(7.787) * x + f32(16 / 116)


@Kernel
def _fuse(rgb: Array, scale: f32, k: tuple[f32, ...], out: FloatImage) -> None:
    for i in range(len(out)):
        r, g, b = f32(rgb[3 * i]) * scale, f32(rgb[3 * i + 1]) * scale, f32(rgb[3 * i + 2]) * scale
        total = r + g + b
        chroma = f32(255) * (k[3] * r + k[4] * g) / total if total > 0 else f32(85) * (k[3] + k[4])
        high, low = (r, g) if r > g else (g, r)
        high, low = (high if high > b else b), (low if low < b else b)
        lr, lg, lb = _linear_light(r), _linear_light(g), _linear_light(b)
        lab = k[5] * _lab_curve(_X[0] * lr + _X[1] * lg + _X[2] * lb) + k[10]
        lab += k[6] * _lab_curve(_Y[0] * lr + _Y[1] * lg + _Y[2] * lb)
        lab += k[7] * _lab_curve(_Z[0] * lr + _Z[1] * lg + _Z[2] * lb)
        out[i] = lab + chroma + k[0] * r + k[1] * g + k[2] * b + k[8] * high + k[9] * low
