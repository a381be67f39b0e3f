"""Coordinates in which a game's leaves may move freely and the game stays valid.

A parametrisation takes parameters and the leaf's starting value to its new value. Zero parameters
give the start, so weight decay pulls a leaf back there, and they are of size 1 whatever its units.
"""

from collections.abc import Callable

import jax.numpy as jnp
from jaxtyping import Array

from jaxminimax.games.algebra import dot, outer, safe_sqrt
from jaxminimax.games.matrices import identity_like

Parametrisation = Callable[[Array, Array], Array]

# exp of this is far from float32's limits, even when it is squared.
_LARGEST_LOG = 40.0


def _factor_of(values: Array) -> Array:
    return jnp.exp(jnp.clip(values, -_LARGEST_LOG, _LARGEST_LOG))


def positive(values: Array, start: Array) -> Array:
    """Zero and infinity stay as they are: they say which states have no noise, or are free."""
    endless = jnp.isinf(start)
    return jnp.where(endless, start, jnp.where(endless, 0, start) * _factor_of(values))


def semidefinite(values: Array, start: Array) -> Array:
    """`S G G' S'`, where `S S'` is the start and G is triangular. The null space stays."""
    size = safe_sqrt(jnp.diag(start))
    size = jnp.where(size > 0, size, 1)
    spectrum, vectors = jnp.linalg.eigh(start / outer(size, size))
    resolved = spectrum > 4 * jnp.finfo(start.dtype).eps * spectrum[-1]
    root = size[:, None] * dot(
        vectors * safe_sqrt(jnp.where(resolved, spectrum, 0))[None], vectors.T
    )
    factor = dot(root, jnp.tril(values, -1) + jnp.diag(_factor_of(jnp.diag(values) / 2)))
    product = dot(factor, factor.T)
    return (product + product.T) / 2


def same_determinant(values: Array, start: Array) -> Array:
    """The determinant stays. Otherwise a huge W would lower the loss, and change no prediction."""
    return semidefinite(values - jnp.mean(jnp.diag(values)) * identity_like(values), start)


def simplex_weight(values: Array, start: Array) -> Array:
    """Errors sum to zero, and on that plane `det inv(W)` is in proportion to `1'W1 / det W`."""
    weight = same_determinant(values, start)
    return weight * (jnp.sum(weight) / jnp.sum(start)) ** (1 / (len(start) - 1))
