"""Draw a seeded sample of bounded size from any number of images of any size.

The sample depends on the pixels alone, not on how a file stores them.
"""

import math
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from colorseg.core.arrays import Floats
from colorseg.core.patches import Patches
from colorseg.core.scene import brightness
from colorseg.errors import FileError, UsageError, blame
from colorseg.io.formats.image import Reading, name_of, open_image
from colorseg.io.regions import Rois, Within, parse_rois, union
from colorseg.tiles import threads
from colorseg.train import squares
from colorseg.train.sources import Images, describe, find_sources

POINTS = 1 << 15  # colours of the scene, or of an ROI, that the default methods work on
_SCENE_PATCHES = 1536  # also of labels
_MARKED_PATCHES = 512
_SLIDE = 1 << 26  # pixels


@dataclass(frozen=True)
class Sample:
    scene: Patches | None  # from anywhere; its `marked` are the first ROI's pixels
    marked: list[Patches]  # for each kind of ROI, from where that lies
    storage: str  # see `Scene.storage`
    names: list[str]  # the images that it was drawn from

    @property
    def file_names(self) -> list[str]:
        """Without folders: a model is the same wherever it was made, and can be passed on."""
        return [Path(name).name for name in self.names]


def draw(
    images: Images,
    kinds: Sequence[Rois],
    within: Within,
    reading: Reading,
    jobs: int | None,
    *,
    labels: bool = False,
    slide_scenes: bool = True,
) -> Sample:
    """Sample the scene, and each kind of ROI. Every image gives an equal share.

    With `labels`, images without an ROI are passed over. Without `slide_scenes`, only the ROI's
    tiles are read of a slide, and there is no scene then.
    """
    sources = find_sources(images, kinds, within, labelled_only=labels)
    names = [name_of(source.image) for source in sources]
    scene, scene_shares = _divided(_SCENE_PATCHES, [True] * len(sources))
    marked = [
        _divided(_SCENE_PATCHES if labels else _MARKED_PATCHES, [bool(s.rois[k]) for s in sources])
        for k in range(len(kinds))
    ]

    def read(i: int) -> tuple[str, bool]:
        source = sources[i]
        with ExitStack() as stack, blame(names[i]):
            image = stack.enter_context(open_image(source.image, reading))
            limit = stack.enter_context(source.within.over(image))
            regions = [stack.enter_context(union(rois, image)) for rois in source.rois]
            if whole := slide_scenes or math.prod(image.frame.shape) <= _SLIDE:
                squares.fill(scene_shares[i], image, limit, regions[0], limit, inner)
            for region, (_, shares) in zip(regions, marked, strict=True):
                if region:
                    squares.fill(shares[i], image, region, region, limit, inner)
            return image.storage, whole

    with threads(jobs) as workers:
        outer, inner = (
            (workers, workers.serial()) if len(sources) > 1 else (workers.serial(), workers)
        )
        storages, wholes = zip(*outer.map(read, range(len(sources))), strict=True)
    if all(wholes) and not scene.usable.any():
        raise FileError(describe(names), "no pixel is left to learn from")
    step = _step(names, storages, scene_shares if all(wholes) else marked[0][1])
    scene, *rois = (_finished(patches, step) for patches in (scene, *(m for m, _ in marked)))
    return Sample(scene if all(wholes) else None, rois, max(storages), names)


def check_method(method: str) -> None:
    if method not in ("default", "published"):
        raise UsageError("the method is 'default' or 'published'")


def marked_colours(patches: Patches, rois: Rois, fewest: int = 4) -> Floats:
    colours = patches.points(patches.marked, POINTS)[0]
    if len(colours) >= fewest:
        return colours
    name = describe([roi.name for roi in parse_rois(rois)] or ["no ROI"])
    if not len(colours):
        raise FileError(name, "the ROI is empty: it holds no usable pixel")
    counts = f"{len(colours)} pixels, and {fewest} are needed"
    raise FileError(name, f"the ROI is too small to estimate from: it has {counts}")


def _divided(count: int, takers: list[bool]) -> tuple[Patches, list[Patches]]:
    """Blank patches, and a view of each taker's share of them."""
    share = math.ceil(count / max(sum(takers), 1))
    ends = share * np.cumsum(takers)
    blank = Patches.blank(int(ends[-1]))
    return blank, [
        blank[end - share * takes : end] for end, takes in zip(ends, takers, strict=True)
    ]


def _finished(patches: Patches, step: float) -> Patches:
    """Drop the blanks if they are most of it: a copy of a large sample would double the memory."""
    used = np.flatnonzero(patches.usable.any(axis=(1, 2)))
    return replace(patches[used] if 2 * len(used) < len(patches.weight) else patches, step=step)


def _step(names: list[str], storages: Sequence[str], shares: list[Patches]) -> float:
    """The step of quantisation: that of an 8-bit file of the same range. Refuse mixed ranges."""
    if set(storages) == {"stated"}:
        return 1.0
    ranges = sorted(
        (brightness(colours), float(np.median(colours.max(axis=1))), name, storage)
        for name, storage, patches in zip(names, storages, shares, strict=True)
        if len(colours := patches.points(patches.usable, 4096)[0])
    )
    if not ranges or ranges[-1][0] <= 0:
        return 1.0
    top, top_middle, top_name, top_storage = ranges[-1]
    for bright, middle, name, storage in ranges:
        just_empty = storage == top_storage and (storage == "stated" or 8 * middle >= top_middle)
        if top > 8 * bright and not just_empty:
            cause = f"its range is far under that of {top_name}; state it with --bit-depth"
            raise FileError(name, cause)
    return 1.0 if 32 < top < 256 else float(2 ** np.ceil(np.log2(top / 255)))
