"""The range over which λ or a ridge can make a difference, whatever the units of the game."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

USUAL_POINTS = 64
LARGEST = 1e24

# Past the stiffest λ that the data can tell apart, a few long steps of log λ reach the limit.
TAIL = (1.5, 4.5)


class Range(NamedTuple):
    """Values `unit * (exp(u) - 1)`: evenly spaced near zero, and geometric further up."""

    unit: Float[Array, ""]
    points: Float[Array, " n"]

    def at(self, u: Array) -> Array:
        return self.unit * jnp.expm1(u)


def between(low: Array, high: Array, count: int, tail: tuple[float, ...]) -> Range:
    span, room = (jnp.log(jnp.minimum(top, LARGEST)) - jnp.log(low) for top in (high, jnp.inf))
    squeeze = jnp.clip((room - span) / tail[-1], 0.1, 1)
    body = span * np.linspace(0, 1, count, dtype=low.dtype)
    return Range(low, jnp.concatenate([body, span + squeeze * np.array(tail, low.dtype)]))


def or_one(size: Array) -> Array:
    """Bad input must leave the range sound, so that `play` names the fault and not λ."""
    return jnp.where((size > 0) & jnp.isfinite(size), size, 1)


def least_positive(sizes: Array) -> Array:
    return or_one(jnp.min(jnp.where(sizes > 0, sizes, jnp.max(sizes))))
