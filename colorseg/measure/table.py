"""The table's row: one for each plane, region and object class."""

from typing import Literal, TypedDict

Status = Literal["ok", "warning", "pending", "failed"]

# In the order of the columns. docs/commands.md explains each. None is an empty cell.
Row = TypedDict(
    "Row",
    {
        "path": str,
        "plane": int | None,
        "status": Status,
        "message": str | None,
        "width": int | None,
        "height": int | None,
        "object_pixels": int | None,
        "area_fraction": float | None,
        "area_um2": float | None,
        "objects": int | None,
        "measured_pixels": int | None,
        "pixel_size_um": float | None,
        "mean_r": float | None,
        "mean_g": float | None,
        "mean_b": float | None,
        "mean_score": float | None,
        "threshold": float | None,
        "unexplained": float | None,
        "drift": float | None,
        "recipe": str | None,
        "region": str | None,
        "region_class": str | None,
        "class": str | None,
        "class_fraction": float | None,
        "count_fraction": float | None,
        "exposure": float | None,
        "left_out_fraction": float | None,
        "scene": str | None,
        "length": float | None,
        "length_um": float | None,
        "mean_density": float | None,
        "white_r": float | None,
        "white_g": float | None,
        "white_b": float | None,
        "share_1": float | None,
        "share_2": float | None,
        "share_3": float | None,
        "h_score": float | None,
    },
    total=False,
)

LENGTH_COLUMNS = ("length", "length_um")
DENSITY_COLUMNS = ("mean_density", "white_r", "white_g", "white_b")
BIN_COLUMNS = ("share_1", "share_2", "share_3", "h_score")
DETECT_COLUMNS = tuple(
    name
    for name in Row.__annotations__
    if name not in LENGTH_COLUMNS + DENSITY_COLUMNS + BIN_COLUMNS
)
TRANSFORM_COLUMNS = (*DETECT_COLUMNS[:6], "unexplained", "drift", "recipe", "exposure", "scene")


def warn(row: Row, message: str) -> None:
    row["status"] = "warning"
    row["message"] = "; ".join(filter(None, [row.get("message"), message]))


def ratio(part: float, whole: float, digits: int | None = None) -> float | None:
    """None where the whole is zero."""
    if not whole:
        return None
    return part / whole if digits is None else round(part / whole, digits)


def tidy(value: float) -> float:
    """Drop the noise that the fractions in a resolution tag leave in the last digits."""
    return float(f"{value:.9g}")
