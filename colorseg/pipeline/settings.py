"""What changes the results of `transform` and `detect`, besides the model and the ROIs."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any, Literal

from colorseg.errors import ColorsegError, UsageError
from colorseg.io.formats.corrections import Flat, corrected
from colorseg.io.formats.image import Image, ImageLike, Reading
from colorseg.io.formats.pixel_size import Size, parse_pixel_size
from colorseg.io.outputs.base import Feature
from colorseg.measure import table
from colorseg.measure.density import STAINS
from colorseg.measure.length import Length
from colorseg.measure.objects import NAME_COLUMNS, Measurement
from colorseg.measure.shape import Shape
from colorseg.models import (
    LARGEST_SIGMA,
    Classifier,
    FusionModel,
    MixtureModel,
    Model,
    WeightsModel,
)
from colorseg.pipeline.units import Quantity

Command = Literal["transform", "detect"]

OBJECT_OUTPUTS = ("labels", "outlines")  # what `--save` takes with every model
MEASUREMENTS: dict[str, Measurement] = {"shape": Shape(), "length": Length()}
MOST_WELLS = 100_000
SPLIT_LEAST_SHARE = 0.1  # of a disc of the diameter: the default `--min-area` with `--split`
DIAMETERS = 2, 2000  # the least and the most for `--split`, in pixels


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
    split: bool = False
    diameter: float | str | None = None
    measure: str | Sequence[str] = ()
    stain: str | None = None
    white: str | Sequence[float] | None = None
    bins: str | Sequence[float] | None = None
    light: str | None = None
    flat: ImageLike | None = None

    def __post_init__(self) -> None:
        threshold: object = self.threshold
        is_number = isinstance(threshold, Real) and math.isfinite(threshold)
        if not (is_number or threshold is None or threshold == "isodata"):
            raise UsageError(f"--threshold is a number or isodata, not {threshold!r}")
        if self.sigma is not None and not 0 <= self.sigma <= LARGEST_SIGMA:
            raise UsageError(f"--sigma must be from 0 to {LARGEST_SIGMA}")
        if self.light not in (None, "auto", "fixed"):
            raise UsageError(f"--light is auto or fixed, not {self.light!r}")
        _ = self.reading, self.micrometres, self.wells  # each raises if it cannot be parsed
        if self.diameter is not None and not (self.split and self._diameter()):
            raise UsageError("--diameter is for --split")
        if unknown := set(listed(self.measure)) - MEASUREMENTS.keys():
            raise UsageError(f"--measure takes {' or '.join(MEASUREMENTS)}, not {min(unknown)!r}")
        if self.stain is not None and self.stain not in STAINS:
            raise UsageError(f"--stain is one of {', '.join(STAINS)}, not {self.stain!r}")
        if any([self.bin_limits, self.white_levels]) and not self.stain:
            raise UsageError("--bins and --white need --stain")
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

    @cached_property
    def bin_limits(self) -> list[float]:
        """The least densities of weak, moderate and strong; none without `--bins`."""
        limits = _three_numbers(self.bins)
        if self.bins is not None and not (limits and 0 <= limits[0] < limits[1] < limits[2]):
            raise UsageError("--bins takes three rising optical densities, such as 0.2,0.4,0.6")
        return limits

    @cached_property
    def white_levels(self) -> list[float]:
        levels = _three_numbers(self.white)
        if self.white is not None and not (levels and min(levels) > 0 and max(levels) <= 255):
            raise UsageError("--white is the colour of bare glass, up to 255, such as 245,243,246")
        return levels

    @property
    def measurements(self) -> list[Measurement]:
        return [known for name, known in MEASUREMENTS.items() if name in listed(self.measure)]

    def _diameter(self) -> Quantity | None:
        return None if self.diameter is None else Quantity.parse("--diameter", 1, self.diameter)

    def diameter_for(self, model: Classifier, size: Size) -> float:
        """In pixels."""
        least, most = DIAMETERS
        if (given := self._diameter()) is None:
            return min(max(model.diameter or 0, least), most)
        if not least <= (pixels := given.in_pixels(size)) <= most:
            raise ColorsegError(f"--diameter must be {least} to {most} pixels, and is {pixels:.4g}")
        return pixels

    def _area(self, name: str) -> Quantity | None:
        given = getattr(self, name)
        return None if given is None else Quantity.parse(f"--{name.replace('_', '-')}", 2, given)

    def corrects_light(self, model: Classifier) -> bool:
        can_correct = model.reference is not None and model.reference.palette is not None
        return can_correct and self.light != "fixed"

    def prepared(self, image: Image, model: Classifier) -> Image:
        """The image divided by the flat field, and in the colour profile of the training images."""
        reference, flat = model.reference, self._flat()
        profile = reference.icc_profile if reference else None
        return corrected(image, profile, flat, to_white=bool(reference and reference.flat))

    def _flat(self) -> Flat | None:
        return None if self.flat is None else Flat.open(self.flat, self.reading)

    def pixel_size_of(self, image: Image) -> Size:
        return (self.micrometres, self.micrometres) if self.micrometres else image.pixel_size

    def area_limits(self, model: Classifier, size: Size) -> tuple[int, float]:
        """The fewest and the most pixels of an object that is kept.

        A model's own least area suits its class with the smallest objects. `--split` takes all
        objects to be of one size, so there the least area follows from that.
        """
        low, high = self._area("min_area"), self._area("max_area")
        usual = model.min_area
        if self.split:
            usual = SPLIT_LEAST_SHARE * math.pi / 4 * self.diameter_for(model, size) ** 2
        least = low.in_pixels(size) if low else usual or 0
        return math.ceil(least - 1e-6), high.in_pixels(size) + 1e-6 if high else math.inf

    def classifier(self, model: Model) -> Classifier:
        """The model with `sigma` and `window` in place of its own."""
        if isinstance(model, FusionModel):
            raise ColorsegError(
                "a fusion model is for locate-edge; this needs a model from fit or train-weights"
            )
        if self.threshold == "isodata" and len(model.classes) > 1:
            raise UsageError("--threshold isodata is for a model of one object class")
        if self.split and self.diameter is None and model.diameter is None:
            raise UsageError("this model has learnt no size of its objects; give --diameter")
        if self.light == "auto" and model.reference is None:
            raise UsageError("--light auto needs a default colour model of format 2; fit it again")
        if self.flat is None and model.reference is not None and model.reference.flat:
            raise UsageError("the model was trained with --flat; give it for these images too")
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
            "light": "fixed" if model.reference and self.light == "fixed" else None,
            "flat": flat.digest if (flat := self._flat()) else None,
        }
        if command == "transform":
            return described
        threshold = self.threshold if self.threshold != model.threshold else None
        if threshold == "isodata" and model.threshold is None:
            threshold = None
        least = self._area("min_area") or Quantity("", 2, model.min_area or 0)
        if not least.is_physical:
            least = replace(least, value=math.ceil(least.value - 1e-6))
        min_area = str(least) if least.is_physical or least.value > 1 else None
        if self.split and self.min_area is None:
            min_area = "by diameter"
        most = self._area("max_area")
        diameter = self._diameter() or Quantity("", 1, model.diameter or 0)
        return described | {
            "threshold": float(threshold) + 0.0 if isinstance(threshold, Real) else threshold,
            "min_area": min_area,
            "fill_holes": self.fill_holes or None,
            "sigma": model.sigma or None,
            "window": getattr(model, "window", None) if model.method == "published" else None,
            "max_area": most and str(most),
            "exclude_edges": self.exclude_edges or None,
            "grid": self.wells and list(self.wells),
            "split": str(diameter) if self.split else None,
            "measure": sorted(listed(self.measure)) or None,
            "stain": self.stain,
            "white": self.white_levels or None,
            "bins": self.bin_limits or None,
        }

    def columns(self, command: Command) -> tuple[str, ...]:
        """Of the table."""
        if command == "transform":
            return table.TRANSFORM_COLUMNS
        return (
            *table.DETECT_COLUMNS,
            *(table.LENGTH_COLUMNS if "length" in listed(self.measure) else ()),
            *(table.DENSITY_COLUMNS if self.stain else ()),
            *(table.BIN_COLUMNS if self.bin_limits else ()),
        )

    def later_object_columns(self) -> tuple[str, ...]:
        """Those of the table of objects that follow `BASIC_COLUMNS`."""
        return (
            *NAME_COLUMNS,
            *(name for measurement in self.measurements for name in measurement.columns),
            *(["mean_density"] if self.stain else []),
            *(["message"] if self.split or self.measurements else []),
        )


def _three_numbers(given: str | Sequence[float] | None) -> list[float]:
    """Empty unless there are three, and they are finite."""
    try:
        numbers = [float(n) for n in (given.split(",") if isinstance(given, str) else given)]  # type: ignore[union-attr]
    except TypeError, ValueError:
        return []
    return numbers if len(numbers) == 3 and all(map(math.isfinite, numbers)) else []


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
