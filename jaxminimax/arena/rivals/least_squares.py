"""Rivals for regression that refit least squares each round, in O(d^2)."""

from typing import Any, NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int

from jaxminimax.arena.rivals.setting import encoded, expect, parameter, row_of
from jaxminimax.games.contract import Learner
from jaxminimax.games.regression import Regression
from jaxminimax.games.status import Status
from jaxminimax.scans import dot, outer, squared_norm


def online_ridge(game: Regression, ridge: ArrayLike = 1.0) -> Learner:
    """Predicts with the ridge fit to the rounds so far. At 0, the least-squares fit of least norm.

    Example:
        >>> import jaxminimax as jm
        >>> game = jm.Regression([[1.0], [1.0]])
        >>> jm.simulate(game, jm.rivals.online_ridge(game), jm.replay([1, 1])).predictions.tolist()
        [0.0, 0.5]
    """
    expect(game, Regression, "online_ridge")
    return LeastSquares(game, _ridge(ridge), looks_ahead=False)


def vovk_azoury_warmuth(game: Regression, ridge: ArrayLike = 1.0) -> Learner:
    """Online ridge that also fits the coming round, as if its label were the offset."""
    expect(game, Regression, "vovk_azoury_warmuth")
    return LeastSquares(game, _ridge(ridge), looks_ahead=True)


def _ridge(ridge: ArrayLike) -> Array:
    return parameter("ridge", ridge, Status.BAD_RIDGE)


class Fit(NamedTuple):
    """The fit to the first `t` rounds.

    Attributes:
        theta: Its coefficients.
        root: The `L` with `L L' = pinv(X'X + ridge I)`, which rounding cannot make indefinite.
        unseen: The projector on the null space of that matrix.
    """

    t: Int[Array, ""]
    theta: Array
    root: Float[Array, "d d"]
    unseen: Float[Array, "d d"]


class LeastSquares(eqx.Module):
    """Recursive least squares: Potter's update, or Greville's for a row in a new direction."""

    game: Regression
    ridge: Float[Array, ""]
    looks_ahead: bool = eqx.field(static=True)

    def init(self, y: ArrayLike) -> Fit:
        zero = jnp.zeros_like(encoded(self.game, y))
        eye, ridge = jnp.eye(self.game.dim, dtype=zero.dtype), self.ridge.astype(zero.dtype)
        root = jnp.where(ridge == 0, 0, eye / jnp.sqrt(jnp.where(ridge == 0, 1, ridge)))
        return Fit(jnp.int32(0), outer(0 * eye[0], zero), root, jnp.where(ridge == 0, eye, 0))

    def predict(self, state: Fit, x: Any = None) -> Array:
        features, offset, weight = row_of(self.game, state.t, x, state.theta.dtype)
        move = dot(features, state.theta)
        if not self.looks_ahead:
            return offset + move
        leverage = weight * squared_norm(dot(features, state.root))
        is_new = _novelty(state, features)[0] & (weight > 0)
        return offset + jnp.where(is_new, 0, move / (1 + leverage))

    def update(self, state: Fit, y: ArrayLike, x: Any = None) -> Fit:
        t, theta, root, unseen = state
        features, offset, weight = row_of(self.game, t, x, theta.dtype)
        y = encoded(self.game, y).astype(theta.dtype)
        counts = (weight > 0) & ~jnp.any(jnp.isnan(y))
        scale = jnp.where(counts, jnp.sqrt(jnp.where(counts, weight, 1)), 0)
        error = scale * (jnp.where(counts, y, 0) - offset - dot(features, theta))
        is_new, new, length = _novelty(state, scale * features)

        z = dot(scale * features, root)
        spread = 1 + squared_norm(z)
        gain = jnp.where(is_new, new / length, dot(root, z) / spread)
        lost = jnp.where(is_new, z - new, z / (1 + 1 / jnp.sqrt(spread)))
        theta, root = theta + outer(gain, error), root - outer(gain, lost)
        return Fit(t + 1, theta, root, unseen - outer(new, new))


def _novelty(state: Fit, features: Array) -> tuple[Array, Array, Array]:
    """Whether the row leaves the span of those before it, and if so in which direction, how far."""
    part = dot(state.unseen, dot(state.unseen, features))  # Twice, to shed the first's rounding.
    is_new = squared_norm(part) > jnp.finfo(part.dtype).eps * squared_norm(features)
    length = jnp.sqrt(jnp.where(is_new, squared_norm(part), 1))
    return is_new, jnp.where(is_new, part / length, 0), length
