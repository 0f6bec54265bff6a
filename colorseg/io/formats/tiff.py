"""The TIFF family: BigTIFF, OME, ImageJ, and slides."""

import io
import logging
from collections.abc import Sequence

import numpy as np
from tifffile import EXTRASAMPLE, PHOTOMETRIC, TiffFile, TiffPage

from colorseg.core.arrays import Array, Mask
from colorseg.errors import ColorsegError
from colorseg.io.formats import pixel_size
from colorseg.io.formats.raster import Colours, Header, Raster, pick
from colorseg.io.formats.tiff_page import JPEG, PageReader
from colorseg.io.formats.tiff_stack import find_stack, ome_pixels
from colorseg.tiles import Window

# What tifffile only logs is either harmless or found here and raised.
logging.getLogger("tifffile").addHandler(logging.NullHandler())

_COLOURS: dict[int, Colours] = {
    PHOTOMETRIC.MINISWHITE: "channels",
    PHOTOMETRIC.MINISBLACK: "channels",
    PHOTOMETRIC.RGB: "RGB",
    PHOTOMETRIC.YCBCR: "RGB",
    PHOTOMETRIC.PALETTE: "palette",
    PHOTOMETRIC.SEPARATED: "CMYK",
}
_UNITS = {2: "inch", 3: "cm", 4: "mm", 5: "um"}


class TiffRaster(Raster):
    def __init__(self, file: io.BufferedReader, picking: bool) -> None:
        """`picking`: the user chooses channels, so an unnamed axis of grey pages holds them."""
        self._tiff = TiffFile(file)
        stack = find_stack(self._tiff)
        pages, axes = stack.pages, stack.axes
        first: PageReader = pages.flat[0]
        page = first.page
        if len({_kind(reader.page) for reader in pages.flat}) > 1:
            raise ColorsegError("its pages differ in size or type; save each to its own file")
        if page.photometric not in _COLOURS:
            name = getattr(page.photometric, "name", page.photometric)
            raise ColorsegError(f"the colour model {name} is not supported; save it as RGB")
        colours = _COLOURS[page.photometric]
        alphas = [i for i, kind in enumerate(page.extrasamples) if kind != EXTRASAMPLE.UNSPECIFIED]
        alpha = page.samplesperpixel - len(page.extrasamples) + alphas[0] if alphas else None
        channels = page.samplesperpixel - (alpha == page.samplesperpixel - 1)

        # Pages of one sample are channels, whatever colour they are displayed in. Two of them
        # make no RGB image, so with a palette each stays a plane.
        axes = "C" if picking and axes in ("I", "Q") and page.samplesperpixel == 1 else axes
        count = pages.shape[axes.index("C")] if "C" in axes and page.samplesperpixel == 1 else 1
        if count > 1 and (colours != "palette" or count > 2 or picking):
            pages, axes = np.moveaxis(pages, axes.index("C"), -1), axes.replace("C", "")
            colours, channels = "channels", count
        else:
            pages = pages[..., None]
        self._pages = pages.reshape(-1, pages.shape[-1])

        ome = ome_pixels(self._tiff, page)
        assert page.dtype is not None
        self.header = Header(
            page.imagelength,
            page.imagewidth,
            page.dtype,
            colours,
            channels,
            alpha,
            _full_scale(page, ome),
            pages.shape[:-1],
            axes,
            int(page.tags.valueof(274, 1)),
            pixel_size.from_ome(ome) or _pixel_size(self._tiff, page),
            first.segment,
            page.compression in JPEG,
            page.iccprofile or None,
            is_tiff=True,
        )

    def decode(self, plane: int, window: Window, picks: Sequence[int]) -> tuple[Array, Mask | None]:
        readers = self._pages[plane]
        if len(readers) == 1:
            samples, present = readers[0].read(window)
            return pick(samples, picks), present
        parts = [readers[channel].read(window) for channel in picks]
        gaps = [present for _, present in parts if present is not None]
        return np.concatenate([s for s, _ in parts], -1), np.logical_or.reduce(
            gaps
        ) if gaps else None

    def palette(self, plane: int) -> Array:
        return _palette(self._pages[plane, 0].page)


def _kind(page: TiffPage) -> object:
    return page.shape, page.dtype, page.bitspersample, _COLOURS.get(page.photometric)


def _palette(page: TiffPage) -> Array:
    """Writers widen 8-bit colours to the tag's 16 bits by 256, by 257, or not at all."""
    if page.colormap is None:
        raise ColorsegError("its palette is missing")
    table = page.colormap.T
    if table.max() < 256:
        return table.astype(np.uint8)
    return table if (table % 256).any() else (table >> 8).astype(np.uint8)


def _full_scale(page: TiffPage, ome: dict[str, str]) -> int | None:
    """The range, if the file states one that is narrower than its samples."""
    if page.dtype is None or page.dtype.kind != "u" or not isinstance(page.bitspersample, int):
        return None
    most = int(np.max(page.tags.valueof(281, 0)))
    significant = int(ome.get("SignificantBits", 0))
    # A MaxSampleValue that is no bit depth is this image's own maximum, which must not scale it.
    depths = [significant, most.bit_length() if most & (most + 1) == 0 else 0]
    bits = min([page.bitspersample, *(depth for depth in depths if depth >= 8)])
    return (1 << bits) - 1 if bits < 8 * page.dtype.itemsize else None


def _pixel_size(tiff: TiffFile, page: TiffPage) -> pixel_size.Size:
    if tiff.is_svs and (size := pixel_size.from_aperio(page.description)):
        return size
    if 282 not in page.tags:
        return None
    across = page.tags.valueof(282)
    x, y = (n / d if d else 0 for n, d in (across, page.tags.valueof(283, across)))
    unit = (tiff.imagej_metadata or {}).get("unit") or _UNITS.get(page.tags.valueof(296, 2), "")
    camera = "ExposureTime" in (page.tags.valueof(34665) or {})
    return pixel_size.from_resolution(x, y, unit, camera)
