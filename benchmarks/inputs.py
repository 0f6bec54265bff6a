"""Folders of images to time, made from one picture of 12.5 megapixels."""

import math
import os
from collections.abc import Callable
from functools import cache
from itertools import product
from pathlib import Path

import imagecodecs
import imageio.v3 as iio
import numpy as np
import tifffile

from sample_images.generate import dyed_hyphae, stained_cells

HEIGHT, WIDTH = 3072, 4080


@cache
def pictures(source: Path | None) -> list[np.ndarray]:
    """The user's images, repeated or cut to size, or else a generated scene with fresh noise."""
    if source:
        found = [iio.imread(path)[..., :3] for path in sorted(source.iterdir())[:5]]
        repeats = [
            (math.ceil(HEIGHT / p.shape[0]), math.ceil(WIDTH / p.shape[1]), 1) for p in found
        ]
        return [np.tile(p, n)[:HEIGHT, :WIDTH].copy() for p, n in zip(found, repeats, strict=True)]
    parts = [(stained_cells if i % 3 else dyed_hyphae)(i, shape=(256, 340))[0] for i in range(12)]
    mosaic = np.vstack([np.hstack(parts[i:] + parts[:i]) for i in range(12)])
    noise = np.random.default_rng(0).integers(-2, 3, mosaic.shape, np.int16)
    return [np.clip(mosaic + noise, 0, 255).astype(np.uint8)]


def deepen(picture: np.ndarray) -> np.ndarray:
    low = np.random.default_rng(0).integers(0, 256, picture.shape, np.uint16)
    return picture.astype(np.uint16) * 256 + low


def slide(path: Path, picture: np.ndarray, height: int, width: int) -> None:
    places = list(product(range(0, HEIGHT, 256), range(0, WIDTH - 255, 256)))
    tiles = {
        (y, x): imagecodecs.jpeg8_encode(picture[y : y + 256, x : x + 256].copy(), 80)
        for y, x in places
    }
    grid = product(range(0, height, 256), range(0, width, 256))
    data = (tiles[y % HEIGHT, x % (WIDTH // 256 * 256)] for y, x in grid)
    tifffile.imwrite(
        path,
        data,
        shape=(height, width, 3),
        dtype="u1",
        tile=(256, 256),
        compression="jpeg",
        bigtiff=True,
    )


def crop(side: int) -> Callable[[Path, np.ndarray], None]:
    return lambda path, picture: tifffile.imwrite(path, picture[:side, :side])


# For each folder: the number of files, their name, and how to write one.
KINDS: dict[str, tuple[int, str, Callable[[Path, np.ndarray], object]]] = {
    "40 TIFF": (40, ".tif", tifffile.imwrite),
    "24 TIFF": (24, ".tif", tifffile.imwrite),
    "1 TIFF": (1, ".tif", tifffile.imwrite),
    "40 16-bit": (40, ".tif", lambda path, p: tifffile.imwrite(path, deepen(p))),
    "24 float": (
        24,
        ".tif",
        lambda path, p: tifffile.imwrite(path, p / np.float32(255), photometric="rgb"),
    ),
    "24 noise": (24, ".tif", lambda path, p: tifffile.imwrite(path, deepen(p).astype(np.uint8))),
    "24 LZW": (24, ".tif", lambda path, p: tifffile.imwrite(path, p, compression="lzw")),
    "24 PNG": (24, ".png", lambda path, p: path.write_bytes(imagecodecs.png_encode(p, 3))),
    "40 JPEG": (40, ".jpg", lambda path, p: path.write_bytes(imagecodecs.jpeg8_encode(p, 92))),
    "160 JPEG": (160, ".jpg", lambda path, p: path.write_bytes(imagecodecs.jpeg8_encode(p, 92))),
    "1 stack": (
        1,
        ".tif",
        lambda path, p: tifffile.imwrite(path, np.stack([p[:1024, :1024]] * 300)),
    ),
    "1 megapixel": (1, ".tif", crop(1000)),
    "2,000 of 512²": (2000, ".tif", crop(512)),
    "1,000 of 64²": (1000, ".tif", crop(64)),
    "10,000 of 64²": (10_000, ".tif", crop(64)),
    "slide 16384²": (1, ".tif", lambda path, p: slide(path, p, 16384, 16384)),
    "slide 32768²": (1, ".tif", lambda path, p: slide(path, p, 32768, 32768)),
    "slide 100,000 wide": (1, ".tif", lambda path, p: slide(path, p, 10_240, 100_000)),
}


def make(kind: str, work: Path, source: Path | None) -> Path:
    """Files that repeat a picture are links, which spares the memory-backed folder."""
    folder, (count, suffix, write), originals = work / kind, KINDS[kind], pictures(source)
    if not folder.exists():
        folder.mkdir()
        paths = [folder / f"{kind.split()[1]}{i}{suffix}" for i in range(count)]
        for i, path in enumerate(paths):
            if i < len(originals):
                write(path, originals[i])
            else:
                os.link(paths[i % len(originals)], path)
    return folder
