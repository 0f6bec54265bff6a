"""Whether a table or report is as colorseg wrote it, by checksums in a hidden file beside it.

A checksum is listed before its file gets the final name, and the latest few stay listed. So the
file is known whenever a run is killed, and whichever of two runs finishes last.
"""

import hashlib
import io
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

from colorseg.io.outputs.atomic import Draft, replacing

_LISTED = 16
_RELEASED_ATTRIBUTE = "user.colorseg.sha256"  # where earlier releases kept the checksum

log = logging.getLogger(__name__)


def is_edited(path: str) -> bool | None:
    """None if the file has no checksum: it is a copy, or an earlier release could store none."""
    checksum, known = _checksum(path), _listed(path)
    with suppress(OSError, AttributeError):
        known.append(os.getxattr(path, _RELEASED_ATTRIBUTE).hex())
    return checksum not in known if known else None


@contextmanager
def text_draft(path: str, back_up: bool) -> Iterator[TextIO]:
    """A text file that replaces `path` if the block ends without error.

    With `back_up`, the earlier file is renamed instead, unless the new one is the same.
    """
    with replacing(path) as draft:
        file = io.TextIOWrapper(draft.file, "utf-8", "backslashreplace", newline="")
        try:
            yield file
            file.seek(0)
        finally:
            with suppress(OSError):
                file.detach()
        checksum = hashlib.file_digest(draft.file, "sha256").hexdigest()
        with suppress(FileNotFoundError):
            if back_up and is_edited(path) is None and _checksum(path) != checksum:
                os.rename(draft.path, backup := f"{draft.path}.{os.urandom(4).hex()}.bak")
                log.warning("%s: it had no checksum to show edits, so it is now %s", path, backup)
        _list(path, checksum)
    _list(path, checksum)  # where there are no locks, another run may have written over the list


def _checksum(path: str) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _hidden_file(path: str) -> Path:
    target = Path(path).resolve()
    return target.with_name(f".{target.name}.colorseg")


def _listed(path: str) -> list[str]:
    with suppress(FileNotFoundError):
        return _hidden_file(path).read_text("ascii", "replace").split()
    return []


def _list(path: str, checksum: str) -> None:
    listed = _listed(path)
    if listed[-1:] != [checksum]:
        with Draft(str(_hidden_file(path))) as draft:
            draft.file.write("\n".join([*listed, checksum][-_LISTED:]).encode())
            draft.commit()
