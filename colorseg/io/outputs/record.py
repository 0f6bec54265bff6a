"""The record at the end of each output file: what it was made from, and what was measured.

It is written with the file, so the two can never disagree and no other state is needed. Image
readers ignore it; a program that saves the image again drops it.
"""

import json
import os
import struct
from collections.abc import Iterator
from typing import IO, Any

import numpy as np

from colorseg.core.arrays import Array

VERSION = 1
_FOOTER = struct.Struct("<Q8s")  # the length of the JSON before it, and the signature
_SIGNATURE = b"colorseg"

Record = dict[str, Any]


def append(file: IO[bytes], record: Record) -> None:
    data = json.dumps({"format_version": VERSION, **record}, allow_nan=False).encode()
    file.seek(0, os.SEEK_END)
    file.write(data + _FOOTER.pack(len(data), _SIGNATURE))


def read(path: str) -> Record | None:
    """None if colorseg did not write the file."""
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    try:
        end = os.fstat(descriptor).st_size - _FOOTER.size
        length, signature = _FOOTER.unpack(os.pread(descriptor, _FOOTER.size, end))
        if signature != _SIGNATURE or length > end:
            return None
        record: Record = json.loads(os.pread(descriptor, length, end - length))
    except (OSError, ValueError, struct.error):
        return None
    finally:
        os.close(descriptor)
    return record


def read_objects(path: str, record: Record, columns: int) -> Iterator[Array]:
    """The table of objects that lies between a mask and its record, a part at a time."""
    offset, count = record["objects"]
    with open(path, "rb") as file:
        file.seek(offset)
        for start in range(0, count, 10_000):
            yield np.fromfile(file, "<i8", min(10_000, count - start) * columns).reshape(
                -1, columns
            )
