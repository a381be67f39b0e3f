"""The smallest ball around the simplex, in the norm `|v|^2 = v'Mv`."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxminimax.games.matrices import inverse_root
from jaxminimax.scans import dot, outer

# How many exchanges of whole blocks may fail to make progress before vertices go one at a time.
_PATIENCE = 3


class _Search(NamedTuple):
    support: Bool[Array, " K"]
    faults: Int[Array, ""]
    fewest: Int[Array, ""]
    stalls: Int[Array, ""]
    steps: Int[Array, ""]


def squared_distances(metric: Float[Array, "K K"], centre: Array) -> Float[Array, " K"]:
    """`|e_k - centre|^2` for each vertex."""
    pull = dot(metric, centre)
    return jnp.diagonal(metric) - 2 * pull + jnp.sum(centre * pull)


def enclosing_centre(metric: Float[Array, "K K"]) -> Float[Array, " K"]:
    """The ball's centre, which maximises `diag(M)'c - c'Mc` over the simplex.

    A search finds the vertices that hold the ball. Given those the centre solves a linear system,
    and derivatives come from that system alone.
    """
    centre = _equidistant(metric, _support(lax.stop_gradient(metric)))
    centre = jnp.where(centre < 0, 0, centre)
    return centre / jnp.sum(centre)


def _equidistant(metric: Array, support: Array) -> Array:
    """The point in the affine hull of some vertices that is equally far from them all."""
    ones = support.astype(metric.dtype)
    root = inverse_root(metric * outer(ones, ones) + jnp.diag(1 - ones))
    free, slack = dot(dot(jnp.stack([ones * jnp.diagonal(metric) / 2, ones]), root.T), root)
    return free + slack * (1 - jnp.sum(free)) / jnp.sum(slack)


def _support(metric: Array) -> Array:
    """Block principal pivoting: drop vertices of negative weight, and add those outside the ball.

    Exchanging all of them at once takes a few steps but can cycle. Exchanging only the first
    cannot (Murty's rule), so that is the fallback.
    """
    size = len(metric)
    tolerance = 16 * jnp.finfo(metric.dtype).eps

    def exchange(search: _Search) -> _Search:
        centre = _equidistant(metric, search.support)
        distances = squared_distances(metric, centre)
        squared_radius = jnp.max(jnp.where(search.support, distances, 0))
        outside = distances > squared_radius * (1 + tolerance)
        wrong = jnp.where(search.support, centre < -tolerance, outside)
        faults = jnp.sum(wrong, dtype=jnp.int32)
        stalls = jnp.where(faults < search.fewest, 0, search.stalls + 1)
        chosen = (stalls <= _PATIENCE) | (jnp.arange(size) == jnp.argmax(wrong))
        fewest = jnp.minimum(faults, search.fewest)
        return _Search(search.support ^ (wrong & chosen), faults, fewest, stalls, search.steps + 1)

    def unsettled(search: _Search) -> Array:
        # Rounding alone could keep the search going. Any centre gives a valid guarantee.
        return (search.faults > 0) & (search.steps < 50 + 10 * size)

    many, none = jnp.int32(size + 1), jnp.int32(0)
    start = _Search(jnp.ones_like(metric[0], bool), many, many, none, none)
    return lax.while_loop(unsettled, exchange, start).support
