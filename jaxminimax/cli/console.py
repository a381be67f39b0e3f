"""Printing: reports go to standard output, and progress to standard error."""

import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from rich.cells import cell_len
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

SECONDS_BETWEEN_LOG_LINES = 10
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


@contextmanager
def progress(task: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
    """Shows that `task` is running, and gives a function that adds to the work done.

    A terminal gets a bar that goes away at the end. A log gets a line now and then.
    """
    console = Console(stderr=True)
    columns = TextColumn(task), BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    bar = Progress(*columns, console=console, transient=True)
    advance = partial(bar.advance, bar.add_task(task, total=total))
    if console.is_terminal:
        with bar:
            yield advance
        return

    def log() -> None:
        while not finished.wait(SECONDS_BETWEEN_LOG_LINES):
            [state] = bar.tasks
            share = f", {state.percentage:.0f}%" if total else ""
            print(f"{task}: {state.elapsed:.0f} s{share}", file=sys.stderr)

    finished = threading.Event()
    threading.Thread(target=log, daemon=True).start()
    try:
        yield advance
    finally:
        finished.set()
