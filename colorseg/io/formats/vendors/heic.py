"""HEIC and HEIF, through pillow-heif."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import pillow_heif

from colorseg.io.formats.in_memory import ArrayRaster
from colorseg.io.formats.raster import Raster, check_decodable, full_scale_of
from colorseg.io.formats.truncation import check_boxes, check_compressed_end


def open_scenes(path: str, stack: ExitStack) -> list[Raster]:
    """A scene for each picture. libheif has already turned it, whatever its EXIF still says."""
    data = Path(path).read_bytes()
    check_boxes(data)
    pictures: Any = pillow_heif.open_heif(data, convert_hdr_to_8bit=False, hdr_to_16bit=False)
    check_compressed_end(data, pictures.info["exif"])
    check_decodable(sum(p.size[1] for p in pictures), max(p.size[0] for p in pictures))
    scenes: list[Raster] = []
    for picture in pictures:
        samples = np.atleast_3d(np.asarray(picture))
        scene = ArrayRaster(
            samples,
            "RGB" if samples.shape[2] > 2 else "channels",
            alpha=picture.has_alpha,
            premultiplied=picture.premultiplied_alpha,
            full_scale=full_scale_of(picture.info["bit_depth"], samples.dtype),
            lossy=True,
            icc_profile=picture.info.get("icc_profile") or None,
        )
        scenes.append(scene)
    return scenes
