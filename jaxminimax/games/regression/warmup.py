"""The warm start: least squares on the first rows, whose labels go unscored."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool

from jaxminimax.games.algebra import along, dot
from jaxminimax.games.arrays import slope_of
from jaxminimax.games.regression.design import whiten


class Warmup(NamedTuple):
    """How a label's departure from the running mean moves the fit and that mean; zeros after it."""

    active: Array
    gain: Array
    rate: Array


def warmup_of(
    design: Array, weights: Array, ridge: Array, count: int
) -> tuple[Warmup, Bool[Array, ""]]:
    """The warm-up's coefficients, and whether its fit keeps every direction of its rows."""
    rows, weights = design[:count], weights[:count]
    whitened = whiten(rows, weights, ridge)
    gain = dot(dot(whitened.rows, whitened.covariance(weights)), whitened.basis.T)
    gain *= along(weights, gain)
    seen = jnp.cumsum(weights)
    rate = weights / jnp.where(seen > 0, seen, 1)
    gain += along(rate, gain) * jnp.pad(lax.cumsum(gain[1:], reverse=True), ((0, 1), (0, 0)))

    # So the first label alone carries the level. An intercept takes that with no rounding.
    constant = jnp.all(rows == rows[:1], axis=0) & (rows[0] != 0)
    exact = jnp.where(constant, 1 / jnp.where(constant, rows[0], 1), 0)
    unique = (ridge == 0) & jnp.any(constant) & jnp.all(jnp.any(whitened.basis != 0, axis=0))
    first = (jnp.cumsum(weights > 0) == 1) & (weights > 0) & unique
    gain = jnp.where(first[:, None], lax.stop_gradient(exact)[None] + slope_of(gain), gain)

    head, later = (jnp.ones_like(rate, bool), gain, rate), len(design) - count
    warmup = Warmup(*(jnp.pad(a, [(0, later)] + [(0, 0)] * (a.ndim - 1)) for a in head))
    return warmup, whitened.drops_nothing(rows, weights)
