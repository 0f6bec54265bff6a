"""A writer of CZI files, from the ZISRAW layout: a chain of segments, each with a name and size."""

import struct
from pathlib import Path
from typing import NamedTuple
from uuid import UUID

import imagecodecs
import numpy as np

COMPRESSIONS = {"none": 0, "jpegxr": 4, "zstd0": 5, "zstd1": 6}
PIXEL_TYPES = {(1, "B"): 0, (1, "H"): 1, (1, "f"): 2, (3, "B"): 3, (3, "H"): 4, (3, "f"): 8}
VALID_PIXELS = UUID("cbe3ea67-5bfc-492b-a16a-ece378031448").bytes_le
JPEGXR_BGR24 = UUID("6fddc324-4e03-4bfe-b185-3d77768dc90c").bytes_le
JPEGXR_RGB24 = UUID("6fddc324-4e03-4bfe-b185-3d77768dc90d").bytes_le
HAS_CHUNKS = (
    b"<METADATA><AttachmentSchema><DataFormat>CHUNKCONTAINER</DataFormat></AttachmentSchema>"
    b"</METADATA>"
)


class Tile(NamedTuple):
    samples: np.ndarray  # RGB or grey
    x: int = 0
    y: int = 0
    place: dict[str, int] | None = None  # along S, M, T, Z, C and so on
    valid: np.ndarray | None = None
    shrunk: int = 1  # above 1, it belongs to a pyramid level
    file_part: int = 0  # of a multi-file set


def write_czi(
    path, tiles, compression="zstd1", names=(), colours=(), ends_in_pixels=False, file_part=0
):
    """Pixels are 0.5 um wide. `names` are those of scenes, and `colours` those of channels."""
    scenes = "".join(f'<Scene Index="{i}" Name="{name}"/>' for i, name in enumerate(names))
    channels = "".join(f"<Channel><Color>#FF{colour}</Color></Channel>" for colour in colours)
    sizes = "".join(f'<Distance Id="{axis}"><Value>5e-07</Value></Distance>' for axis in "XY")
    xml = (
        f"<ImageDocument><Metadata><Information><Image><Dimensions><S><Scenes>{scenes}</Scenes></S>"
        f"</Dimensions></Image></Information><Scaling><Items>{sizes}</Items></Scaling>"
        f"<DisplaySetting><Channels>{channels}</Channels></DisplaySetting></Metadata>"
        "</ImageDocument>"
    ).encode()
    tiles, entries = list(tiles), []

    def directory(entries):
        return _segment("ZISRAWDIRECTORY", struct.pack("<i124x", len(entries)) + b"".join(entries))

    with Path(path).open("wb") as file:
        metadata_at = file.seek(32 + 512)
        file.write(_segment("ZISRAWMETADATA", struct.pack("<i252x", len(xml)) + xml))
        room_at = file.tell()
        if ends_in_pixels:
            file.write(directory([_entry(tile, 0, 0, compression) for tile in tiles]))
        for index, tile in enumerate(tiles):
            entries.append(_entry(tile, index, file.tell(), compression))
            file.write(_subblock(tile, entries[-1], compression))
        directory_at = file.seek(room_at) if ends_in_pixels else file.tell()
        file.write(directory(entries))
        file.seek(0)
        head = struct.pack("<i44xiqq444x", 1, file_part, directory_at, metadata_at)
        file.write(_segment("ZISRAWFILE", head))


def _segment(name, body):
    padded = body + bytes(-len(body) % 32)
    return struct.pack("<16sqq", name.encode(), len(padded), len(body)) + padded


def _entry(tile, index, position, compression):
    height, width, samples = np.atleast_3d(tile.samples).shape
    place = {"C": 0, "S": 0, "M": index} | (tile.place or {})
    axes = [("X", tile.x, width * tile.shrunk, width), ("Y", tile.y, height * tile.shrunk, height)]
    axes += [(axis, start, 1, 1) for axis, start in place.items()]
    kind, code = PIXEL_TYPES[samples, tile.samples.dtype.char], COMPRESSIONS[compression]
    head = struct.pack(
        "<2siqiiB5xi", b"DV", kind, position, tile.file_part, code, tile.shrunk > 1, len(axes)
    )
    return head + b"".join(struct.pack("<4sii4xi", axis.encode(), *rest) for axis, *rest in axes)


def _subblock(tile, entry, compression):
    if compression == "jpegxr":
        data = imagecodecs.jpegxr_encode(np.ascontiguousarray(tile.samples))
        data = data.replace(JPEGXR_RGB24, JPEGXR_BGR24, 1)  # as Zeiss labels the same stream
    else:
        data = np.atleast_3d(tile.samples)[..., ::-1].tobytes()
    if compression.startswith("zstd"):
        data = b"\1" * (compression == "zstd1") + imagecodecs.zstd_encode(data)
    xml = chunks = b""
    if tile.valid is not None:  # with padded rows, and followed by a chunk of another kind
        bits = np.pad(np.packbits(tile.valid, axis=1), [(0, 0), (0, 3)])
        mask = struct.pack("<4I", *tile.valid.shape[::-1], 0, bits.shape[1]) + bits.tobytes()
        chunks = struct.pack(f"<16si{len(mask)}s16si4x", VALID_PIXELS, len(mask), mask, b"other", 4)
        xml = HAS_CHUNKS
    head = struct.pack("<iiq", len(xml), len(chunks), len(data)) + entry
    return _segment("ZISRAWSUBBLOCK", head.ljust(256, b"\0") + xml + data + chunks)
