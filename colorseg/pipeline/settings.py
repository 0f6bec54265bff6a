"""What changes the results of `transform` and `detect`, besides the model and the ROIs."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any, Literal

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
from colorseg.io.formats.pixel_size import Size, parse_pixel_size
from colorseg.io.outputs.base import Feature
from colorseg.measure import table
from colorseg.measure.objects import NAME_COLUMNS
from colorseg.pipeline.units import Quantity

Command = Literal["transform", "detect"]

OBJECT_OUTPUTS = ("labels",)  # what `--save` takes with every model
MOST_WELLS = 100_000


@dataclass(frozen=True)
class Settings:
    """The options, with the names and values that the command line takes. None: the default."""

    bit_depth: int | None = None
    channels: Sequence[int] | None = None
    pixel_size: float | str | None = None
    threshold: float | Literal["isodata"] | None = None
    sigma: float | None = None
    window: int | None = None
    fill_holes: bool = False
    min_area: float | str | None = None
    max_area: float | str | None = None
    exclude_edges: bool = False
    grid: str | tuple[int, int] | None = None

    def __post_init__(self) -> None:
        threshold: object = self.threshold
        is_number = isinstance(threshold, Real) and math.isfinite(threshold)
        if not (is_number or threshold is None or threshold == "isodata"):
            raise UsageError(f"--threshold is a number or isodata, not {threshold!r}")
        if self.sigma is not None and not 0 <= self.sigma <= LARGEST_SIGMA:
            raise UsageError(f"--sigma must be from 0 to {LARGEST_SIGMA}")
        _ = self.reading, self.micrometres, self.wells  # each raises if it cannot be parsed
        low, high = self._area("min_area"), self._area("max_area")
        if low and high and low.is_physical == high.is_physical and low.value > high.value:
            raise UsageError("--min-area is larger than --max-area")

    @cached_property
    def reading(self) -> Reading:
        return Reading(self.bit_depth, self.channels)

    @cached_property
    def micrometres(self) -> float | None:
        """The side of a pixel by `--pixel-size`."""
        given = self.pixel_size
        return None if given is None else float(f"{parse_pixel_size(given):.15g}")

    @cached_property
    def wells(self) -> tuple[int, int] | None:
        """The rows and columns of `--grid`."""
        if self.grid is None:
            return None
        text = "x".join(map(str, self.grid)) if isinstance(self.grid, Sequence) else ""
        text = self.grid if isinstance(self.grid, str) else text
        match = re.fullmatch(r"\s*(\d{1,6})\s*[xX×]\s*(\d{1,6})\s*", text)
        if not match or not 0 < int(match[1]) * int(match[2]) <= MOST_WELLS:
            raise UsageError(f"--grid is ROWSxCOLUMNS, such as 8x12, up to {MOST_WELLS:,} wells")
        return int(match[1]), int(match[2])

    def _area(self, name: str) -> Quantity | None:
        given = getattr(self, name)
        return None if given is None else Quantity.parse(f"--{name.replace('_', '-')}", 2, given)

    def pixel_size_of(self, image: Image) -> Size:
        return (self.micrometres, self.micrometres) if self.micrometres else image.pixel_size

    def area_limits(self, model: Classifier, size: Size) -> tuple[int, float]:
        """The fewest and the most pixels of an object that is kept."""
        low, high = self._area("min_area"), self._area("max_area")
        least = low.in_pixels(size) if low else model.min_area or 0
        return math.ceil(least - 1e-6), high.in_pixels(size) + 1e-6 if high else math.inf

    def classifier(self, model: Model) -> Classifier:
        """The model with `sigma` and `window` in place of its own."""
        if isinstance(model, FusionModel):
            raise ColorsegError(
                "a fusion model is for locate-edge; this needs a model from fit or train-weights"
            )
        if self.threshold == "isodata" and len(model.classes) > 1:
            raise UsageError("--threshold isodata is for a model of one object class")
        if self.sigma is not None:
            model = replace(model, sigma=float(self.sigma))  # type: ignore[type-var]
        if self.window is not None:
            if not (isinstance(model, WeightsModel) and model.method == "published"):
                raise UsageError(
                    "--window is for a colour model of train-weights --method published"
                )
            model = replace(model, window=self.window)
        return model

    def described(self, command: Command, model: Classifier) -> dict[str, Any]:
        """Each setting that the command's results depend on, in one spelling.

        A setting that is None here is left out of the recipe, so a new option keeps the recipes
        of earlier results as long as its default is None.
        """
        described: dict[str, Any] = {
            "bit_depth": self.bit_depth,
            "channels": self.channels and list(self.channels),
            "pixel_size": self.micrometres,
        }
        if command == "transform":
            return described
        threshold = self.threshold if self.threshold != model.threshold else None
        if threshold == "isodata" and model.threshold is None:
            threshold = None
        least = self._area("min_area") or Quantity("", 2, model.min_area or 0)
        if not least.is_physical:
            least = replace(least, value=self.area_limits(model, (1, 1))[0])
        most = self._area("max_area")
        return described | {
            "threshold": float(threshold) + 0.0 if isinstance(threshold, Real) else threshold,
            "min_area": str(least) if least.is_physical or least.value > 1 else None,
            "fill_holes": self.fill_holes or None,
            "sigma": model.sigma or None,
            "window": getattr(model, "window", None) if model.method == "published" else None,
            "max_area": most and str(most),
            "exclude_edges": self.exclude_edges or None,
            "grid": self.wells and list(self.wells),
        }

    def columns(self, command: Command) -> tuple[str, ...]:
        """Of the table."""
        return table.TRANSFORM_COLUMNS if command == "transform" else table.DETECT_COLUMNS

    def later_object_columns(self) -> tuple[str, ...]:
        """Those of the table of objects that follow `BASIC_COLUMNS`."""
        return NAME_COLUMNS


def listed(names: str | Sequence[str]) -> tuple[str, ...]:
    """One name or several, each once."""
    return (names,) if isinstance(names, str) else tuple(dict.fromkeys(names))


def features_of(model: Classifier, command: Command, names: Sequence[str]) -> list[Feature]:
    """The float images among the values of `--metric` or `--save`, for each class.

    Refuse those that the model does not have.
    """
    if command == "detect":
        if missing := set(names) - {*model.images, *OBJECT_OUTPUTS}:
            hint = "; transform writes its distances" if model.metrics else ""
            raise UsageError(f"this model has no {min(missing)!r} image to save{hint}")
        return [Feature(name) for name in names if name in model.images]
    if not model.metrics:
        raise ColorsegError("transform needs a model from fit; for weights, use detect --save")
    if missing := set(names) - set(model.metrics):
        raise UsageError(f"{min(missing)!r} is none of the metrics {', '.join(model.metrics)}")
    if "dl" in names and isinstance(model, MixtureModel) and model.linear_boundary.is_empty():
        raise ColorsegError("the boundary of dl is empty: the classes have the same mean")
    return [Feature(name, index) for name in names for index in range(len(model.classes))]
