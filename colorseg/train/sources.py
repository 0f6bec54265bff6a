"""Which images to learn from, and which ROIs belong to each."""

import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from colorseg.core.arrays import spread_out
from colorseg.errors import ColorsegError, FileError
from colorseg.io.formats.image import ImageLike, name_of
from colorseg.io.formats.search import Search
from colorseg.io.regions.roi import NO_LIMIT, Roi, RoiLike

_MOST_IMAGES = 128  # with an ROI, and as many without

log = logging.getLogger(__name__)

Images = ImageLike | Sequence[ImageLike]
Rois = RoiLike | Sequence[RoiLike] | None


@dataclass(frozen=True)
class Source:
    image: ImageLike
    rois: list[list[Roi]]  # for each kind, such as object and background
    within: Roi | None


def find_sources(
    given: Images, kinds: Sequence[Rois], within: RoiLike | None, labelled_only: bool
) -> list[Source]:
    images = _expand([given] if isinstance(given, str | os.PathLike | np.ndarray) else given)
    if not images:
        raise ColorsegError("no images were found")
    names = [name_of(image) for image in images]
    matches = [[_match(roi, names) for roi in parse_rois(kind)] for kind in kinds]
    limits = [None] * len(names) if within is None else _match(Roi.parse(within), names)
    sources = []
    for i, image in enumerate(images):
        if within is not None and limits[i] is None:
            raise FileError(names[i], NO_LIMIT)
        rois = [[roi for found in kind if (roi := found[i])] for kind in matches]
        sources.append(Source(image, rois, limits[i]))
    for found in (found for kind in matches for found in kind):
        if len(found) > 1 and found[0] and found[0] is found[1]:
            log.warning(
                "%s: taken to mark the same place in all %d images", found[0].name, len(found)
            )
    plain = [source for source in sources if not any(source.rois)]
    if labelled_only and plain:
        log.warning("%s: no labels, so not used", describe([name_of(s.image) for s in plain]))
    groups = [s for s in sources if any(s.rois)], [] if labelled_only else plain
    return [group[i] for group in groups for i in spread_out(len(group), _MOST_IMAGES)]


def parse_rois(rois: Any) -> list[Roi]:
    if isinstance(rois, list | tuple):
        is_rectangle = len(rois) == 4 and isinstance(rois[0], Real)
        return [Roi.parse(roi) for roi in ([tuple(rois)] if is_rectangle else rois)]
    return [] if rois is None else [Roi.parse(rois)]


def describe(names: Sequence[str]) -> str:
    return names[0] if len(names) == 1 else f"{names[0]} and {len(names) - 1} more"


def _expand(given: Sequence[ImageLike]) -> list[ImageLike]:
    images: list[ImageLike] = []
    for item in given:
        is_folder = not isinstance(item, np.ndarray) and os.path.isdir(item)
        images += [found.path for found in Search().find([name_of(item)])] if is_folder else [item]
    return images


def _match(roi: Roi, names: list[str]) -> list[Roi | None]:
    """A file that is named after one of the images is for that image. Any other is for all."""
    if not roi.is_folder:
        stems = Path(roi.name).stem, Path(roi.name).stem.removesuffix("_mask")
        own = [roi.is_file and Path(name).stem in stems for name in names]
        return [roi if mine or not any(own) else None for mine in own]
    folders = [os.path.dirname(os.path.abspath(name)) for name in names]
    root = os.path.commonpath(folders)
    found = [
        roi.match(n, f[len(root) :].lstrip(os.sep)) for n, f in zip(names, folders, strict=True)
    ]
    users: dict[str, str] = {}
    for name, file in zip(names, found, strict=True):
        if file and users.setdefault(file.name, name) != name:
            raise FileError(file.name, f"it matches both {users[file.name]} and {name}")
    if not users:
        raise FileError(roi.name, f"no file in it has the stem of {describe(names)}")
    return found
