"""Open any image as colours, or as a mask."""

import math
import os
import stat
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from colorseg.core.arrays import Array, Integers, Mask, Pixels
from colorseg.errors import ColorsegError, UsageError, blame
from colorseg.io.formats import lattice
from colorseg.io.formats.raster import Raster
from colorseg.io.formats.whole import ArrayRaster, read_whole
from colorseg.tiles import Window

ImageLike = str | os.PathLike[str] | Array

SUFFIXES = {".tif", ".tiff", ".btf", ".tf8", ".svs", ".ndpi", ".png", ".jpg", ".jpeg", ".bmp"}
_SIGNATURES = {
    b"\x89PNG": "PNG",
    b"\xff\xd8\xff": "JPEG",
    b"BM": "BMP",
    b"II": "TIFF",
    b"MM": "TIFF",
}
_DAMAGED = "the image is damaged, cut short or not supported"
_SMALL_PLANE = 2048 * 2048  # pixels; `sample` decodes such a plane whole, and keeps it for `read`
_KEPT_BYTES = 64 << 20  # of decoded planes; the latest is kept whatever its size


@dataclass(frozen=True)
class Reading:
    """What the user says of files that do not say it themselves."""

    bit_depth: int | None = None
    channels: Sequence[int] | None = None  # red, green and blue, counted from 1

    def __post_init__(self) -> None:
        if self.channels is not None and (len(self.channels) != 3 or min(self.channels) < 1):
            raise UsageError("--channels takes three numbers, counted from 1, such as 1,2,4")


class Sample(NamedTuple):
    """Pixels spread over a plane. `pixels.valid_mask()` says which of them count."""

    pixels: Pixels  # values are (n, 3)
    x: Integers
    y: Integers


