"""What every tracking strategy with a fixed horizon shares, whatever its filter."""

import abc
from typing import TYPE_CHECKING, Any, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxminimax.games.arrays import choose
from jaxminimax.games.contract import Law
from jaxminimax.games.linear import LinearStrategy
from jaxminimax.games.records import Entry, State
from jaxminimax.games.single_shot import into_ball
from jaxminimax.games.status import Status, first_fault, poison
from jaxminimax.games.tracking.coefficients import Coefficients
from jaxminimax.games.tracking.exactness import never_clips
from jaxminimax.games.tracking.rounds import Signals, entry_of, hardest_law, scored_loss
from jaxminimax.scans import Merged, linear_scan

if TYPE_CHECKING:
    from jaxminimax.games.tracking.game import Tracking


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


class FixedStrategy(LinearStrategy):
    """A tracking strategy for a known number of rounds. Its filter gives `Signals`."""

    game: "Tracking"
    value: Float[Array, ""]
    status: Int[Array, ""]
    rounds: Rounds

    def __init__(self, game: "Tracking", status: Array, rounds: Rounds) -> None:
        self.game = game
        value = jnp.sum(rounds.scored * jnp.maximum(rounds.c, 0) * self.bound(rounds) ** 2)
        self.status = first_fault(status, (jnp.isfinite(value), Status.OVERFLOW))
        self.value, self.rounds = poison(value, self.status), rounds

    @property
    def coefficients(self) -> Coefficients:
        return Coefficients(self)

    @abc.abstractmethod
    def blank_memory(self, zero: Array) -> tuple[Array, ...]:
        """Arrays of zeros, each with one axis before the outcome's."""

    def bound(self, row: Rounds) -> Array:
        return self.game.bound if row.bound is None else row.bound

    def charge(self, row: Rounds, signals: Signals) -> Float[Array, ""]:
        """What a round adds to the comparator's loss."""
        return row.weights.comparator.charge(signals, row.c, row.scored)

    def closing_loss(self, memory: Any) -> Float[Array, ""] | None:
        """What the comparator pays once the last round is over, if anything."""
        return None

    def comparator_loss(self, state: State) -> Float[Array, ""]:
        so_far, ending = super().comparator_loss(state), self.closing_loss(state.memory)
        if ending is None:
            return so_far
        return so_far + jnp.where(state.t == self.game.horizon, ending, 0)

    def early_correction(self, state: State) -> Float[Array, ""]:
        # This is -d'Q_t d. Q_t is not kept, but any ending leaves no correction, so play one.
        loss, comparator_loss, identity = self.rehearse(state.memory, state.t, None)
        return identity - (loss - comparator_loss)

    def rehearse(self, memory: Any, first: Array, z: Array | None) -> tuple[Array, Array, Array]:
        """The loss, comparator's loss and identity from round `first` on. A `z` of None is zero."""

        def one_round(row: Any, memory: Any, z: Array | None) -> tuple[Any, Any]:
            row, played = row
            y = self.filter(row, memory, self.blank_input(memory))[1].centre
            after, signals = self.filter(row, memory, y if z is None else y + z)
            sums = (jnp.where(played, part, 0) for part in self.audit(row, signals, y)[:3])
            return choose(played, after, memory), [Merged(part, "sum") for part in sums]

        played = jnp.arange(len(self.rounds.c), dtype=first.dtype) >= first
        memory, (loss, charged, identity) = linear_scan(one_round, memory, (self.rounds, played), z)
        ending = self.closing_loss(memory)
        return loss, charged if ending is None else charged + ending, identity

    def prepare(self, row: Rounds, y: Array) -> Array:
        return y if row.observed is None else jnp.where(row.observed, y, 0)

    def prediction(self, row: Rounds, signals: Signals) -> Array:
        return signals.centre + signals.lean

    def audit(self, row: Rounds, signals: Signals, y: Array) -> Entry:
        entry = entry_of(signals, row.c, row.scored, self.bound(row))
        return entry._replace(comparator_loss=self.charge(row, signals))

    def row_loss(self, row: Rounds, prediction: Array, y: Array) -> Float[Array, ""]:
        return scored_loss(prediction, y, row.scored)

    def blank_input(self, memory: tuple[Array, ...]) -> Array:
        return jnp.zeros_like(memory[0][0])

    def exact(self) -> Bool[Array, ""]:
        return never_clips(self)

    def maximin_law(self, state: State, x: Any) -> Law:
        row, signals = self.preview(state)
        return hardest_law(signals, row.c, self.bound(row))

    def legal_outcome(self, state: State, u: Array, x: Any) -> Array:
        row, signals = self.preview(state)
        return signals.centre + self.bound(row) * into_ball(u)
