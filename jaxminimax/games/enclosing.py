"""The smallest ball around the simplex, in the norm `|v|^2 = v'Mv`."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxminimax.games.algebra import dot, outer
from jaxminimax.games.matrices import identity_like, inverse
from jaxminimax.scans import while_loop

# How many exchanges of whole blocks may fail to make progress before vertices go one at a time.
_PATIENCE = 3


class _Search(NamedTuple):
    centre: Float[Array, " K"]
    support: Bool[Array, " K"]
    faults: Int[Array, ""]
    fewest: Int[Array, ""]
    stalls: Int[Array, ""]
    steps: Int[Array, ""]


def squared_distances(metric: Float[Array, "K K"], centre: Array) -> Float[Array, " K"]:
    """`|e_k - centre|^2` for each vertex."""
    pull = dot(metric, centre)
    return jnp.diagonal(metric) - 2 * pull + jnp.sum(centre * pull)


@jax.custom_jvp
def enclosing_centre(metric: Float[Array, "K K"]) -> Float[Array, " K"]:
    """The ball's centre, which maximises `diag(M)'c - c'Mc` over the simplex."""
    centre = jnp.maximum(_search(metric).centre, 0)
    return centre / jnp.sum(centre)


@enclosing_centre.defjvp
def _enclosing_centre_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    # A small change keeps the vertices that hold the ball, and those give a linear system.
    centre = enclosing_centre(*primals)
    return centre, jax.jvp(lambda metric: _equidistant(metric, centre > 0), primals, tangents)[1]


def diagonal_centre(weight: Float[Array, " K"]) -> Float[Array, " K"]:
    """The centre for `M = 1 / weight`, which is `max(1 - s weight, 0) / 2` for some number `s`.

    The vertices of least weight hold the ball. With `n` of them the entries sum to 1 at
    `s = (n - 2) / (their total weight)`, and the right `n` gives the largest `s`.
    """
    totals = jnp.cumsum(jnp.sort(weight))
    shift = jnp.max((jnp.arange(1, len(weight) + 1, dtype=weight.dtype) - 2) / totals)
    centre = jnp.maximum(1 - shift * weight, 0)
    return centre / jnp.sum(centre)


def _equidistant(metric: Array, support: Array) -> Array:
    """The point in the affine hull of some vertices that is equally far from them all."""
    covariance = inverse(jnp.where(outer(support, support), metric, identity_like(metric)))
    sides = jnp.stack([jnp.diagonal(metric) / 2, jnp.ones_like(metric[0])])
    free, slack = dot(jnp.where(support[None], sides, 0), covariance)
    return free + slack * (1 - jnp.sum(free)) / jnp.sum(slack)


def _search(metric: Array) -> _Search:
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
        support = search.support ^ (wrong & chosen)
        return _Search(centre, support, faults, fewest, stalls, search.steps + 1)

    def unsettled(search: _Search) -> Array:
        # Rounding alone could keep the search going. Any centre gives a valid guarantee.
        return (search.faults > 0) & (search.steps < 50 + 10 * size)

    many, none = jnp.int32(size + 1), jnp.int32(0)
    start = _Search(metric[0], jnp.ones_like(metric[0], bool), many, many, none, none)
    return while_loop(unsettled, exchange, start)
