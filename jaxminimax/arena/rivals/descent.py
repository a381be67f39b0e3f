"""Projected online gradient descent, on the parameters of each game's comparator."""

from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int

from jaxminimax.arena.rivals.setting import expect, parameter
from jaxminimax.games.comparators import Comparators
from jaxminimax.games.contract import Game, Learner, encoded
from jaxminimax.games.status import Status
from jaxminimax.games.trees import cast

BAD_STEP = Status.define("BAD_STEP", 42, "step must be finite and not negative")


def gradient_descent(game: Game, step: ArrayLike = 1.0) -> Learner:
    """Steps down each round's loss by `step / (L sqrt(t))` times its slope.

    `L` is the largest curvature of a round's loss so far, which makes `step` free of units. What
    descends is a point of the simplex or the ball, projected back after each step, the coefficients
    of a regression, or the level of a tracked series.

    Example:
        >>> import jaxminimax as jm
        >>> game = jm.Tracking(horizon=2, lam=1.0)
        >>> learner = jm.rivals.gradient_descent(game, step=0.5)
        >>> jm.simulate(game, learner, jm.replay([1.0, 1.0])).predictions.tolist()
        [0.0, 0.5]
    """
    expect(game, Game, "gradient_descent")
    return GradientDescent(game, parameter("step", step, BAD_STEP), game.comparators())


def half_loss(theta: Array, family: Comparators, t: Array, y: Array, x: Any) -> Float[Array, ""]:
    """Half of what these parameters lose in the round after `t` others. A NaN costs nothing."""
    error = family.predict(theta, t, x) - y
    return family.loss(jnp.where(jnp.isnan(y), 0, error), t, x) / 2


class Descent(NamedTuple):
    """The parameters after `t` rounds, and half the largest curvature met."""

    t: Int[Array, ""]
    theta: Array
    curvature: Float[Array, ""]


class GradientDescent(eqx.Module):
    game: Game
    step: Float[Array, ""]
    comparators: Comparators

    def init(self, y: ArrayLike) -> Descent:
        theta = self.comparators.start(jnp.zeros_like(encoded(self.game, y)))
        return Descent(jnp.int32(0), theta, jnp.zeros((), theta.dtype))

    def predict(self, state: Descent, x: Any = None) -> Array:
        return cast(self.comparators, state.theta.dtype).predict(state.theta, state.t, x)

    def update(self, state: Descent, y: ArrayLike, x: Any = None) -> Descent:
        dtype = state.theta.dtype
        step, family, y = cast((self.step, self.comparators, encoded(self.game, y)), dtype)
        t, curvature = state.t + 1, jnp.maximum(state.curvature, family.curvature(state.t, x))
        size = step / (jnp.where(curvature > 0, curvature, 1) * jnp.sqrt(t.astype(dtype)))
        theta = state.theta - size * jax.grad(half_loss)(state.theta, family, state.t, y, x)
        return Descent(t, family.project(theta), curvature)
