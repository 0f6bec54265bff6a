"""Errors that a user can act on. Each carries the exit code of the command that it ends."""

from collections.abc import Iterator
from contextlib import contextmanager


class ColorsegError(Exception):
    """Nothing could be done. The message names the file and the cause."""

    exit_code = 1


class UsageError(ColorsegError):
    """The arguments are wrong, or do not go together."""

    exit_code = 2


class FileError(ColorsegError):
    """One file is the cause."""

    def __init__(self, path: object, cause: str) -> None:
        super().__init__(path, cause)
        self.path, self.cause = str(path), cause

    def __str__(self) -> str:
        return f"{self.path}: {self.cause}"


@contextmanager
def blame(path: object, damaged: str | None = None) -> Iterator[None]:
    """Name `path` in the errors of the block that name no file yet.

    Decoders raise nearly any exception on a damaged file. With `damaged`, those are reported
    too, behind these words.
    """
    try:
        yield
    except FileError, UsageError:
        raise
    except ColorsegError as error:
        raise FileError(path, str(error)) from error
    except MemoryError as error:
        raise FileError(path, "not enough memory") from error
    except Exception as error:
        if isinstance(error, OSError) and error.strerror:
            raise FileError(path, error.strerror) from error
        if damaged is None:
            raise
        raise FileError(path, f"{damaged} ({error})") from error
