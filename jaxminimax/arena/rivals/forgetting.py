"""Rivals for regression that discount old rounds, in O(d^2) for each output.

They keep a factor of the information matrix. Its inverse, which the textbook recursion keeps, grows
without limit in any direction that the features do not visit.
"""

from typing import Any, NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int

from jaxminimax.arena.rivals.setting import LinearGame, expect, parameter
from jaxminimax.games.algebra import dot, safe_sqrt
from jaxminimax.games.arrays import as_float
from jaxminimax.games.contract import Learner
from jaxminimax.games.coordinates import for_each_coordinate, over_coordinates
from jaxminimax.games.regression.faults import BAD_RIDGE
from jaxminimax.games.regression.leader import LinearComparators
from jaxminimax.games.regression.triangular import Triangle
from jaxminimax.games.status import Status
from jaxminimax.games.trees import cast, choose
from jaxminimax.scans import Total

BAD_DISCOUNT = Status.define("BAD_DISCOUNT", 114, "discount must be above 0 and at most 1")


def forgetting_least_squares(
    game: LinearGame, discount: ArrayLike = 0.99, ridge: ArrayLike = 1.0
) -> Learner:
    """Recursive least squares, where each new label multiplies all earlier weights by `discount`.

    The ridge is discounted with them.

    Example:
        >>> import jaxminimax as jm
        >>> game = jm.Regression([[1.0], [1.0]])
        >>> learner = jm.rivals.forgetting_least_squares(game, discount=1 / 3)
        >>> jm.simulate(game, learner, jm.replay([1, 1])).predictions.round(6).tolist()
        [0.0, 0.75]
    """
    expect(game, LinearGame, "forgetting_least_squares")
    return Forgetting(game.comparators(), *_checked(discount, ridge), looks_ahead=False)


def discounted_vovk_azoury_warmuth(
    game: LinearGame, discount: ArrayLike = 0.99, ridge: ArrayLike = 1.0
) -> Learner:
    """Least squares with forgetting that also fits the coming round, with the offset as label."""
    expect(game, LinearGame, "discounted_vovk_azoury_warmuth")
    return Forgetting(game.comparators(), *_checked(discount, ridge), looks_ahead=True)


def _checked(discount: ArrayLike, ridge: ArrayLike) -> tuple[Array, Array]:
    discount = parameter("discount", discount, BAD_DISCOUNT, most=1, positive=True)
    return discount, parameter("ridge", ridge, BAD_RIDGE)


class Fits(NamedTuple):
    """Each output's fit after `t` rounds, already discounted for the next label."""

    t: Int[Array, ""]
    triangles: Triangle


class Forgetting(eqx.Module):
    family: LinearComparators
    discount: Float[Array, ""]
    ridge: Float[Array, ""]
    looks_ahead: bool = eqx.field(static=True)

    def init(self, y: ArrayLike) -> Fits:
        zero = jnp.zeros_like(as_float(y))
        own = cast(self, zero.dtype)
        empty = Triangle.empty(self.family.dim, own.discount * own.ridge)
        return Fits(jnp.int32(0), for_each_coordinate(empty, zero))

    def predict(self, state: Fits, x: Any = None) -> Array:
        like = state.triangles.prior
        features, offset, weight = cast(self.family, like.dtype).row(state.t, x)

        def one_output(triangle: Triangle) -> Array:
            row = triangle.project(features)
            return row.fitted / (1 + weight * jnp.sum(row.leverages) if self.looks_ahead else 1)

        return offset + over_coordinates(one_output, like.ndim - 1)(state.triangles)

    def update(self, state: Fits, y: ArrayLike, x: Any = None) -> Fits:
        own, y = cast((self, as_float(y)), state.triangles.prior.dtype)
        features, offset, weight = own.family.row(state.t, x)
        root = safe_sqrt(weight)

        def one_output(triangle: Triangle, label: Array) -> Triangle:
            counts = (weight > 0) & ~jnp.isnan(label)
            row = triangle.project(root * features)
            after = triangle.plus(row, root * jnp.where(counts, label, 0))
            return choose(counts, _discounted(after, own.discount), triangle)

        return Fits(state.t + 1, over_coordinates(one_output, y.ndim)(state.triangles, y - offset))


def _discounted(triangle: Triangle, discount: Array) -> Triangle:
    """No pivot falls to where a feature that repeats others would have its rounding fitted.

    Nor does one fall to zero, which would say that its feature has never been seen.
    """
    (value, error), info = triangle.pivots, jnp.finfo(discount.dtype)
    energy = dot(value, triangle.rows.value[:, :-1] ** 2)
    floor = jnp.where(value > 0, jnp.maximum(info.eps**1.5 * energy, info.tiny**0.5), 0)
    return triangle._replace(pivots=Total(jnp.maximum(discount * value, floor), discount * error))
