"""Global minimisation over one number: a grid, then parabolas wherever a dip may hide."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxminimax.scans import while_loop

# The search ends when no interval promises to gain this fraction of the objective.
TOLERANCE = 2e-3
MOST_REFINEMENTS = 24


class Found(NamedTuple):
    """The best point, its objective, and how many points were added to the grid."""

    point: Float[Array, ""]
    objective: Float[Array, ""]
    refinements: Int[Array, ""]
    converged: Bool[Array, ""]


def refine(
    objective: Callable[[Array], Array], points: Float[Array, " n"], values: Float[Array, " n"]
) -> Found:
    """Minimises `objective` between the ends of the sorted `points`, given its `values` there.

    Every interval is a candidate in every step, so a second dip is not lost. Where the objective
    is not finite, it counts as infinite.
    """

    def unfinished(carry: tuple[Array, Array, Array]) -> Array:
        points, values, count = carry
        # The first gain is taken however small, so that the answer is not tied to the grid.
        tolerance = jnp.where(count > 0, TOLERANCE, 0)
        return (count < MOST_REFINEMENTS) & _promising(points, values, tolerance)

    def add_point(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        points, values, count = carry
        point, _ = _most_hopeful(points, values)
        place = jnp.sum(points < point)
        value = _finite_or_worst(objective(point))
        return _insert(points, place, point), _insert(values, place, value), count + 1

    points, values = (
        jnp.pad(column, (0, MOST_REFINEMENTS), constant_values=jnp.inf)
        for column in (points, _finite_or_worst(values))
    )
    points, values, count = while_loop(unfinished, add_point, (points, values, jnp.int32(0)))
    best = jnp.argmin(values)
    converged = jnp.isfinite(values[best]) & ~_promising(points, values, TOLERANCE)
    return Found(points[best], values[best], count, converged)


def _most_hopeful(points: Array, values: Array) -> tuple[Array, Array]:
    """The point where the objective may be lowest, and that low value.

    An interval's two ends make a parabola with the point before them, and another with the point
    after. A smooth function tends to lie between the two, so the lower one is the hopeful guess.
    """
    widths, rises = points[1:] - points[:-1], values[1:] - values[:-1]
    slopes = rises / widths
    bends = (slopes[1:] - slopes[:-1]) / (points[2:] - points[:-2])
    bends = jnp.pad(jnp.where(jnp.isfinite(bends), bends, 0), 1)
    sags = jnp.maximum(bends[1:], bends[:-1]) * widths**2
    share = jnp.clip(0.5 - rises / (2 * sags), 0.02, 0.98)
    hopes = values[:-1] + share * rises - sags * share * (1 - share)
    hopes = jnp.where(sags > 0, hopes, jnp.inf)
    # Where the objective falls towards values that cannot be used, bisect for their edge.
    edge = jnp.isinf(values[1:]) & jnp.isfinite(points[1:])
    onwards = values[:-1] + jnp.pad(slopes[:-1], (1, 0)) * widths
    share, hopes = jnp.where(edge, 0.5, share), _finite_or_worst(jnp.where(edge, onwards, hopes))
    best = jnp.argmin(hopes)
    return (points[:-1] + share * widths)[best], hopes[best]


def _promising(points: Array, values: Array, tolerance: Array | float) -> Bool[Array, ""]:
    best = jnp.min(values)
    return _most_hopeful(points, values)[1] < best - tolerance * jnp.abs(best)


def _finite_or_worst(values: Array) -> Array:
    return jnp.where(jnp.isfinite(values), values, jnp.inf)


def _insert(column: Array, place: Array, value: Array) -> Array:
    index = jnp.arange(len(column), dtype=place.dtype)
    return jnp.where(index < place, column, jnp.where(index == place, value, jnp.roll(column, 1)))
