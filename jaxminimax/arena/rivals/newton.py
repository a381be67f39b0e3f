"""The online Newton step, for linear comparators."""

from typing import Any, NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int

from jaxminimax.arena.rivals.descent import BAD_STEP
from jaxminimax.arena.rivals.setting import LinearGame, expect, parameter
from jaxminimax.games.algebra import dot, outer, squared_norm
from jaxminimax.games.arrays import as_float
from jaxminimax.games.contract import Learner
from jaxminimax.games.coordinates import for_each_coordinate, over_coordinates
from jaxminimax.games.elimination import ratio
from jaxminimax.games.regression.leader import LinearComparators
from jaxminimax.games.status import Status
from jaxminimax.games.trees import cast

BAD_CURVATURE = Status.define("BAD_CURVATURE", 112, "ridge must be finite and above zero")
BAD_LIMIT = Status.define("BAD_LIMIT", 113, "limit must be finite and not negative")


def online_newton_step(
    game: LinearGame, step: ArrayLike = 1.0, ridge: ArrayLike = 1.0, limit: ArrayLike | None = None
) -> Learner:
    """Moves the coefficients by `-step inv(A) g`, where `g` is the slope of half the round's loss.

    `A` is `ridge I` plus the sum of `g g'` so far, so a round takes O(d^2) for each output. The
    defaults suit labels and features of about unit size. `step` is in the units of a squared label.

    Args:
        limit: If given, the coefficients are first projected, in the norm of `A`, on those that
            predict within this distance of the round's offset.

    Example:
        >>> import jaxminimax as jm
        >>> game = jm.Regression([[1.0], [1.0]])
        >>> learner = jm.rivals.online_newton_step(game)
        >>> jm.simulate(game, learner, jm.replay([1, 1])).predictions.round(6).tolist()
        [0.0, 0.5]
    """
    expect(game, LinearGame, "online_newton_step")
    return Newton(
        game.comparators(),
        parameter("step", step, BAD_STEP),
        parameter("ridge", ridge, BAD_CURVATURE, positive=True),
        None if limit is None else parameter("limit", limit, BAD_LIMIT),
    )


class Curvature(NamedTuple):
    """After `t` rounds, each output's coefficients and its `L` with `L L' = inv(A)`."""

    t: Int[Array, ""]
    theta: Array
    root: Array


class Newton(eqx.Module):
    family: LinearComparators
    step: Float[Array, ""]
    ridge: Float[Array, ""]
    limit: Float[Array, ""] | None

    def init(self, y: ArrayLike) -> Curvature:
        zero = jnp.zeros_like(as_float(y))
        root = jnp.eye(self.family.dim, dtype=zero.dtype) / jnp.sqrt(self.ridge.astype(zero.dtype))
        return Curvature(jnp.int32(0), self.family.start(zero), for_each_coordinate(root, zero))

    def predict(self, state: Curvature, x: Any = None) -> Array:
        own = cast(self, state.theta.dtype)
        features, offset, _ = own.family.row(state.t, x)
        return offset + own._limited(dot(features, state.theta))

    def update(self, state: Curvature, y: ArrayLike, x: Any = None) -> Curvature:
        own, y = cast((self, as_float(y)), state.theta.dtype)
        features, offset, weight = own.family.row(state.t, x)

        def one_output(theta: Array, root: Array, label: Array) -> tuple[Array, Array]:
            free, z = dot(features, theta), dot(features, root)
            move, direction, leverage = own._limited(free), dot(root, z), squared_norm(z)
            missing = jnp.isnan(label) | (weight == 0)
            error = weight * jnp.where(missing, 0, move - label)
            projection = ratio(free - move, leverage, (leverage > 0) & ~missing)
            spread = 1 + error**2 * leverage
            theta -= (projection + own.step * error / spread) * direction
            # Potter's update, which rounding cannot make indefinite.
            return theta, root - outer(error**2 / (spread + jnp.sqrt(spread)) * direction, z)

        after = over_coordinates(one_output, y.ndim)(state.theta, state.root, y - offset)
        return Curvature(state.t + 1, *after)

    def _limited(self, move: Array) -> Array:
        return move if self.limit is None else jnp.clip(move, -self.limit, self.limit)
