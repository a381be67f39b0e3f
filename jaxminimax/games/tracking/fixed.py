"""What tracking with a fixed horizon does in a round, whatever its filter."""

import abc
from typing import Any, NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxminimax.games.contract import Game, Strategy
from jaxminimax.games.records import Entry, State
from jaxminimax.games.rules import Domain, Rules
from jaxminimax.games.status import first_fault
from jaxminimax.games.tracking.faults import OVERFLOW
from jaxminimax.games.tracking.signals import Signals, ball_of, entry_of, scored_loss
from jaxminimax.games.trees import choose
from jaxminimax.scans import Merged, linear_scan


class Rounds(NamedTuple):
    """A strategy's coefficients, with one row for each round.

    Attributes:
        c: c_t, the weight of the round's term in the regret identity.
        scored: 1 if the round counts, and 0 in the warm-up and in gaps.
        observed: False in gaps, or None if there are none.
        bound: B_t, or None if the game's one bound serves every round.
        weights: What the strategy's filter needs.
    """

    c: Float[Array, " T"]
    scored: Float[Array, " T"]
    observed: Bool[Array, " T"] | None
    bound: Float[Array, " T"] | None
    weights: Any


class Filter(eqx.Module):
    """How one form of the game turns outcomes into `Signals`. Its memory is a tuple of arrays."""

    @abc.abstractmethod
    def sizes(self, rounds: Rounds) -> tuple[int, ...]:
        """The length of each array of the memory, on the axis before the outcome's."""

    @abc.abstractmethod
    def step(self, weights: Any, memory: Any, y: Array) -> tuple[Any, Signals]:
        """One round, which is linear in the memory and `y`."""

    def comparator_term(self, row: Rounds, signals: Signals) -> Float[Array, ""]:
        """What a round adds to the comparator's loss."""
        return row.weights.comparator.term(signals, row.c, row.scored)

    def closing_loss(self, memory: Any) -> Float[Array, ""] | None:
        """What the comparator pays once the last round is over, if anything."""
        return None

    def as_memory(self, *arrays: Array) -> Any:
        return arrays

    def raised(self, memory: Any, amount: Array) -> Any:
        raise NotImplementedError

    @property
    def is_robust(self) -> bool:
        return False


class FixedRules(Rules[Rounds]):
    """Tracking for a known number of rounds.

    Attributes:
        bound: The game's. A row's own, if it has one, comes first.
    """

    is_linear = True

    rounds: Rounds
    filter: Filter
    bound: Array

    def strategy(self, game: Game, status: Array) -> Strategy:
        value = jnp.sum(self.allowances())
        status = first_fault(status, (jnp.isfinite(value), OVERFLOW))
        return Strategy(game, value, status, self)

    def allowances(self) -> Float[Array, " T"]:
        """Each round's share of the game's value."""
        return self.rounds.scored * jnp.maximum(self.rounds.c, 0) * self.radius(self.rounds) ** 2

    def radius(self, row: Rounds) -> Array:
        return self.bound if row.bound is None else row.bound

    def start(self, zero: Array) -> Any:
        sizes = self.filter.sizes(self.rounds)
        return self.filter.as_memory(*(jnp.broadcast_to(zero, (n, *zero.shape)) for n in sizes))

    def zero_outcome(self, memory: Any) -> Array:
        return jnp.zeros_like(memory[0][0])

    def step(self, row: Rounds, memory: Any, y: Array) -> tuple[Any, Signals]:
        y = y if row.observed is None else jnp.where(row.observed, y, 0)
        return self.filter.step(row.weights, memory, y)

    def prediction(self, row: Rounds, signals: Signals) -> Array:
        return signals.centre + signals.move

    def has_begun(self, state: State) -> Array:
        return jnp.broadcast_to(state.t > 0, self.zero_outcome(state.memory).shape)

    def raised(self, memory: Any, amount: Array) -> Any:
        return self.filter.raised(memory, amount)

    def entry(self, row: Rounds, signals: Signals, y: Array) -> Entry:
        entry = entry_of(signals, row.c, row.scored, self.radius(row))
        return entry._replace(comparator_loss=self.filter.comparator_term(row, signals))

    def loss(self, row: Rounds, memory: Any, prediction: Array, y: Array) -> Float[Array, ""]:
        return scored_loss(prediction, y, row.scored)

    @property
    def is_robust(self) -> bool:
        return self.filter.is_robust

    def comparator_loss(self, state: State) -> Float[Array, ""]:
        so_far, ending = super().comparator_loss(state), self.filter.closing_loss(state.memory)
        if ending is None:
            return so_far
        return so_far + jnp.where(state.t == self.horizon, ending, 0)

    def correction(self, state: State, finished: bool) -> Float[Array, ""]:
        # This is -d'Q_t d. Q_t is not kept, but any ending leaves no correction, so play one.
        def form() -> Array:
            loss, comparator_loss, identity = self.rehearse(state.memory, state.t, None)
            return identity - (loss - comparator_loss)

        return self.before_horizon(state, finished, form)

    def rehearse(self, memory: Any, first: Array, z: Array | None) -> tuple[Array, Array, Array]:
        """The loss, comparator's loss and identity from round `first` on. A `z` of None is zero."""

        def one_round(row: Any, memory: Any, z: Array | None) -> tuple[Any, Any]:
            row, played = row
            y = self.preview(row, memory).centre
            after, signals = self.step(row, memory, y if z is None else y + z)
            sums = (jnp.where(played, part, 0) for part in self.entry(row, signals, y)[:3])
            return choose(played, after, memory), [Merged(part, "sum") for part in sums]

        played = jnp.arange(len(self.rounds.c), dtype=first.dtype) >= first
        memory, (loss, fitted, identity) = linear_scan(one_round, memory, (self.rounds, played), z)
        ending = self.filter.closing_loss(memory)
        return loss, fitted if ending is None else fitted + ending, identity

    def domain(self, row: Rounds, state: State) -> Domain:
        return ball_of(self.preview(row, state.memory), row.c, self.radius(row))
