"""EM for the light of a plane, under a fixed mixture of Student's t for its log colours.

A light θ shifts the log colour of a pixel by θ₀, θ₁, θ₂ along red, green and blue, and by
θ₃ u + θ₄ v + θ₅ (u² + v² − 2/3) along grey. The M step is weighted least squares for θ.
"""

from typing import NamedTuple

import numpy as np

from colorseg.core.arrays import Array, FloatImage, Floats
from colorseg.core.jit.kernel import Kernel, unordered

DEGREES = 5  # of freedom; the exponent (5 + 3) / 2 = 4 of the density is built in
SHARES_PULL = 0.4  # of the training images' shares of the colours, against the image's own
FOREIGN_DENSITY = 1e-3  # of colours that are in no palette, so that they do not steer the light
_OVER_RELAXATION, _MOMENTUM = 1.5, 0.5  # plain EM would need three times the steps
_DIRECTIONS = np.array([[1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 1]])  # red, green, blue, grey
f32 = np.float32  # a plain literal would turn a kernel's arithmetic into float64


class Components(NamedTuple):
    shares: Floats  # (k,)
    peaks: Floats  # (k,): each one's density at its mean
    means: FloatImage  # (k, 3)
    precisions: FloatImage  # (k, 4, 4), between the four directions

    @classmethod
    def of(cls, shares: Floats, peaks: Floats, means: Floats, covariances: Floats) -> Components:
        precisions = _DIRECTIONS @ np.linalg.inv(covariances) @ _DIRECTIONS.T
        return cls(shares, peaks, means.astype(f32), precisions.astype(f32))


def closeness(logs: Array, components: Components) -> FloatImage:
    """1 / (1 + d² / degrees) as (k, n), for the Mahalanobis distances d of log colours (n, 3)."""
    out = np.empty((len(components.means), len(logs)), f32)
    _all_closeness(np.ascontiguousarray(logs.T, f32), components.means, components.precisions, out)
    return out


def fit(
    pixels: FloatImage, components: Components, prior: Floats, starts: Floats, steps: int
) -> tuple[Floats, Floats, FloatImage]:
    """Take `steps` steps from each start.

    Args:
        pixels: (6, n): each pixel's log colour, and its three terms of shading.
        prior: (6, 6): the precision of the Gaussian prior on θ, whose mean is zero.
        starts: (s, 6).

    Returns:
        For each start, its light, its shares, and the density of each pixel under them.
    """
    count, colours = pixels.shape[1], len(components.shares)
    lights, own_shares = starts.copy(), np.tile(components.shares, (len(starts), 1))
    densities = np.empty((len(starts), count), f32)
    basis = np.vstack([np.ones((3, count), f32), pixels[3:]])
    rows = np.empty((3 + 2 * colours + 20, count), f32)
    _fit(
        np.ascontiguousarray(pixels[:3]), basis, components, prior * DEGREES / (DEGREES + 3), steps,
        rows, np.empty((7, 7)), lights, own_shares, densities,
    )  # fmt: skip
    return lights, own_shares, densities


def _closeness(logs: FloatImage, mean: FloatImage, precision: FloatImage, out: FloatImage) -> None:
    red, green, blue, m0, m1, m2 = logs[0], logs[1], logs[2], mean[0], mean[1], mean[2]
    rr, gg, bb = precision[0, 0], precision[1, 1], precision[2, 2]
    rg, rb, gb = f32(2) * precision[0, 1], f32(2) * precision[0, 2], f32(2) * precision[1, 2]
    for i in range(len(out)):
        r, g, b = red[i] - m0, green[i] - m1, blue[i] - m2
        squared = r * (rr * r + rg * g + rb * b) + g * (gg * g + gb * b) + bb * b * b
        out[i] = f32(DEGREES) / (f32(DEGREES) + squared)


@Kernel
def _all_closeness(logs: FloatImage, means: FloatImage, precisions: Array, out: FloatImage) -> None:
    for k in range(len(means)):
        _closeness(logs, means[k], precisions[k], out[k])


@unordered
def _dot(a: FloatImage, b: FloatImage, c: FloatImage) -> f32:
    total = f32(0)
    for i in range(len(a)):
        total += a[i] * b[i] * c[i]
    return total


def _fill(row: FloatImage, value: float) -> None:
    """Numba's `row[:] = value` does not vectorise."""
    for i in range(len(row)):
        row[i] = value


