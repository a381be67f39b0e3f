"""Gradient ascent over a product of unit balls.

Regret is badly conditioned where a domain bounds differences, and plain projected steps then stall
far from a maximum. So the balls are unfolded, and L-BFGS climbs with no constraint.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jaxminimax.scans import safe_sqrt, squared_norm

# The line search accepts a step once the slope along it has fallen to this share.
_FLATTER = 0.9


class _Line(NamedTuple):
    """A search from `origin` along `direction`, for a step between `short` and `long`."""

    origin: Array
    value: Float[Array, ""]
    slope: Float[Array, ""]
    direction: Array
    short: Float[Array, ""]
    long: Float[Array, ""]
    size: Float[Array, ""]
    memory: Any


def ascend(objective: Callable[[Array], Array], start: Array, steps: int) -> tuple[Array, Array]:
    """The best point met in `steps` evaluations, and its value. NaN counts as the best of all.

    Each row of a point lies in the unit ball. `start` is where to begin, before unfolding.
    """
    import optax  # It is slow to import, and nothing else in the arena needs it.

    curvature = optax.scale_by_lbfgs()
    zero, one, far = (jnp.full((), number, start.dtype) for number in (0, 1, jnp.inf))

    # Lewis and Overton's weak Wolfe search, one evaluation a step. optax's own searches loop
    # within a step, which compiles the game twice and holds up a whole batch for its slowest.
    def step(state: tuple[_Line, Array, Array], first: Array) -> tuple[Any, None]:
        line, best, record = state
        point = line.origin + line.size * line.direction
        value, gradient = jax.value_and_grad(lambda point: objective(_fold(point)))(point)
        score, gradient = jnp.where(jnp.isnan(value), far, value), jnp.nan_to_num(gradient)
        best, record = jnp.where(score > record, point, best), jnp.maximum(score, record)

        rose = value > line.value
        level = jnp.sum(gradient * line.direction) <= _FLATTER * line.slope
        short, long = jnp.where(rose, line.size, line.short), jnp.where(rose, line.long, line.size)
        size = jnp.where(long == far, 2 * short, (short + long) / 2)
        retry = line._replace(short=short, long=long, size=size)

        with jax.numpy_dtype_promotion("standard"):  # optax mixes two integer types.
            descent, memory = curvature.update(-gradient, line.memory, point)
        direction = jnp.where(first, jnp.nan_to_num(gradient / jnp.abs(gradient).max()), -descent)
        slope = jnp.sum(gradient * direction)
        onward = _Line(point, value, slope, direction, zero, far, one, memory)
        line = jax.tree.map(lambda a, b: jnp.where(rose & level, a, b), onward, retry)
        return (line, best, record), None

    line = _Line(start, -far, zero, jnp.zeros_like(start), zero, far, one, curvature.init(start))
    _, best, record = lax.scan(step, (line, start, -far), jnp.arange(steps) == 0)[0]
    return _fold(best), record


@jax.vmap
def _fold(v: Array) -> Array:
    """Takes length `r` to `sin r`, so that a maximum on the ball's edge becomes a smooth one."""
    inside = (
        1 - 4 * jnp.finfo(v.dtype).eps
    )  # On the edge itself, a projection would lose the slope.
    return v * (inside * jnp.sinc(safe_sqrt(squared_norm(v)) / jnp.pi))
