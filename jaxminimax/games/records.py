"""What play writes down: a round's entry, the running ledger, the state and the result."""

from typing import Any, NamedTuple, Self

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxminimax.games.trees import cast
from jaxminimax.scans import Merged, Total


class Entry(NamedTuple):
    """One round's line in the ledger. An unscored round has zeros, and true flags.

    Attributes:
        loss: The strategy's loss.
        comparator_loss: What the round adds to the best comparator's loss.
        term: The round's term in the regret identity. At most `allowance * squared_scale`.
        allowance: The round's share of the game's value.
        squared_scale: The outcome's squared size, where the edge of the domain is 1.
        in_domain: Whether the outcome was legal.
        unclipped: Whether the prediction lay in the round's domain.
    """

    loss: Float[Array, ""]
    comparator_loss: Float[Array, ""]
    term: Float[Array, ""]
    allowance: Float[Array, ""]
    squared_scale: Float[Array, ""]
    in_domain: Bool[Array, ""]
    unclipped: Bool[Array, ""]

    def total(self) -> "Entry":
        """The entry as the output of a loop's step, which the loop then merges over its rounds."""
        merges = ("sum", "sum", "sum", "sum", "max", "all", "all")
        return Entry(*map(Merged, self, merges, strict=True))  # pyright: ignore


class Ledger(NamedTuple):
    """The entries so far, merged."""

    loss: Total
    comparator_loss: Total
    identity: Total
    allowance: Total
    squared_scale: Float[Array, ""]
    in_domain: Bool[Array, ""]
    unclipped: Bool[Array, ""]

    @classmethod
    def empty(cls, zero: Float[Array, ""]) -> Self:
        nothing = Total.of(zero)
        return cls(nothing, nothing, nothing, nothing, zero, zero == 0, zero == 0)

    def plus(self, entry: Entry) -> "Ledger":
        return Ledger(
            self.loss.plus(entry.loss),
            self.comparator_loss.plus(entry.comparator_loss),
            self.identity.plus(entry.term),
            self.allowance.plus(entry.allowance),
            jnp.maximum(self.squared_scale, entry.squared_scale),
            self.in_domain & entry.in_domain,
            self.unclipped & entry.unclipped,
        )


class State(NamedTuple):
    """Where a strategy stands between rounds.

    Attributes:
        t: How many rounds have been played. It stops counting at 2^31 - 1.
        memory: What the strategy remembers of the outcomes.
        ledger: The running totals behind `Strategy.result`.
        status: A `Status`. Once it is not OK it stays so, and predictions are NaN.
        origin: What the memory measures outcomes from, if their level was too large for float32.
    """

    t: Int[Array, ""]
    memory: Any
    ledger: Ledger
    status: Int[Array, ""]
    origin: Array | None = None


class Certificate(eqx.Module):
    """Why the regret is what it is: `regret = identity + correction <= guarantee`, on any data.

    Attributes:
        terms: The regret identity's term for each round played in this call; None for a state.
        identity: The sum of the terms over all rounds so far.
        correction: Zero once a fixed horizon is reached. Before that, and with no horizon,
            what the identity adds for stopping here.
        scale: The data's own bound, as a multiple of the game's: at most 1 inside the domain.
        guarantee: The regret guaranteed at that bound, `scale**2 * value + correction`.
        in_domain: Whether every outcome was legal, so that `strategy.value` applies as it is.
        unclipped: Whether every prediction on this sequence lay in its round's domain.
        delay_cost: With late labels, the loss less the undelayed strategy's. It is measured, not
            guaranteed, and is part of both `correction` and `guarantee`. Otherwise None.
    """

    terms: Float[Array, " T"] | None
    identity: Float[Array, ""]
    correction: Float[Array, ""]
    scale: Float[Array, ""]
    guarantee: Float[Array, ""]
    in_domain: Bool[Array, ""]
    unclipped: Bool[Array, ""]
    delay_cost: Float[Array, ""] | None = None


class Result(eqx.Module):
    """The score of a game, over every round that led to `state`.

    Attributes:
        predictions: One for each outcome of this call, made before it; None for a state.
        loss: The sum of square losses over the scored rounds.
        comparator_loss: The best comparator's loss, its penalty included.
        regret: `loss - comparator_loss`.
        certificate: The regret identity and the guarantee.
        state: The state after the last round. Pass it to `play` to go on.
        status: A `Status`. Unless it is OK the certificate is NaN, and so is every score that the
            fault touches.
    """

    predictions: Float[Array, "T ..."] | None
    loss: Float[Array, ""]
    comparator_loss: Float[Array, ""]
    regret: Float[Array, ""]
    certificate: Certificate
    state: State
    status: Int[Array, ""]


def in_dtype_of(state: State, *trees: Any) -> Any:
    """The pytrees in the dtype that `state` is played in."""
    return cast(trees, state.ledger.loss.value.dtype)
