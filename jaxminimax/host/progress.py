"""One line on standard error that says how a long run is going."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

QUIET_SECONDS = 2.0
SECONDS_BETWEEN_LOG_LINES = 10.0


def is_watched() -> bool:
    """Whether standard error is a terminal or a notebook, where a line can be redrawn."""
    return sys.stderr is not None and (sys.stderr.isatty() or "ipykernel" in sys.modules)


class _Line:
    def __init__(self) -> None:
        self.since, self.width = time.monotonic(), 0

    def show(self, text: str, always: bool = False) -> None:
        """Writes the text once the run has lasted a while. A log gets a line now and then."""
        wait = QUIET_SECONDS if is_watched() else SECONDS_BETWEEN_LOG_LINES
        if not always and time.monotonic() < self.since + wait:
            return
        if is_watched():
            print(text.ljust(self.width), end="\r", file=sys.stderr, flush=True)
            self.width = len(text)
        else:
            print(text, file=sys.stderr, flush=True)
            self.since = time.monotonic()

    @contextmanager
    def run(self) -> Iterator[None]:
        """Marks a run's start, and wipes its line at the end."""
        self.since = time.monotonic()
        try:
            yield
        finally:
            if self.width:
                print(" " * self.width, end="\r", file=sys.stderr, flush=True)
            self.width = 0


LINE = _Line()


@contextmanager
def progress(task: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
    """Shows that `task` is running, and gives a function that adds to the work done."""
    start, finished, done = time.monotonic(), threading.Event(), 0

    def advance(amount: int) -> None:
        nonlocal done
        done += amount

    def tick() -> None:
        while not finished.wait(0.25):
            share = f", {done / total:.0%}" if total else ""
            LINE.show(f"{task}: {time.monotonic() - start:.0f} s{share}")

    with LINE.run():
        (thread := threading.Thread(target=tick, daemon=True)).start()
        try:
            yield advance
        finally:
            finished.set()
            thread.join()
