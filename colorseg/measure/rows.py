"""From the totals of a plane to its rows."""

import math
from collections.abc import Sequence

from colorseg.core.runs import SUM_UNIT
from colorseg.measure.objects import Size
from colorseg.measure.table import Row, ratio, tidy
from colorseg.measure.totals import Totals

SUMS = ("red", "green", "blue", "score")  # what every run sums


def class_rows(totals: Totals, classes: Sequence[str], size: Size) -> list[Row]:
    """The measured columns of a row for each region and class."""
    rows = []
    for region, name, region_class in totals.of_regions():
        measured, left_out = int(totals.measured[region]), int(totals.left_out[region])
        all_pixels, all_objects = (int(totals.sums[k][region].sum()) for k in ("pixels", "objects"))
        for index, class_name in enumerate(classes):
            sums = {key: float(values[region, index]) for key, values in totals.sums.items()}
            pixels, objects = int(sums["pixels"]), int(sums["objects"])
            row: Row = {
                "object_pixels": pixels,
                "area_fraction": ratio(pixels, measured),
                "area_um2": tidy(pixels * size[0] * size[1]) if size else None,
                "objects": objects,
                "measured_pixels": measured,
                "pixel_size_um": tidy(math.sqrt(size[0] * size[1])) if size else None,
                "mean_r": ratio(sums["red"] / SUM_UNIT, pixels, 3),
                "mean_g": ratio(sums["green"] / SUM_UNIT, pixels, 3),
                "mean_b": ratio(sums["blue"] / SUM_UNIT, pixels, 3),
                "mean_score": ratio(sums["score"] / SUM_UNIT, pixels, 3),
                "region": name,
                "region_class": region_class,
                "class": class_name,
                "class_fraction": ratio(pixels, all_pixels),
                "count_fraction": ratio(objects, all_objects),
                "left_out_fraction": ratio(left_out, measured + left_out),
            }
            rows.append(row)
    return rows
