"""Playing a sequence that has padding, and restarts between the episodes packed into it."""

from typing import Any

import jax.numpy as jnp
from jaxtyping import Array

from jaxminimax.games.contract import Strategy
from jaxminimax.games.records import State
from jaxminimax.games.rollout import play_rounds
from jaxminimax.games.status import raise_if_known
from jaxminimax.games.trees import choose, outline
from jaxminimax.scans import scan
from jaxminimax.streams import advance


def run(
    strategy: Strategy,
    y: Array,
    x: Array | None,
    state: State | None,
    mask: Array | None,
    reset: Array | None,
    *,
    look_ahead: bool = False,
) -> tuple[Array, State]:
    """Each row's prediction, and the last state.

    A reset comes before its row. With `look_ahead` a row's output is the prediction for the row
    after it.
    """
    fresh = strategy.init(jnp.zeros(y.shape[1:], y.dtype))
    state = resumed(state, fresh)
    if mask is None and reset is None and not look_ahead:  # The rules may then take many at once.
        last, (predictions, _) = play_rounds(strategy.rules, state, y, x, whole=False)
        return predictions, last

    def one_round(state: State, row: Any) -> tuple[State, Array]:
        y, x, skip, reset = row
        before = choose(reset, fresh, state)
        after = advance(strategy, before, y, x, skip)
        return after, strategy.predict(after) if look_ahead else strategy.predict(before, x)

    rows = (y, x, None if mask is None else ~mask, reset)
    last, predictions = scan(one_round, state, rows)
    return predictions, last


def resumed[Carried](state: Carried | None, fresh: Carried) -> Carried:
    """The state to go on from, which must be laid out like a fresh one."""
    if state is not None and outline(state) != outline(fresh):
        raise ValueError("state is not from this layer, or is for inputs of another shape or dtype")
    return fresh if state is None else state


def like_input(outputs: Array, given: Array) -> Array:
    """The outputs in the input's dtype, unless that is an integer one."""
    return outputs.astype(given.dtype) if jnp.issubdtype(given.dtype, jnp.floating) else outputs


def checked(outputs: Array, state: Any) -> tuple[Array, Any]:
    """A layer's results, or the error that its state names if that is known already."""
    raise_if_known(jnp.max(state.status))
    return outputs, state
