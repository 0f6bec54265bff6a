"""A small JPEG of one result. The colours are safe for colour-blind readers."""

import importlib.util
import io
import threading
from collections.abc import Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import IO, Any

import numpy as np

from colorseg.classifiers import Classifier
from colorseg.core.arrays import Array, Mask, Pixels
from colorseg.core.palette import CLASS_COLOURS
from colorseg.core.runs import LEFT_OUT, paint
from colorseg.io.outputs.base import Feature, ResultBand, Tile
from colorseg.io.outputs.thumbnails import ColourThumbnail, FeatureThumbnail
from colorseg.io.outputs.tiff_writer import Layout, MaskWriter
from colorseg.io.text import one_line
from colorseg.measure.objects import Names

BLUE, ORANGE = (33, 102, 172), (224, 130, 20)  # the background's side, and the object's
_STOPS = np.array(
    [(5, 48, 97), BLUE, (146, 197, 222), (247, 247, 247), (253, 200, 130), ORANGE, (127, 59, 8)]
)
_LEGEND = 26  # pixels
_YELLOW = 255, 235, 0  # the outline of a model's only class
_TINT = 0.35  # the share of a class's colour in its pixels
_MOST_NAMES = 400  # of regions; more would hide the picture


@cache
def palette() -> Array:
    """255 colours from dark blue through white to dark orange."""
    places = np.linspace(0, len(_STOPS) - 1, 255)
    return np.stack([np.interp(places, range(len(_STOPS)), c) for c in _STOPS.T], 1).astype(
        np.uint8
    )


def limit(model: Classifier, metric: str, class_index: int = 0) -> float:
    """Where the colour scale ends. It follows from the model, so it is one for a whole batch."""
    distances = model.features(Pixels.of(model.typical_colours[None]), metric, class_index)
    return float(f"{1.5 * np.abs(distances).max():.2g}") or 1.0


class FeaturePreview(FeatureThumbnail):
    """A float image in pseudocolour, centred on 0, over its scale. NaN is grey."""

    def __init__(self, file: IO[bytes], layout: Layout, model: Classifier, feature: Feature):
        super().__init__(layout.image, feature)
        self._file, self._end, self._metric = file, limit(model, *feature), feature.name

    @staticmethod
    def ending(feature: Feature, classes: Sequence[str]) -> str:
        return f"_{feature.file_name(classes)}_preview.jpg"

    def finish(self) -> None:
        values = self.lattice.values
        height, width = values.shape
        legend = _legend(self._end, self._metric, max(width, 160))
        scaled = np.clip(values * np.float32(127 / self._end) + np.float32(127.5), 0, 254)
        indices = np.full((height, legend.shape[1]), 127, np.uint8)
        indices[:, :width] = np.fmin(scaled, 255, out=scaled)
        picture = _opaque_palette().take(indices)[..., None].view(np.uint8)
        self._file.write(_jpeg(np.vstack([picture, legend])))


