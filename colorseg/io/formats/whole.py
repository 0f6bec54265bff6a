"""Images that are decoded in one piece: PNG, JPEG, BMP, WebP, AVIF, and arrays.

Pillow reads the headers. The pixels come from libraries that are faster, keep more than 8 bits
and report damage.
"""

import importlib
import io
import logging
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from colorseg.core.arrays import Array
from colorseg.errors import ColorsegError
from colorseg.io.formats import jpeg, pixel_size
from colorseg.io.formats.raster import Colours, Header, Raster, check_decodable, full_scale_of, pick
from colorseg.io.formats.truncation import check_compressed_end, check_not_zero_filled
from colorseg.tiles import Window

# libpng warns of every interlaced file, and of flaws in metadata that is not used here.
logging.getLogger("imagecodecs").addHandler(logging.NullHandler())

_ORIENTATION_TAG = 0x0112
_PILLOW_PLUGINS = {
    "PNG": "Png", "JPEG": "Jpeg", "BMP": "Bmp", "WEBP": "WebP", "AVIF": "Avif", "JPEG2000": "Jpeg2K"
}  # fmt: skip


class ArrayRaster(Raster):
    """Samples that are in memory."""

    def __init__(
        self, samples: Array, colours: Colours, alpha: bool, palette: Any = None, **header: Any
    ) -> None:
        """`samples` is (..., height, width, n); any leading axes are a stack."""
        *stack, height, width, count = samples.shape
        self.header = Header(
            height,
            width,
            samples.dtype,
            colours,
            is_raw=True,
            channels=count - alpha,
            alpha=count - 1 if alpha else None,
            stack=tuple(stack),
            axes="Q" * len(stack),
            **header,
        )
        self._planes = samples.reshape(-1, height, width, count)
        self._palette: Array = palette

    def decode(self, plane: int, window: Window, picks: Sequence[int]) -> tuple[Array, None]:
        top, left, bottom, right = window
        return pick(self._planes[plane, top:bottom, left:right], picks), None

    def palette(self, plane: int) -> Array:
        return self._palette


def read_header(data: bytes | io.BufferedReader, kind: str) -> Any:
    """Pillow's image, not yet decoded. `PIL.Image.open` would apply its own limit on the size."""
    name = _PILLOW_PLUGINS[kind]
    plugin = importlib.import_module(f"PIL.{name}ImagePlugin")
    return getattr(plugin, f"{name}ImageFile")(
        io.BytesIO(data) if isinstance(data, bytes) else data
    )


def read_whole(file: io.BufferedReader, kind: str) -> ArrayRaster:
    """Decode a file whose `kind` is one of Pillow's format names."""
    import PIL.Image

    data = file.read()
    frame = jpeg.read_frame(data) if kind == "JPEG" else None
    if frame and frame.bits != 8:  # Pillow would refuse the header
        image = read_header(data[: frame.offset] + b"\x08" + data[frame.offset + 1 :], kind)
    else:
        image = read_header(data, kind)
    check_decodable(image.height, image.width)
    if getattr(image, "n_frames", 1) > 1:
        raise ColorsegError("animations are not supported; save the frames as a TIFF stack")
    if kind == "BMP" and image.tile[0].codec_name == "raw":
        offset, row_bytes = image.tile[0].offset, image.tile[0].args[1]
        check_not_zero_filled(file.fileno(), [(offset, row_bytes * image.height, row_bytes)])
    elif kind in ("WEBP", "AVIF"):
        check_compressed_end(data, image.info.get("exif"))
    elif kind == "PNG" and data.rfind(b"IEND") < 0:
        raise ColorsegError("the file is cut short: the PNG data has no end")
    exif = PIL.Image.Image.getexif(image)  # the PNG plugin's own method would decode the image
    x_dpi, y_dpi = image.info.get("dpi", (0, 0))
    header: dict[str, Any] = {
        "orientation": exif.get(_ORIENTATION_TAG, 1),
        "pixel_size": pixel_size.from_resolution_tag(float(x_dpi), float(y_dpi), "inch"),
        "lossy": kind in ("JPEG", "AVIF") or (kind == "WEBP" and b"VP8L" not in data),
        "icc_profile": image.info.get("icc_profile") or None,
    }
    if image.mode == "P":
        indices = np.asarray(image)[..., None]
        image.apply_transparency()
        palette = np.array(image.getpalette("RGBA"), np.uint8).reshape(-1, 4)
        palette = palette[:, :3] if palette[:, 3].all() else palette
        return ArrayRaster(indices, "palette", False, palette=palette, **header)
    if frame:
        samples = jpeg.decode(data, frame, scan_offset=image.fp.tell())
        header["full_scale"] = full_scale_of(frame.bits, samples.dtype)
        if image.mode == "CMYK":  # Pillow knows which programs store the inks inverted
            return ArrayRaster(np.asarray(image), "CMYK", False, **header)
    elif kind == "BMP":
        samples = _bmp_samples(image, data)
    else:
        import imagecodecs

        samples = getattr(imagecodecs, f"{kind.lower()}_decode")(data)
        if kind == "AVIF" and samples.dtype == np.uint16:
            header["full_scale"] = full_scale_of(_avif_bits(data), samples.dtype)
    samples = np.atleast_3d(samples)
    count = samples.shape[2]
    return ArrayRaster(samples, "RGB" if count > 2 else "channels", count in (2, 4), **header)


def _bmp_samples(image: Any, data: bytes) -> Array:
    """A view of the usual 24-bit rows, where Pillow found them. Its own decoding is far slower."""
    if image.tile[0].codec_name != "raw" or image.tile[0].args[0] != "BGR":
        return np.asarray(image)
    _, _, offset, (_, row_bytes, direction) = image.tile[0]
    shape = image.height, image.width, 3
    return np.ndarray(shape, np.uint8, data, offset, (row_bytes, 3, 1))[::direction, :, ::-1]


def _avif_bits(data: bytes) -> int:
    """10 or 12, which neither library tells: the `twelve_bit` flag of the AV1 configuration."""
    flags = re.findall(rb"av1C\x81.(.)", data, re.DOTALL)
    return 12 if any(flag[0] & 0x20 for flag in flags) else 10
