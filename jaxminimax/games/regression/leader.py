"""Linear comparators, and the learner that refits the best of them each round, in O(d^2)."""

from typing import Any, NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxminimax.games.algebra import dot, outer, squared_norm
from jaxminimax.games.arrays import Numbers, as_float, optional_float
from jaxminimax.games.comparators import Comparators
from jaxminimax.games.regression.labels import checked_features
from jaxminimax.games.trees import cast


class LinearComparators(Comparators):
    """A regression's design, weights and offsets. With no design, each round's `x` is its row."""

    design: Float[Array, "T d"] | None
    weights: Float[Array, " T"] | None
    offset: Array
    dim: int = eqx.field(static=True)

    def row(self, t: Array, x: Any) -> tuple[Array, Array, Array]:
        """A round's features, offset and weight. The features are NaN past the horizon."""
        if self.design is None:
            row = checked_features(optional_float(x), self.dim), self.offset, 1
        else:
            features = self.design.at[t].get(mode="fill", fill_value=jnp.nan)
            row = features, self.offset[t], 1 if self.weights is None else self.weights[t]
        features, offset, weight = (jnp.asarray(part, self.offset.dtype) for part in row)
        return features, offset, weight

    def centre(self, zero: Array) -> Array:
        return zero + (self.offset if self.design is None else self.offset[0]).astype(zero.dtype)

    def start(self, zero: Array) -> Array:
        return outer(jnp.zeros(self.dim, zero.dtype), zero)

    def predict(self, theta: Array, t: Array, x: Any) -> Array:
        features, offset, _ = self.row(t, x)
        return offset + dot(features, theta)

    def loss(self, error: Array, t: Array, x: Any) -> Float[Array, ""]:
        return self.row(t, x)[2] * squared_norm(error)

    def curvature(self, t: Array, x: Any) -> Any:
        features, _, weight = self.row(t, x)
        return weight * squared_norm(features)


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

    family: LinearComparators
    ridge: Float[Array, ""]
    looks_ahead: bool = eqx.field(static=True)

    def init(self, y: Numbers) -> Fit:
        zero = jnp.zeros_like(as_float(y))
        eye, ridge = jnp.eye(self.family.dim, dtype=zero.dtype), self.ridge.astype(zero.dtype)
        root = jnp.where(ridge == 0, 0, eye / jnp.sqrt(jnp.where(ridge == 0, 1, ridge)))
        return Fit(jnp.int32(0), outer(0 * eye[0], zero), root, jnp.where(ridge == 0, eye, 0))

    def predict(self, state: Fit, x: Any = None) -> Array:
        features, offset, weight = cast(self.family, state.theta.dtype).row(state.t, x)
        move = dot(features, state.theta)
        if not self.looks_ahead:
            return offset + move
        leverage = weight * squared_norm(dot(features, state.root))
        is_new = _novelty(state, features)[0] & (weight > 0)
        return offset + jnp.where(is_new, 0, move / (1 + leverage))

    def update(self, state: Fit, y: Numbers, x: Any = None) -> Fit:
        t, theta, root, unseen = state
        features, offset, weight = cast(self.family, theta.dtype).row(t, x)
        y = as_float(y).astype(theta.dtype)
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
