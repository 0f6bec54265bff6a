"""Estimate an image's exposure, white balance and shading from a sample of its pixels.

A gain on a channel is a shift of its logarithm. The light is the shift, with a smooth field over
the image, under which the sample is most like the palette of the training images.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from colorseg.core.arrays import Array, FloatImage, Floats, Integers, Pixels, spread_out
from colorseg.core.classes.kmeans import kmeans, nearest

PALETTE_COLOURS = 12
# Priors, as standard deviations of the logarithm: the exposure; each channel alone; red against
# blue, as lamps differ; and each term of the shading.
EXPOSURE_SPREAD, CHANNEL_SPREAD, WARMTH_SPREAD, SHADING_SPREAD = 0.4, 0.04, 0.04, 0.15
# Against the priors, a sample counts as this many independent pixels: few while the light is
# chosen among its rivals, and more while it is refined.
EVIDENCE, FINE_EVIDENCE = 25.0, 200.0
OVERLAP_POWER = 4  # a plane that shows only part of the palette says little of its light
SHARES_PULL = 0.4  # of the training images' shares of the colours, against the image's own
FOREIGN_DENSITY = 1e-3  # of colours that are in no palette, so that they do not steer the light
FAINT_SHADING = 0.035  # an uneven specimen alone can look like this much
CLIPPED = 254.5  # levels
LIT = 20.0  # levels; darker colours show no light to judge by
_DEGREES = 5  # of freedom of Student's t; `_fit` has the exponent (5 + 3) / 2 = 4 built in
_T_NORM = 0.0854  # Γ(4) / (Γ(5/2) (5π)^(3/2))
_LEAST_SPREAD, _NOISE, _DARKEST = 0.02, 1.5, 2.0  # of a colour's logarithm; levels; levels
_COARSE_STEPS, _FINE_STEPS = 6, 12
_OVER_RELAXATION, _MOMENTUM = 1.5, 0.5  # plain EM would need three times the steps
_EXPOSURES = np.linspace(-0.6, 0.3, 10)  # logarithms
_RIVAL_ODDS = 1.0  # a second light is a rival if its log posterior is within this of the best
_FEWEST_PIXELS = 16
_ROW, _COLUMN = np.triu_indices(7)


@dataclass(frozen=True, eq=False)
class Light:
    """The factor on each stored value of a plane, against the light of the training images.

    Its logarithm is log_gains[channel] + shading · (u, v, u² + v² − 2/3), where u and v run from
    −1 to 1 across and down the plane.
    """

    log_gains: Floats = field(default_factory=lambda: np.zeros(3))
    shading: Floats = field(default_factory=lambda: np.zeros(3))
    shape: tuple[int, int] = (1, 1)

    @property
    def exposure(self) -> float:
        return float(np.exp(self.log_gains.mean()))

    @property
    def imbalance(self) -> float:
        """The highest gain of a channel over the lowest."""
        return float(np.exp(np.ptp(self.log_gains)))

    def undo_at(self, y: Array, x: Array) -> FloatImage:
        """The factors (..., 3) that undo the light at rows `y` and columns `x`."""
        return self.undo_down(y)[..., None] * self.undo_across(x)

    def undo_down(self, y: Array) -> FloatImage:
        """The part of those factors that depends on the row."""
        v = _centred(y, self.shape[0])
        return np.asarray(np.exp(-self.shading[1] * v - self.shading[2] * (v * v - 1 / 3)), "f4")

    def undo_across(self, x: Array) -> FloatImage:
        """The part (..., 3) that depends on the column and the channel."""
        u = _centred(x, self.shape[1])[..., None]
        field = self.shading[0] * u + self.shading[2] * (u * u - 1 / 3)
        return np.asarray(np.exp(-self.log_gains - field), "f4")

    def undo(self, pixels: Pixels, origin: tuple[int, int]) -> Pixels:
        """A block whose first pixel lies at `origin`, as under the training images' light."""
        y, x = (start + np.arange(size) for start, size in zip(origin, pixels.shape, strict=True))
        values = pixels.values * self.undo_across(x)
        values *= self.undo_down(y)[:, None, None]
        return Pixels(values, pixels.scale, pixels.valid)


class View(NamedTuple):
    """Pixels spread over one plane."""

    levels: Array  # (n, 3), on the scale of 8 bits
    y: Integers
    x: Integers
    shape: tuple[int, int]
    shaded: bool  # taken through a lens in one go, unlike a scanned slide

    def thinned(self, step: int) -> "View":
        """Every `step`-th pixel, if there are many."""
        some = np.s_[:: step if len(self.levels) > step * 64 else 1]
        return self._replace(levels=self.levels[some], y=self.y[some], x=self.x[some])

    def under(self, light: Light) -> Array:
        """The levels with the light undone."""
        levels: Array = self.levels * light.undo_at(self.y, self.x)
        return levels


