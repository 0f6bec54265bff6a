"""A small JPEG of one result. The colours are safe for colour-blind readers."""

import io
from functools import cache, lru_cache
from typing import Any

import numpy as np

from colorseg.classifiers import Classifier
from colorseg.core.arrays import Array, FloatImage, Mask, Pixels

BLUE, ORANGE = (33, 102, 172), (224, 130, 20)  # the background's side, and the object's
_STOPS = np.array(
    [(5, 48, 97), BLUE, (146, 197, 222), (247, 247, 247), (253, 200, 130), ORANGE, (127, 59, 8)]
)
_LEGEND = 26  # pixels


@cache
def palette() -> Array:
    """255 colours from dark blue through white to dark orange."""
    places = np.linspace(0, len(_STOPS) - 1, 255)
    return np.stack([np.interp(places, range(len(_STOPS)), c) for c in _STOPS.T], 1).astype(
        np.uint8
    )


def limit(model: Classifier, metric: str) -> float:
    """Where the colour scale ends. It follows from the model, so it is one for a whole batch."""
    means = model.typical_colours
    return float(f"{1.5 * np.abs(model.features(Pixels.of(means), metric)).max():.2g}") or 1.0


def feature(values: FloatImage, model: Classifier, metric: str) -> bytes:
    """Pseudocolour, centred on 0, over its scale. NaN is grey."""
    end, (height, width) = limit(model, metric), values.shape
    legend = _legend(end, metric, max(width, 160))
    scaled = np.clip(values * np.float32(127 / end) + np.float32(127.5), 0, 254)
    indices = np.full((height, legend.shape[1]), 127, np.uint8)
    indices[:, :width] = np.fmin(scaled, 255, out=scaled)
    return _jpeg(np.vstack([_opaque_palette().take(indices)[..., None].view(np.uint8), legend]))


def outlined(colours: Array, mask: Mask) -> bytes:
    """Yellow just inside the mask and black just outside: one of them shows on anything."""
    padded = np.pad(mask, 1, "edge")
    up, down, left, right = padded[:-2, 1:-1], padded[2:, 1:-1], padded[1:-1, :-2], padded[1:-1, 2:]
    rows = colours.reshape(-1, 3)
    rows[np.flatnonzero(~mask & (up | down | left | right))] = 0
    rows[np.flatnonzero(mask & ~(up & down & left & right))] = 255, 235, 0
    return _jpeg(colours)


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
