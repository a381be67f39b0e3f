"""The filter over many rounds: in blocks wherever the covariance is tame, and else row by row.

Blocks are ten or more times faster, but hold P as one matrix. So the start's part joins the
drift's once it is small, and a stretch in which a feature begins vaguely, or jumps, goes by rows.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from equinox.internal import unvmap_all
from jax import lax
from jaxtyping import Array, Bool, Float

from jaxminimax.games.algebra import dot
from jaxminimax.games.blocks import Posterior, Rows, filter_blocks
from jaxminimax.games.coordinates import over_coordinates
from jaxminimax.games.drift.kalman import Covariance, Estimate, Filtered, filter_round
from jaxminimax.games.drift.penalty import Row
from jaxminimax.scans import scan

# The most that the variances may sum to, in units of a label's: float32 then keeps four digits.
_TAME = 4096
# The same for the start's part times the rounds so far, which measures how collinear they were.
_MOST_COLLINEAR = 32_768
_WIDEST_KERNEL = 128  # Up to so many features, blocks of 8 are a CPU kernel, which is fastest.


def pays(rounds: int, dim: int) -> bool:
    """Whether blocks would save more time than they take to compile."""
    return dim >= 8 and rounds >= 128 and rounds * dim**2 >= 2**20


def filter_rounds(
    start: tuple[Covariance, Estimate], rows: Row, sizes: tuple[Array, Array], y: Array, u: Array
) -> tuple[tuple[Covariance, Estimate], Filtered]:
    """`filter_round` for each round, of weight `u`.

    Args:
        start: The filter's state. If `u` has more axes than one, each output has its own.
        rows: The rounds' features and variances.
        sizes: Each feature's mean square and count of rounds, by the end.
        y: The labels, which are finite.
        u: Their weights, `(T,)` or in their shape.
    """
    (rounds, dim), each = rows.features.shape, functools.partial(over_coordinates, ndim=u.ndim - 1)
    count = -(-rounds // max(128, 2**14 // dim))
    length = -(-rounds // (8 * count)) * 8

    def cut(a: Array) -> Array:  # A row of zeros changes nothing.
        padding = [(0, count * length - rounds)] + [(0, 0)] * (a.ndim - 1)
        return jnp.pad(a, padding).reshape(count, length, *a.shape[1:])

    def stretch(state: Any, given: Any) -> Any:
        rows, y, u = given
        tame = each(lambda covariance, u: _is_tame(covariance, u, rows, *sizes))(state[0], u)
        ways = (each(functools.partial(way, rows)) for way in (_by_blocks, _by_rows))
        # A batch takes one way together, or it would have to take both.
        return lax.cond(unvmap_all(tame), *ways, state, y, u)

    end, filtered = lax.scan(stretch, start, jax.tree.map(cut, (rows, y, u)))
    return end, jax.tree.map(lambda a: lax.collapse(a, 0, 2)[:rounds], filtered)


def _is_tame(
    covariance: Covariance, u: Array, rows: Row, mean_square: Array, count: Array
) -> Bool[Array, ""]:
    vague = dot(covariance.weights, covariance.rows**2)
    most = vague + jnp.diagonal(covariance.drift) + jnp.sum(rows.noise + rows.start, 0)
    typical = mean_square * jnp.max(u)
    largest = jnp.maximum(dot(most, typical), jnp.max(u * dot(rows.features**2, most)))
    return (largest <= _TAME) & (dot(vague, typical * count) <= _MOST_COLLINEAR)


def _by_rows(rows: Row, state: Any, y: Array, u: Float[Array, " T"]) -> Any:
    return scan(lambda state, given: filter_round(state, *given), state, (rows, y, u))


def _by_blocks(rows: Row, state: Any, y: Array, u: Float[Array, " T"]) -> Any:
    (drift, columns, weights), estimate = state
    dim, x = len(weights), rows.features
    covariance = lax.cond(
        unvmap_all(weights == 0),
        lambda: drift,
        lambda: drift + dot(columns.T * weights[None], columns),
    )
    w = estimate.coefficients(columns)
    never = jnp.zeros_like(u)
    given = Rows(x, y.reshape(len(y), -1), x, u, rows.noise + rows.start, never, never != 0)
    size = 8 if dim <= _WIDEST_KERNEL else 32
    end, (means, fit, _) = filter_blocks(Posterior(w.reshape(dim, -1), covariance), given, size)
    after = Covariance.empty(0 * weights)._replace(drift=end.covariance)
    estimate = Estimate(end.coefficients.reshape(w.shape), 0 * w)
    return (after, estimate), Filtered(means.reshape(y.shape), fit, 1 - fit, jnp.isfinite(fit))
