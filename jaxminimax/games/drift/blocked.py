"""The drifting filter in blocks, which hold P as one matrix.

The start's part joins the drift's once it is small. A stretch in which a feature begins vaguely, or
jumps, goes by rows.
"""

import functools
from typing import Any

import jax.numpy as jnp
from equinox.internal import unvmap_all
from jax import lax
from jaxtyping import Array, Bool, Float

from jaxminimax.games.algebra import dot
from jaxminimax.games.blocks import Posterior
from jaxminimax.games.drift.kalman import Covariance, Estimate, Filtered, filter_round
from jaxminimax.games.drift.penalty import Row, Sizes
from jaxminimax.games.stretches import in_stretches, random_walk

# The most that the variances may sum to, in units of a label's: float32 then keeps four digits.
_TAME = 4096
# The same for the start's part times the rounds so far, which measures how collinear they were.
_MOST_COLLINEAR = 32_768


Weighted = tuple[Row, Array | None]  # With the weight that a label will have, if it comes.


def filter_rounds(start: Any, sizes: Sizes, rows: Weighted, y: Array, u: Array) -> Any:
    """`filter_round` for each round. `u` is 0 in a gap, and `sizes` are those at the end."""

    def one_round(state: Any, row: Weighted, y: Array, u: Array) -> Any:
        return filter_round(state, row[0], y, row[1], u > 0)

    return in_stretches(
        one_round, _at_once, functools.partial(_is_tame, sizes), start, (rows, y, u)
    )


def _is_tame(sizes: Sizes, state: Any, given: Weighted, y: Array, u: Array) -> Bool[Array, ""]:
    covariance, rows, u = state[0], given[0], jnp.ones_like(u) if given[1] is None else given[1]
    vague = dot(covariance.weights, covariance.rows**2)
    most = vague + jnp.diagonal(covariance.drift) + jnp.sum(rows.noise + rows.start, 0)
    typical = sizes.mean_square * jnp.max(u)
    largest = jnp.maximum(dot(most, typical), jnp.max(u * dot(rows.features**2, most)))
    return (largest <= _TAME) & (dot(vague, typical * sizes.rounds) <= _MOST_COLLINEAR)


def _at_once(state: Any, given: Weighted, y: Array, u: Float[Array, " T"]) -> Any:
    ((drift, columns, weights), estimate), (rows, weight) = state, given
    covariance = lax.cond(
        unvmap_all(weights == 0),
        lambda: drift,
        lambda: drift + dot(columns.T * weights[None], columns),
    )
    w = estimate.coefficients(columns)
    start, labels = Posterior(w.reshape(len(w), -1), covariance), y.reshape(len(y), -1)
    end, means, spreads = random_walk(start, rows.features, labels, u, rows.noise + rows.start)
    after = Covariance.empty(0 * weights)._replace(drift=end.covariance)
    estimate = Estimate(end.coefficients.reshape(w.shape), 0 * w)
    spreads = spreads if weight is None else weight * spreads
    fit = 1 / (1 + spreads)
    return (after, estimate), Filtered(means.reshape(y.shape), fit, spreads * fit, fit > 0)
