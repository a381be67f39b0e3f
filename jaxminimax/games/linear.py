"""Strategies that are linear filters with coefficients known in advance."""

import abc
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxminimax.games.contract import Strategy
from jaxminimax.games.records import Entry, State
from jaxminimax.games.status import poison
from jaxminimax.scans import linear_scan


class LinearStrategy(Strategy):
    """A fixed-horizon strategy whose whole play is one `linear_scan`.

    A round is `prepare`, `filter` and `audit`. Only `filter` touches the memory, and it is
    linear, so an engine may run many rounds of it as one matrix product.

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
        if not whole:
            return super().rollout(state, y, x, whole)
        inputs = jax.vmap(self.prepare)(self.rounds, y)
        memory, signals = linear_scan(self.filter, state.memory, self.rounds, inputs)
        predictions = poison(jax.vmap(self.prediction)(self.rounds, signals), self.status)
        entries = jax.vmap(self.audit)(self.rounds, signals, y)
        status = self.next_status(state, x)
        return (
            self.record(state, memory, entries.total(), len(y), status),
            predictions,
            entries.term,
        )
