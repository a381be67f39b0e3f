"""The Kalman filter of drifting coefficients, in O(d^2) a round.

Noise of full rank would cost a square root of P O(d^3), and P itself cannot hold a vague start in
float32. So P is a sum, as in de Jong's augmented filter. The drift's part is the covariance had the
start been known. No variance in it exceeds the noise so far, so a plain matrix serves. The start's
part takes no noise, so it stays as factors, under Bierman's update.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float

from jaxminimax.games.algebra import along, dot, outer, safe_sqrt
from jaxminimax.games.drift.penalty import Row
from jaxminimax.games.tracking.covariances import Factors, kalman_gain, update_covariance

# The largest share of an innovation's variance that may be rounding.
_MOST_ROUNDING = 0.1
_BLOCK = 4


class Covariance(NamedTuple):
    """P, as the drift's part plus the start's, whose columns are kept as rows for speed."""

    drift: Float[Array, "d d"]
    rows: Float[Array, "d d"]
    weights: Float[Array, " d"]

    @classmethod
    def empty(cls, zeros: Float[Array, " d"]) -> "Covariance":
        return cls(outer(zeros, zeros), jnp.diag(zeros + 1), zeros)

    def before(self, row: Row) -> "Covariance":
        """With the round's variances added."""
        noise = jnp.where(np.eye(len(row.noise), dtype=bool), row.noise[None], 0)
        return Covariance(self.drift + noise, self.rows, self.weights + row.start)


class Estimate(NamedTuple):
    """The coefficients, as the drift's part plus a combination of the start's columns."""

    drift: Float[Array, "d ..."]
    start: Float[Array, "d ..."]

    def coefficients(self, rows: Float[Array, "d d"]) -> Array:
        return self.drift + dot(rows.T, self.start)


class Projection(NamedTuple):
    """A row as the covariance sees it, in which the label's own variance is 1.

    Attributes:
        features: The row.
        gain: The drift's Kalman gain.
        parts: The row's products with the start's columns.
        variances: The innovation's variance from the drift alone, and then with each column more.
        keep: `1 - f`.
        sound: Whether the drift's variance along the row is more than rounding.
    """

    features: Float[Array, " d"]
    gain: Float[Array, " d"]
    parts: Float[Array, " d"]
    variances: Float[Array, " d+1"]
    keep: Float[Array, ""]
    sound: Bool[Array, ""]

    @property
    def fit(self) -> Float[Array, ""]:
        """`f = 1 / (1 + x'P x)`."""
        return 1 / self.variances[-1]

    def given(self, observed: Array | None) -> "Projection":
        """With no label, the row teaches as little as a row of zeros."""
        if observed is None:
            return self
        features, gain, parts = (jnp.where(observed, part, 0) for part in self[:3])
        variances, keep = jnp.where(observed, self.variances, 1), jnp.where(observed, self.keep, 0)
        return Projection(features, gain, parts, variances, keep, self.sound)


class Filtered(NamedTuple):
    """A round's `m = x'w`, f and `1 - f`, and whether they kept their digits."""

    fitted: Array
    fit: Array
    keep: Array
    sound: Array


def filter_round(
    state: tuple[Covariance, Estimate],
    row: Row,
    y: Array,
    weight: Array | None,
    seen: Array | None = None,
) -> tuple[tuple[Covariance, Estimate], Filtered]:
    """A round of the outputs that share a covariance. It predicts as if a label will be `seen`."""
    prior, estimate = state[0].before(row), state[1]
    root = 1 if weight is None else safe_sqrt(weight)
    projected = project(prior, root * row.features)
    taught = projected.given(seen)
    after = covariance_after(prior, taught), estimate_after(estimate, prior, taught, root * y)
    parts = projected.parts if weight is None else dot(prior.rows, row.features)
    fitted = dot(row.features, estimate.drift) + dot(parts, estimate.start)
    return after, Filtered(fitted, projected.fit, projected.keep, projected.sound)


def project(prior: Covariance, x: Float[Array, " d"]) -> Projection:
    gain, precision, keep = kalman_gain(prior.drift, x, jnp.ones_like(x[0]))
    parts = dot(prior.rows, x)
    spreads = jnp.cumsum(jnp.concatenate([(keep / precision)[None], prior.weights * parts**2]))
    rounding = jnp.finfo(x.dtype).eps * dot(jnp.diagonal(prior.drift), x * x)
    sound = (rounding * precision <= _MOST_ROUNDING) & (keep >= -_MOST_ROUNDING)
    keep = spreads[-1] / (1 + spreads[-1])
    return Projection(x, gain, parts, 1 + spreads, keep, sound & jnp.isfinite(keep))


def full_gain(prior: Covariance, row: Projection) -> Float[Array, " d"]:
    """`G = f P x`."""
    start = dot(prior.weights * row.parts, prior.rows)
    return row.fit * (row.variances[0] * row.gain + start)


def covariance_after(prior: Covariance, row: Projection) -> Covariance:
    """The start's weights shrink by factors, so no rounding can make one zero or negative."""
    before, after = row.variances[:-1], row.variances[1:]
    pulls = _earlier_sums(prior.rows * (prior.weights * row.parts)[:, None])
    rows = prior.rows - (pulls + (before[0] * row.gain)[None]) * (row.parts / before)[:, None]
    rows = rows + refinement(row.parts / before - dot(rows, row.features), full_gain(prior, row))
    drift = update_covariance(prior.drift, row.features, jnp.ones_like(row.keep), row.gain)
    assert not isinstance(drift, Factors)
    return Covariance(drift, rows, prior.weights * (before / after))


def estimate_after(estimate: Estimate, prior: Covariance, row: Projection, y: Array) -> Estimate:
    """Each column's share is blended with what the label leaves for it, so a wild one drops out."""
    error, shares = y - dot(row.features, estimate.drift), estimate.start
    explained = along(row.parts, shares) * shares
    left = jnp.cumsum(jnp.concatenate([error[None], -explained[:-1]]), axis=0)
    before, after = row.variances[:-1], row.variances[1:]
    kept, taken = (along(a / after, shares) for a in (before, prior.weights * row.parts))
    drift = estimate.drift + outer(row.gain, error)
    drift = drift + refinement(row.gain, (y - dot(row.features, drift)) - error / before[0])
    return Estimate(drift, kept * shares + taken * left)


def refinement(a: Array, b: Array) -> Array:
    """The gain times what an update misses of its known product with the row, which is rounding.

    When a feature jumps far above its earlier values, the update cancels all but the last digits of
    that coefficient's entries. This puts them back.
    """
    return lax.stop_gradient(outer(a, b))


def _earlier_sums(rows: Float[Array, "n d"]) -> Float[Array, "n d"]:
    """The sum of the rows before each. In blocks, a kernel does it in vectors, unlike `cumsum`."""
    count, earlier = len(rows), np.tri(min(len(rows), _BLOCK), k=-1, dtype=rows.dtype)
    if count <= _BLOCK:
        return jnp.matmul(earlier, rows, precision=lax.Precision.HIGHEST)
    padded = jnp.concatenate([rows, jnp.zeros_like(rows[: -count % _BLOCK])])
    blocks = padded.reshape(-1, _BLOCK, rows.shape[1])
    within = jnp.einsum("ij,bjk->bik", earlier, blocks, precision=lax.Precision.HIGHEST)
    return (within + _earlier_sums(blocks.sum(1))[:, None]).reshape(-1, rows.shape[1])[:count]
