"""Reports from inside a compiled search, by a host callback."""

import dataclasses
from collections.abc import Callable

import jax
from jaxtyping import Array

from jaxminimax.games.status import is_concrete
from jaxminimax.host.progress import LINE, is_watched
from jaxminimax.tuning.problem import Problem

Listener = Callable[[int, float], None]

# With this many outcomes, or entries in a game's matrix, a search over one number may take seconds.
_MANY_OUTCOMES, _MANY_ENTRIES = 2**22, 2**16


@dataclasses.dataclass(frozen=True)
class Reports:
    """Where they go: to a `listener`, or else to the progress line, `always` or once it is slow."""

    listener: Listener | None
    always: bool

    def tell(self, step: Array, most: int, best: Array, unit: Array) -> None:
        """Reports the best objective so far, on outcomes that were divided by `unit`."""

        def on_host(step: Array, best: Array, unit: Array) -> None:
            objective = float(best) * float(unit) * float(unit)
            if self.listener is not None:
                return self.listener(int(step), objective)
            line = f"tuning: step {step} of at most {most}, objective {objective:.6g}"
            LINE.show(line, self.always)

        jax.debug.callback(on_host, step, best, unit)


def reports_for(
    choice: bool | Listener | None, problem: Problem, searching: bool
) -> Reports | None:
    """What `tune`'s `progress` asks for. None adds nothing to the program."""
    if choice is not None:
        return Reports(choice if callable(choice) else None, True) if choice else None
    entries = max(leaf.size for leaf in jax.tree.leaves(problem.game))
    long = not searching or problem.y.size >= _MANY_OUTCOMES or entries >= _MANY_ENTRIES
    return Reports(None, False) if long and is_watched() and is_concrete(problem) else None
