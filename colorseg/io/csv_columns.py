"""Columns of numbers from a CSV table, as spreadsheets save one."""

import csv
import re
from collections.abc import Callable
from contextlib import suppress

from colorseg.errors import ColorsegError

_TOTALS = re.compile(r"(grand )?(total|sum|mean|average|median|min|max|sd|stdev):?", re.IGNORECASE)
_NUMBER = re.compile(r"[+−-]?(\d+[.,]?\d*|[.,]\d+)([eE][+−-]?\d+)?")
_THOUSANDS = re.compile(r"[+−-]?[1-9]\d{0,2},\d{3}")

_sniffer = csv.Sniffer()
_sniffer.preferred = ["\t", ";", ","]  # a comma is the likeliest to be part of a column's name


def read_columns(
    path: str, key: str, wanted: Callable[[str, list[str]], bool]
) -> dict[str, list[float]]:
    """The columns that are `wanted` for their name and cells. An empty cell is NaN.

    The header is the first line that has the column `key`, in any case. Empty rows, and totals at
    the end, are passed over.
    """
    try:
        with open(path, encoding="utf-8-sig", newline="") as file:
            lines = file.readlines()
        start, delimiter = _find_header(lines, key)
        reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True)
        table = [(start + reader.line_num, [cell.strip() for cell in row]) for row in reader]
    except (UnicodeError, csv.Error) as error:
        raise ColorsegError("not a CSV table in UTF-8; save it as 'CSV UTF-8'") from error
    header = [key if name.casefold() == key.casefold() else name for name in table[0][1]]
    if any(name and header.count(name) > 1 for name in header):
        raise ColorsegError("two columns have the same name")
    rows = [(line, row + [""] * len(header)) for line, row in table[1:] if any(row)]
    while rows and _TOTALS.fullmatch(next(filter(None, rows[-1][1]))):
        rows.pop()
    if long := [line for line, row in rows if any(row[len(header) :])]:
        raise ColorsegError(f"line {long[0]} has more cells than the header")
    columns = {name: [row[i] for _, row in rows] for i, name in enumerate(header) if name}
    columns = {name: cells for name, cells in columns.items() if wanted(name, cells)}
    return _to_numbers(columns, [line for line, _ in rows])


def _find_header(lines: list[str], key: str) -> tuple[int, str]:
    """Its index and its delimiter. Decimal commas would mislead the sniffer in any other line."""
    for index, line in enumerate(lines):
        if key.casefold() not in line.casefold():
            continue
        with suppress(csv.Error):  # a title has no delimiter
            delimiter = _sniffer.sniff(line, ",;\t").delimiter
            names = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            if key.casefold() in (name.strip().casefold() for name in names):
                return index, delimiter
    raise ColorsegError(f"it has no column {key!r}, or its header mixes commas and semicolons")


def _to_numbers(columns: dict[str, list[str]], lines: list[int]) -> dict[str, list[float]]:
    """Decimal commas are refused beside points, and if all could be thousands separators."""
    filled = [cell for cells in columns.values() for cell in cells if cell]
    comma_is_ambiguous = any("." in cell for cell in filled) or all(
        _THOUSANDS.fullmatch(cell) for cell in filled if "," in cell
    )

    def number(line: int, name: str, cell: str) -> float:
        place = f"line {line}, column {name!r}: {cell!r}"
        if cell and not _NUMBER.fullmatch(cell):
            raise ColorsegError(f"{place} is not a number")
        if "," in cell and comma_is_ambiguous:
            raise ColorsegError(f"{place} could have a decimal or a thousands comma; write points")
        return float(cell.replace(",", ".").replace("−", "-") or "nan")

    return {
        name: [number(line, name, cell) for line, cell in zip(lines, cells, strict=True)]
        for name, cells in columns.items()
    }
