"""Data goes to standard output, and messages to standard error."""

import csv
import logging
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import click

from colorseg.io.text import cells, one_line

SOME_FAILED = 3  # the exit code when some inputs failed and the others are done


def say(message: str) -> None:
    """Print a message on standard error: one line, whatever a file name holds."""
    click.echo(one_line(message), err=True)


def show_notes() -> None:
    """Print what colorseg logs, and hide the logs and warnings of libraries."""

    class Notes(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            say(f"colorseg: note: {record.getMessage()}")

    logging.getLogger("colorseg").handlers = [Notes()]
    logging.getLogger("colorseg").setLevel("INFO" if sys.stderr.isatty() else "WARNING")
    logging.getLogger().addHandler(logging.NullHandler())
    logging.captureWarnings(True)


@contextmanager
def without_notes() -> Iterator[None]:
    logging.disable(logging.WARNING)
    try:
        yield
    finally:
        logging.disable(logging.NOTSET)


def start_table(columns: Sequence[str]) -> Callable[[dict[str, Any]], None]:
    """Print a CSV header, and return the function that prints a row."""
    sys.stdout.reconfigure(errors="surrogateescape")  # type: ignore[union-attr]
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(columns)

    def print_row(row: dict[str, Any]) -> None:
        writer.writerow(cells(row, columns))
        sys.stdout.flush()

    return print_row
