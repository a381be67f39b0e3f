"""Regression with drifting coefficients, a block of rounds at once.

Before round t the coefficients are multiplied by exp(-decay_t), and gain noise of variance
noise_t. The results are those of the Kalman filter, from matrix products.

Within a block, let g[t, s] be the product of the factors of rounds s + 1 to t, and V_s the
coefficients' covariance at round s given the earlier blocks alone. The labels' covariance is then
S = I + K, where K[t, s] = g[t, s] x_t'V_s x_s for s <= t. With S = L L', inv(L) turns residuals
into independent innovations, each from its own row and those before it.
"""

from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

from jaxminimax.games.algebra import along, dot, from_blocks, in_blocks, outer, safe_sqrt
from jaxminimax.scans import scan

# Up to this many rows a block is factorised in plain arithmetic, which a CPU kernel can hold.
_SMALL = 8
# The share of its value that rounding may cost a variance, before a block gives NaN.
_MOST_LOST = 0.01


class Posterior(NamedTuple):
    """The coefficients w, and the covariance P that the outputs share."""

    coefficients: Float[Array, "d k"]
    covariance: Float[Array, "d d"]


class Rows(NamedTuple):
    """The rounds. All but the labels, features and queries must be finite and not negative.

    Attributes:
        features: x.
        labels: y.
        queries: Features to answer for, each after its own row's label.
        weights: Of each squared error. A row of weight 0 is not learned from, may have NaN
            labels, and has slope 0 in its weight.
        noise: 1 / lam, for each feature or in one column for all. On a reset it is the starting
            variance, 1 / ridge.
        decay: 0 for a random walk.
        resets: True where all that came before the row is forgotten.
    """

    features: Float[Array, "*T d"]
    labels: Float[Array, "*T k"]
    queries: Float[Array, "*T d"]
    weights: Float[Array, "*T"]
    noise: Float[Array, "*T #d"]
    decay: Float[Array, "*T"]
    resets: Bool[Array, "*T"]


class Filtered(NamedTuple):
    """For each row: x'w and x'P x before its label, and the query's answer."""

    means: Float[Array, "*T k"]
    spreads: Float[Array, "*T"]
    answers: Float[Array, "*T k"]


def filter_blocks(start: Posterior, rows: Rows, size: int = 32) -> tuple[Posterior, Filtered]:
    """Filters any number of rows, `size` at a time, in O(d (d + k + size) + size^2) a row.

    P must be tame: a block in which weight x'V x exceeds 0.01 / eps, which is 84,000 in float32,
    gives NaN from its first row on. So a diffuse start needs another form.

    A label or feature that is NaN, or whose square overflows, makes NaN of the results that
    depend on it, up to the next reset. It changes no other.
    """
    length = len(rows.labels)
    size = max(1, min(size, length))
    blocks = jax.tree.map(lambda a: in_blocks(a, size), rows)  # A row of zeros changes nothing.
    spoilt = ~(jnp.isfinite(start.coefficients).all() & jnp.isfinite(start.covariance).all())
    start = jax.tree.map(lambda a: jnp.where(spoilt, 0, a), start)
    (end, spoilt), blocks = scan(_guarded_block, (start, spoilt), blocks)
    filtered = jax.tree.map(lambda a: from_blocks(a, length), blocks)
    return jax.tree.map(lambda a: _spoil(a, spoilt), end), filtered


def _guarded_block(
    carry: tuple[Posterior, Array], rows: Rows
) -> tuple[tuple[Posterior, Array], Filtered]:
    """Zero times NaN is NaN, so bad values stay out of the products, and a flag stands for them."""
    start, spoilt = carry
    (features, bad_x), (labels, bad_y), (queries, bad_query) = map(_usable, rows[:3])
    end, filtered = _block(start, Rows(features, labels, queries, *rows[3:]))
    linked, unbroken = _episodes(rows.resets)
    faults = linked & ((bad_x | bad_y) & (rows.weights != 0))[None]
    before = (spoilt & unbroken) | jnp.tril(faults, -1).any(1)
    after = before | faults.any(1)
    bad = Filtered(before | bad_x, before | bad_x, after | bad_query)
    return (end, after[-1]), jax.tree.map(_spoil, filtered, bad)