def _undo(logs: FloatImage, basis: FloatImage, light: Floats, out: FloatImage) -> None:
    u, v, w, a, b, c = basis[3], basis[4], basis[5], f32(light[3]), f32(light[4]), f32(light[5])
    for channel in range(3):
        source, target, gain = logs[channel], out[channel], f32(light[channel])
        for i in range(len(source)):
            target[i] = source[i] - gain - (a * u[i] + b * v[i] + c * w[i])


def _e_step(
    logs: FloatImage, components: Components, shares: Floats,
    near: FloatImage, members: FloatImage, density: FloatImage,
) -> None:  # fmt: skip
    """Fill in each pixel's closeness to each component, its membership of it, and its density."""
    _, peaks, means, precisions = components
    _fill(density, FOREIGN_DENSITY)
    for k in range(len(shares)):
        own, member, height = near[k], members[k], f32(shares[k] * peaks[k])
        _closeness(logs, means[k], precisions[k], own)
        for i in range(len(density)):
            member[i] = height * (own[i] * own[i]) * (own[i] * own[i])
            density[i] += member[i]
    for k in range(len(shares)):
        member = members[k]
        for i in range(len(density)):
            member[i] /= density[i]


def _normal_equations(
    logs: FloatImage, basis: FloatImage, components: Components,
    near: FloatImage, members: FloatImage, sums: FloatImage, system: Floats,
) -> None:  # fmt: skip
    """The least squares for a change of θ: the matrix in system[:6, :6], and its right side.

    For each pixel, sums[5a + b] gathers the weighted precision between directions a and b, and
    sums[5a + 4] the weighted residual along a.
    """
    _, _, means, precisions = components
    red, green, blue = logs[0], logs[1], logs[2]
    for row in range(len(sums)):
        _fill(sums[row], 0.0)
    for k in range(len(means)):
        weight, member, m0, m1, m2 = near[k], members[k], means[k, 0], means[k, 1], means[k, 2]
        for i in range(len(weight)):
            weight[i] *= member[i]
        for a in range(4):
            for b in range(a, 4):
                total, precision = sums[5 * a + b], precisions[k, a, b]
                for i in range(len(weight)):
                    total[i] += precision * weight[i]
            total = sums[5 * a + 4]
            p0, p1, p2 = precisions[k, a, 0], precisions[k, a, 1], precisions[k, a, 2]
            for i in range(len(weight)):
                residual = p0 * (red[i] - m0) + p1 * (green[i] - m1) + p2 * (blue[i] - m2)
                total[i] += weight[i] * residual
    for p in range(6):
        system[p, 6] = _dot(sums[5 * min(p, 3) + 4], basis[p], basis[0])
        for q in range(p, 6):
            system[p, q] = system[q, p] = _dot(sums[5 * min(p, 3) + min(q, 3)], basis[p], basis[q])


def _solve(system: Floats) -> None:
    """Gauss-Jordan elimination; a positive definite matrix needs no pivoting."""
    for p in range(6):
        for q in range(6):
            factor = 0.0 if q == p else system[q, p] / system[p, p]
            for column in range(p, 7):
                system[q, column] -= factor * system[p, column]
    for p in range(6):
        system[p, 6] /= system[p, p]


@Kernel
def _fit(
    logs: FloatImage, basis: FloatImage, components: Components, prior: Floats, steps: int,
    rows: FloatImage, system: Floats, lights: Floats, shares: Floats, densities: FloatImage,
) -> None:  # fmt: skip
    usual, ones, velocity = components[0], basis[0], system[6]
    undone, sums, rest = rows[:3], rows[3:23], rows[23:]
    near, members = rest[: len(usual)], rest[len(usual) :]
    for start in range(len(lights)):
        light, own, velocity[:] = lights[start], shares[start], 0
        for step in range(steps + 1):
            _undo(logs, basis, light, undone)
            _e_step(undone, components, own, near, members, densities[start])
            if step == steps:
                break
            for k in range(len(own)):
                seen = _dot(members[k], ones, ones) / len(ones)
                own[k] = (seen + SHARES_PULL * usual[k]) / (1 + SHARES_PULL)
            _normal_equations(undone, basis, components, near, members, sums, system)
            for p in range(6):
                for q in range(6):
                    system[p, q] += prior[p, q]
                    system[p, 6] -= prior[p, q] * light[q]
            _solve(system)
            for p in range(6):
                velocity[p] = _MOMENTUM * velocity[p] + _OVER_RELAXATION * system[p, 6]
                light[p] += velocity[p]
