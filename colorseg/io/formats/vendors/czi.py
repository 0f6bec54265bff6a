"""Zeiss CZI, through pylibCZIrw."""

import math
import threading
from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from itertools import product
from typing import Any
from xml.etree import ElementTree

import numpy as np
from pylibCZIrw import czi

from colorseg.core.arrays import Array, Mask
from colorseg.errors import ColorsegError
from colorseg.io.formats import pixel_size
from colorseg.io.formats.raster import (
    DisplayColour,
    Header,
    Raster,
    check_decodable,
    full_scale_of,
    interleave,
    pick,
)
from colorseg.tiles import BLOCK_PIXELS, Window

_AXES = "BVHIRTZC"  # of a scene's planes, slowest first
_DTYPES = {
    "Gray8": "u1", "Gray16": "u2", "Gray32Float": "f4",
    "Bgr24": "u1", "Bgr48": "u2", "Bgr96Float": "f4",
}  # fmt: skip
# libCZI keeps the latest decoded tiles, as each lies in several blocks: by overlap, or by size.
_CACHE = czi.CacheOptions(max_memory_usage=52 << 20, max_sub_block_count=4)
_MOST_PARTS = 4  # blocks into which a large tile is cut
_one_read = threading.Lock()  # reads at the same time would decode the same tiles, and hold them

Tiles = dict[tuple[int, ...], list[Window]]  # by their coordinates along _AXES


def open_scenes(path: str, stack: ExitStack) -> list[Raster]:
    reader = stack.enter_context(czi.open_czi(path, cache_options=_CACHE))
    scenes: dict[int | None, Tiles] = defaultdict(lambda: defaultdict(list))
    pixel_types = set()

    def add(index: int, tile: Any) -> bool:
        place, box = tile.coordinate.to_dict(), tile.logicalRect
        window = Window(box.y, box.x, box.y + box.h, box.x + box.w)
        scenes[place.get("S")][tuple(place.get(axis, 0) for axis in _AXES)].append(window)
        pixel_types.add(tile.pixelType.name)
        return True

    reader.enumerate_subblocks_subset(add, only_layer0=True)
    if len(pixel_types) != 1 or not pixel_types <= _DTYPES.keys():
        found = " and ".join(sorted(pixel_types)) or "no"
        raise ColorsegError(f"it holds {found} pixels; export the colour channel alone")
    metadata, pixel_type = ElementTree.fromstring(reader.raw_metadata), pixel_types.pop()
    return [
        CziRaster(reader, metadata, pixel_type, scene, scenes[scene])
        for scene in sorted(scenes, key=lambda scene: scene or 0)
    ]


class CziRaster(Raster):
    """One scene, with its tiles composed. The gaps between them are left out."""

    def __init__(
        self,
        reader: czi.CziReader,
        metadata: ElementTree.Element,
        pixel_type: str,
        scene: int | None,
        tiles: Tiles,
    ) -> None:
        self._reader, self._scene, self._pixel_type = reader, scene, pixel_type
        self._is_bgr = pixel_type.startswith("Bgr")
        self._tiles = {place: np.array(windows) for place, windows in tiles.items()}
        windows = [window for windows in tiles.values() for window in windows]
        self._bounds = Window.around(windows)
        tile_shape = max((window.shape for window in windows), key=np.prod)
        check_decodable(*tile_shape)
        is_mosaic = tile_shape != self._bounds.shape
        parts = int(np.clip(math.prod(tile_shape) // BLOCK_PIXELS, 1, _MOST_PARTS))

        steps = [sorted(set(along)) for along in zip(*tiles, strict=True)]
        self._channels = [] if self._is_bgr else steps.pop()
        self._planes = list(product(*steps))
        axes = {axis: len(step) for axis, step in zip(_AXES, steps, strict=False) if len(step) > 1}
        dtype, image = np.dtype(_DTYPES[pixel_type]), "Metadata/Information/Image"
        x, y = (
            float(metadata.findtext(f"Metadata/Scaling/Items/Distance[@Id='{axis}']/Value") or 0)
            for axis in "XY"
        )
        named = metadata.find(f"{image}/Dimensions/S/Scenes/Scene[@Index='{scene}']")
        bits = int(metadata.findtext(f"{image}/ComponentBitCount") or 0)
        self.header = Header(
            *self._bounds.shape,
            dtype,
            "RGB" if self._is_bgr else "channels",
            channels=len(self._channels) or 3,
            channel_colours=() if self._is_bgr else _channel_colours(metadata),
            full_scale=full_scale_of(bits, dtype) if bits >= 8 else None,
            stack=tuple(axes.values()),
            axes="".join(axis if axis in "TZC" else "Q" for axis in axes),
            pixel_size=pixel_size.from_lengths(x, y, "m", "m"),
            segment=tile_shape,
            segment_parts=parts if is_mosaic else 1,
            name=None if named is None else named.get("Name"),
        )

    def decode(self, plane: int, window: Window, picks: Sequence[int]) -> tuple[Array, Mask | None]:
        top, left = self._bounds.top + window.top, self._bounds.left + window.left
        area = Window(top, left, top + window.shape[0], left + window.shape[1])
        place = self._planes[plane]
        if self._is_bgr:
            return pick(self._read(place, area)[..., ::-1], picks), self._scanned(place, area)
        places = [(*place, self._channels[index]) for index in picks]
        masks = [mask for place in places if (mask := self._scanned(place, area)) is not None]
        samples = interleave([self._read(place, area)[..., 0] for place in places])
        return samples, np.logical_and.reduce(masks) if masks else None

    def _read(self, place: tuple[int, ...], area: Window) -> Array:
        box = area.left, area.top, area.shape[1], area.shape[0]
        plane = dict(zip(_AXES, place, strict=True))
        with _one_read:
            samples = self._reader.read(box, plane, self._scene, pixel_type=self._pixel_type)
        return np.asarray(samples)

    def _scanned(self, place: tuple[int, ...], area: Window) -> Mask | None:
        tiles = self._tiles.get(place, np.empty((0, 4), int))
        touching = ((tiles[:, :2] < area[2:]) & (tiles[:, 2:] > area[:2])).all(axis=1)
        scanned = np.zeros(area.shape, bool)
        for tile in tiles[touching].tolist():
            scanned[(Window(*tile) & area).within(area)] = True
        return None if scanned.all() else scanned


def _channel_colours(metadata: ElementTree.Element) -> tuple[DisplayColour, ...]:
    """They are written #AARRGGBB."""
    for parent in ("DisplaySetting", "Information/Image/Dimensions"):
        if found := metadata.findall(f"Metadata/{parent}/Channels/Channel/Color"):
            colours = (bytes.fromhex((colour.text or "ffffff")[-6:]) for colour in found)
            return tuple((red, green, blue) for red, green, blue in colours)
    return ()
