"""One round of tracking, whatever form the game is solved in."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxminimax.games.algebra import outer, squared_norm
from jaxminimax.games.arrays import slope_of
from jaxminimax.games.records import Entry
from jaxminimax.games.single_shot import (
    BallDomain,
    squared_ratio,
    within_ball,
)


class Signals(NamedTuple):
    """What a strategy's filter gives in a round. The prediction is `centre + move`.

    Attributes:
        centre: The middle of the round's domain.
        move: How far from there the strategy predicts.
        z: The outcome less `centre`, which is what the domain bounds.
        innovation: The error of the comparator's Kalman filter.
    """

    centre: Array
    move: Array
    z: Array
    innovation: Array


class Comparator(NamedTuple):
    """A matrix form's comparator in one round.

    Attributes:
        weights: The innovation is `z` plus these on the history.
        fit: f_t, the weight of its square in the comparator's loss.
        counts: False in the first rounds, if the penalty is blind to them.
    """

    weights: Array
    fit: Array
    counts: Any = None

    def term(self, signals: Signals, c: Array, scored: Array) -> Float[Array, ""]:
        pivot = _pivot(self.fit)
        fitted = pivot * squared_norm(signals.innovation)
        fitted += (self.fit - pivot) * squared_norm(signals.z)
        # A round that does not count costs only rounding, though another penalty would charge it.
        if_scored = jnp.where(self.counts, fitted, slope_of(fitted))
        if_unscored = jnp.where(self.counts, fitted + warmup_surplus(signals, c), 0)
        return jnp.where(scored > 0, if_scored, if_unscored)


def complete_square(
    past: Float[Array, "n n"], b: Float[Array, " n"], f: Float[Array, ""]
) -> tuple[Float[Array, "n n"], Comparator]:
    """Takes a round out of the comparator's loss `[[past, b], [b', f]]`, with no game played."""
    weights = b / _pivot(f)
    return past - outer(b, weights), Comparator(weights, f)


def _pivot(fit: Array) -> Array:
    """An outcome that is fitted for free leaves no square. Any pivot gives the same total."""
    return jnp.maximum(fit, jnp.finfo(fit.dtype).eps ** 0.5)


def warmup_surplus(signals: Signals, c: Array) -> Float[Array, ""]:
    """What a warm-up round settles, which is the comparator's too, since the game begins later.

    It is term less loss, written so that it is exactly zero where c = 1 and there is no move.
    """
    error = signals.z - signals.move
    moving = jnp.maximum(c, 0) * jnp.sum(signals.move * (signals.z + error))
    return (c - 1) * squared_norm(error) + moving


def entry_of(signals: Signals, c: Array, scored: Array, bound: Array) -> Entry:
    """A round's entry, with no comparator loss yet.

    `c` and the weight `scored`, 0 or 1, are scalars or have the outcome's shape. They multiply
    rather than select, so that a NaN outcome is noticed in unscored rounds too.
    """
    z, move = scored * signals.z, scored * signals.move
    squared_error = (z - move) ** 2
    edge = jnp.maximum(c, 0)
    squared_scale = squared_ratio(z, bound)
    loss = jnp.sum(squared_error)
    return Entry(
        loss=loss,
        comparator_loss=jnp.zeros_like(loss),
        term=jnp.sum(edge * z**2 + jnp.minimum(c, 0) * squared_error),
        allowance=jnp.max(scored * edge) * bound**2,
        squared_scale=squared_scale,
        in_domain=within_ball(squared_scale),
        unclipped=within_ball(squared_ratio(move, bound)),
    )


def scored_loss(prediction: Array, y: Array, scored: Array) -> Float[Array, ""]:
    """Anybody's square loss. Unscored outcomes and predictions may be NaN."""
    return jnp.sum(jnp.where(scored > 0, y - prediction, 0) ** 2)


def ball_of(signals: Signals, c: Array, bound: Array) -> BallDomain:
    """The round's domain. Where `c` is negative the adversary plays our prediction."""
    return BallDomain(signals.centre, bound, signals.move, jnp.max(c) >= 0)
