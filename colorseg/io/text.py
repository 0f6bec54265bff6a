"""JSON and CSV as people and their programs save them, and cells that stay text."""

import csv
import json
import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from colorseg.errors import ColorsegError

Row = dict[str, Any]

_DECIMAL = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")
_SUMMARY = re.compile(r"(grand )?(total|sum|mean|average|median|min|max|sd|stdev):?", re.I)
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")


def read_json(path: str) -> Any:
    try:
        return json.loads(Path(path).read_bytes())
    except (ValueError, RecursionError) as error:
        raise ColorsegError(f"not valid JSON ({error})") from error


def read_columns(path: str, key: str) -> dict[str, list[tuple[int, str]]]:
    """The cells of each named column, with line numbers, under the header that holds `key`.

    Titles above the header, empty rows, and rows of totals at the end are passed over.
    """
    try:
        lines = Path(path).read_text(encoding="utf-8-sig").splitlines(keepends=True)
        tables = [
            [
                [cell.strip() for cell in row]
                for row in csv.reader(lines, delimiter=d, skipinitialspace=True)
            ]
            for d in ",;\t"
        ]
    except (UnicodeError, csv.Error) as error:
        raise ColorsegError("not a CSV table in UTF-8; save it as 'CSV UTF-8'") from error
    for rows in tables:
        keyed = ([key if cell.casefold() == key.casefold() else cell for cell in r] for r in rows)
        start, header = next(
            ((i, r) for i, r in enumerate(keyed) if key in r and r[1:]), (None, [])
        )
        if start is None:
            continue
        body = [(n, row) for n, row in enumerate(rows[start + 1 :], start + 2) if any(row)]
        while body and _SUMMARY.fullmatch(next(filter(None, body[-1][1]))):
            body.pop()
        names = [name for name in header if name]
        if len(set(names)) < len(names):
            raise ColorsegError("two columns have the same name")
        for line, row in body:
            if any(row[len(header) :]):
                raise ColorsegError(f"line {line} has more cells than the header")
        return {
            name: [(line, row[i] if i < len(row) else "") for line, row in body]
            for i, name in enumerate(header)
            if name
        }
    raise ColorsegError(f"it has no column {key!r}")


def _is_number(cell: str) -> bool:
    return _DECIMAL.fullmatch(cell.replace("−", "-")) is not None


def starts_as_number(cell: str) -> bool:
    """A number, also one that is spelled in a way that `to_numbers` refuses, such as "1 200 px"."""
    return re.fullmatch(r"[+−(-]?[\d.,'\s]*\d([eE][+-]?\d+)?\)?(\s+\w+|\s*%)?", cell) is not None


def to_numbers(columns: dict[str, list[tuple[int, str]]]) -> dict[str, list[float]]:
    """Read decimal points or decimal commas, but never both. An empty cell is NaN."""
    cells = [
        (line, name, cell) for name, column in columns.items() for line, cell in column if cell
    ]
    commas = [entry for entry in cells if "," in entry[2]]
    wrong = [entry for entry in cells if not _is_number(entry[2])]
    cause = "is not a number"
    if (
        not wrong
        and commas
        and (
            any("." in cell for _, _, cell in cells)
            or all(_THOUSANDS.fullmatch(c) for _, _, c in commas)
        )
    ):
        wrong, cause = commas, "could have a decimal or a thousands comma; write decimal points"
    for line, name, cell in wrong:
        raise ColorsegError(f"line {line}, column {name!r}: {cell!r} {cause}")
    return {
        name: [float(c.replace(",", ".").replace("−", "-")) if c else math.nan for _, c in column]
        for name, column in columns.items()
    }


def cells(row: Mapping[str, object], columns: tuple[str, ...]) -> list[object]:
    """A row for a CSV writer, in which a spreadsheet finds no formula."""
    return [_as_text(row.get(column), column == "path") for column in columns]


def _as_text(value: object, is_path: bool) -> object:
    if isinstance(value, str) and value.lstrip(" ").startswith(
        ("=", "+", "-", "@", "\t", "\r", "\n")
    ):
        return ("./" if is_path else "'") + value  # a path stays the same path
    return value


def one_line(text: str) -> str:
    """Escape what would break the line or drive a terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
