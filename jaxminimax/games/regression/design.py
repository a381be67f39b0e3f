"""Linear algebra on a design matrix: whitening, least squares, and the backward sweep."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

from jaxminimax.games.algebra import along, dot, from_blocks, in_blocks
from jaxminimax.games.matrices import identity_like, inverse, inverse_root
from jaxminimax.games.recursions import p_step
from jaxminimax.scans import Total, scan

# P is rebuilt after this many rank-one updates, which bounds the growth of their rounding errors.
# Tall matrices are factorised as many rows at a time, which keeps sums short and in cache.
_BLOCK = 256


class Whitened(NamedTuple):
    """A design in coordinates where the comparator's curvature is close to the identity.

    No prediction depends on the basis, so it is held constant under differentiation.

    Attributes:
        rows: `design @ basis`.
        basis: Its last columns are zero if the design is rank deficient.
        prior: The ridge penalty in these coordinates, plus 1 on the diagonal for each zero column.
        dropped: The directions that count as absent, in units of the strongest, or zeros.
    """

    rows: Float[Array, "T d"]
    basis: Float[Array, "d d"]
    prior: Float[Array, "d d"]
    dropped: Any = None

    def drops_nothing(self, design: Array, weights: Float[Array, " T"]) -> Bool[Array, ""]:
        """Whether the dropped directions hold no more than the rounding of the design's entries."""
        rows, dropped, design, weights = lax.stop_gradient(
            (self.rows, self.dropped, design, weights)
        )

        def largest() -> Array:
            # The singular vectors' own errors lie along the directions that were kept.
            shown = dot(design, dropped)
            shown -= dot(rows, dot(rows.T, weights[:, None] * shown))
            return jnp.max(dot(weights, shown**2))

        size = lax.cond(jnp.any(dropped != 0), largest, lambda: jnp.zeros_like(weights[0]))
        return size <= (1.5 * jnp.finfo(size.dtype).eps) ** 2

    def covariance(self, weights: Float[Array, " T"]) -> Float[Array, "d d"]:
        """`inv(X' diag(weights) X + ridge I)`, in these coordinates."""
        return inverse(gram(self.rows, weights) + self.prior)

    def fit(self, weights: Float[Array, " T"], labels: Array) -> Array:
        """The coefficients of weighted ridge regression, in these coordinates."""
        covariance = self.covariance(weights)

        def improved(theta: Array) -> Array:
            errors = along(weights, labels) * (labels - dot(self.rows, theta))
            return theta + dot(covariance, dot(self.rows.T, errors) - dot(self.prior, theta))

        # The second pass removes the rounding of the first one's long sums.
        return improved(dot(covariance, dot(self.rows.T, along(weights, labels) * labels)))


def whiten(design: Float[Array, "T d"], weights: Float[Array, " T"], ridge: Array) -> Whitened:
    """Whitens by the singular vectors of the design, with each column in its own units."""
    rows, penalty = lax.stop_gradient((design * jnp.sqrt(weights)[:, None], jnp.sqrt(ridge)))
    dim = design.shape[1]
    height = max(_BLOCK, 8 * dim)
    while len(rows) > height:
        rows = jnp.linalg.qr(in_blocks(rows, height), mode="r").reshape(-1, dim)
    rows = jnp.concatenate([rows, penalty * identity_like(rows.T)])
    units = dot(jnp.ones_like(rows[:, 0]), jnp.abs(rows))[None]
    units = jnp.where(units > 0, units, 1)
    _, singular, directions = jnp.linalg.svd(rows / units, full_matrices=False)
    absent = singular <= rank_tolerance(singular) * singular[0]
    basis = (directions / units * jnp.where(absent, 0, 1 / singular)[:, None]).T
    prior = dot(ridge * basis.T, basis) + jnp.diag(absent.astype(basis.dtype))
    dropped = directions / units / jnp.where(singular[0] > 0, singular[0], 1)
    return Whitened(dot(design, basis), basis, prior, jnp.where(absent[None], dropped.T, 0))


def rank_tolerance(singular: Any) -> float:
    """The share of the largest singular value that a direction must exceed to count as present.

    Rounding lifted an absent one to at most 3 eps with 60 features, and 48 eps with 700.
    """
    return (12 + len(singular) / 4) * float(jnp.finfo(singular.dtype).eps)


def explained(design: Array, weights: Array, ridge: Array, moment: Array) -> Float[Array, ""]:
    """`s' pinv(X' diag(weights) X + ridge I) s` for `s = moment`, which lies in the row span."""
    whitened = whiten(design, weights, ridge)
    moment = dot(whitened.basis.T, moment)
    return jnp.sum(moment * dot(whitened.covariance(weights), moment))


def gains(whitened: Whitened, weights: Float[Array, " T"]) -> tuple[Array, Array]:
    """`g_t = P_t x_t` and `x_t' g_t` for each round, by a backward sweep of `p_step`.

    An error in P near the horizon grows about T-fold by the first round. So each block of rows
    starts from a fresh P, the inverse of the Gram matrix of the rows so far plus that of the
    later rows under `future_weights`. Those sums have no negative term. The block is swept in
    coordinates where that P is the identity, since under a trend it is far from round.
    """
    horizon, size = len(whitened.rows), _block_size(whitened.rows)
    blocks = in_blocks(whitened.rows, size), in_blocks(weights, size)

    def accumulate(past: Total, block: tuple[Array, Array]) -> tuple[Total, Array]:
        past = past.plus(gram(*block))
        return past, past.value

    def one_round(P: Array, row: tuple[Array, Array]) -> tuple[Array, tuple[Array, Array]]:
        P, g = p_step(P, *row)
        return P, (g, jnp.sum(row[0] * g))

    @jax.checkpoint  # Otherwise reverse mode would keep every P_t, which is T d^2 numbers.
    def one_block(future: Array, block: tuple[Array, Array, Array]) -> tuple[Array, Any]:
        past, x, weight = block
        root = inverse_root(past + future, symmetrize=False)
        rows = dot(x, root.T), weight
        _, (g, leverage) = scan(one_round, identity_like(root), rows, reverse=True)
        return future + gram(x, future_weights(weight, leverage)), (dot(g, root), leverage)

    _, pasts = scan(accumulate, Total.of(whitened.prior), blocks)
    _, (g, leverage) = scan(one_block, jnp.zeros_like(pasts[0]), (pasts, *blocks), reverse=True)
    return from_blocks(g, horizon), from_blocks(leverage, horizon)


def future_weights(weights: Array, leverage: Array) -> Array:
    """How much each row counts in `inv(P_t)` before it is played. `leverage` is `x_t' P_t x_t`."""
    return weights * (weights * leverage) / (1 + weights * leverage)


def gram(rows: Float[Array, "n d"], weights: Float[Array, " n"]) -> Float[Array, "d d"]:
    """`X' diag(weights) X`. A long sum goes block by block, or its roundings would pile up."""
    size = _block_size(rows)
    if size < len(rows):
        return jnp.sum(jax.vmap(gram)(in_blocks(rows, size), in_blocks(weights, size)), axis=0)
    return dot(rows.T, rows * weights[:, None])


def _block_size(rows: Array) -> int:
    """With at least d rows a block, a d x d matrix for each block takes O(T d) memory."""
    return min(len(rows), max(_BLOCK, rows.shape[1]))
