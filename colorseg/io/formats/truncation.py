"""Notice files that are cut short or half copied, where their decoders do not.

Copying programs often reserve a file and fill it from the front, so the rest reads as zeros.
"""

import os
import struct
from collections.abc import Iterable

import numpy as np

from colorseg.errors import ColorsegError

CUT_SHORT = "the file is cut short: image data is missing"

_WORD = 8  # bytes, which hold at least one whole sample
_LEAST_MISSING = 2  # words of the broken row
_LEAST_FILLED = 0.9  # share of the words above them
_MASK_VALUES = 4  # data with no more byte values than this is no photograph
_MASK_SAMPLE = 1 << 16  # bytes in which those values are counted
_LONGEST_ZEROS = 64  # bytes with which compressed data may end
_ZEROS = "the file is cut short: its pixels give way to zeros"


def check_not_zero_filled(fd: int, blocks: Iterable[tuple[int, int, int]]) -> None:
    """Raise if the file's data ends in the middle of a row of a picture.

    Zeros are valid black pixels. They are taken for missing data if they begin within a row and
    last to the end of the file, while the row above is not black in those columns.

    Args:
        blocks: The offset, the length and the bytes per row of each run of uncompressed rows.
    """
    size = os.fstat(fd).st_size
    end = _end_of_data(fd, size)
    if size - end < _LEAST_MISSING * _WORD:
        return
    first = size  # the offset of the first pixel
    for offset, length, row_bytes in blocks:
        first = min(first, offset)
        if offset < end < offset + length and end >= row_bytes:
            words = (offset - end) % row_bytes // _WORD
            if words < _LEAST_MISSING:
                return
            above = os.pread(fd, words * _WORD, end - row_bytes)
            filled = np.frombuffer(above, np.uint64) != 0
            start = max(first, end - _MASK_SAMPLE)
            is_mask = len(set(os.pread(fd, end - start, start))) <= _MASK_VALUES
            if filled[-1] and filled.mean() >= _LEAST_FILLED and not is_mask:
                raise ColorsegError(_ZEROS)


def check_compressed_end(data: bytes, exif: bytes | None) -> None:
    """Raise if a compressed file ends in zeros that are not the padding of its `exif`."""
    if data.endswith(bytes(_LONGEST_ZEROS)):
        last_of_exif = (exif or b"").rstrip(b"\0")[-8:]
        if not (last_of_exif and data.rstrip(b"\0").endswith(last_of_exif)):
            raise ColorsegError(_ZEROS)


def check_boxes(data: bytes) -> None:
    """Raise if a HEIF file ends within its pixel data. libheif leaves missing tiles blank."""
    position = 0
    while position + 16 <= len(data):
        size, kind, long_size = struct.unpack_from(">I4sQ", data, position)
        position += max(long_size if size == 1 else size or len(data) - position, 8)
        if kind == b"mdat" and position > len(data):
            raise ColorsegError(CUT_SHORT)


def _end_of_data(fd: int, end: int) -> int:
    """The offset after the last byte that is not zero."""
    step = 64
    while end:
        start = max(end - step, 0)
        if data := os.pread(fd, end - start, start).rstrip(b"\0"):
            return start + len(data)
        end, step = start, 1 << 20
    return 0
