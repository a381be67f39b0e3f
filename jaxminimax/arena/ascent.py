"""Gradient ascent over a product of unit balls.

Regret is badly conditioned where a domain bounds differences, and plain projected steps then stall
far from a maximum. So the balls are unfolded, and L-BFGS climbs with no constraint.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array

from jaxminimax.games.algebra import safe_sqrt, squared_norm
from jaxminimax.games.trees import choose
from jaxminimax.scans.placement import placed_for


def ascend[Point](
    objective: Callable[[Point], Array], start: Point, steps: int
) -> tuple[Point, Array]:
    """The best point met in `steps` evaluations, and its value. NaN counts as the best of all.

    Each row of a point's arrays lies in the unit ball. `start` is where to begin, before unfolding.
    """
    # optax is slow to import, and no other part of the arena uses it.
    from jaxminimax.arena import lbfgs

    def step(state: tuple[Any, Any, Any, Array], _: None) -> tuple[Any, None]:
        point, line, best, record = state
        value, gradient = jax.value_and_grad(lambda point: -objective(jax.tree.map(_fold, point)))(
            point
        )
        score = jnp.where(jnp.isnan(value), jnp.inf, -value)
        best, record = choose(score > record, point, best), jnp.maximum(score, record)
        with jax.numpy_dtype_promotion("standard"):  # optax relies on it.
            change, line = lbfgs.update(
                jax.tree.map(jnp.nan_to_num, gradient), line, point, value=value
            )
        return (jax.tree.map(jnp.add, point, change), line, best, record), None

    state = start, lbfgs.init(start), start, jnp.full((), -jnp.inf, jax.tree.leaves(start)[0].dtype)
    state = placed_for(lambda state: step(state, None)[0], state)
    *_, best, record = lax.scan(step, state, length=steps)[0]
    return jax.tree.map(_fold, best), record


@jax.vmap
def _fold(v: Array) -> Array:
    """Takes length `r` to `sin r`, so that a maximum on the ball's edge becomes a smooth one."""
    # On the edge itself, a projection would lose the slope.
    inside = 1 - 4 * jnp.finfo(v.dtype).eps
    return v * (inside * jnp.sinc(safe_sqrt(squared_norm(v)) / jnp.pi))
