"""Penalties and domains as matrices: conversions, checks, and products that keep exact zeros."""

import math

import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Bool, Float

from jaxminimax.games.algebra import dot
from jaxminimax.games.tracking.forms import Banded, Bounded, Smooth

DENSE_LIMIT = 2048
BANDWIDTH_LIMIT = 64

# How far a matrix may be from symmetric semidefinite, relative to its size. This is float32's
# rounding in either dtype, since a matrix may have been built in that one.
SLACK = 4e-6

# The matrix forms refuse a game whose rounding errors would pass this share of a forecast error.
_MOST_ROUNDING = 1e-3

# How many leading rounds are tested for being free of the penalty.
_LONGEST_WARMUP = 8

Bands = Float[Array, "T bands"]


def _stencil(order: int) -> np.ndarray:
    return np.array([(-1) ** (order - j) * math.comb(order, j) for j in range(order + 1)])


def bands_of(form: Smooth | Bounded | Banded, horizon: int, dtype: np.dtype) -> Bands:
    """The rows of a structured form, with at least two bands and zeros before the first round."""
    t = jnp.arange(horizon, dtype=jnp.int32)[:, None]
    if isinstance(form, Banded):
        rows = jnp.broadcast_to(form.rows, (horizon, form.rows.shape[-1]))
    elif isinstance(form, Bounded):
        table = [np.pad(_stencil(p), (form.order - p, 0)) for p in range(form.order + 1)]
        rows = jnp.asarray(np.array(table, dtype))[jnp.minimum(t[:, 0], form.order)]
    else:
        k, stencil = form.order, _stencil(form.order)
        rows = jnp.zeros((horizon, k + 1), dtype)
        for place in range(k + 1):  # The difference that starts `place` rounds before the row's.
            share = np.pad(stencil[place] * stencil[: place + 1], (k - place, 0)).astype(dtype)
            inside = (t >= place) & (t - place < horizon - k) | (form.ends == "zero")
            rows += jnp.where(inside, share[None], 0)
    rows = jnp.pad(rows, ((0, 0), (max(2 - rows.shape[1], 0), 0)))
    lags = np.arange(rows.shape[1], dtype=np.int32)[None, ::-1]
    return jnp.where(t >= lags, rows, 0)


def lower_triangle(rows: Bands) -> Float[Array, "T T"]:
    """The dense lower triangle that `rows` describe."""
    size, width = rows.shape
    # Rows that are read back one entry shorter each slide one place to the right.
    skewed = jnp.pad(rows, ((0, 0), (0, size))).ravel()[: size * (size + width - 1)]
    return skewed.reshape(size, -1)[:, width - 1 :]


def mirrored(lower: Array) -> Array:
    """The symmetric matrix with this lower triangle."""
    return lower + jnp.tril(lower, -1).T


def is_semidefinite(matrix: Array) -> Bool[Array, ""]:
    """Whether a matrix is finite, symmetric and positive semidefinite, up to rounding."""
    matrix = lax.stop_gradient(matrix)
    size = jnp.max(jnp.sum(jnp.abs(matrix), axis=1))
    matrix /= jnp.where(size > 0, size, 1)
    factor = jnp.linalg.cholesky(matrix + SLACK * jnp.eye(len(matrix), dtype=matrix.dtype))
    return jnp.all(jnp.isfinite(factor)) & jnp.all(jnp.abs(matrix - matrix.T) <= SLACK)


def keeps_digits(size: Array) -> Bool[Array, ""]:
    """Whether numbers of this size and dtype can cancel to about 1, and leave enough digits."""
    return size * jnp.finfo(size.dtype).eps <= _MOST_ROUNDING


def is_well_conditioned(lam: Array, rows: Array) -> Bool[Array, ""]:
    """Whether `I + lam K` keeps enough of its `I`, given K's whole rows."""
    return keeps_digits(lam * jnp.max(jnp.sum(jnp.abs(rows), axis=1)))


def forget(values: Array, where: Array) -> Array:
    """Sets rounding errors to the zeros that they stand for, and leaves their derivatives."""
    return values - lax.stop_gradient(jnp.where(where, values, 0))


def settled_product(a: Array, b: Array) -> Array:
    """`a @ b`, with exact zeros where it cancels to rounding.

    A penalty that ignores polynomials must do so exactly: legal outcomes grow like a power of T,
    and would turn its rounding errors into regret.
    """
    product = dot(a, b)
    rounding = 4 * jnp.finfo(product.dtype).eps * dot(jnp.abs(a), jnp.abs(b))
    return forget(product, jnp.abs(product) <= rounding)


def responses(domain: Array) -> Array:
    """`inv(V)` for a unit lower-triangular V: column `s` is the outcomes that z_s alone brings."""
    identity = jnp.eye(len(domain), dtype=domain.dtype)
    return solve_triangular(domain, identity, lower=True, unit_diagonal=True)


def scored_rounds(
    horizon: int, warmup: int | None, penalty_slope: Array, most: int
) -> tuple[Array, Array]:
    """1 for each round after the warm-up, else 0, and which rounds are past the default one.

    By default the warm-up is the leading rounds, `most` at most, whose outcome the penalty is
    blind to: those with a zero column in `penalty_slope = K inv(V)`.
    """
    blind = jnp.all(penalty_slope[:, : min(most, _LONGEST_WARMUP)] == 0, axis=0)
    rounds, usual = jnp.arange(horizon), jnp.sum(jnp.cumsum(~blind) == 0)
    return (rounds >= (usual if warmup is None else warmup)).astype(
        penalty_slope.dtype
    ), rounds >= usual