@dataclass(frozen=True, eq=False)
class Palette:
    """The logarithms of the training images' colours, as a mixture of Student's t."""

    shares: Floats  # (k,)
    means: Floats  # (k, 3)
    covariances: Floats  # (k, 3, 3)

    @classmethod
    def learn(cls, views: Sequence[View]) -> "Palette":
        """Fit the palette, and align the views to each other on it, in turns."""
        lights = [Light()] * len(views)
        for _ in range(2):
            palette = cls.of(views, lights)
            found = [palette.estimate(view)[0] for view in views]
            usual = np.mean([light.log_gains for light in found], axis=0)
            lights = [Light(f.log_gains - usual, f.shading, f.shape) for f in found]
        return cls.of(views, lights)

    @classmethod
    def of(cls, views: Sequence[View], lights: Sequence[Light]) -> "Palette":
        """EM for Student's t (Peel and McLachlan, 2000), from k-means."""
        levels = np.vstack([view.under(light) for view, light in zip(views, lights, strict=True)])
        logs = _logarithms(levels[spread_out(len(levels), 3072)])
        roots = np.exp(logs / 2)
        cluster = nearest(roots, kmeans(roots, PALETTE_COLOURS))
        members = pulls = 1.0 * (cluster == np.unique(cluster)[:, None])
        for _ in range(10):
            means = pulls @ logs / pulls.sum(axis=1, keepdims=True)
            offsets = logs - means[:, None]
            scatter = (offsets * pulls[..., None]).mT @ offsets / members.sum(axis=1)[:, None, None]
            floor = _LEAST_SPREAD**2 + (_NOISE / np.exp(means)) ** 2
            palette = cls(members.mean(axis=1), means, scatter + floor[:, None] * np.eye(3))
            closeness = palette._closeness_as_lit(logs).astype(float)
            members = (palette.shares * palette._peaks)[:, None] * closeness**4
            members /= members.sum(axis=0)
            pulls = members * closeness * (_DEGREES + 3) / _DEGREES
        return palette

    def estimate(self, view: View) -> list[Light]:
        """The most probable light of a plane, and then any others that are about as probable."""
        if len(view.levels) < _FEWEST_PIXELS:
            return [Light(shape=view.shape)]
        logs = (_logarithms(view.levels) - self._middle).T
        u, v = _centred(view.x, view.shape[1]), _centred(view.y, view.shape[0])
        terms = view.shaded * np.array([u, v, u * u + v * v - 2 / 3])
        pixels = _monomials(logs, terms)

        starts = self._starts(logs, terms, pixels[:, ::7].copy())
        found, shares, odds = self._fit(pixels[:, ::3].copy(), starts, self.shares, _COARSE_STEPS)
        order = [k for k in np.argsort(-odds, kind="stable") if odds[k] > odds.max() - _RIVAL_ODDS]
        found, shares = found[order], shares[order[0]]
        seen = (1 + SHARES_PULL) * shares - SHARES_PULL * self.shares
        evidence = FINE_EVIDENCE * max(np.minimum(seen, self.shares).sum(), 0.1) ** OVERLAP_POWER
        best = self._fit(pixels, found[:1], shares, _FINE_STEPS, evidence)[0]
        return [Light(p[:3], _shrunk(p[3:]), view.shape) for p in (best[0], *found[1:])]

    def misfit(self, levels: Array) -> float:
        """The mean of log(1 + d² / degrees), for each colour's distance d from its nearest."""
        return float(-np.log(self._closeness_as_lit(_logarithms(levels)).max(axis=0)).mean())

    def _starts(self, logs: Floats, terms: Floats, pixels: FloatImage) -> Floats:
        """The best exposure alone; like medians, without and with shading; and like whites."""
        starts = np.zeros((4, 6))
        grid = np.outer(_EXPOSURES, [1, 1, 1, 0, 0, 0])
        starts[0] = grid[self._fit(pixels, grid, self.shares, 0)[2].argmax()]
        count = logs.shape[1]
        middle, white = np.sort(logs)[:, [count // 2, count * 19 // 20]].T
        starts[1:, :3] = middle, middle, white + self._middle - self._white
        brightness = (logs.mean(axis=0) - middle.mean()).clip(-0.5, 0.5)
        starts[2, 3:] = np.linalg.solve(terms @ terms.T + np.eye(3), terms @ brightness)
        return starts

    def _fit(
        self, pixels: FloatImage, lights: Floats, shares: Floats, steps: int, evidence: float = 0
    ) -> tuple[Floats, Floats, Floats]:
        """EM for several lights (s, 6) at once. Returns them, their shares and log posteriors.

        The M step is weighted least squares for the three gains and three terms of shading.
        """
        count = pixels.shape[1]
        weight = (evidence or EVIDENCE) / count
        prior = _PRIOR * _DEGREES / (weight * (_DEGREES + 3))
        velocity = np.zeros_like(lights)
        for step in range(steps + 1):
            closeness = self._closeness(lights, pixels)
            members = np.square(np.square(closeness))
            members *= (shares * self._peaks).astype("f4")[..., None]
            density = members.sum(axis=1, keepdims=True) + FOREIGN_DENSITY
            if step == steps:
                break
            members /= density
            shares = (members.sum(axis=2) / count + SHARES_PULL * self.shares) / (1 + SHARES_PULL)
            members *= closeness
            moments = (members.reshape(-1, count) @ pixels.T).reshape(len(lights), -1)
            squares = (moments @ self._squares.T).reshape(-1, 7, 7)
            solved = np.linalg.solve(squares[:, 1:, 1:] + prior, squares[:, 1:, :1])[..., 0]
            velocity = _MOMENTUM * velocity + _OVER_RELAXATION * (solved - lights)
            lights = lights + velocity
        odds = weight * np.log(density).sum(axis=(1, 2)) - (lights @ _PRIOR * lights).sum(1) / 2
        return lights, shares, odds + EVIDENCE * SHARES_PULL * np.log(shares) @ self.shares

    def _closeness(self, lights: Floats, pixels: FloatImage) -> FloatImage:
        """1 / (1 + d² / degrees) as (s, k, n), for the Mahalanobis distances d under each light."""
        c = np.ones((len(lights), 7))
        c[:, 1:] = -lights
        rows = (c[:, :, None] * c[:, None]).reshape(-1, 49) @ self._squares / _DEGREES
        spread = rows.astype("f4").reshape(-1, len(pixels)) @ pixels
        spread += 1
        return np.asarray(
            np.reciprocal(spread, out=spread).reshape(len(lights), -1, pixels.shape[1])
        )

    def _closeness_as_lit(self, logs: Floats) -> FloatImage:
        pixels = _monomials((logs - self._middle).T, np.zeros(logs.T.shape))
        return np.asarray(self._closeness(np.zeros((1, 6)), pixels)[0])

    @cached_property
    def _squares(self) -> Floats:
        """(7 × 7, k × 28): d² is quadratic in c = (1, −light), and in a pixel's `_monomials`.

        A pixel z = (logs, 1, terms) lies at Σₐ cₐ Eₐ z from a colour of the palette.
        """
        e = np.zeros((len(self.means), 7, 3, 7))
        e[:, 0, :, :3], e[:, 0, :, 3] = np.eye(3), self._middle - self.means
        e[:, 1:4, :, 3], e[:, 4:, :, 4:] = np.eye(3), np.eye(3)[:, None]
        pulled = np.linalg.inv(self.covariances)[:, None] @ e
        full = np.einsum("kami,kbmj->abkij", e, pulled)
        both = (full + full.mT)[..., _ROW, _COLUMN] * np.where(_ROW == _COLUMN, 0.5, 1)
        return np.asarray(both.reshape(49, -1))

    @cached_property
    def _peaks(self) -> Floats:
        return np.asarray(_T_NORM / np.sqrt(np.linalg.det(self.covariances)))

    @cached_property
    def _middle(self) -> Floats:
        return self._quantile(0.5)

    @cached_property
    def _white(self) -> Floats:
        return self._quantile(0.95)

    def _quantile(self, q: float) -> Floats:
        return np.asarray(np.quantile(self.means, q, 0, weights=self.shares, method="inverted_cdf"))


def _monomials(logs: Floats, terms: Floats) -> FloatImage:
    """The 28 products of two of (logs, 1, terms), as (28, n).

    The logs are less the palette's middle, so that single precision is enough.
    """
    z = np.vstack([logs, np.ones(logs.shape[1]), terms], dtype="f4")
    return np.asarray(z[_ROW] * z[_COLUMN])


def _shrunk(shading: Floats) -> Floats:
    """The non-negative garrote: it drops a faint field, and leaves a strong one as it is."""
    return shading * max(1 - FAINT_SHADING**2 / float(shading @ shading + 1e-12), 0.0)


def _logarithms(levels: Array) -> Floats:
    return np.log(np.maximum(levels, _DARKEST), dtype=float)


def _centred(index: Array, size: int) -> Floats:
    return np.asarray((2 * index + 1) / size - 1)


def _prior_precision() -> Floats:
    warmth = WARMTH_SPREAD * np.array([1, 0, -1])
    covariance = np.diag([CHANNEL_SPREAD**2] * 3 + [SHADING_SPREAD**2] * 3)
    covariance[:3, :3] += EXPOSURE_SPREAD**2 + np.outer(warmth, warmth)
    return np.asarray(np.linalg.inv(covariance), float)


_PRIOR = _prior_precision()
