"""The loops that games are written in. Each means what `lax.scan` means."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from jaxminimax.scans import choice
from jaxminimax.scans.merges import is_merged, merge_rounds
from jaxminimax.scans.placement import on_mesh, placed_for

Step = Callable[[Any, Any], tuple[Any, Any]]


def scan(
    step: Step, init: Any, xs: Any = None, *, length: int | None = None, reverse: bool = False
) -> tuple[Any, Any]:
    """`lax.scan` for any step, on the engine that suits its batch and platform."""
    return _loop(step, init, xs, length, reverse, "any")


def sweep(
    step: Step, init: Any, xs: Any = None, *, length: int | None = None, reverse: bool = False
) -> tuple[Any, Any]:
    """`scan` for a coefficient recursion, whose state is likely to settle.

    Long stretches in which the state and `xs` repeat exactly are not computed again. A round
    counter in either one prevents that.
    """
    return _loop(step, init, xs, length, reverse, "sweep")


def linear_scan(
    step: Callable[[Any, Any, Any], tuple[Any, Any]],
    init: Any,
    coefficients: Any,
    inputs: Any,
    *,
    reverse: bool = False,
) -> tuple[Any, Any]:
    """Scans `step(coefficients[t], state, inputs[t]) -> (state, outputs)` over `t`.

    The new state must be affine in the old one, which lets an accelerator run all parts of the
    horizon at once. The outputs may be any function of it.
    """

    def one_round(state: Any, row: tuple[Any, Any]) -> tuple[Any, Any]:
        return step(row[0], state, row[1])

    return _loop(one_round, init, (coefficients, inputs), None, reverse, "linear")


def time_first(rows: Any) -> Any:
    """The same array. Under `jax.vmap`, each round's values for all series lie side by side."""
    engine = choice.chosen() != "plain" and choice.load("scans.memory_order")
    return engine.time_first_p.bind(rows) if engine else rows


def _loop(
    step: Step, init: Any, xs: Any, length: int | None, reverse: bool, kind: str
) -> tuple[Any, Any]:
    """Hands the loop to the engines, or else to `lax.scan` itself, which also words the errors."""
    init, xs = jax.tree.map(jnp.asarray, (init, xs))
    init = placed_for(lambda carry: step(carry, jax.tree.map(lambda x: x[0], xs))[0], init)
    failure = None
    if choice.chosen() != "plain" and (binding := choice.load("scans.binding")):
        try:
            if results := binding.bind(step, init, xs, length, reverse, kind):
                return results
        except Exception as error:
            failure = error
    carry, outputs = on_mesh(lax.scan(step, init, xs, length, reverse))
    if failure:  # The step was not at fault.
        choice.report("scans.binding", failure)
    return carry, jax.tree.map(
        lambda x: merge_rounds(x.merge, x.value) if is_merged(x) else x, outputs, is_leaf=is_merged
    )
