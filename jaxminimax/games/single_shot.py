"""The single-shot game, which is also each round of tracking, and the unit ball it is played on."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxminimax.games.algebra import safe_sqrt, squared_norm
from jaxminimax.games.arrays import Numbers, as_float
from jaxminimax.games.rules import Law
from jaxminimax.games.trees import widest


class SingleShot(NamedTuple):
    """The solution of a single-shot game, and whether its move had to be pulled into the ball."""

    value: Float[Array, ""]
    move: Float[Array, "..."]
    clipped: Bool[Array, ""]


def single_shot(alpha: Numbers, b: Numbers) -> SingleShot:
    """Solves `min_a max_{|y| <= 1} |a - y|^2 + (alpha - 1) |y|^2 + 2 b'y`.

    With `q = b / (1 - min(alpha, 0))`, the move is `q` and the value is `b'q + max(alpha, 0)`.
    If `|q| > 1` the move is `q / |q|` instead, and the value is `alpha + 2 |b| - 1`.

    Example:
        >>> single_shot(-1.0, 0.5).move.item(), single_shot(-1.0, 0.5).value.item()
        (0.25, 0.125)
    """
    alpha = as_float(alpha)
    if alpha.ndim:
        raise ValueError(f"alpha must be a scalar, got shape {alpha.shape}; use jax.vmap")
    return _single_shot(*widest((alpha, as_float(b))))


@jax.jit
def _single_shot(alpha: Array, b: Array) -> SingleShot:
    q = b / (1 - jnp.minimum(alpha, 0))
    clipped = squared_norm(q) > 1
    free_value = jnp.sum(b * q) + jnp.maximum(alpha, 0)
    clipped_value = alpha + 2 * safe_sqrt(squared_norm(b)) - 1
    return SingleShot(jnp.where(clipped, clipped_value, free_value), into_ball(q), clipped)


def into_ball(u: Array) -> Array:
    """The nearest point of the unit ball."""
    return u / jnp.sqrt(jnp.maximum(squared_norm(u), 1))


def within_ball(squared_scale: Array) -> Bool[Array, "..."]:
    """Whether a squared length is at most 1, allowing for the rounding of points on the sphere."""
    return squared_scale <= 1 + jnp.finfo(squared_scale.dtype).eps ** 0.5


def squared_ratio(size: Array, bound: Array) -> Array:
    """`|size|^2 / bound^2`. With a zero bound it is 0 for a zero size, and infinite otherwise."""
    squared, closed = squared_norm(size), bound == 0
    ratio = squared * (1 / jnp.where(closed, 1, bound) ** 2)
    return jnp.where(closed & (squared > 0), jnp.inf, ratio)


def sphere_law(mean: Array, direction: Array | None = None) -> Law:
    """Two points of the unit sphere, mixed to have the mean `into_ball(mean)`.

    They differ along the unit vector `direction`, which is the first axis by default.
    """
    if mean.size == 1 and direction is None:  # The same law, with no root or division to wait for.
        tilt, one = jnp.clip(jnp.sum(mean), -1, 1), jnp.ones_like(mean)
        return Law(jnp.stack([one, -one]), jnp.stack([1 + tilt, 1 - tilt]) / 2)
    mean = into_ball(mean)
    if direction is None:
        direction = (jnp.arange(mean.size) == 0).astype(mean.dtype).reshape(mean.shape)
    along = jnp.sum(direction * mean)
    across = mean - along * direction
    reach = safe_sqrt(1 - squared_norm(across))
    tilt = jnp.clip(along / jnp.where(reach > 0, reach, 1), -1, 1)
    points = jnp.stack([across + reach * direction, across - reach * direction])
    return Law(points, jnp.stack([1 + tilt, 1 - tilt]) / 2)


class BallDomain(NamedTuple):
    """A round's outcomes within `radius` of `centre`, where the strategy plays `centre + move`.

    The hardest law has that prediction as its mean, if it can. It is on the ball's edge, unless
    `at_edge` is false: then it is the prediction itself.
    """

    centre: Array
    radius: Array
    move: Array
    at_edge: Any = True

    def law(self) -> Law:
        mean = self.move / jnp.where(self.radius > 0, self.radius, 1)
        points, probabilities = sphere_law(mean)
        points = jnp.where(self.at_edge, points, into_ball(mean)[None])
        return Law(self.centre[None] + self.radius * points, probabilities)

    def legal(self, u: Array) -> Array:
        return self.centre + self.radius * into_ball(u)
