"""The record at the end of each output file: what it was made from, and what was measured.

It is written with the file, so the two can never disagree and no other state is needed. Image
readers ignore it; a program that saves the image again drops it.
"""

import json
import os
import struct
from typing import IO, Any

VERSION = 3  # `models/migrate.py` reads the earlier ones
_FOOTER = struct.Struct("<Q8s")  # the length of the JSON before it, and the signature
_SIGNATURE = b"colorseg"
_JSON_FOOTER = b',"colorseg_length":%12d}'

Record = dict[str, Any]


def append(file: IO[bytes], record: Record) -> None:
    """In a JSON file, the record and its footer become the last two members of the object."""
    data = json.dumps({"format_version": VERSION, **record}, allow_nan=False).encode()
    file.seek(0)
    if file.read(1) == b"{":
        file.seek(-1, os.SEEK_END)
        file.write(b',"colorseg":' + data + _JSON_FOOTER % len(data))
    else:
        file.seek(0, os.SEEK_END)
        file.write(data + _FOOTER.pack(len(data), _SIGNATURE))


def read(path: str) -> Record | None:
    """None if colorseg did not write the file."""
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    try:
        size, longer = os.fstat(descriptor).st_size, len(_JSON_FOOTER % 0)
        tail = os.pread(descriptor, longer, size - longer)
        if tail.endswith(_SIGNATURE):
            length, end = _FOOTER.unpack(tail[-_FOOTER.size :])[0], size - _FOOTER.size
        elif tail == _JSON_FOOTER % (length := int(tail[-13:-1])):
            end = size - longer
        else:
            return None
        if not 0 < length <= end:
            return None
        record: Record = json.loads(os.pread(descriptor, length, end - length))
    except OSError, ValueError, struct.error:
        return None
    finally:
        os.close(descriptor)
    return record
