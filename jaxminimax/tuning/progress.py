"""Reports of how a long run is going."""

import sys
import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jaxminimax.games.status import is_concrete

_QUIET_SECONDS = 2.0


class Progress:
    """Carries out the `progress` argument of `tune`.

    Attributes:
        asked_for: Whether the user asked for reports, which excuses a host callback.
        wanted: Whether they did, or left it open while watching a terminal or a notebook.
    """

    def __init__(self, choice: bool | Callable[[int, float], None] | None) -> None:
        self._listener, self._written = choice if callable(choice) else None, False
        self._live = sys.stderr is not None and (sys.stderr.isatty() or "ipykernel" in sys.modules)
        self.asked_for = bool(choice)
        self.wanted = self.asked_for or (choice is None and self._live)
        self._start = time.monotonic() + (0 if self.asked_for else _QUIET_SECONDS)

    def tell(self, step: Any, most: int, losses: Any, unit: Any) -> None:
        """Reports the least of `losses`, which were measured on outcomes divided by `unit`."""
        if not is_concrete((step, losses, unit)):
            if self.asked_for:
                jax.debug.callback(self.tell, step, most, losses, unit)
            return
        best = float(np.fmin.reduce(np.asarray(losses))) * float(unit) * float(unit)
        if self._listener is not None:
            self._listener(int(step), best)
        elif time.monotonic() >= self._start:
            line = f"tuning: step {step} of at most {most}, objective {best:<12.6g}"
            print(line, end="\r" if self._live else "\n", file=sys.stderr, flush=True)
            self._written = True

    def close(self) -> None:
        if self._written and self._live:
            print(file=sys.stderr)
