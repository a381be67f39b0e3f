"""Printing reports, to standard output."""

import sys
from collections.abc import Sequence

from rich.cells import cell_len

MAX_LINES = 20  # Series in a printed table.


def printable(text: str) -> str:
    """Spells out line breaks and terminal codes, and what the terminal cannot encode."""
    text = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
    encoding = sys.stdout.encoding or "utf-8"
    return text.encode(encoding, "backslashreplace").decode(encoding)


def say(text: str = "") -> None:
    """Prints one line, which may hold text from the user's file."""
    print(printable(text))


def say_table(rows: Sequence[Sequence[str]]) -> None:
    """Prints rows in columns, the first flush left and the rest flush right. Nothing is cut."""
    rows = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    for first, *rest in rows:
        cells = (" " * (w - cell_len(c)) + c for c, w in zip(rest, widths[1:], strict=True))
        print(first + " " * (widths[0] - cell_len(first)), *cells, sep="  ")
