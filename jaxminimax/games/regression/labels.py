"""One round of regression, once its move is known: the score, and what the adversary may do."""

from typing import Any, NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxminimax.games.algebra import squared_norm
from jaxminimax.games.records import Entry, Ledger
from jaxminimax.games.single_shot import (
    BallDomain,
    squared_ratio,
    within_ball,
)


class Round(NamedTuple):
    """What is known before the label. Legal labels lie within `bound` of `centre`.

    Attributes:
        centre: The offset, plus the warm start's fit.
        move: The prediction less the centre, before any clipping.
        h: The regret that the round adds for each unit of `|label - centre|^2`.
        weight: The weight of the round's loss. Zero leaves it unscored. Like `h`, it is a scalar
            or has the label's shape.
        bound: The radius of the round's domain.
    """

    centre: Array
    move: Array
    h: Array
    weight: Array
    bound: Float[Array, ""]

    def clipped_move(self) -> Array:
        return clipped(self.move, self.bound)

    def prediction(self, clip: bool) -> Array:
        return self.centre + (self.clipped_move() if clip else self.move)

    def entry(self, y: Array, clip: bool) -> Entry:
        """The round's entry.

        Its comparator losses sum to `sum |y - centre|^2 - s_t'P_t s_t`, with far less cancellation.
        That is the best comparator's loss once `P_t` is the inverse of the Gram matrix.
        """
        label, scored = known(y - self.centre, self.weight), self.weight > 0
        loss, term = _weighed(self.weight, label - self.move), _weighed(self.h, label)
        squared_scale = squared_ratio(jnp.where(scored, label, 0), self.bound)
        return Entry(
            loss=_weighed(self.weight, label - self.clipped_move()) if clip else loss,
            comparator_loss=loss - term,
            term=term,
            allowance=jnp.max(self.h) * self.bound**2,
            squared_scale=squared_scale,
            in_domain=within_ball(squared_scale),
            unclipped=within_ball(squared_ratio(jnp.where(scored, self.move, 0), self.bound)),
        )

    def domain(self) -> BallDomain:
        return BallDomain(self.centre, self.bound, self.move)


def clipped(move: Array, bound: Array) -> Array:
    """The nearest point within `bound` of zero."""
    size = squared_norm(move)
    outside = size > bound**2
    return move * jnp.where(outside, bound / jnp.sqrt(jnp.where(outside, size, 1)), 1)


def _weighed(weight: Array, error: Array) -> Float[Array, ""]:
    return jnp.sum(weight * error**2) if weight.ndim else weight * squared_norm(error)


def known(y: Array, weight: Array) -> Array:
    """The labels, with zero for one that is missing from a round of no weight."""
    return jnp.where((weight == 0) & jnp.isnan(y), 0, y)


def weighted_loss(weight: Array, prediction: Array, y: Array) -> Float[Array, ""]:
    """What a prediction costs."""
    return _weighed(weight, known(prediction - y, weight))


def clipping_cost(ledger: Ledger, clip: bool) -> Array | int:
    """The loss less that of the unclipped moves, which is what the other two sums come to."""
    return ledger.loss.value - (ledger.comparator_loss.value + ledger.identity.value) if clip else 0


def perfect_fit_slack(loss: Array, squares: Array) -> Array:
    """If the fit is perfect the identity's sums are all rounding, and may differ by this much."""
    eps = jnp.finfo(squares.dtype).eps
    return jnp.where(loss <= 4 * eps**2 * squares, eps**1.25 * squares, 0)


def at_least_zero(loss: Array) -> Array:
    """A perfect fit's loss may round below zero. Unlike `maximum`, this keeps the slope at zero."""
    return jnp.where(loss < 0, 0, loss)


def with_first_rows(game: Any, weights: Float[Array, " T"], rounds: Array) -> Any:
    """The game with these weights on its first rows, and none on the rest."""
    weights = jnp.where(jnp.arange(len(weights), dtype=rounds.dtype) < rounds, weights, 0)
    return eqx.tree_at(lambda game: game.weights, game, weights, is_leaf=lambda leaf: leaf is None)


def check_offset(offset: Array, y: Array) -> None:
    """Raises unless one round's offset fits its label."""
    if offset.shape not in ((), y.shape):
        raise ValueError(
            f"a round's offset has shape {offset.shape}, but its label has shape {y.shape}"
        )


def checked_features(x: Any, dim: int) -> Float[Array, " d"]:
    """What is revealed before a round with no horizon, checked for its shape."""
    if x is None or jnp.shape(x) != (dim,):
        got = "none" if x is None else f"shape {jnp.shape(x)}"
        raise ValueError(f"each round needs its features as x, of shape ({dim},); got {got}")
    return x
