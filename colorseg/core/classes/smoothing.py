"""What `fit` learns of the objects' size: how much to smooth, and the least area to count."""

from collections.abc import Sequence

import numpy as np

from colorseg.core.arrays import Array, Integers, spread_out
from colorseg.core.classes.boundary import Boundary
from colorseg.core.classes.colours import ColourSample, to_roots
from colorseg.core.classes.patches import Patches, without_margins
from colorseg.core.classes.votes import CLEAR_SHARE, ballots, count_votes
from colorseg.core.objects.size import diameter_at, inscribed_radii

SIGMAS = (1.5, 1.0, 0.7)  # pixels; the first that keeps thin objects is taken
MOST_LOST = 0.1  # of a class's clear pixels may change sides in the smoothing
CLEAR_OF_NOISE = 4.0  # standard deviations
SMALL_OBJECTS, LEAST_AREA_SHARE = 0.2, 0.2  # a quantile of the area; a share of one such object
LARGEST_SPECK = 200  # pixels
_CHECKED_PATCHES = 96


def vote_cap(boundary: Boundary, sample: ColourSample) -> float:
    """CLEAR_SHARE of the median distance from the boundaries, for the class where that is least."""
    classes, distances = boundary.nearest(sample.colours, 0, boundary.count)
    medians = [np.median(distances[classes == c]) for c in np.unique(classes)]
    return max(CLEAR_SHARE * float(min(medians)), 1.0)


def smoothed_labels(boundary: Boundary, cap: float, levels: Array, sigma: float) -> Array:
    """The labels of `detect` for an image (h, w, 3), or for squares whose margins part them."""
    return _winners(ballots(*boundary.nearest(to_roots(levels), 0, boundary.count), cap), sigma)


def _winners(cast: Array, sigma: float) -> Array:
    return count_votes(cast.reshape(-1, cast.shape[-1]), sigma)[0].reshape(cast.shape)


def largest_sigma_keeping_thin_objects(
    boundary: Boundary, cap: float, patches: Patches, sample: ColourSample
) -> float:
    """The default smoothing, or less if that would wipe out thin parts of a class.

    Pixels that lie farther inside their class than noise could put them are real. At most
    MOST_LOST of those may change sides.
    """
    colours, usable = patches.staggered()
    present = np.bitwise_or.reduce(usable << boundary.label(to_roots(colours)), axis=1)
    mixed = np.flatnonzero(np.bitwise_count(present) > 1)
    patches = patches[mixed[spread_out(len(mixed), _CHECKED_PATCHES)]]
    noise = np.median(np.abs(sample.colours - sample.denoised)) / 0.6745
    classes, distances = boundary.nearest(to_roots(patches.colours), 0, boundary.count)
    cast, own = ballots(classes, distances, cap), without_margins(classes)
    is_clear = patches.usable & without_margins(distances >= max(cap, CLEAR_OF_NOISE * noise))
    clear = np.bincount(own[is_clear], minlength=boundary.count)
    for sigma in SIGMAS:
        labels = without_margins(_winners(cast, sigma))
        lost = np.bincount(own[is_clear & (labels != own)], minlength=boundary.count)
        if (lost <= MOST_LOST * clear).all():
            return sigma
    return 0.0


def object_sizes(labels: Sequence[Integers], classes: int) -> tuple[float | None, float | None]:
    """The typical diameter of the objects in label images, and the area under which is a speck.

    That area suits the small objects of the class that has the smallest. A thread is longer than
    it is thick, so it stays.
    """
    radii = [inscribed_radii(image == k + 1 for image in labels) for k in range(classes)]
    typical = diameter_at(np.concatenate(radii), 0.5)
    small = min(diameter_at(own, SMALL_OBJECTS) or 0 for own in radii)
    area = float(min(round(LEAST_AREA_SHARE * np.pi / 4 * small**2), LARGEST_SPECK))
    return typical and round(typical, 1), area if area > 1 else None
