"""One round of regression, once its move is known: the score, and what the adversary may do."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxminimax.games.contract import Law
from jaxminimax.games.records import Entry
from jaxminimax.games.single_shot import into_ball, sphere_law, squared_ratio, within_ball
from jaxminimax.scans import squared_norm


class Round(NamedTuple):
    """What is known before the label. Legal labels lie within `bound` of `centre`.

    Attributes:
        centre: The offset, plus the warm start's fit.
        move: The prediction less the centre, before any clipping.
        h: The regret that the round adds for each unit of `|label - centre|^2`.
        weight: The weight of the round's loss. Zero leaves it unscored.
        bound: The radius of the round's domain.
    """

    centre: Array
    move: Array
    h: Float[Array, ""]
    weight: Float[Array, ""]
    bound: Float[Array, ""]

    def clipped_move(self) -> Array:
        size = squared_norm(self.move)
        outside = size > self.bound**2
        return self.move * jnp.where(outside, self.bound / jnp.sqrt(jnp.where(outside, size, 1)), 1)

    def prediction(self, clip: bool) -> Array:
        return self.centre + (self.clipped_move() if clip else self.move)

    def entry(self, y: Array, clip: bool) -> Entry:
        """The round's entry.

        Its comparator losses sum to `sum |y - centre|^2 - s_t'P_t s_t`, with far less cancellation.
        That is the best comparator's loss once `P_t` is the inverse of the Gram matrix.
        """
        label, unscored = known(y - self.centre, self.weight), self.weight == 0
        loss, term = self.weight * squared_norm(label - self.move), self.h * squared_norm(label)
        squared_scale = jnp.where(unscored, 0, squared_ratio(label, self.bound))
        return Entry(
            loss=self.weight * squared_norm(label - self.clipped_move()) if clip else loss,
            comparator_loss=loss - term,
            term=term,
            allowance=self.h * self.bound**2,
            squared_scale=squared_scale,
            in_domain=within_ball(squared_scale),
            unclipped=unscored | within_ball(squared_ratio(self.move, self.bound)),
        )

    def law(self) -> Law:
        """Two labels on the edge of the domain, with the clipped prediction as their mean."""
        points, probabilities = sphere_law(self.move / jnp.where(self.bound > 0, self.bound, 1))
        return Law(self.centre[None] + self.bound * points, probabilities)

    def legal(self, u: Array) -> Array:
        return self.centre + self.bound * into_ball(u)


def known(y: Array, weight: Array) -> Array:
    """The labels, with zero for one that is missing from a round of no weight."""
    return jnp.where((weight == 0) & jnp.isnan(y), 0, y)


def weighted_loss(weight: Array, prediction: Array, y: Array) -> Float[Array, ""]:
    """What a prediction costs."""
    return weight * squared_norm(known(prediction - y, weight))


def at_least_zero(loss: Array) -> Array:
    """A perfect fit's loss may round below zero. Unlike `maximum`, this keeps the slope at zero."""
    return jnp.where(loss < 0, 0, loss)


def check_offset(offset: Array, y: Array) -> None:
    """Raises unless one round's offset fits its label."""
    if offset.shape not in ((), y.shape):
        raise ValueError(
            f"a round's offset has shape {offset.shape}, but its label has shape {y.shape}"
        )
