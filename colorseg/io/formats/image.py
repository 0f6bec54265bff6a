"""The one interface to every image format: `open_image` for colours, `open_mask` for labels."""

import copy
import math
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import groupby
from typing import Any, NamedTuple, Self

import numpy as np

from colorseg.core.arrays import Array, Integers, Mask, Pixels
from colorseg.errors import ColorsegError, UsageError, blame
from colorseg.io.formats import lattice
from colorseg.io.formats.channels import choose_channels
from colorseg.io.formats.identify import open_scenes
from colorseg.io.formats.in_memory import ArrayRaster
from colorseg.io.formats.packing import pack
from colorseg.io.formats.raster import Header, Raster
from colorseg.io.formats.revisited import Revisited
from colorseg.tiles import BLOCK_PIXELS, Window

ImageLike = str | os.PathLike[str] | Array

_DAMAGED = "the image is damaged, cut short or not supported"
_SMALL_PLANE = 2048 * 2048  # pixels; `sample` decodes such a plane whole, and keeps it for `read`
_KEPT_BYTES = 64 << 20  # of decoded planes; the latest is kept whatever its size


@dataclass(frozen=True)
class Reading:
    """How to read files that do not say it themselves: --bit-depth and --channels."""

    bit_depth: int | None = None
    channels: Sequence[int] | None = None  # red, green and blue, counted from 1

    def __post_init__(self) -> None:
        if self.bit_depth is not None and self.bit_depth not in range(1, 33):
            raise UsageError(f"--bit-depth takes a number from 1 to 32, not {self.bit_depth!r}")
        if self.channels is not None and (len(self.channels) != 3 or min(self.channels) < 1):
            raise UsageError("--channels takes three numbers, counted from 1, such as 1,2,4")


class Sample(NamedTuple):
    """Pixels spread over a plane. `pixels.valid_mask()` says which of them count."""

    pixels: Pixels  # values are (n, 3)
    x: Integers
    y: Integers


Correction = Callable[[Pixels, Any], Pixels]  # takes pixels, and their index into the plane


