"""Pixel sizes in micrometres, from the ways in which files state them."""

import math
import re
from collections.abc import Mapping
from typing import Any

from colorseg.errors import UsageError

Size = tuple[float, float] | None

_MICROMETRES = {
    "pm": 1e-6, "Å": 1e-4, "nm": 1e-3, "um": 1, "µm": 1, "μm": 1, "\\u00B5m": 1, "micron": 1,
    "microns": 1, "mm": 1e3, "cm": 1e4, "m": 1e6, "meter": 1e6, "in": 25400, "inch": 25400,
}  # fmt: skip
_DEFAULT_DPI = (1, 2.54, 25.4, 72, 96)  # what programs write when they know nothing
_HIGHEST_CAMERA_DPI = 350  # cameras write a print size, which says nothing of the scene


def parse_pixel_size(given: str | float) -> float:
    """A pixel's side in micrometres, from a length or a scanner's resolution.

    A bare number is in micrometres.

    >>> parse_pixel_size("0.5"), parse_pixel_size("0.25mm"), parse_pixel_size("2540dpi")
    (0.5, 250.0, 10.0)
    """
    match = re.fullmatch(r"\s*(\d*\.?\d*(?:e[-+]?\d+)?)\s*(\D*?)\s*", str(given).lower())
    number = float(match[1]) if match and re.match(r"\.?\d", match[1]) else 0
    unit = (match[2] or "um") if match else ""
    if 0 < number < math.inf and unit in ("dpi", "ppi"):
        return _MICROMETRES["inch"] / number
    if 0 < number < math.inf and unit in _MICROMETRES:
        return number * _MICROMETRES[unit]
    raise UsageError(
        f"--pixel-size takes a size above zero, such as 0.5, 0.5um, 0.25mm or 600dpi, not {given!r}"
    )


def from_resolution(x: float, y: float, unit: str, camera: bool = False) -> Size:
    """From pixels per unit."""
    if unit not in _MICROMETRES or not (0 < x < math.inf and 0 < y < math.inf):
        return None
    size = _MICROMETRES[unit] / x, _MICROMETRES[unit] / y
    dpi = 25400 / size[0]
    if unit in ("inch", "cm") and any(math.isclose(dpi, d, rel_tol=0.015) for d in _DEFAULT_DPI):
        return None
    return None if camera and round(dpi) <= _HIGHEST_CAMERA_DPI else size


def from_ome(pixels: Mapping[str, Any]) -> Size:
    """From the attributes of a Pixels element."""
    x, y = (
        float(pixels.get(key, 0)) * _MICROMETRES.get(pixels.get(f"{key}Unit", "µm"), 0)
        for key in ("PhysicalSizeX", "PhysicalSizeY")
    )
    return (x, y or x) if x > 0 else None


def from_aperio(description: str) -> Size:
    match = re.search(r"\|\s*MPP\s*=\s*(\d+(?:[.,]\d+)?)", description)
    size = float(match[1].replace(",", ".")) if match else 0
    return (size, size) if size else None