class _View:
    """What colour images and masks share. Coordinates are those of the image as it is shown.

    Attributes:
        frame: The window of a whole plane.
        grain: The strips or tiles in which a plane is decoded.
        stack, axes: The shape of the planes, such as (times, slices), and a letter for each axis.
        pixel_size: A pixel's width and height in micrometres, if the file states them.
        icc_profile: The embedded ICC profile, if there is one. It is not applied.
        tiff_orientation: The Orientation tag (1 to 8) that was applied, if the file is a TIFF;
            else 1. ImageJ ignores that tag, so its coordinates are those of the stored pixels.
    """

    def __init__(self, name: str, raster: Raster) -> None:
        self.name, self._raster, self._header = name, raster, raster.header
        self.frame, self.grain = raster.frame, raster.grain
        self.stack, self.axes = raster.header.stack, raster.header.axes
        self.planes = math.prod(self.stack)
        self.pixels = self.planes * math.prod(self.frame.shape)
        self.pixel_size: tuple[float, float] | None = raster.shown(raster.header.pixel_size)
        self.icc_profile = raster.header.icc_profile
        self.tiff_orientation = raster.header.orientation if raster.header.is_tiff else 1
        self._kept: dict[int, tuple[Array, Mask | None]] = {}
        self._keeping = threading.Lock()
        self._is_one_segment = lattice.count_segments(self.frame, self.grain) == (1, 1)

    def _read(
        self, plane: int, window: Window, picks: list[int], keep: bool = False
    ) -> tuple[Array, Mask | None]:
        """The picked samples, and where they are not transparent.

        With `keep`, or if it is all one strip, the whole plane is decoded and kept for later reads.
        """
        kept = self._kept.get(plane)
        if kept is None:
            if not (keep or self._is_one_segment):
                return self._decode(plane, window, picks)
            kept = self._decode(plane, self.frame, picks)
            with self._keeping:
                self._kept[plane] = kept
                while len(self._kept) > max(_KEPT_BYTES // kept[0].nbytes, 1):
                    del self._kept[next(iter(self._kept))]
        place = window.within(self.frame)
        return kept[0][place], None if kept[1] is None else kept[1][place]

    def _decode(self, plane: int, window: Window, picks: list[int]) -> tuple[Array, Mask | None]:
        alpha = self._header.alpha
        picks = picks if alpha is None else [*picks, alpha]
        with blame(self.name, _DAMAGED):
            samples, present = self._raster.read(plane, window, picks)
        if alpha is None:
            return samples, present
        return samples[..., :-1], samples[..., -1] != 0


class Image(_View):
    """Planes of RGB pixels, as a viewer shows them."""

    def __init__(self, name: str, raster: Raster, reading: Reading) -> None:
        super().__init__(name, raster)
        header = raster.header
        self._picks = self._choose_channels(reading.channels)
        if header.dtype.kind not in "uf" and header.colours != "palette":
            raise ColorsegError(
                f"samples of type {header.dtype} are not supported; use unsigned or float"
            )
        self._most = np.iinfo(header.dtype).max if header.dtype.kind == "u" else None
        stated = header.full_scale or (255 if self._most == 255 else None)
        given = 2**reading.bit_depth - 1 if reading.bit_depth else None
        self._full = stated or given or self._most or 1
        known = stated or (given and self._most) or header.colours == "palette"
        self.storage = "stated" if known else "uint16" if self._most else "float32"

    def read(self, plane: int, window: Window) -> Pixels:
        """The pixels of a window. Safe to call from several threads."""
        return self._to_pixels(plane, *self._read(plane, window, self._picks))

    def sample(self, plane: int, area: Window | None = None, side: int = 32) -> Sample:
        """About `side`² pixels spread over a plane, or over its `area`, at little cost.

        They form an even lattice if the plane is small, uncompressed or decoded whole anyway.
        Otherwise they come from about 8% of its strips or tiles, evenly spread. They depend on
        nothing but the file and the arguments. What is decoded whole is kept for `read`.
        """
        area, grain = self.frame if area is None else area & self.frame, self.grain
        if area.is_empty:
            area, side = self.frame, 0
        size = math.prod(self.frame.shape)
        if self._header.segment[0] == 1:  # any row can be read alone
            keep = size <= _SMALL_PLANE // 8 or self._header.segment == (1, 1)
        else:
            few = lattice.affordable_segments(self.frame, grain) < lattice.FEWEST_SEGMENTS
            fits = size * len(self._picks) * self._header.dtype.itemsize <= _KEPT_BYTES
            keep = size <= _SMALL_PLANE or self._is_one_segment or (few and fits)
        if keep or self._header.segment[0] == 1:
            ys, xs = lattice.even_lattice(area, side or 1)
        else:
            ys, xs = lattice.sparse_lattice(area, grain, side or 1)
        rows = [ys] if keep else lattice.by_segment(ys, grain.top, grain.height)
        columns = [xs] if keep else lattice.by_segment(xs, grain.left, grain.width)
        parts = [self._read_points(plane, y, x, keep) for y in rows for x in columns]
        values, valid, x, y = (np.concatenate(part) for part in zip(*parts, strict=True))
        wanted = np.s_[: len(x) if side else 0]
        return Sample(self._to_pixels(plane, values, valid)[wanted], x[wanted], y[wanted])

    def _read_points(
        self, plane: int, ys: Integers, xs: Integers, keep: bool
    ) -> tuple[Array, Mask, Integers, Integers]:
        window = Window(int(ys[0]), int(xs[0]), int(ys[-1]) + 1, int(xs[-1]) + 1)
        values, valid = self._read(plane, window, self._picks, keep)
        y, x = ys.repeat(len(xs)), np.tile(xs, len(ys))
        points = y - window.top, x - window.left
        return values[points], np.ones(len(x), bool) if valid is None else valid[points], x, y

    def _to_pixels(self, plane: int, values: Array, valid: Mask | None) -> Pixels:
        full = self._full
        if self._header.colours == "palette":
            with blame(self.name, _DAMAGED):
                values = self._raster.palette(plane).take(
                    values[..., 0].view(f"u{values.itemsize}"), 0
                )
            full = np.iinfo(values.dtype).max
            if values.shape[-1] == 4:
                values, valid = values[..., :3], values[..., 3] != 0
        elif self._most and full < self._most and values.max() > full:
            source = "the file states" if self._header.full_scale else "--bit-depth gives"
            raise ColorsegError(
                f"it holds {values.max()}, over the maximum of {full} that {source}"
            )
        if self._header.colours == "CMYK":
            ink = 1 - values / np.float32(full)
            values, full = ink[..., :3] * ink[..., 3:], 1
        if values.dtype not in (np.uint8, np.uint16):
            values = values.astype(np.float32, copy=False)
            if not np.isfinite(values).all():
                finite: Any = np.isfinite(values).all(axis=-1)
                values = np.where(finite[..., None], values, np.float32(np.nan))
                valid = finite if valid is None else valid & finite
        return Pixels(_packed(values), 255 / full, None if valid is None or valid.all() else valid)

    def _choose_channels(self, chosen: Sequence[int] | None) -> list[int]:
        colours, count = self._header.colours, self._header.channels
        if colours in ("palette", "CMYK"):
            if chosen or (colours == "CMYK" and count < 4):
                raise ColorsegError(f"three channels cannot be picked from this {colours} image")
            return [0] if colours == "palette" else [0, 1, 2, 3]
        if count == 1:
            hint = "; if its pages are channels, say --channels" if self.axes in ("I", "Q") else ""
            raise ColorsegError(f"it is a grey image, and colour is needed{hint}")
        if chosen and max(chosen) > count:
            raise ColorsegError(f"--channels names channel {max(chosen)}, but it has {count}")
        if not chosen and colours == "channels" and count != 3:
            raise ColorsegError(f"it has {count} grey channels; pick three with --channels")
        return [channel - 1 for channel in chosen or (1, 2, 3)]


class MaskImage(_View):
    """Planes that are true where the file is not zero."""

    def __init__(self, name: str, raster: Raster) -> None:
        super().__init__(name, raster)
        if raster.header.lossy:
            raise ColorsegError("JPEG blurs a mask into its surroundings; save it as PNG or TIFF")

    def read(self, plane: int, window: Window) -> Mask:
        samples, shown = self._read(plane, window, [*range(self._header.channels)])
        if self._header.colours == "palette":
            # A full palette is a display table over the values. A short one was made to fit the
            # colours, in any order.
            palette = self._raster.palette(plane)
            black = ~palette[:, :3].any(axis=1) | (palette[:, -1] == 0) & (palette.shape[1] == 4)
            if len(palette) < 256 and black.any():
                samples = ~black[samples.view(np.uint8)]
        inside: Any = samples[..., 0] > 0 if samples.shape[-1] == 1 else (samples > 0).any(axis=-1)
        return np.asarray(inside if shown is None else inside & shown)


@contextmanager
def open_image(source: ImageLike, reading: Reading) -> Iterator[Image]:
    """An array is (..., height, width, 3), or has a fourth sample for alpha."""
    with ExitStack() as stack:
        with blame(name_of(source), _DAMAGED):
            if not isinstance(source, np.ndarray):
                raster = _open_raster(source, stack, picking=bool(reading.channels))
            elif source.ndim < 3 or not source.size:
                raise ColorsegError(f"the shape must be (height, width, 3), not {source.shape}")
            else:
                alpha = source.shape[-1] == 4 and not reading.channels
                raster = ArrayRaster(source, "channels", alpha)
            image = Image(name_of(source), raster, reading)
        yield image


@contextmanager
def open_mask(source: ImageLike) -> Iterator[MaskImage]:
    with ExitStack() as stack:
        with blame(name_of(source), _DAMAGED):
            if isinstance(source, np.ndarray):
                raster: Raster = ArrayRaster(source[..., None], "channels", False)
            else:
                raster = _open_raster(source, stack, picking=False)
            mask = MaskImage(name_of(source), raster)
        yield mask


def name_of(source: ImageLike) -> str:
    return "array" if isinstance(source, np.ndarray) else os.fspath(source)


def _packed(values: Array) -> Array:
    """A contiguous copy, if one is needed. Channel by channel is several times faster."""
    if values.flags.c_contiguous or values.strides[-2:] == (3 * values.itemsize, values.itemsize):
        return np.ascontiguousarray(values)
    return np.stack(
        [values[..., k] for k in range(3)], axis=-1, out=np.empty(values.shape, values.dtype)
    )


def _open_raster(path: str | os.PathLike[str], stack: ExitStack, picking: bool) -> Raster:
    if not stat.S_ISREG(os.stat(path).st_mode):
        raise ColorsegError("not a file")
    file = stack.enter_context(open(path, "rb"))  # noqa: SIM115
    start = file.peek(4)
    kind = next((kind for magic, kind in _SIGNATURES.items() if start.startswith(magic)), None)
    if kind is None:
        raise ColorsegError("not a TIFF, PNG, JPEG or BMP image" if start else "the file is empty")
    if kind != "TIFF":
        return read_whole(file, kind)
    from colorseg.io.formats.tiff import TiffRaster

    return TiffRaster(file, picking)
