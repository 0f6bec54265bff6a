"""What changes the results of `transform` and `detect`, besides the model."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from colorseg.classifiers import (
    LARGEST_SIGMA,
    Classifier,
    FusionModel,
    MixtureModel,
    Model,
    WeightsModel,
)
from colorseg.errors import ColorsegError, UsageError
from colorseg.io.formats.image import Image, Reading
from colorseg.io.formats.pixel_size import Size

_PRINT_PIXEL = 20  # micrometres; a coarser resolution tag may be a print size, not a measurement
_AREA = re.compile(r"(\d+(?:\.\d*)?)\s*(px|[uµ]m[2²]|)")


@dataclass(frozen=True)
class Settings:
    reading: Reading = Reading()  # noqa: RUF009
    pixel_size: float | None = None  # micrometres
    threshold: float | Literal["isodata"] | None = None  # None: the model's
    min_area: float | str = 0  # pixels, or text such as "20um2"
    fill_holes: bool = False

    def __post_init__(self) -> None:
        if isinstance(self.min_area, str) and not _AREA.fullmatch(self.min_area):
            raise UsageError("--min-area is a number of pixels, or an area such as 20um2")
        if self.pixel_size is not None and not 0 < self.pixel_size < math.inf:
            raise UsageError("--pixel-size must be a positive number")
        if self.threshold not in (None, "isodata") and not math.isfinite(self.threshold):
            raise UsageError("--threshold is a number, or isodata")

    def pixel_size_of(self, image: Image) -> Size:
        if self.pixel_size and (not image.pixel_size or image.pixel_size[0] > _PRINT_PIXEL):
            return self.pixel_size, self.pixel_size
        return image.pixel_size

    def min_pixels(self, image: Image) -> int:
        match = _AREA.fullmatch(self.min_area) if isinstance(self.min_area, str) else None
        area = float(match[1] if match else self.min_area)
        if match and "m" in match[2]:
            if not (size := self.pixel_size_of(image)):
                raise ColorsegError(
                    "--min-area is in um2, but the file has no size; give --pixel-size"
                )
            area /= size[0] * size[1]
        return math.ceil(area - 1e-6)


def tuned(model: Model, sigma: float | None = None, window: int | None = None) -> Classifier:
    """The model with the user's sigma and window in place of its own."""
    if isinstance(model, FusionModel):
        raise ColorsegError("a fusion model is for locate-edge; use one from fit or train-weights")
    if sigma is not None:
        if not 0 <= sigma <= LARGEST_SIGMA:
            raise UsageError(f"--sigma must be from 0 to {LARGEST_SIGMA}")
        model = replace(model, sigma=float(sigma))  # type: ignore[type-var]
    if window is not None:
        if not (isinstance(model, WeightsModel) and model.method == "published"):
            raise UsageError("--window is for a colour model of train-weights --method published")
        model = replace(model, window=window)
    return model


def check_outputs(model: Model, command: str, names: Sequence[str]) -> None:
    """Refuse float images that this kind of model does not have."""
    if command == "detect":
        if missing := set(names) - set(tuned(model).images):
            raise UsageError(
                f"this model has no {min(missing)!r} image; a model of fit has transform"
            )
    elif isinstance(model, FusionModel) or not model.metrics:
        raise ColorsegError("transform needs a model from fit; for weights, use detect --save")
    elif missing := set(names) - set(model.metrics):
        raise UsageError(f"{min(missing)!r} is none of the metrics {', '.join(model.metrics)}")
    elif "dl" in names and isinstance(model, MixtureModel) and model.linear_boundary.is_empty():
        raise ColorsegError("the boundary of dl is empty: the classes have the same mean")
