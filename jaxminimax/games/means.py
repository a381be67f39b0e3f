"""What the simplex and ball games share: the coefficients alpha_t, and the mean as comparator."""

from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxminimax.games.recursions import alpha_step
from jaxminimax.scans import Total, sweep


def round_numbers(horizon: int, dtype: Any) -> Float[Array, " T"]:
    """1, 2, ..., T as floats."""
    return jnp.arange(1, horizon + 1, dtype=dtype)


def alphas(horizon: int, dtype: Any, rounds: Array | None = None) -> Float[Array, " T"]:
    """alpha_t, at index `t - 1`. If the game ends after `rounds`, the later ones are zero."""
    last, t = Total.of(jnp.zeros((), dtype)), round_numbers(horizon, dtype)
    if rounds is not None:
        t = jnp.where(t <= rounds.astype(dtype), t, jnp.inf)
    return sweep(alpha_step, last, t, reverse=True)[1]


def surprise(t: Array, total: Array, y: Array) -> Array:
    """The vector whose squared norm round `t` adds to the loss of the best constant.

    `total` sums the outcomes before `y`. This is Welford's update, which cancels nothing.
    """
    return jnp.sqrt((t - 1) / t) * (y - total / jnp.maximum(t - 1, 1))


def mean_path(y: Float[Array, "T d"]) -> Float[Array, "T d"]:
    """The best constant prediction under any weight, repeated for each round."""
    return jnp.broadcast_to(jnp.mean(y, axis=0, keepdims=True), y.shape)
