"""Strategies that are linear filters with coefficients known in advance."""

import abc
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxminimax.games.contract import Strategy
from jaxminimax.games.records import Entry, State
from jaxminimax.games.status import Status, first_fault, poison
from jaxminimax.scans import linear_scan


class LinearStrategy(Strategy):
    """A fixed-horizon strategy whose whole play is one `linear_scan`.

    A round is `prepare`, `filter` and `audit`. Only `filter` touches the memory, and it is
    linear, so an engine may run all parts of the horizon at once.

    Attributes:
        rounds: A pytree of coefficients, each with one row for each round.
    """

    rounds: eqx.AbstractVar[Any]

    def prepare(self, row: Any, y: Array) -> Array:
        """The filter's input for an encoded outcome: say, centred or rotated."""
        return y

    @abc.abstractmethod
    def filter(self, row: Any, memory: Any, y: Array) -> tuple[Any, Any]:
        """The next memory and this round's signals, both linear in `(memory, y)`."""

    @abc.abstractmethod
    def prediction(self, row: Any, signals: Any) -> Array:
        """The round's prediction, from signals that do not depend on the round's outcome."""

    @abc.abstractmethod
    def audit(self, row: Any, signals: Any, y: Array) -> Entry:
        """The round's entry, given its signals and the encoded outcome."""

    @abc.abstractmethod
    def row_loss(self, row: Any, prediction: Array, y: Array) -> Float[Array, ""]:
        """What anybody's `prediction` costs in a round."""

    @abc.abstractmethod
    def blank_input(self, memory: Any) -> Array:
        """Zeros with the shape of the filter's input."""

    def row(self, state: State) -> Any:
        """The next round's coefficients."""
        return jax.tree.map(lambda column: column[state.t], self.rounds)

    def last_row(self, state: State) -> Any:
        """The coefficients of the round just played, or else of the first."""
        return self.row(state._replace(t=jnp.maximum(state.t - 1, 0)))

    def preview(self, state: State) -> tuple[Any, Any]:
        """The next round's coefficients, and its signals as they stand before the outcome."""
        row = self.row(state)
        return row, self.filter(row, state.memory, self.blank_input(state.memory))[1]

    def move(self, state: State, x: Any) -> Array:
        return self.prediction(*self.preview(state))

    def advance(self, state: State, y: Array, x: Any) -> tuple[Any, Entry]:
        row = self.row(state)
        memory, signals = self.filter(row, state.memory, self.prepare(row, y))
        return memory, self.audit(row, signals, y)

    def round_loss(self, state: State, prediction: Array, y: Array, x: Any) -> Float[Array, ""]:
        return self.row_loss(self.row(state), prediction, y)

    def total_loss(self, predictions: Array, y: Array, x: Any) -> Float[Array, ""]:
        return jnp.sum(jax.vmap(self.row_loss)(self.rounds, predictions, y))

    def rollout(self, state: State, y: Array, x: Any, whole: bool) -> tuple[State, Array, Array]:
        status, rounds, in_time = self.next_status(state, x), self.rounds, None
        if not whole:
            t = state.t + jnp.arange(len(y), dtype=state.t.dtype)
            rounds = jax.tree.map(lambda column: jnp.take(column, t, 0, mode="clip"), rounds)
            in_time = t < len(jax.tree.leaves(self.rounds)[0])

        def checked(in_time: Array | None) -> Array:
            return (
                status if in_time is None else first_fault(status, (in_time, Status.PAST_HORIZON))
            )

        def one_round(coefficients: Any, memory: Any, y: Array) -> tuple[Any, Any]:
            row, in_time = coefficients
            memory, signals = self.filter(row, memory, self.prepare(row, y))
            prediction = poison(self.prediction(row, signals), checked(in_time))
            entry = self.audit(row, signals, y)
            return memory, (prediction, entry.term, entry.total())

        memory, outputs = linear_scan(one_round, state.memory, (rounds, in_time), y)
        predictions, terms, total = outputs
        return self.record(state, memory, total, len(y), checked(in_time)), predictions, terms
