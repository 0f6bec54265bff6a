"""Notice an uncompressed image whose copy stopped early, in a file that has its full length.

Copying programs often reserve a file and fill it from the front, so the rest reads as zeros.
Nothing in such a file is malformed, and black is a colour. What gives it away is that the picture
stops in the middle of a row, under a row that carries on to the edge.
"""

import os
from collections.abc import Iterable

import numpy as np

from colorseg.errors import ColorsegError

_WORD = 8  # bytes, which hold at least one whole sample
_LEAST_MISSING = 2  # words of the broken row
_LEAST_FILLED = 0.9  # share of the words above them
_MASK_VALUES = 4  # a row with no more byte values than this is no photograph


def check_not_zero_filled(fd: int, blocks: Iterable[tuple[int, int, int]]) -> None:
    """Raise if the file's data ends in the middle of a row of a picture.

    Args:
        blocks: The offset, the length and the bytes per row of each run of uncompressed rows.
    """
    size = os.fstat(fd).st_size
    end = _end_of_data(fd, size)
    if size - end < _LEAST_MISSING * _WORD:
        return
    for offset, length, row_bytes in blocks:
        if offset < end < offset + length and end >= row_bytes:
            words = (offset - end) % row_bytes // _WORD
            if words < _LEAST_MISSING:
                return
            above = os.pread(fd, words * _WORD, end - row_bytes)
            filled = np.frombuffer(above, np.uint64) != 0
            if filled[-1] and filled.mean() >= _LEAST_FILLED and len(set(above)) > _MASK_VALUES:
                raise ColorsegError("the file is cut short: its pixels give way to zeros")


def _end_of_data(fd: int, end: int) -> int:
    """The offset after the last byte that is not zero."""
    step = 64
    while end:
        start = max(end - step, 0)
        if data := os.pread(fd, end - start, start).rstrip(b"\0"):
            return start + len(data)
        end, step = start, 1 << 20
    return 0