def _block(start: Posterior, rows: Rows) -> tuple[Posterior, Filtered]:
    (w, p), size = start, len(rows.labels)
    identity = jnp.eye(size, dtype=w.dtype)
    kept, carried = _survival(rows.decay, rows.resets)
    added = _times(kept**2, rows.noise)
    root = safe_sqrt(rows.weights)[:, None]
    x = root * rows.features
    reach = carried**2 * _times(rows.features, p) + rows.features * added
    z = root * reach

    lower = kept * _times(x, z, "ab'")
    tame = jnp.max(jnp.diagonal(lower)) * jnp.finfo(w.dtype).eps <= _MOST_LOST
    whiten = _inverse_factor(identity + _spoil(lower, ~tame))
    innovations = _times(whiten, root * rows.labels - carried * _times(x, w))

    def answer(queries: Array, lag: int) -> tuple[Array, Array]:
        gains = jnp.tril(_times(kept * _times(queries, z, "ab'"), whiten.T), -lag)
        return carried * _times(queries, w) + _times(gains, innovations), jnp.sum(gains**2, 1)

    b = _times(whiten, kept[-1][:, None] * z)
    w_end = carried[-1, 0] * w + _times(b, innovations, "a'b")
    p_end = (
        carried[-1, 0] ** 2 * p + jnp.eye(len(p), dtype=w.dtype) * added[-1:] - _times(b, b, "a'b")
    )
    means, learned = answer(rows.features, 1)
    spreads = jnp.sum(rows.features * reach, 1) - learned
    filtered = Filtered(means, spreads, answer(rows.queries, 0)[0])
    return Posterior(w_end, p_end), filtered


def _episodes(resets: Array) -> tuple[Array, Array]:
    """Whether row t is reached with no reset: from row s <= t, and from the block's start."""
    count = jnp.cumsum(resets, dtype=jnp.int32)
    return jnp.tril(count[:, None] == count[None]), count == 0


def _survival(decay: Array, resets: Array) -> tuple[Array, Array]:
    """The share of the coefficients left at row t: of those at row s, and of those that entered."""
    total, (linked, unbroken) = jnp.cumsum(decay)[:, None], _episodes(resets)
    kept = jnp.where(linked, jnp.exp(jnp.where(linked, total.T - total, 0)), 0)
    return kept, jnp.where(unbroken[:, None], jnp.exp(-total), 0)


@jax.custom_jvp
def _inverse_factor(lower: Array) -> Array:
    """inv(L), where L L' is the symmetric matrix with this lower triangle."""
    size = len(lower)
    identity = jnp.eye(size, dtype=lower.dtype)
    if size > _SMALL:
        factor = lax.linalg.cholesky(lower, symmetrize_input=False)
        return lax.linalg.triangular_solve(factor, identity, left_side=True, lower=True)
    rest, rows = identity, []
    for t in range(size):
        scale = lax.rsqrt(lower[t, t])
        column = lower[:, t] * scale
        rows.append(rest[t] * scale)
        lower, rest = lower - outer(column, column), rest - outer(column, rows[t])
    return jnp.stack(rows)


@_inverse_factor.defjvp
def _inverse_factor_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    # With M = inv(L), M S M' = I. So dM L, which is lower triangular, and its transpose sum to
    # -M dS M'. Products are several times faster than the solves that autodiff would use.
    inverse = _inverse_factor(*primals)
    size = len(inverse)
    half = jnp.tri(size, dtype=inverse.dtype) - jnp.eye(size, dtype=inverse.dtype) / 2
    change = _times(_times(inverse, half * tangents[0]), inverse.T)
    return inverse, -_times(half * (change + change.T), inverse)


def _times(a: Array, b: Array, form: Literal["ab", "a'b", "ab'"] = "ab") -> Array:
    """A matrix product. A thin one is a sum with no transpose, which a kernel runs faster."""
    if min(*a.shape, *b.shape) > _SMALL:
        return dot(a.T if form == "a'b" else a, b.T if form == "ab'" else b)
    if form == "a'b":
        return jnp.sum(a[:, :, None] * b[:, None], 0)
    if form == "ab'":
        return jnp.sum(a[:, None] * b[None], 2)
    return jnp.sum(a[:, :, None] * b[None], 1)


def _usable(rows: Array) -> tuple[Array, Array]:
    """The rows with zeros for those whose squares are not finite, and which those are."""
    bad = ~jnp.isfinite(jnp.sum(lax.stop_gradient(rows) ** 2, 1))
    return jnp.where(bad[:, None], 0, rows), bad


def _spoil(values: Array, bad: Array) -> Array:
    return jnp.where(along(bad, values), jnp.nan, values)
