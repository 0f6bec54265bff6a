"""Outlines from ImageJ, QuPath and labelme files."""

import base64
import logging
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from colorseg.core import polygons
from colorseg.core.arrays import Floats
from colorseg.errors import ColorsegError, blame
from colorseg.io.text import read_json

SUFFIXES = {".roi", ".zip", ".geojson", ".json"}

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Shape:
    outline: Floats | None  # see `polygons.sides`; None for points and lines
    name: str = ""
    place: tuple[int | None, int | None] = (None, None)  # time and slice, from 0; None: any
    plane: int | None = None  # the same, as a count through the stack


@dataclass(frozen=True)
class Drawing:
    shapes: list[Shape]
    size: tuple[int, int] | None = None  # height and width of the image, if the file says


def read_drawing(path: str, chosen: str | None) -> Drawing:
    """The shapes that have an area; of one class or name, if one is `chosen`."""
    imagej = Path(path).suffix.lower() in (".roi", ".zip")
    with blame(path, "not an ImageJ ROI, GeoJSON or labelme file"):
        drawing = _imagej(path) if imagej else _json(read_json(path))
        areas = [shape for shape in drawing.shapes if _has_area(shape)]
        names = sorted({shape.name for shape in areas})
        listed = ", ".join(repr(name) for name in names)
        if chosen is not None and chosen not in names:
            raise ColorsegError(f"it has no class {chosen!r}, only {listed}")
        if chosen is None and len(names) > 1 and not imagej:  # ImageJ names every shape
            raise ColorsegError(f"it has the classes {listed}; pick one as FILE:{names[-1]}")
    if flat := len(drawing.shapes) - len(areas):
        log.warning("%s: passed over %d shapes with no area, such as points and lines", path, flat)
    return Drawing([shape for shape in areas if chosen in (None, shape.name)], drawing.size)


def _has_area(shape: Shape) -> bool:
    if shape.outline is None or not len(shape.outline):
        return False
    if not np.isfinite(shape.outline).all():
        raise ColorsegError("a coordinate is not a number")
    points = shape.outline.reshape(-1, 2)
    return bool(np.linalg.matrix_rank(points - points[0]) == 2)


def _imagej(path: str) -> Drawing:
    import roifile

    logging.getLogger("roifile").addHandler(logging.NullHandler())
    rois = roifile.roiread(path)
    shapes = []
    for roi in rois if isinstance(rois, list) else [rois]:
        rings = _imagej_rings(roi)
        t, z, plane = (
            n - 1 if n > 0 else None for n in (roi.t_position, roi.z_position, roi.position)
        )
        shapes.append(Shape(polygons.sides(rings) if rings else None, roi.name, (t, z), plane))
    return Drawing(shapes)


def _imagej_rings(roi: Any) -> list[Floats]:
    from roifile import ROI_OPTIONS, ROI_SUBTYPE, ROI_TYPE

    if roi.composite:  # its type says rectangle
        return _path_rings(roi.multi_coordinates.tolist())
    box = roi.left, roi.top, roi.right, roi.bottom
    if roi.subpixelrect:
        box = roi.xd, roi.yd, roi.xd + roi.widthd, roi.yd + roi.heightd
    if roi.roitype == ROI_TYPE.OVAL:
        return [polygons.rounded(*box)]
    if roi.roitype == ROI_TYPE.RECT and roi.subtype != ROI_SUBTYPE.TEXT:
        corner = roi.rounded_rect_arc_size
        return [polygons.rounded(*box, corner) if corner else polygons.rectangle(*box)]
    if roi.roitype not in (ROI_TYPE.POLYGON, ROI_TYPE.FREEHAND, ROI_TYPE.TRACED):
        return []
    if roi.options & ROI_OPTIONS.SPLINE_FIT:
        raise ColorsegError("a spline holds only its handles; use Edit > Selection > Interpolate")
    return [np.asarray(roi.coordinates(), float)]


def _path_rings(path: list[float]) -> list[Floats]:
    """Flatten a Java path: 0 moves, 1 to 3 are Bézier curves of that degree, and 4 closes."""
    rings: list[list[Floats]] = []
    index = 0
    while index < len(path):
        command = int(path[index])
        count = (1, 1, 2, 3, 0)[command]
        points = np.reshape(path[index + 1 : index + 1 + 2 * count], (count, 2))
        index += 1 + 2 * count
        if command == 0:
            rings.append([points])
        elif command < 4:
            t = np.linspace(0, 1, 2 if command == 1 else 33)[1:, None]
            curve = np.vstack([rings[-1][-1][-1:], points])[:, None]
            while len(curve) > 1:
                curve = (1 - t) * curve[:-1] + t * curve[1:]
            rings[-1].append(curve[0])
    return [np.vstack(ring) for ring in rings]


def _json(data: Any) -> Drawing:
    if isinstance(data, dict) and "shapes" in data:
        height, width = data.get("imageHeight"), data.get("imageWidth")
        shapes = [Shape(_labelme_outline(s), str(s.get("label") or "")) for s in data["shapes"]]
        return Drawing(shapes, (height, width) if height and width else None)
    return Drawing(list(_geojson(data, "")))


def _labelme_outline(shape: dict[str, Any]) -> Floats | None:
    kind, points = shape.get("shape_type") or "polygon", np.array(shape["points"], float)
    if kind in ("polygon", "oriented_rectangle"):
        return polygons.sides([points])
    if kind == "rectangle":
        return polygons.sides([polygons.rectangle(*points.min(axis=0), *points.max(axis=0))])
    if kind == "circle":
        reach = np.linalg.norm(points[1] - points[0])
        return polygons.sides([polygons.rounded(*(points[0] - reach), *(points[0] + reach))])
    if kind == "mask":
        import imageio.v3 as iio

        inside = iio.imread(base64.b64decode(shape["mask"])) > 0
        y, x = np.nonzero(np.diff(inside, prepend=False, append=False))
        upright: Floats = np.stack([x, y, x, y + 1], axis=1) + np.tile(np.floor(points[0]), 2)
        return upright
    if kind not in ("point", "points", "line", "linestrip"):
        raise ColorsegError(f"the shape type {kind!r} is unknown")
    return None


def _geojson(node: Any, name: str) -> Iterator[Shape]:
    if isinstance(node, list):
        for item in node:
            yield from _geojson(item, name)
    elif node["type"] in ("FeatureCollection", "GeometryCollection"):
        yield from _geojson(node.get("features", node.get("geometries")), name)
    elif node["type"] == "Feature":
        kind = (node.get("properties") or {}).get("classification") or ""
        name = (
            kind if isinstance(kind, str) else kind.get("name") or ": ".join(kind.get("names", []))
        )
        yield from _geojson(node["geometry"] or {"type": "Point"}, name)
    elif node["type"] in ("Polygon", "MultiPolygon"):
        plane = node.get("plane", {})
        for rings in (
            node["coordinates"] if node["type"] == "MultiPolygon" else [node["coordinates"]]
        ):
            outline = (
                polygons.sides([np.array(ring, float)[:, :2] for ring in rings]) if rings else None
            )
            yield Shape(outline, name, (plane.get("t"), plane.get("z")))
    elif node["type"] in ("Point", "MultiPoint", "LineString", "MultiLineString"):
        yield Shape(None, name)
    else:
        raise ColorsegError(f"the geometry type {node['type']!r} is unknown")
