"""`locate-edge`: where a scan line crosses a transition."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from colorseg.classifiers import FusionModel, Model
from colorseg.core.markowitz import scanline
from colorseg.errors import ColorsegError, blame
from colorseg.io.formats.image import ImageLike, Reading, name_of, open_image
from colorseg.io.regions import Rois, Within
from colorseg.tiles import Window

_LEAST_CONTRAST = 2.0  # standard deviations of the noise


def locate_edge(
    image: ImageLike,
    model: Model | None = None,
    *,
    row: int | None = None,
    within: Rois = None,
    outside: Rois = None,
    bit_depth: int | None = None,
    channels: Sequence[int] | None = None,
) -> list[dict[str, Any]]:
    """For each plane, the position by each detector, and by their fusion if there is a model.

    The line is `row`, or the middle one, in the channel that shows the transition most clearly.
    """
    check_model(model)
    results = []
    with open_image(image, Reading(bit_depth, channels)) as source, blame(name_of(image)):
        height, width = source.frame.shape
        limits = Within.parse(within, outside) or Within.parse((0, 0, width, height))
        with limits.for_image(source.name).over(source) as region:
            assert region is not None
            for plane in range(source.planes):
                frame = source.at(plane).frame
                area, (height, width) = region.frame & frame, frame.shape
                y = (area.top + area.bottom) // 2 if row is None else row
                if not 0 <= y < height:
                    raise ColorsegError(f"it has no row {y}, only 0 to {height - 1}")
                line = Window(y, 0, y + 1, width)
                pixels = source.read(plane, line)[0]
                xs = np.flatnonzero(region.read(plane, line)[0] & pixels.valid_mask())
                if len(xs) < 8 or xs[-1] - xs[0] >= len(xs):
                    raise ColorsegError(f"row {y} needs 8 usable pixels or more, with no gap")
                values = max(pixels[xs].levels().astype(float).T, key=scanline.contrast)
                if scanline.contrast(values) < _LEAST_CONTRAST:
                    raise ColorsegError(f"row {y} crosses no transition")
                found = {
                    name: int(xs[0]) + find(values) for name, find in scanline.DETECTORS.items()
                }
                if isinstance(model, FusionModel):
                    found["fused"] = model.combine(found)
                results.append({"plane": plane + 1, "row": y, **found})
    return results


def check_model(model: Model | None) -> None:
    if model is not None and not isinstance(model, FusionModel):
        raise ColorsegError("locate-edge needs a model from fuse")
    if model is not None and (unknown := model.weights.keys() - scanline.DETECTORS.keys()):
        raise ColorsegError(
            f"the model weights {min(unknown)!r}, which is no detector of locate-edge"
        )