class _View:
    """What colour images and masks share. Coordinates are those of the image as it is shown.

    A file holds one scene or several, each of one or more planes. Planes are numbered through the
    whole file. Scenes may differ in size and pixel size: `at(plane)` has those of one plane.

    Attributes:
        frame: The window that covers every plane. Beyond a smaller scene, no pixel is valid.
        grain: The strips or tiles in which a plane is decoded.
        stack, axes: The shape of the planes, such as (times, slices), and a letter for each axis.
        pixel_size: A pixel's width and height in micrometres, if the file states one for all.
        scene: The scene's name, if it has one and is the only one.
        icc_profile: The embedded ICC profile, if there is one. It is not applied.
        tiff_orientation: The Orientation tag (1 to 8) that was applied, if the file is a TIFF;
            else 1. ImageJ ignores that tag, so its coordinates are those of the stored pixels.
    """

    pixel_size: tuple[float, float] | None
    scene: str | None

    def __init__(self, name: str, rasters: Sequence[Raster]) -> None:
        self.name, self._header = name, rasters[0].header
        _check_alike([raster.header for raster in rasters])
        self._planes = [(r, i) for r in rasters for i in range(math.prod(r.header.stack))]
        self.planes = len(self._planes)
        self.pixels = sum(math.prod(r.frame.shape) * math.prod(r.header.stack) for r in rasters)
        self.stack, self.axes = self._header.stack, self._header.axes
        self._has_scenes = len(rasters) > 1
        self._describe(rasters[0])
        if self._has_scenes:
            self.stack, self.axes, self.scene = (self.planes,), "I", None
            self.frame = Window.around(raster.frame for raster in rasters)
            if len({raster.oriented(raster.header.pixel_size) for raster in rasters}) > 1:
                self.pixel_size = None
        self._kept: dict[int, tuple[Array, Mask | None]] = {}
        self._keeping = threading.Lock()

    def at(self, plane: int) -> Self:
        """The same image, with the frame, grain, pixel size and name of this plane's scene."""
        if not self._has_scenes:
            return self
        view = copy.copy(self)
        view._describe(self._planes[plane][0])
        return view

    def alike_planes(self) -> list[range]:
        """The runs of planes that have one size and one pixel size: just one in most files."""
        if not self._has_scenes:
            return [range(self.planes)]
        views = enumerate(map(self.at, range(self.planes)))
        runs = groupby(views, lambda item: (item[1].frame, item[1].pixel_size))
        planes = [[plane for plane, _ in run] for _, run in runs]
        return [range(run[0], run[-1] + 1) for run in planes]

    def _describe(self, raster: Raster) -> None:
        header = raster.header
        self.frame, grain = raster.frame, raster.grain
        self.grain = grain._replace(width=math.ceil(grain.width / header.segment_parts))
        self.pixel_size = raster.oriented(header.pixel_size)
        self.scene, self.icc_profile = header.name, header.icc_profile
        self.tiff_orientation = header.orientation if header.is_tiff else 1

    def _palette(self, plane: int) -> Array:
        raster, index = self._planes[plane]
        return raster.palette(index)

    def _read(
        self, plane: int, window: Window, picks: list[int], keep: bool = False
    ) -> tuple[Array, Mask | None]:
        """The picked samples, and where there are any that are not transparent.

        With `keep`, or if it is all one strip, the whole plane is decoded and kept for later reads.
        """
        raster = self._planes[plane][0]
        frame = raster.frame
        if window.bottom > frame.bottom or window.right > frame.right:
            return self._read_padded(plane, window, window & frame, picks)
        kept = self._kept.get(plane)
        if kept is None:
            if not (keep or lattice.count_segments(frame, raster.grain) == (1, 1)):
                return self._decode(plane, window, picks)
            kept = self._decode(plane, frame, picks)
            with self._keeping:
                self._kept[plane] = kept
                while len(self._kept) > max(_KEPT_BYTES // kept[0].nbytes, 1):
                    del self._kept[next(iter(self._kept))]
        place = window.within(frame)
        return kept[0][place], None if kept[1] is None else kept[1][place]

    def _read_padded(
        self, plane: int, window: Window, part: Window, picks: list[int]
    ) -> tuple[Array, Mask]:
        samples = np.zeros((*window.shape, len(picks)), self._header.dtype)
        present = np.zeros(window.shape, bool)
        if not part.is_empty:
            samples[part.within(window)], valid = self._read(plane, part, picks)
            present[part.within(window)] = True if valid is None else valid
        return samples, present

    def _decode(self, plane: int, window: Window, picks: list[int]) -> tuple[Array, Mask | None]:
        (raster, index), alpha = self._planes[plane], self._header.alpha
        with blame(self.name, _DAMAGED):
            samples, present = raster.read(
                index, window, picks if alpha is None else [*picks, alpha]
            )
        if alpha is None:
            return samples, present
        colours, opacity = samples[..., :-1], samples[..., -1]
        if raster.header.premultiplied:
            colours = _unpremultiply(colours, opacity, raster.header.full_scale)
        return colours, opacity != 0


class Image(_View):
    """Planes of RGB pixels, as a viewer shows them.

    Attributes:
        storage: "stated" if the file or --bit-depth says which value is white; else the sample
            type whose range is assumed, "uint16" or "float32".
    """

    _corrections: Sequence[Correction] = ()

    def __init__(self, name: str, rasters: Sequence[Raster], reading: Reading) -> None:
        super().__init__(name, rasters)
        header = self._header
        self._picks = {r: choose_channels(r.header, reading.channels) for r in rasters}
        if header.dtype.kind not in "uf" and header.colours != "palette":
            raise ColorsegError(
                f"samples of type {header.dtype} are not supported; use unsigned or float"
            )
        self._type_max = np.iinfo(header.dtype).max if header.dtype.kind == "u" else None
        stated = header.full_scale or (255 if self._type_max == 255 else None)
        given = 2**reading.bit_depth - 1 if reading.bit_depth else None
        self._full_scale = stated or given or self._type_max or 1
        known = stated or (given and self._type_max) or header.colours == "palette"
        self.storage = "stated" if known else "uint16" if self._type_max else "float32"
        self.has_transparency = header.alpha is not None or header.colours == "palette"

    def read(self, plane: int, window: Window) -> Pixels:
        """The pixels of a window. Safe to call from several threads."""
        picks = self._picks[self._planes[plane][0]]
        pixels = self._to_pixels(plane, *self._read(plane, window, picks))
        return self.correct(pixels, window.within(self.frame))

    def with_corrections(self, corrections: Sequence[Correction]) -> Self:
        """The same image, with every pixel that is read or sampled passed through these."""
        view = copy.copy(self)
        view._corrections = corrections
        return view

    def correct(self, pixels: Pixels, place: Any) -> Pixels:
        """Apply the corrections to stored pixels, which lie at the index `place` of a plane."""
        for correction in self._corrections:
            pixels = correction(pixels, place)
        return pixels

    def sample(self, plane: int, area: Window | None = None, side: int = 32) -> Sample:
        """About `side`² pixels spread over a plane, or over its `area`, at little cost.

        They form an even lattice if the plane is small, uncompressed or decoded whole anyway.
        Otherwise they come from about 8% of its strips or tiles, evenly spread. They depend on
        nothing but the file and the arguments. What is decoded whole is kept for `read`.
        """
        raster = self._planes[plane][0]
        area, grain = raster.frame if area is None else area & raster.frame, raster.grain
        if area.is_empty:
            pixels, x, y = self.sample(plane, side=1)
            return Sample(pixels[:0], x[:0], y[:0])
        keep = _is_best_decoded_whole(raster)
        if keep or raster.header.segment[0] == 1:
            ys, xs = lattice.even_lattice(area, side)
        else:
            ys, xs = lattice.sparse_lattice(area, grain, side)
        rows = [ys] if keep else lattice.by_segment(ys, grain.top, grain.height)
        columns = [xs] if keep else lattice.by_segment(xs, grain.left, grain.width)
        parts = [self._read_points(plane, y, x, keep) for y in rows for x in columns]
        values, valid, x, y = (np.concatenate(part) for part in zip(*parts, strict=True))
        return Sample(self.correct(self._to_pixels(plane, values, valid), (y, x)), x, y)

    def _read_points(
        self, plane: int, ys: Integers, xs: Integers, keep: bool
    ) -> tuple[Array, Mask, Integers, Integers]:
        window = Window(int(ys[0]), int(xs[0]), int(ys[-1]) + 1, int(xs[-1]) + 1)
        values, valid = self._read(plane, window, self._picks[self._planes[plane][0]], keep)
        y, x = ys.repeat(len(xs)), np.tile(xs, len(ys))
        points = y - window.top, x - window.left
        return values[points], np.ones(len(x), bool) if valid is None else valid[points], x, y

    def _to_pixels(self, plane: int, values: Array, valid: Mask | None) -> Pixels:
        full = self._full_scale
        if self._header.colours == "palette":
            with blame(self.name, _DAMAGED):
                values = self._palette(plane).take(values[..., 0].view(f"u{values.itemsize}"), 0)
            full = np.iinfo(values.dtype).max
            if values.shape[-1] == 4:
                opaque = values[..., 3] != 0
                values, valid = values[..., :3], opaque if valid is None else valid & opaque
        elif self._type_max and full < self._type_max and values.max() > full:
            source = "the file states" if self._header.full_scale else "--bit-depth gives"
            with blame(self.name):
                raise ColorsegError(
                    f"it holds {values.max()}, over the maximum of {full} that {source}"
                )
        if self._header.colours == "CMYK":
            reflected = 1 - values / np.float32(full)
            values, full = reflected[..., :3] * reflected[..., 3:], 1
        if values.dtype not in (np.uint8, np.uint16):
            values = values.astype(np.float32, copy=False)
            if not np.isfinite(values).all():
                finite: Any = np.isfinite(values).all(axis=-1)
                values = np.where(finite[..., None], values, np.float32(np.nan))
                valid = finite if valid is None else valid & finite
        valid = None if valid is None or valid.all() else valid
        return Pixels(pack(values), 255 / full, valid)


class MaskImage(_View):
    """Planes that are true where the file is not zero."""

    def __init__(self, name: str, rasters: Sequence[Raster]) -> None:
        super().__init__(name, rasters)
        if self._header.lossy:
            raise ColorsegError("JPEG blurs a mask into its surroundings; save it as PNG or TIFF")

    def samples(self, plane: int, window: Window) -> tuple[Array, Mask | None]:
        """The stored samples (h, w, n) without alpha, and where they are not transparent."""
        return self._read(plane, window, [*range(self._header.channels)])

    def palette(self) -> Array | None:
        with blame(self.name, _DAMAGED):
            return self._palette(0) if self._header.colours == "palette" else None

    def read(self, plane: int, window: Window) -> Mask:
        samples, shown = self.samples(plane, window)
        if self._header.colours == "palette":
            # A full palette is a display table over the values. A short one was made to fit the
            # colours, in any order.
            palette = self._palette(plane)
            black = ~palette[:, :3].any(axis=1) | (palette[:, -1] == 0) & (palette.shape[1] == 4)
            if len(palette) < 256 and black.any():
                samples = ~black[samples.view(np.uint8)]
        inside: Any = samples[..., 0] > 0 if samples.shape[-1] == 1 else (samples > 0).any(axis=-1)
        return np.asarray(inside if shown is None else inside & shown)


@contextmanager
def open_image(source: ImageLike, reading: Reading) -> Iterator[Image]:
    """Open a file, or wrap an array of (..., height, width, 3). A fourth sample is alpha.

    Raises:
        FileError: With the file's name and the cause, here or when its pixels are read.

    >>> with open_image(np.zeros((5, 20, 30, 3), np.uint8), Reading()) as image:
    ...     image.planes, image.read(0, image.frame).shape
    (5, (20, 30))
    """
    with ExitStack() as stack:
        with blame(name_of(source), _DAMAGED):
            if not isinstance(source, np.ndarray):
                rasters = open_scenes(name_of(source), stack, bool(reading.channels))
                rasters = source.cached(rasters) if isinstance(source, Revisited) else rasters
            elif source.ndim < 3 or not source.size:
                raise ColorsegError(f"the shape must be (height, width, 3), not {source.shape}")
            else:
                alpha = source.shape[-1] == 4 and not reading.channels
                rasters = [ArrayRaster(source, "channels", alpha)]
            image = Image(name_of(source), rasters, reading)
        yield image


@contextmanager
def open_mask(source: ImageLike) -> Iterator[MaskImage]:
    """Open a mask or label image, or wrap an array of (..., height, width)."""
    with ExitStack() as stack:
        with blame(name_of(source), _DAMAGED):
            if not isinstance(source, np.ndarray):
                rasters = open_scenes(name_of(source), stack, picking_channels=False)
            else:
                rasters = [ArrayRaster(source[..., None], "channels", False)]
            mask = MaskImage(name_of(source), rasters)
        yield mask


def name_of(source: ImageLike) -> str:
    return "array" if isinstance(source, np.ndarray) else os.fspath(source)


def _check_alike(headers: Sequence[Header]) -> None:
    kinds = {(h.dtype, h.colours, h.channels, h.alpha, h.full_scale): h for h in headers}
    if len(kinds) > 1:
        names = " and ".join(repr(header.name) for header in kinds.values() if header.name)
        raise ColorsegError(
            f"its scenes {names + ' ' if names else ''}differ in channels or bit depth; "
            "export each kind to a file of its own"
        )


def _is_best_decoded_whole(raster: Raster) -> bool:
    """Whether keeping a whole plane costs less than decoding a sample of it twice."""
    header, frame = raster.header, raster.frame
    size = math.prod(frame.shape)
    if header.segment[0] == 1:  # any row can be read alone
        return size <= BLOCK_PIXELS or header.segment == (1, 1)
    if size <= _SMALL_PLANE or lattice.count_segments(frame, raster.grain) == (1, 1):
        return True
    has_few_segments = lattice.affordable_segments(frame, raster.grain) < lattice.FEWEST_SEGMENTS
    return has_few_segments and 3 * size * header.dtype.itemsize <= _KEPT_BYTES


def _unpremultiply(colours: Array, opacity: Array, full_scale: int | None) -> Array:
    """colour = stored * full scale / alpha"""
    is_float = colours.dtype.kind == "f"
    full = 1 if is_float else full_scale or np.iinfo(colours.dtype).max
    if (opacity == full).all():
        return colours
    straight = colours * (np.float32(full) / np.where(opacity, opacity, full))[..., None]
    return np.asarray(straight if is_float else np.minimum(straight + 0.5, full), colours.dtype)
