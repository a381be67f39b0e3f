"""Rivals that predict an average of the outcomes so far."""

from typing import Any, NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int

from jaxminimax.arena.rivals.setting import expect, parameter
from jaxminimax.games.contract import Game, Learner, encoded
from jaxminimax.games.status import Status

BAD_RATE = Status.define("BAD_RATE", 41, "rate must be between 0 and 1")


def exponential_smoothing(game: Game, rate: ArrayLike = 0.5) -> Learner:
    """Starts at the first outcome, and then moves a share `rate` of the way to each new one.

    Example:
        >>> import jaxminimax as jm
        >>> game = jm.Tracking(horizon=3, lam=1.0)
        >>> learner = jm.rivals.exponential_smoothing(game, rate=0.25)
        >>> jm.simulate(game, learner, jm.replay([2.0, 3.0, 3.0])).predictions.tolist()
        [0.0, 2.0, 2.25]
    """
    expect(game, Game, "exponential_smoothing")
    return Average(game, parameter("rate", rate, BAD_RATE, most=1))


def last_value(game: Game) -> Learner:
    """Predicts the last outcome that was not missing."""
    expect(game, Game, "last_value")
    return exponential_smoothing(game, 1.0)


class Level(NamedTuple):
    """The average, and how many outcomes each of its coordinates has seen."""

    value: Array
    seen: Int[Array, "..."]


class Average(eqx.Module):
    """A moving average. With no `rate` it is the plain mean."""

    game: Game
    rate: Float[Array, ""] | None

    def init(self, y: ArrayLike) -> Level:
        zero = jnp.zeros_like(encoded(self.game, y))
        return Level(self.game.comparators().centre(zero), jnp.zeros_like(zero, jnp.int32))

    def predict(self, state: Level, x: Any = None) -> Array:
        return state.value

    def update(self, state: Level, y: ArrayLike, x: Any = None) -> Level:
        level, dtype = state.value, state.value.dtype
        y = encoded(self.game, y).astype(dtype)
        present = ~jnp.isnan(y)
        y, seen = jnp.where(present, y, level), state.seen + present.astype(jnp.int32)
        if self.rate is None:
            return Level(level + (y - level) / jnp.maximum(seen, 1).astype(dtype), seen)
        # Measured from the outcome, so that a rate of 1 gives it back exactly.
        memory = jnp.where(state.seen == 0, 0, 1 - self.rate.astype(dtype))
        return Level(y + memory * (level - y), jnp.minimum(seen, 1))
