"""A line on standard error that shows how a long run is going."""

import sys
import time

_QUIET_SECONDS = 2.0


class ProgressLine:
    """Called with the step and the best objective so far.

    Args:
        always: Whether to write from the first step. Otherwise a run must have lasted two
            seconds, and someone must be watching a terminal or a notebook.
    """

    def __init__(self, steps: int, always: bool) -> None:
        self.steps, self.written = steps, False
        self.live = sys.stderr is not None and (sys.stderr.isatty() or "ipykernel" in sys.modules)
        self.wanted = always or self.live
        self.start = time.monotonic() + (0 if always else _QUIET_SECONDS)

    def __call__(self, step: int, objective: float) -> None:
        if self.wanted and time.monotonic() >= self.start:
            line = f"tuning: step {step} of at most {self.steps}, objective {objective:<12.6g}"
            print(line, end="\r" if self.live else "\n", file=sys.stderr, flush=True)
            self.written = True

    def close(self) -> None:
        if self.written and self.live:
            print(file=sys.stderr)
