"""Images that are held whole: PNG, JPEG, BMP, and arrays."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np

from colorseg.core.arrays import Array
from colorseg.errors import ColorsegError
from colorseg.io.formats import pixel_size
from colorseg.io.formats.raster import Colours, Header, Raster, check_decodable, pick
from colorseg.tiles import Window

_ORIENTATION, _EXIF_DIRECTORY, _EXPOSURE = 0x0112, 0x8769, 0x829A


class ArrayRaster(Raster):
    def __init__(
        self, samples: Array, colours: Colours, alpha: bool, palette: Any = None, **header: Any
    ) -> None:
        """`samples` is (..., h, w, n); any leading axes are a stack."""
        *stack, height, width, count = samples.shape
        self._planes = samples.reshape(-1, height, width, count)
        self._palette: Array = palette
        self.header = Header(
            height,
            width,
            samples.dtype,
            colours,
            channels=count - alpha,
            alpha=count - 1 if alpha else None,
            stack=tuple(stack),
            axes="Q" * len(stack),
            **header,
        )

    def decode(self, plane: int, window: Window, picks: Sequence[int]) -> tuple[Array, None]:
        top, left, bottom, right = window
        return pick(self._planes[plane, top:bottom, left:right], picks), None

    def palette(self, plane: int) -> Array:
        return self._palette


def read_whole(file: io.BufferedReader, kind: str) -> ArrayRaster:
    """Pillow reads the header. The pixels come from imagecodecs where that is faster or deeper."""
    import imagecodecs
    from PIL import BmpImagePlugin, Image, JpegImagePlugin, PngImagePlugin

    plugins = (
        PngImagePlugin.PngImageFile,
        JpegImagePlugin.JpegImageFile,
        BmpImagePlugin.BmpImageFile,
    )
    image = next(plugin for plugin in plugins if plugin.format == kind)(file)
    check_decodable(image.height, image.width)
    if getattr(image, "n_frames", 1) > 1:
        raise ColorsegError("animations are not supported; save the frames as a TIFF stack")
    pixels_begin = file.tell()
    exif = Image.Image.getexif(image)  # the PNG plugin's own method would decode the image
    camera = _EXPOSURE in exif.get_ifd(_EXIF_DIRECTORY)
    x_dpi, y_dpi = image.info.get("dpi", (0, 0))
    header: dict[str, Any] = {
        "orientation": exif.get(_ORIENTATION, 1),
        "pixel_size": pixel_size.from_resolution(float(x_dpi), float(y_dpi), "inch", camera),
        "lossy": kind == "JPEG",
        "icc_profile": image.info.get("icc_profile") or None,
    }
    if image.mode == "P":
        indices = np.asarray(image)[..., None]
        image.apply_transparency()
        palette = np.array(image.getpalette("RGBA"), np.uint8).reshape(-1, 4)
        palette = palette[:, :3] if palette[:, 3].all() else palette
        return ArrayRaster(indices, "palette", False, palette=palette, **header)
    if kind == "BMP" or image.mode == "CMYK":
        samples = np.asarray(image)
    else:
        file.seek(0)
        data = file.read()
        if kind == "JPEG" and data.find(b"\xff\xd9", pixels_begin) < 0:
            raise ColorsegError("the file is cut short: the JPEG data has no end")
        samples = imagecodecs.png_decode(data) if kind == "PNG" else imagecodecs.jpeg8_decode(data)
    samples = np.atleast_3d(samples)
    if image.mode == "CMYK":
        return ArrayRaster(samples, "CMYK", False, **header)
    count = samples.shape[2]
    return ArrayRaster(samples, "RGB" if count > 2 else "channels", count in (2, 4), **header)