class MaskPreview(ColourThumbnail):
    """The image with its objects outlined, and tinted by class if there are several.

    Pixels that are not measured are hatched. Regions have dashed borders, and their names.
    """

    def __init__(self, file: IO[bytes], layout: Layout, model: Classifier) -> None:
        super().__init__(layout.image, model.scene.display_gain)
        self._file, self._classes, self._lock = file, model.classes, threading.Lock()
        shape = self.lattice.values.shape[:2]
        self._labels, self._pieces = np.zeros(shape, np.uint8), np.zeros(shape, np.int32)
        self._present = np.zeros(shape, np.uint16)  # a bit for each class with a pixel in the cell
        self._left_out, self._zones = np.zeros(shape, bool), np.zeros(shape, np.uint64)
        self._corners: dict[int, tuple[int, int]] = {}  # the first point of each region
        self._names: Sequence[str] = ()

    @staticmethod
    def ending(classes: Sequence[str]) -> str:
        return MaskWriter.ending(classes).replace(".tif", "_preview.jpg")

    def start(self, names: Names) -> None:
        self._names = names.regions

    def write_tile(self, tile: Tile) -> None:
        super().write_tile(tile)
        if tile.plane != self.plane or tile.labels is None:
            return
        source, target = self.lattice.places(tile.window)
        self._left_out[target] = tile.labels[source] == LEFT_OUT
        for index, crop, inside in tile.regions:
            source, target = self.lattice.places(crop)
            if (points := inside[source]).any():
                self._zones[target] += points * np.uint64(hash((index,)) % 2**64)
                y, x = divmod(int(points.argmax()), points.shape[1])
                corner = target[0].start + y, target[1].start + x
                with self._lock:
                    self._corners[index] = min(self._corners.get(index, corner), corner)

    def write_band(self, band: ResultBand) -> None:
        if band.plane != self.plane:
            return
        step, (_, target) = self.lattice.step, self.lattice.places(band.window)
        cells = band.runs.copy()  # on the lattice: each run covers the points that lie in it
        cells["row"] //= step
        cells["start"], cells["stop"] = -(-cells["start"] // step), -(-cells["stop"] // step)
        hits = cells.compress(band.runs["row"] % step == 0)
        for image, field in ((self._labels, "label"), (self._pieces, "piece")):
            values = hits[field].astype(image.dtype)
            image[target] = paint(hits, values, target[0].start, image[target].shape)
        cells["start"] = band.runs["start"] // step  # now every cell that it has a pixel in
        rows = np.s_[band.window.top // step : (band.window.bottom - 1) // step + 1]
        for label in np.unique(cells["label"]).tolist():
            own = cells.compress(cells["label"] == label)
            bits = np.full(len(own), 1 << label - 1, np.uint16)
            present = paint(own, bits, rows.start, self._present[rows].shape)
            with self._lock:
                self._present[rows] |= present

    def finish(self) -> None:
        picture, labels = self.lattice.values, self._labels
        colours, picture = class_colours(self._classes), hatched(picture, self._left_out)
        is_edge = differs(labels) | differs(self._pieces)
        picture[is_edge & (labels == 0)] = 0  # black outside, colour inside: one shows on anything
        for index, colour in enumerate(colours):
            inside = labels == index + 1
            if len(self._classes) > 1:
                picture[inside] = (1 - _TINT) * picture[inside] + _TINT * colour
            picture[inside & is_edge] = colour
        for index, colour in enumerate(colours):  # lines between the points
            is_near = _grown(labels == index + 1)
            picture[(self._present >> index & 1).astype(bool) & ~is_near] = colour
        picture[1:][_between_objects(self._pieces, labels)] = 0
        picture[:, 1:][_between_objects(self._pieces.T, labels.T).T] = 0
        ys, xs = np.nonzero(differs(self._zones))
        picture[ys, xs] = np.where((ys + xs) % 12 < 6, 0, 255)[:, None]
        self._file.write(_jpeg(self._annotated(picture)))

    def _annotated(self, picture: Array) -> Array:
        """With the names of the regions, and under it those of the classes."""
        if len(self._classes) == 1 and not self._corners:
            return picture
        from PIL import Image, ImageDraw

        canvas, font = Image.fromarray(picture), _font()
        pen = ImageDraw.Draw(canvas)
        if len(self._corners) <= _MOST_NAMES:
            for index, (y, x) in sorted(self._corners.items()):
                name = one_line(self._names[index])[:24]
                pen.text((x + 3, y + 2), name, "white", font, stroke_width=1, stroke_fill="black")
        if len(self._classes) == 1:
            return np.asarray(canvas)
        width = max(canvas.width, 160)
        column = min(int(max(map(font.getlength, self._classes))) + 30, width)
        across = width // column
        page = Image.new(
            "RGB", (width, canvas.height + 4 + 18 * -(-len(self._classes) // across)), "white"
        )
        page.paste(canvas)
        pen = ImageDraw.Draw(page)
        for index, name in enumerate(self._classes):
            x, y = 4 + index % across * column, canvas.height + 4 + index // across * 18
            pen.rectangle((x, y, x + 12, y + 12), tuple(CLASS_COLOURS[index].tolist()), "black")
            pen.text((x + 17, y - 1), name, "black", font)
        return np.asarray(page)


def class_colours(classes: Sequence[str]) -> Array:
    return CLASS_COLOURS[: len(classes)] if len(classes) > 1 else np.array([_YELLOW], np.uint8)


def hatched(picture: Array, where: Mask) -> Array:
    """A copy with diagonal stripes over these pixels."""
    (ys, xs), picture = np.nonzero(where), picture.copy()
    picture[ys, xs] = picture[ys, xs] // 2 + np.where((ys + xs) % 8 < 2, 0, 112)[:, None]
    return picture


def differs(values: Array) -> Mask:
    """Where a pixel is unlike one of its four neighbours."""
    found = np.zeros(values.shape, bool)
    down, right = values[1:] != values[:-1], values[:, 1:] != values[:, :-1]
    found[1:] |= down
    found[:-1] |= down
    found[:, 1:] |= right
    found[:, :-1] |= right
    return found


def _between_objects(pieces: Array, labels: Array) -> Mask:
    """Where a pixel, from the second row on, lies under another object that was split from it."""
    found: Mask = (pieces[1:] != pieces[:-1]) & (labels[1:] > 0) & (labels[:-1] > 0)
    return found


def _font() -> Any:
    """Matplotlib's, which has more than English letters. Matplotlib itself is slow to import."""
    from PIL import ImageFont

    package = importlib.util.find_spec("matplotlib")
    assert package and package.origin
    return ImageFont.truetype(Path(package.origin).parent / "mpl-data/fonts/ttf/DejaVuSans.ttf", 12)


def _grown(mask: Mask) -> Mask:
    """By one pixel, diagonals included."""
    padded = np.pad(mask, 1)
    rows = padded[:-2] | padded[1:-1] | padded[2:]
    return rows[:, :-2] | rows[:, 1:-1] | rows[:, 2:]


def shrunk(path: str, side: int) -> bytes:
    from PIL import Image

    with Image.open(path) as picture:
        picture.thumbnail((side, side))
        small = io.BytesIO()
        picture.save(small, "JPEG", quality=75)
    return small.getvalue()


@cache
def _opaque_palette() -> Array:
    """RGBA in one word, which is the quickest to look up. Grey follows the palette."""
    colours = np.vstack([palette(), np.full(3, 128, np.uint8)])
    return np.pad(colours, ((0, 0), (0, 1)), constant_values=255).view(np.uint32).ravel()


@lru_cache(maxsize=16)
def _legend(end: float, metric: str, width: int) -> Array:
    from PIL import Image, ImageDraw, ImageFont

    indices = np.full((_LEGEND, width), 127)
    indices[3:12] = np.linspace(0, 254.9, width)
    picture = Image.fromarray(palette()[indices]).convert("RGBA")
    pen, font = ImageDraw.Draw(picture), ImageFont.load_default_imagefont()
    for side, text in enumerate((f"-{end:g}", f"0 ({metric})", f"+{end:g}")):
        pen.text((side / 2 * (width - pen.textlength(text, font) - 4) + 2, 13), text, "black", font)
    return np.asarray(picture)


def _jpeg(colours: Array) -> bytes:
    """From RGB or RGBA."""
    import imagecodecs

    given = "RGB" if colours.shape[-1] == 3 else "RGBA"
    options: Any = {"colorspace": given, "outcolorspace": "YCbCr", "subsampling": "444"}
    return bytes(imagecodecs.jpeg8_encode(colours, 85, **options))
