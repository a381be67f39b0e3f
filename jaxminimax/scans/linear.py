"""Linear filters with coefficients that vary from round to round."""

from collections.abc import Callable
from typing import Any

from jaxminimax.scans.loops import scan


def linear_scan(
    step: Callable[[Any, Any, Any], tuple[Any, Any]],
    init: Any,
    coefficients: Any,
    inputs: Any,
    *,
    reverse: bool = False,
) -> tuple[Any, Any]:
    """Scans `step(coefficients[t], state, inputs[t]) -> (state, outputs)` over `t`.

    The step must be linear in `(state, inputs[t])`, with no constant term.
    """
    rows = (coefficients, inputs)
    return scan(lambda state, row: step(row[0], state, row[1]), init, rows, reverse=reverse)
