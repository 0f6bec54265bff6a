"""`locate-edge`: where a row of pixels crosses an edge."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from colorseg.core.markowitz import scanline
from colorseg.errors import ColorsegError, blame
from colorseg.io.formats.image import ImageLike, Reading, name_of, open_image
from colorseg.io.regions import Rois, Within
from colorseg.models import FusionModel, Model
from colorseg.tiles import Window

_FEWEST_PIXELS = 8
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
    """Find where a row of pixels crosses one edge, in the channel that shows it most clearly.

    The detectors are described in docs/methods.md. The fused position is Σ wᵢ xᵢ, for their
    positions xᵢ and the model's weights wᵢ.

    Args:
        image: A path, or an array (..., height, width, 3).
        model: From `fuse`, to combine the detectors.
        row: Counted from 0 at the top. Default: the middle of the pixels that are used.
        within, outside: ROIs of the pixels to use, and to leave out.
        bit_depth, channels: What the image does not state itself, as on the command line.

    Returns:
        For each plane, a dict of `plane`, `row`, each detector's position, and with a model
        `fused`. A position is the number of pixels to the left of the edge.

    Example:
        colorseg.locate_edge("edge.png", colorseg.load_model("fusion.json"))[0]["fused"]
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
                if len(xs) < _FEWEST_PIXELS or xs[-1] - xs[0] >= len(xs):
                    raise ColorsegError(
                        f"row {y} needs {_FEWEST_PIXELS} usable pixels or more, with no gap"
                    )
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
