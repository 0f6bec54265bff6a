"""Files that are whole under their final name, whatever happens to the process or the disk.

A draft is a hidden file whose name follows from the final one, and whose writer holds a lock on
it. So runs that overlap never write the same file, and the kernel frees a dead run's claims.
"""

import fcntl
import hashlib
import os
import tempfile
from contextlib import suppress
from types import TracebackType
from typing import Self

from colorseg.errors import ColorsegError, FileError, blame

_PREFIX = ".colorseg-draft-"


class Busy(Exception):
    """Another live run is writing this file."""


class Draft:
    """Removed on exit, unless it was committed."""

    def __init__(self, path: str, wait: bool = False) -> None:
        folder, name = os.path.split(path)
        self.path = path
        self._hidden = os.path.join(
            folder, _PREFIX + hashlib.sha256(os.fsencode(name)).hexdigest()[:20]
        )
        self._committed = False
        with blame(path):
            descriptor = _lock(self._hidden, wait)
            self.file = open(self._hidden, "r+b", opener=lambda *_: descriptor)  # noqa: SIM115
            self.file.truncate()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, trace: TracebackType | None) -> None:
        if not self._committed:
            with suppress(OSError):
                os.unlink(self._hidden)
        with suppress(OSError):  # on a full disk, closing tries the failed write again
            self.file.close()

    def commit(self) -> None:
        with blame(self.path):
            self.file.flush()
            os.fsync(self.file.fileno())
            os.replace(self._hidden, self.path)
        self._committed = True


def write_once(path: str, data: bytes, overwrite: bool) -> None:
    """Write a small file. Other contents under that name are replaced only with `overwrite`."""
    with blame(path):
        check_writable(os.path.dirname(path) or ".")
        with Draft(os.path.realpath(path), wait=True) as draft:
            check_unchanged(path, data, overwrite)
            draft.file.write(data)
            draft.commit()


def check_unchanged(path: str, data: bytes, overwrite: bool) -> None:
    if is_occupied(path) and not overwrite:
        with blame(path), open(path, "rb") as file:
            if file.read(len(data) + 1) != data:
                raise FileError(path, "it exists with other contents; --overwrite replaces it")


def is_occupied(path: str) -> bool:
    """Whether a file is there. A folder or a device is never replaced."""
    if os.path.exists(path) and not os.path.isfile(path):
        raise FileError(path, "it exists and is not a plain file")
    return os.path.exists(path)


def check_writable(folder: str) -> None:
    with blame(folder):
        try:
            os.makedirs(folder, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
        except OSError as error:
            raise ColorsegError(f"cannot write to this folder ({error.strerror})") from error


def sweep(folder: str) -> None:
    """Remove the drafts of dead runs, and make the names in the folder survive a power cut."""
    with suppress(OSError):
        for name in os.listdir(folder):
            if name.startswith(_PREFIX):
                with suppress(Busy):
                    descriptor = _lock(os.path.join(folder, name), wait=False)
                    os.unlink(os.path.join(folder, name))
                    os.close(descriptor)
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _lock(path: str, wait: bool) -> int:
    while True:
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
            # The last holder may have renamed or removed the file before it let go.
            with suppress(FileNotFoundError):
                if os.path.samestat(os.fstat(descriptor), os.stat(path)):
                    return descriptor
        except BaseException as error:
            os.close(descriptor)
            if isinstance(error, BlockingIOError):
                raise Busy from None
            raise
        os.close(descriptor)
