"""A stratified sample of pixels, and the shares that its answers give, with 95% intervals.

The pixels of each label are put in order of doubt and cut into strata, small ones where the doubt
is high. One pixel is drawn from each, and weighs as many as its stratum has. A label's weights add
up to its pixels. So the weighted sum of the answers is also the difference estimator: the masks'
count, plus the weighted errors. It is unbiased however wrong the model is.
"""

import math
import threading
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from colorseg.core.arrays import Array, Floats, Integers, Mask

PIXEL = np.dtype(
    [("key", "u4"), ("image", "i4"), ("plane", "i4"), ("y", "i4"), ("x", "i4"), ("odds", "f4")]
)
NO_LIMIT = 2**32 - 1
_LEAST_DOUBT = 0.002  # so that a pixel of which the model is sure may be drawn too
_ODDS_STEP = 0.5  # within such a step, pixels are in order of place, which spreads the questions
_RARITY = 0.25  # the power of a class's rarity by which its pixels are preferred
_EVEN_SHARE = 0.15  # of the questions, which are shared evenly among the labels
_Z = 1.96


def keys(seed: int, rows: range, columns: range) -> Array:
    """A random 32-bit number for each pixel, which depends on the seed and its place alone."""

    def mixed(places: range, side: int) -> Array:  # SplitMix64
        z = np.arange(2 * places.start + side, 2 * places.stop, 2, dtype=np.uint64)
        z = z * 0x9E3779B97F4A7C15 + seed
        z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9
        return ((z ^ z >> 27) * 0x94D049BB133111EB >> 32).astype(np.uint32)

    return np.add.outer(mixed(rows, 0), mixed(columns, 1))


class Reservoir:
    """Of each label, the number of pixels, and the `size` with the lowest keys: a random sample.

    It does not depend on the order in which threads add to it.
    """

    def __init__(self, size: int, limits: Sequence[int]) -> None:
        self.size, self.limits = size, list(limits)  # no higher key need be added
        self.counts, self._held = [0] * len(limits), [0] * len(limits)
        self._parts = [[np.empty(0, PIXEL)] for _ in limits]
        self._lock = threading.Lock()

    def add(self, label: int, count: int, pixels: Array) -> None:
        with self._lock:
            self.counts[label] += count
            self._parts[label].append(pixels)
            self._held[label] += len(pixels) + 100  # an empty array takes memory too
            if self._held[label] > 2 * self.size:
                self._sample(label)

    def samples(self) -> list[tuple[int, Array]]:
        return [(count, self._sample(label)) for label, count in enumerate(self.counts)]

    def _sample(self, label: int) -> Array:
        pixels = np.concatenate([part.view("V24") for part in self._parts[label]]).view(PIXEL)
        if len(pixels) > self.size:
            self.limits[label] = int(np.partition(pixels["key"], self.size - 1)[self.size - 1])
            pixels = pixels.compress(pixels["key"] <= self.limits[label])
        self._parts[label], self._held[label] = [pixels], len(pixels)
        return pixels


class Stratum(NamedTuple):
    label: int
    weight: int
    doubt: float
    pixel: np.void  # the one that was drawn


def draw(samples: Sequence[tuple[int, Array]], count: int, seed: int) -> Iterator[Stratum]:
    """`count` strata, in order, from `Reservoir.samples`. Fewer, if there are fewer pixels."""
    rng = np.random.default_rng(seed)
    labels = [
        (label, size, _in_order(found)) for label, (size, found) in enumerate(samples) if size
    ]
    doubts = [1 / (1 + np.exp(pixels["odds"].clip(0, 30), dtype=float)) for *_, pixels in labels]
    needs = [np.sqrt(doubt + _LEAST_DOUBT) for doubt in doubts]
    sizes = np.array([size for _, size, _ in labels], float)
    shares = sizes ** (1 - _RARITY) * [need.mean() for need in needs]
    shares = (1 - _EVEN_SHARE) * shares / shares.sum() + _EVEN_SHARE / len(labels)
    numbers = _shared_out(count, shares, [len(need) for need in needs])
    for (label, size, pixels), doubt, need, n in zip(labels, doubts, needs, numbers, strict=True):
        cuts = np.searchsorted(need.cumsum(), np.arange(n) * need.sum() / n) - np.arange(n)
        cuts = np.maximum.accumulate(cuts).clip(0, len(need) - n) + np.arange(n)  # none is empty
        for start, stop in zip(cuts.tolist(), [*cuts[1:].tolist(), len(need)], strict=True):
            weight = stop * size // len(need) - start * size // len(need)
            pixel = pixels[rng.integers(start, stop)]
            yield Stratum(label, weight, float(doubt[start:stop].mean()), pixel)


def _in_order(pixels: Array) -> Array:
    steps = np.floor(pixels["odds"].clip(-2, 8) / _ODDS_STEP)
    return pixels.take(np.lexsort((*(pixels[k] for k in ("x", "y", "plane", "image")), steps)))


def _shared_out(count: int, shares: Floats, most: Sequence[int]) -> list[int]:
    """Each gets one, and the rest go by Sainte-Laguë's rule."""
    numbers = np.ones(len(shares), int)
    for _ in range(min(count, sum(most)) - len(shares)):
        numbers[np.argmax(shares / (numbers + 0.5) * (numbers < most))] += 1
    return list(map(int, numbers))


class Sample(NamedTuple):
    """The strata of one draw, in order."""

    labels: Integers
    weights: Floats
    doubts: Floats

    def share(self, part: Mask, whole: Mask) -> float | None:
        total = self.weights[whole].sum()
        return float(self.weights[part].sum() / total) if total else None

    def interval(self, part: Mask, whole: Mask) -> tuple[float, float]:
        """Of the share of the answers `part` among the answers `whole`.

        A ratio is linearised, and its variance comes from the differences between neighbours. As in
        Wilson's interval, each end has the variance that it would have if it were the truth: larger
        by the errors that the sample has then missed. So no interval is empty.
        """
        if (share := self.share(part, whole)) is None:
            return 0.0, 1.0
        weights = self.weights / self.weights[whole].sum()
        values = part - share * whole
        is_pair = self.labels[1:] == self.labels[:-1]
        steps = np.pad(is_pair * np.diff(values) ** 2 / 2, 1)
        pairs = np.pad(is_pair.astype(float), 1)
        pairs = pairs[1:] + pairs[:-1]
        spreads = np.where(pairs, (steps[1:] + steps[:-1]) / pairs.clip(1), 0.25)
        variance = float(weights**2 @ spreads)

        def reach(changes: Floats) -> float:
            """`changes` is how far another answer in each stratum would move the share."""
            missed = changes * (self.doubts + _LEAST_DOUBT)
            typical = missed @ changes / missed.sum() if missed.any() else 0.0
            half = _Z**2 * typical / 2
            return float(half + math.sqrt(half**2 + _Z**2 * variance))

        down, up = reach(weights * (values + share)), reach(weights * (1 - share - values))
        return max(share - down, 0.0), min(share + up, 1.0)
