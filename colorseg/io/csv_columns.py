"""Columns of numbers from a CSV table, as spreadsheets save one."""

import csv
import math
import re
from collections.abc import Callable
from pathlib import Path

from colorseg.errors import ColorsegError

_TOTALS = re.compile(r"(grand )?(total|sum|mean|average|median|min|max|sd|stdev):?", re.IGNORECASE)
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")


def read_columns(
    path: str, key: str, wanted: Callable[[str, list[str]], bool]
) -> dict[str, list[float]]:
    """The columns that are `wanted` for their name and cells. An empty cell is NaN.

    The header is the first line that has the column `key`, in any case. Empty rows, and totals at
    the end, are passed over.
    """
    header, rows = _read_rows(path, key)
    cells = {name: [row[i] for row in rows.values()] for i, name in enumerate(header) if name}
    cells = {name: column for name, column in cells.items() if wanted(name, column)}
    filled = [cell for column in cells.values() for cell in column if cell]
    comma_in_doubt = any("." in cell for cell in filled) or all(
        _THOUSANDS.fullmatch(cell) for cell in filled if "," in cell
    )

    def number(line: int, name: str, cell: str) -> float:
        place = f"line {line}, column {name!r}: {cell!r}"
        cell = cell.replace("−", "-")
        if cell and not _NUMBER.fullmatch(cell):
            raise ColorsegError(f"{place} is not a number")
        if "," in cell and comma_in_doubt:
            raise ColorsegError(f"{place} could have a decimal or a thousands comma; write points")
        return float(cell.replace(",", ".")) if cell else math.nan

    return {
        name: [number(line, name, cell) for line, cell in zip(rows, column, strict=True)]
        for name, column in cells.items()
    }


def _read_rows(path: str, key: str) -> tuple[list[str], dict[int, list[str]]]:
    """The header, and the rows under it by line number."""
    # The delimiter is the one beside the column's name. csv.Sniffer is misled by decimal commas.
    name = rf' *"?{re.escape(key)}"? *'
    has_key = re.compile(rf"^{name}([,;\t])|([,;\t]){name}(?:\2|$)", re.IGNORECASE)
    try:
        lines = Path(path).read_text(encoding="utf-8-sig").splitlines()
        start, match = next((i, m) for i, line in enumerate(lines) if (m := has_key.search(line)))
        reader = csv.reader(lines[start:], delimiter=match[1] or match[2], skipinitialspace=True)
        header, *body = [[cell.strip() for cell in row] for row in reader]
    except StopIteration:
        raise ColorsegError(f"it has no column {key!r}") from None
    except (UnicodeError, csv.Error) as error:
        raise ColorsegError("not a CSV table in UTF-8; save it as 'CSV UTF-8'") from error
    header = [key if name.casefold() == key.casefold() else name for name in header]
    if any(name and header.count(name) > 1 for name in header):
        raise ColorsegError("two columns have the same name")
    rows = [(line, row) for line, row in enumerate(body, start + 2) if any(row)]
    while rows and _TOTALS.fullmatch(next(filter(None, rows[-1][1]))):
        rows.pop()
    if long := [line for line, row in rows if any(row[len(header) :])]:
        raise ColorsegError(f"line {long[0]} has more cells than the header")
    return header, {line: row + [""] * (len(header) - len(row)) for line, row in rows}
