"""Projected online gradient descent, on the parameters of each game's comparator."""

from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int

from jaxminimax.arena.rivals.setting import centre, encoded, expect, parameter, row_of
from jaxminimax.games.arrays import cast
from jaxminimax.games.ball import Ball
from jaxminimax.games.contract import Game, Learner
from jaxminimax.games.matrices import gram_spectrum, inverse_root, times
from jaxminimax.games.regression import Regression
from jaxminimax.games.simplex import Simplex, into_simplex
from jaxminimax.games.single_shot import into_ball
from jaxminimax.games.status import Status
from jaxminimax.scans import dot, outer, squared_norm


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
    step = parameter("step", step, Status.BAD_STEP)
    weight = game.weight if isinstance(game, Simplex | Ball) else None
    root = None if weight is None else inverse_root(weight)
    stretch, radius = root, 1.0
    if isinstance(game, Ball):
        stretch, radius = root if game.axes is None else times(root, game.axes), game.radius
    top = 1.0 if stretch is None else jnp.max(gram_spectrum(stretch)[0])
    return GradientDescent(game, step, root, jnp.asarray(top * radius**2))


class Descent(NamedTuple):
    """The parameters after `t` rounds, and half the largest curvature met."""

    t: Int[Array, ""]
    theta: Array
    curvature: Float[Array, ""]


class GradientDescent(eqx.Module):
    """`root` makes the loss Euclidean, and `curvature` is half its largest, before any features."""

    game: Game
    step: Float[Array, ""]
    root: Float[Array, "d d"] | None
    curvature: Float[Array, ""]

    def init(self, y: ArrayLike) -> Descent:
        theta = jnp.zeros_like(encoded(self.game, y))
        if isinstance(self.game, Simplex):
            theta = centre(self.game, theta)
        if isinstance(self.game, Regression):
            theta = outer(jnp.zeros(self.game.dim, theta.dtype), theta)
        return Descent(jnp.int32(0), theta, jnp.zeros((), theta.dtype))

    def predict(self, state: Descent, x: Any = None) -> Array:
        game, theta = cast(self.game, state.theta.dtype), state.theta
        if isinstance(game, Regression):
            features, offset, _ = row_of(game, state.t, x, theta.dtype)
            return offset + dot(features, theta)
        if isinstance(game, Ball):
            return game.centre + game.radius * times(game.axes, theta)
        return theta

    def update(self, state: Descent, y: ArrayLike, x: Any = None) -> Descent:
        dtype = state.theta.dtype
        step, root, curvature = cast((self.step, self.root, self.curvature), dtype)
        y, weight = encoded(self.game, y).astype(dtype), 1
        if isinstance(self.game, Regression):
            features, _, weight = row_of(self.game, state.t, x, dtype)
            curvature = weight * squared_norm(features)

        def half_loss(theta: Array) -> Array:
            error = self.predict(state._replace(theta=theta), x) - y
            return weight * squared_norm(times(root, jnp.where(jnp.isnan(y), 0, error))) / 2

        t, curvature = state.t + 1, jnp.maximum(state.curvature, curvature)
        size = step / (jnp.where(curvature > 0, curvature, 1) * jnp.sqrt(t.astype(dtype)))
        theta = state.theta - size * jax.grad(half_loss)(state.theta)
        if isinstance(self.game, Simplex | Ball):
            theta = into_simplex(theta) if isinstance(self.game, Simplex) else into_ball(theta)
        return Descent(t, theta, curvature)
