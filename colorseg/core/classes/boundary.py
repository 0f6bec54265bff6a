"""The boundaries between classes: each class has a few linear scores, and the highest one wins."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from colorseg.core.arrays import Array, Floats, Integers
from colorseg.core.classes.colours import COVARIANCE_FLOOR
from colorseg.core.classes.kmeans import kmeans, nearest
from colorseg.core.classes.mixture import TiedMixture, softmax

BACKGROUND = 0
OBJECT_COMPONENTS, BACKGROUND_COMPONENTS = 2, 4  # at first; doubled while that pays
_DOUBLINGS = 2
_TOLERATED_ERROR, _WORTH_DOUBLING = 0.01, 0.6  # a share of the weight; a factor on that share
RARE_CLASS_POWER = 0.67  # a class's weight in the fit is its share of the pixels to this power
_STEPS, _LEARNING_RATE, _WEIGHT_DECAY = 60, 0.1, 0.002


@dataclass(frozen=True, eq=False)
class Boundary:
    """Component k scores a colour x, in roots, as slopes[k] · x + offsets[k]."""

    slopes: Floats  # (k, 3)
    offsets: Floats  # (k,)
    classes: Integers  # (k,): the class of each component, ascending from BACKGROUND

    @property
    def count(self) -> int:
        return int(self.classes[-1]) + 1

    def scores(self, roots: Array) -> Array:
        """The highest score of each class as (count, ...), for colours (..., 3)."""
        flat = self.slopes @ roots.reshape(-1, 3).T + self.offsets[:, None]
        best = [flat[self.classes == c].max(axis=0) for c in range(self.count)]
        return np.reshape(best, (self.count, *roots.shape[:-1]))

    def label(self, roots: Array) -> Integers:
        labels: Integers = self.scores(roots).argmax(axis=0)
        return labels

    def distance(self, roots: Array, index: int) -> Array:
        """dp of class `index` for colours (..., 3): positive inside it, in units of roots.

        It is the largest over the class's components of the smallest signed distance to the plane
        between that component and one of another class. With one component for each of two
        classes, that is the first paper's perpendicular distance.
        """
        planes = self.planes[index]
        colours = roots.reshape(-1, 3).T.astype(np.float32)
        distances: Array = (planes[..., :3] @ colours + planes[..., 3:]).min(axis=1).max(axis=0)
        return distances.reshape(roots.shape[:-1])

    def nearest(self, roots: Array, threshold: float, objects: int) -> tuple[Integers, Array]:
        """The class of each colour, and its distance from that class's boundary.

        Classes 1 to `objects` need a dp over `threshold`; any later one needs a positive dp.
        """
        beyond = np.array([self.distance(roots, c) for c in range(1, self.count)])
        beyond[:objects] -= threshold
        farthest = beyond.max(axis=0)
        return np.where(farthest > 0, beyond.argmax(axis=0) + 1, BACKGROUND), np.abs(farthest)

    @cached_property
    def planes(self) -> list[Array]:
        """For each class, (own components, other components, 4): unit normals and offsets."""
        rows = np.c_[self.slopes, self.offsets]
        pairs = [rows[self.classes == c, None] - rows[self.classes != c] for c in range(self.count)]
        lengths = [np.linalg.norm(pair[..., :3], axis=-1, keepdims=True) for pair in pairs]
        return [
            (pair / np.maximum(length, 1e-9)).astype(np.float32)
            for pair, length in zip(pairs, lengths, strict=True)
        ]

    def favouring(self, log_odds: Floats) -> Boundary:
        """With `log_odds[c]` added to the scores of each class c."""
        return replace(self, offsets=self.offsets + log_odds[self.classes])


def fit_boundary(colours: Floats, targets: Floats) -> Boundary:
    """Multinomial logistic regression with several components for each class.

    Args:
        colours: (n, 3), in roots.
        targets: (classes, n), the weight with which each colour belongs to each class.

    Returns:
        Scores that are log P(class, colour), up to a term that is the same for all classes.
    """
    shares = targets.sum(axis=1) / targets.sum()
    targets = targets * shares[:, None] ** (RARE_CLASS_POWER - 1)
    targets /= targets.sum()
    unavoidable = 1 - targets.max(axis=0).sum()
    best, least = None, np.inf
    for doubling in range(_DOUBLINGS + 1):
        boundary = _descend(colours, targets, *_discriminant(colours, targets, 2**doubling))
        error = 1 - targets[boundary.label(colours), np.arange(len(colours))].sum() - unavoidable
        if error > _WORTH_DOUBLING * least:
            break
        best, least = boundary, error
        if error < _TOLERATED_ERROR:
            break
    assert best is not None
    return best.favouring((1 - RARE_CLASS_POWER) * np.log(shares))


def _discriminant(colours: Floats, targets: Floats, factor: int) -> tuple[TiedMixture, Integers]:
    """The start: linear discriminant analysis on the k-means clusters of each class."""
    means, shares, covariance = [], [], COVARIANCE_FLOOR * np.eye(3)
    belonging = targets / targets.sum(axis=0)
    for c, (weights, share) in enumerate(zip(targets, belonging, strict=True)):
        members = share >= min(0.5, share.max())
        x, weights = colours[members], weights[members]
        size = BACKGROUND_COMPONENTS if c == BACKGROUND else OBJECT_COMPONENTS
        means.append(kmeans(x, size * factor, weights))
        cluster = nearest(x, means[-1])
        shares.append(np.bincount(cluster, weights, len(means[-1])) + 1e-9)
        covariance += ((x - means[-1][cluster]).T * weights) @ (x - means[-1][cluster])
    classes = np.repeat(np.arange(len(means)), [len(m) for m in means])
    return TiedMixture(np.concatenate(shares), np.vstack(means), covariance), classes


def _descend(colours: Floats, targets: Floats, start: TiedMixture, classes: Integers) -> Boundary:
    """Lower the cross-entropy by Adam (Kingma and Ba, 2015), on whitened colours.

    Weight decay pulls towards the start, which decides where no colour was seen.
    """
    centre, whiten = start.shares @ start.means, np.linalg.inv(np.linalg.cholesky(start.covariance))
    x = np.c_[(colours - centre) @ whiten.T, np.ones(len(colours))].astype(np.float32)
    means = (start.means - centre) @ whiten.T
    first = np.c_[means, np.log(start.shares) - (means**2).sum(axis=1) / 2]
    owned = np.float32(classes == np.arange(len(targets))[:, None])
    wanted = targets.astype(np.float32)
    rows, momentum, square = first.copy(), np.zeros_like(first), np.zeros_like(first)
    for step in range(1, _STEPS + 1):
        p = softmax(rows.astype(np.float32) @ x.T)
        gradient = (p * (wanted.sum(axis=0) - (wanted / (owned @ p))[classes])) @ x
        gradient = gradient + _WEIGHT_DECAY * (rows - first)
        momentum += 0.1 * (gradient - momentum)
        square += 0.001 * (gradient**2 - square)
        scale = np.sqrt(square / (1 - 0.999**step)) + 1e-6
        rows -= _LEARNING_RATE * momentum / (1 - 0.9**step) / scale
    slopes = rows[:, :3] @ whiten
    return Boundary(slopes, rows[:, 3] - slopes @ centre, classes)
