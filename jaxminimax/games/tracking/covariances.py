"""A Kalman filter's covariance, as a matrix or as factors that no rounding can make indefinite.

`Smooth` keeps the matrix, which is cheaper. Any other model keeps the factors.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

from jaxminimax.games.algebra import dot, outer, safe_sqrt
from jaxminimax.games.elimination import over_rows, ratio

# The largest share of a variance that may be rounding.
_MOST_ROUNDING = 1e-2


class Factors(NamedTuple):
    """`columns diag(weights) columns'`: a square root, whose slope is finite at a zero variance."""

    columns: Float[Array, "n m"]
    weights: Float[Array, " m"]


Covariance = Float[Array, "n n"] | Factors


def factorised(noise: Float[Array, "n *n"]) -> Factors:
    """The factors of a semidefinite matrix, or of the diagonal one with these variances."""
    if noise.ndim == 1:
        return Factors(jnp.eye(len(noise), dtype=noise.dtype), noise)
    floor = 4 * len(noise) * jnp.finfo(noise.dtype).eps * jnp.diagonal(noise)

    def eliminate(rest: Array, j: Array) -> tuple[Array, tuple[Array, Array]]:
        pivot, present = rest[j, j], rest[j, j] > floor[j]
        column = ratio(rest[j], pivot, present)
        return rest - outer(column, rest[j]), (column, jnp.where(present, pivot, 0))

    columns, weights = lax.scan(eliminate, noise, jnp.arange(len(noise)))[1]
    return Factors(columns.T, weights)


def as_matrix(covariance: Covariance) -> Float[Array, "n n"]:
    if not isinstance(covariance, Factors):
        return covariance
    return dot(covariance.columns * covariance.weights[None], covariance.columns.T)


def scaled(covariance: Covariance, scale: Float[Array, "*n"]) -> Covariance:
    """The covariance times a scalar, or with each state's variance times its own number."""
    if not isinstance(covariance, Factors):
        return covariance * (outer(safe_sqrt(scale), safe_sqrt(scale)) if scale.ndim else scale)
    columns, weights = covariance
    if scale.ndim:
        return Factors(safe_sqrt(scale)[:, None] * columns, weights)
    return Factors(columns, scale * weights)


def times(covariance: Covariance, vector: Array) -> Array:
    """The covariance times a vector."""
    if not isinstance(covariance, Factors):
        return dot(covariance, vector)
    return dot(covariance.columns, covariance.weights * dot(vector, covariance.columns))


def predict_covariance(
    covariance: Covariance, transition: Array, noise: Covariance, started: Array | None = None
) -> Covariance:
    """The covariance one step later. Until the model has `started` it stays as it is."""
    if not isinstance(covariance, Factors):
        assert not isinstance(noise, Factors)
        later = dot(transition, dot(covariance, transition.T)) + noise
        return later if started is None else jnp.where(started, later, covariance)
    assert isinstance(noise, Factors) and started is not None
    moved = jnp.where(started, dot(transition, covariance.columns), covariance.columns)
    return _joined(Factors(moved, covariance.weights), noise.columns, started, noise.weights)


def kalman_gain(
    covariance: Covariance, observation: Array, rho: Array
) -> tuple[Array, Array, Array]:
    """The Kalman gain, precision and `keep`, with observation noise `rho`."""
    column = times(covariance, observation)
    if isinstance(covariance, Factors):
        variance = jnp.sum(covariance.weights * dot(observation, covariance.columns) ** 2)
    else:
        variance = dot(observation, column)
    total = variance + rho
    precision = jnp.where(total > 0, 1 / jnp.where(total > 0, total, 1), 0)
    return column * precision, precision, variance * precision


def update_covariance(
    covariance: Covariance, observation: Array, rho: Array, gain: Array
) -> Covariance:
    """Joseph's update `(I - G H) P (I - G H)' + rho G G'`, which holds for any gain."""
    if not isinstance(covariance, Factors):
        half = covariance - outer(gain, dot(observation, covariance))
        return half + outer(rho * gain - dot(half, observation), gain)
    columns = covariance.columns - outer(gain, dot(observation, covariance.columns))
    return _joined(Factors(columns, covariance.weights), gain[:, None], True, rho[None])


def without_update(covariance: Covariance) -> Covariance:
    """The same covariance, in the shape that `update_covariance` gives."""
    if not isinstance(covariance, Factors):
        return covariance
    return Factors(
        jnp.pad(covariance.columns, ((0, 0), (0, 1))), jnp.pad(covariance.weights, (0, 1))
    )


def compacted(covariance: Covariance | None) -> Covariance | None:
    """The same covariance with square, triangular factors, by weighted Gram-Schmidt on the rows."""
    if not isinstance(covariance, Factors):
        return covariance
    columns, weights = covariance
    floor = 1e4 * jnp.finfo(weights.dtype).tiny

    def project_out(rows: Array, j: int | Array) -> tuple[Array, tuple[Array, Array]]:
        products = dot(rows, weights * rows[j])
        column = ratio(products, products[j], products[j] > floor)
        return rows - outer(column, rows[j]), (column, products[j])

    rows, pivots = over_rows(project_out, columns, len(columns))[1]
    return Factors(rows.T, pivots)


def variances_of(covariance: Covariance) -> Array:
    """Numbers that are never negative unless the covariance is broken."""
    return covariance.weights if isinstance(covariance, Factors) else jnp.diagonal(covariance)


def kept_its_digits(prior: Covariance, posterior: Covariance) -> Bool[Array, ""]:
    """Whether an update left variances that are not negative, and not mere rounding.

    A matrix is updated by subtraction, which only the observed first state is spared. Its variances
    are in units of a round's noise.
    """
    if isinstance(prior, Factors):
        return jnp.all(prior.weights >= 0)
    before, after = (variances_of(covariance)[1:] for covariance in (prior, posterior))
    eps = jnp.finfo(before.dtype).eps
    return jnp.all((before >= -(eps**0.5)) & (eps * before <= _MOST_ROUNDING * (after + 1)))


def _joined(first: Factors, columns: Array, counts: Array | bool, weights: Array) -> Factors:
    return Factors(
        jnp.concatenate([first.columns, columns], axis=1),
        jnp.concatenate([first.weights, jnp.where(counts, weights, 0)]),
    )
