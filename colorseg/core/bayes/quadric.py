"""The decision boundary between two Gaussians: equations 7 to 10 of the first paper."""

from dataclasses import dataclass

import numpy as np

from colorseg.core.arrays import Array, Floats
from colorseg.core.bayes.gaussian import Mixture

_ROUNDING = 1e-13  # a difference this small, relative to its two terms, is zero


@dataclass(frozen=True, eq=False)
class Quadric:
    """q(p) = Σ λᵢyᵢ² + 2 Σ bᵢyᵢ + a0 with y = axes @ p: equation 7 in the eigenbasis of A.

    q is positive on the object's side, and scaled to |a| = ½ unless a is zero.
    """

    axes: Floats  # (3, 3), the eigenvectors as rows
    curvature: Floats  # λ (3,), ascending
    slope: Floats  # b (3,)
    offset: float  # a0

    @classmethod
    def between(cls, mixture: Mixture) -> Quadric:
        i, j = mixture.object, mixture.background
        precision_i, precision_j = np.linalg.inv(i.covariance), np.linalg.inv(j.covariance)
        pull_i, pull_j = precision_i @ i.mean, precision_j @ j.mean
        curvature, axes = np.linalg.eigh(precision_j - precision_i)
        size = max(np.abs(precision_i).max(), np.abs(precision_j).max())
        curvature[np.abs(curvature) < _ROUNDING * size] = 0
        slope = axes.T @ (pull_i - pull_j)
        slope[np.abs(slope) < _ROUNDING * size * np.abs([i.mean, j.mean]).max()] = 0
        offset = 2 * mixture.log_odds(np.zeros(3))
        norm = 2 * np.linalg.norm(slope) or 1.0
        return cls(axes.T.copy(), curvature / norm, slope / norm, float(offset / norm))

    @property
    def is_plane(self) -> bool:
        return not self.curvature.any()

    def __call__(self, colours: Array) -> Array:
        """q for a sample of colours (..., 3). Images go through `distance.algebraic`."""
        rows = colours.reshape(-1, 3)
        if self.is_plane:
            value: Array = rows @ (2 * self.slope @ self.axes).astype(rows.dtype)
        else:
            y = rows @ self.axes.T
            value = (y * y) @ self.curvature + y @ (2 * self.slope)
        return (value + self.offset).reshape(colours.shape[:-1])

    def _at_centre(self) -> float | None:
        """q where its gradient vanishes; None for planes and paraboloids, which have no centre."""
        curved = self.curvature != 0
        if self.slope[~curved].any():
            return None
        return self.offset - float((self.slope[curved] ** 2 / self.curvature[curved]).sum())

    def is_empty(self) -> bool:
        """Whether q never changes sign, so that one class wins everywhere."""
        centre = self._at_centre()
        if centre is None:
            return False
        values = np.append(self.curvature, centre)
        return not (values.min() < 0 < values.max())

    def shape(self) -> str:
        centre, rank = self._at_centre(), np.count_nonzero(self.curvature)
        if rank == 0:
            return "plane"
        if centre is None:
            return "paraboloid" if rank == 2 else "cylinder"
        if rank < 3:
            return "cylinder" if rank == 2 else "pair of planes"
        closed_axes = int((self.curvature * centre < 0).sum())
        return ("cone", "two-sheet hyperboloid", "one-sheet hyperboloid", "ellipsoid")[closed_axes]
