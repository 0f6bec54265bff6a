"""What a class may be called."""

import re
from collections.abc import Sequence

from colorseg.errors import UsageError

MOST_CLASSES = 16
SPECIAL_CLASSES = ("background", "ignore")
_SAFE_NAME = re.compile(r"\w([\w .+()-]{0,38}[\w+)-])?")


def check_class_names(names: Sequence[str]) -> None:
    """Object classes name files, on disks that may not tell capitals from small letters."""
    if len(names) > MOST_CLASSES:
        raise UsageError(
            f"there are {len(names)} classes, and a model holds {MOST_CLASSES} at most"
        )
    seen: dict[str, str] = {}
    for name in names:
        if not _SAFE_NAME.fullmatch(name):
            raise UsageError(
                f"the class name {name!r} cannot be part of a file name: use up to 40 letters, "
                "digits, spaces and _ - + . ( ), starting with a letter or digit"
            )
        if name.casefold() in seen:
            raise UsageError(f"{seen[name.casefold()]!r} and {name!r} would name the same files")
        seen[name.casefold()] = name
