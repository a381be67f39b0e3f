"""Playing by a game's rules: one round, or a scan over many. This keeps count and status."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxminimax.games.records import Entry, Ledger, State
from jaxminimax.games.rules import Rules
from jaxminimax.games.status import NON_FINITE_OUTCOME, PAST_HORIZON, first_fault, poison
from jaxminimax.scans import linear_scan, scan

_LAST_COUNT = 2**31 - 1


def first_state(rules: Rules, y: Array, status: Array) -> State:
    """The state before the first round, for outcomes with the shape and dtype of `y`."""
    zero = jnp.zeros_like(y)
    ledger = Ledger.empty(jnp.zeros_like(zero, shape=()))
    return State(jnp.zeros((), jnp.int32), rules.start(zero), ledger, status)


def next_row(rules: Rules, state: State, x: Any) -> tuple[Any, Int[Array, ""]]:
    """The next round's input, and the `Status` of playing it."""
    if rules.horizon is None:
        return x, first_fault(state.status, rules.check_round(x, state.memory))
    if x is not None:
        raise ValueError("this game fixes everything in advance, so it takes no x")
    return rules.row(state.t), first_fault(state.status, (state.t < rules.horizon, PAST_HORIZON))


def next_prediction(rules: Rules, state: State, x: Any) -> tuple[Array, Int[Array, ""]]:
    """The next round's prediction, which is not yet NaN if its status is bad."""
    row, status = next_row(rules, state, x)
    return rules.prediction(row, rules.preview(row, state.memory)), status


def play_round(rules: Rules, state: State, y: Array, x: Any) -> tuple[State, tuple[Array, Array]]:
    """The state after an encoded outcome, with the round's prediction and its term."""
    row, status = next_row(rules, state, x)
    memory, signals = rules.step(row, state.memory, y)
    prediction, entry = poison(rules.prediction(row, signals), status), rules.entry(row, signals, y)
    return _recorded(rules, state, memory, entry, 1, status), (prediction, entry.term)


def play_rounds(
    rules: Rules, state: State, y: Array, x: Any, whole: bool
) -> tuple[State, tuple[Array, Array]]:
    """`play_round` for each outcome. `whole` says that the state is a new one."""

    def one_by_one(state: State, y: Array, x: Any) -> tuple[State, tuple[Array, Array]]:
        return scan(lambda state, row: play_round(rules, state, *row), state, (y, x))

    if rules.horizon is None:
        return rules.play_many(one_by_one, state, y, x)
    if not rules.is_linear:
        return one_by_one(state, y, x)

    # Only the memory is carried, and the loop sums the entries, so that it stays linear.
    status, rows, in_time = next_row(rules, state, x)[1], rules.rounds, None
    if not whole:
        t = state.t + jnp.arange(len(y), dtype=state.t.dtype)
        rows = jax.tree.map(lambda column: jnp.take(column, t, 0, mode="clip"), rows)
        in_time = t < rules.horizon

    def checked(in_time: Array | None) -> Array:
        return status if in_time is None else first_fault(status, (in_time, PAST_HORIZON))

    def one_round(coefficients: Any, memory: Any, y: Array) -> tuple[Any, Any]:
        row, in_time = coefficients
        memory, signals = rules.step(row, memory, y)
        entry = rules.entry(row, signals, y)
        prediction = poison(rules.prediction(row, signals), checked(in_time))
        return memory, ((prediction, entry.term), entry.total())

    memory, (outputs, total) = linear_scan(one_round, state.memory, (rows, in_time), y)
    return _recorded(rules, state, memory, total, len(y), checked(in_time)), outputs


def total_loss(rules: Rules, predictions: Array, y: Array, x: Any) -> Float[Array, ""]:
    """What anybody's predictions cost over the whole game."""

    def one_round(memory: Any, given: tuple[Any, Array, Array]) -> tuple[Any, Array]:
        row, prediction, y = given
        return rules.step(row, memory, y)[0], rules.loss(row, memory, prediction, y)

    rows = x if rules.horizon is None else rules.rounds
    return jnp.sum(scan(one_round, rules.start(jnp.zeros_like(y[0])), (rows, predictions, y))[1])


def _recorded(
    rules: Rules, state: State, memory: Any, entry: Entry, rounds: int, status: Array
) -> State:
    """The state after `rounds` more rounds, which `entry` sums up."""
    t = jnp.minimum(state.t, _LAST_COUNT - rounds) + rounds
    finite = jnp.isfinite(entry.loss), NON_FINITE_OUTCOME
    status = first_fault(status, rules.check_memory(memory), finite)
    state = State(t, memory, state.ledger.plus(entry), status)
    return state._replace(ledger=rules.adjusted(state))
