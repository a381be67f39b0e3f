"""Eliminating the rows of a small matrix one by one, inside a round of a game."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array

# Spelled out, the loop fuses into its round. Past this length that would compile too slowly.
_MOST_UNROLLED = 32


def over_rows(step: Callable[[Any, Any], tuple[Any, Any]], carry: Any, count: int) -> Any:
    """`lax.scan` of `step(carry, j)` for `j` below `count`."""
    if count > _MOST_UNROLLED:
        return lax.scan(step, carry, jnp.arange(count))
    outputs = []
    for j in range(count):
        carry, output = step(carry, j)
        outputs.append(output)
    return carry, jax.tree.map(lambda *rows: jnp.stack(rows), *outputs)


def ratio(values: Array, pivot: Array, present: Array) -> Array:
    """`values / pivot`, or zero. It scales first, since a derivative squares a tiny pivot."""
    pivot = jnp.where(present, pivot, 1)
    unit = lax.stop_gradient(1 / pivot)
    return jnp.where(present, (unit * values) / (unit * pivot), 0)
