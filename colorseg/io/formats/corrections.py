"""Corrections that are known before an image is seen: its colour profile, and a flat field."""

import functools
import hashlib
import math
import os
from dataclasses import dataclass
from typing import Any

import numpy as np

from colorseg.core.arrays import Array, Pixels
from colorseg.errors import ColorsegError, blame
from colorseg.io.formats.image import Correction, Image, ImageLike, Reading, name_of, open_image
from colorseg.io.formats.views import SLIDE_PIXELS

FLAT_WHITE = 240.0  # the level that the empty field gets if training used a flat field too
_UNLIT = 0.05  # of the flat field's bright level; darker pixels are outside the field of view
_SAME_COLOURS = 1  # levels; profiles that differ by no more are the same


@dataclass(frozen=True, eq=False)
class Flat:
    """A picture of the empty field."""

    name: str
    pixels: Pixels
    bright: Array  # (3,): the stored value that one pixel in twenty exceeds

    @classmethod
    def open(cls, source: ImageLike, reading: Reading) -> "Flat":
        if isinstance(source, np.ndarray):
            return _read_flat(source, reading)
        with blame(source):
            changed = os.stat(source).st_mtime_ns
        channels = reading.channels and tuple(reading.channels)
        return _read_flat_once(
            os.path.abspath(source), changed, Reading(reading.bit_depth, channels)
        )

    @functools.cached_property
    def digest(self) -> str:
        return hashlib.sha256(np.ascontiguousarray(self.pixels.values).data).hexdigest()[:16]

    def divide(self, to_white: bool, pixels: Pixels, place: Any) -> Pixels:
        """Even out the field; with `to_white`, also make the empty field FLAT_WHITE."""
        flat = self.pixels[place]
        lit = (flat.values > _UNLIT * self.bright).all(axis=-1) & flat.valid_mask()
        white = FLAT_WHITE / self.pixels.scale if to_white else self.bright
        values = pixels.values * np.asarray(white, np.float32)
        values /= np.where(lit[..., None], flat.values, np.float32(1))
        valid = lit & pixels.valid_mask()
        return Pixels(values, pixels.scale, None if valid.all() else valid)


def corrected(image: Image, profile: bytes | None, flat: Flat | None, to_white: bool) -> Image:
    """The image divided by `flat`, and converted to the ICC `profile`.

    An empty profile is sRGB, and None converts nothing.
    """
    corrections: list[Correction] = []
    if flat is not None:
        if {image.at(p).frame.shape for p in range(image.planes)} != {flat.pixels.shape}:
            height, width = flat.pixels.shape
            raise ColorsegError(f"it is not of the size of --flat {flat.name}, {width}x{height}")
        corrections.append(functools.partial(flat.divide, to_white))
    if profile is not None and _differ(own := image.icc_profile or b"", profile):
        corrections.append(lambda pixels, place: _converted(pixels, own, profile))
    return image.with_corrections(corrections)


def _read_flat(source: ImageLike, reading: Reading) -> Flat:
    with open_image(source, reading) as image, blame(name_of(source)):
        if image.planes > 1 or math.prod(image.frame.shape) > SLIDE_PIXELS:
            raise ColorsegError(f"a flat field is one plane of up to {SLIDE_PIXELS:,} pixels")
        pixels = image.read(0, image.frame)
        sample = image.sample(0).pixels
        bright = np.quantile(np.nan_to_num(sample.values), 0.95, axis=0).astype(np.float32)
        if bright.min() <= 0:
            raise ColorsegError("it is black; a flat field is the empty field with the lamp on")
        own = Pixels(pixels.values.copy(), pixels.scale, pixels.valid)
        return Flat(os.path.basename(name_of(source)), own, bright)


@functools.lru_cache(1)
def _read_flat_once(path: str, changed: int, reading: Reading) -> Flat:
    return _read_flat(path, reading)


@functools.lru_cache(16)
def _differ(source: bytes, target: bytes) -> bool:
    """Whether converting between two profiles changes colours.

    A file without a profile is sRGB beside a display's profile. Beside a scanner's, which is a
    look-up table, it is an export from that scanner: slide viewers drop the profile unapplied.
    """
    is_rgb = all(profile[16:20] in (b"", b"RGB ") for profile in (source, target))
    is_export = not (source and target) and b"A2B0" in (source + target)[:1024]
    if source == target or not is_rgb or is_export:
        return False
    grid = np.uint8(np.indices((6, 6, 6)).reshape(3, -1).T * 51)
    converted = _converted(Pixels(np.ascontiguousarray(grid)), source, target).values
    return bool(np.abs(converted - grid.astype(int)).max() > _SAME_COLOURS)


def _converted(pixels: Pixels, source: bytes, target: bytes) -> Pixels:
    import imagecodecs

    if not pixels.values.size:
        return pixels
    values, scale = pixels.values, pixels.scale
    if values.dtype != np.uint8 or scale != 1:
        levels = np.nan_to_num(pixels.levels()).clip(0, 255)
        values, scale = (levels * 257 + 0.5).astype(np.uint16), 1 / 257
    source, target = (profile or imagecodecs.cms_profile("srgb") for profile in (source, target))
    try:
        converted = imagecodecs.cms_transform(
            np.ascontiguousarray(values).reshape(1, -1, 3),
            source,
            target,
            colorspace="rgb",
            outcolorspace="rgb",
            intent=imagecodecs.CMS.INTENT.RELATIVE_COLORIMETRIC,
        )
    except imagecodecs.CmsError:
        raise ColorsegError("its colour profile, or the model's, is damaged") from None
    return Pixels(converted.reshape(values.shape), scale, pixels.valid)
