"""Nikon ND2, through nd2."""

import mmap
from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import nd2
import numpy as np

from colorseg.core.arrays import Array
from colorseg.errors import ColorsegError
from colorseg.io.formats import pixel_size
from colorseg.io.formats.raster import Header, Raster, check_decodable, full_scale_of, interleave
from colorseg.tiles import Window


def open_scenes(path: str, stack: ExitStack) -> list[Raster]:
    """A scene for each stage position."""
    file = stack.enter_context(nd2.ND2File(path))
    frames = defaultdict(list)
    for frame, place in enumerate(file.loop_indices):
        frames[place.get("P", 0)].append(frame)
    loops: list[Any] = [loop for loop in file.experiment if loop.type == "XYPosLoop"]
    names = dict(enumerate(point.name for loop in loops for point in loop.parameters.points))
    return [Nd2Raster(file, frames[position], names.get(position)) for position in frames]


class Nd2Raster(Raster):
    def __init__(self, file: nd2.ND2File, frames: list[int], name: str | None) -> None:
        self._file, self._frames, attributes = file, frames, file.attributes
        height, width = attributes.heightPx, attributes.widthPx or 0
        if file.is_rgb and attributes.componentCount != 3:
            raise ColorsegError("it has more than one colour channel; export one of them alone")
        self._is_compressed = attributes.compressionType == "lossless"
        if self._is_compressed:
            check_decodable(height, width)
        channels = file.metadata.channels or []
        volume = channels[0].volume if channels else None
        x, y = volume.axesCalibration[:2] if volume and volume.axesCalibrated[0] else (0, 0)
        colours = () if file.is_rgb else tuple(channel.channel.color for channel in channels)
        axes = {axis: size for axis, size in file.sizes.items() if axis not in "PCYXS"}
        self.header = Header(
            height,
            width,
            np.dtype(file.dtype),
            "RGB" if file.is_rgb else "channels",
            channels=attributes.componentCount,
            channel_colours=tuple((colour.r, colour.g, colour.b) for colour in colours),
            full_scale=full_scale_of(attributes.bitsPerComponentSignificant, np.dtype(file.dtype)),
            stack=tuple(axes.values()),
            axes="".join(axis if axis in "TZ" else "Q" for axis in axes),
            pixel_size=pixel_size.from_lengths(x, y, "um", "um"),
            segment=(height if self._is_compressed else 1, width),
            name=name or None,
        )

    def decode(self, plane: int, window: Window, picks: Sequence[int]) -> tuple[Array, None]:
        frame = memory = self._file.read_frame(self._frames[plane])
        while isinstance(memory, np.ndarray) and memory.base is not None:
            memory = memory.base
        if isinstance(memory, np.ndarray) and not frame.any():  # nd2 gives zeros for a lost frame
            raise ColorsegError(
                f"the file is cut short: frame {self._frames[plane] + 1} is missing"
            )
        shape = self.header.height, self.header.width
        if self._file.is_rgb:
            frame = frame.reshape(*shape, 3)[..., ::-1]  # stored as blue, green, red
        else:
            frame = np.moveaxis(frame.reshape(-1, *shape), 0, -1)
        samples = interleave([frame[window.within(self.frame)][..., index] for index in picks])
        if isinstance(memory, mmap.mmap):
            memory.madvise(mmap.MADV_DONTNEED)  # the pages would else count as our memory
        return samples, None
