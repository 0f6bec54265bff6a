"""Escape the user's text, so that it stays text in a table or on a terminal."""

from collections.abc import Mapping, Sequence

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")


def cells(row: Mapping[str, object], columns: Sequence[str]) -> list[object]:
    """A row for a CSV writer: valid UTF-8, in which a spreadsheet finds no formula."""
    return [_cell(row.get(column), column == "path") for column in columns]


def _cell(value: object, is_path: bool) -> object:
    if not isinstance(value, str):
        return value
    if not value.isascii():
        value = _valid_utf8(value)
    if value.lstrip(" ").startswith(_FORMULA_STARTS):
        return ("./" if is_path else "'") + value  # a path stays the same path
    return value


def _valid_utf8(text: str) -> str:
    """A byte of a file's name that is not UTF-8 becomes an escape such as \\xe9."""
    try:
        return text.encode(errors="surrogateescape").decode(errors="backslashreplace")
    except UnicodeError:  # half of a character, as JSON can hold
        return text.encode(errors="backslashreplace").decode()


def one_line(text: str) -> str:
    """Escape what would break the line or drive a terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in _valid_utf8(text))
