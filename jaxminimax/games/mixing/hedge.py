"""Exponential weights at AdaHedge's temperature, applied to the square loss of their mean.

With `soft(L) = -h log sum_k prior_k exp(-L_k / h)`, a round's gap is our loss less the rise of
`soft`, and `h` is the sum of the positive gaps so far over `log n`. Raising `h` only raises `soft`,
and `soft(L) <= L_k + h log(1 / prior_k)`. So on any data, against every expert k,

    regret <= sum of the gaps + h log(1 / prior_k).
"""

import math
from typing import Any, NamedTuple, Self

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxminimax.games.algebra import along
from jaxminimax.games.arrays import Numbers, as_float
from jaxminimax.games.records import Ledger
from jaxminimax.games.status import Status, first_fault
from jaxminimax.scans import Total

BAD_PRIOR = Status.define("BAD_PRIOR", 80, "each weight in prior must be positive and finite")

Weights = Float[Array, " n"]

_NEGLIGIBLE = 700  # An expert that is this many temperatures behind has no weight.


class Hedge(NamedTuple):
    """What the weights depend on.

    Attributes:
        behind: Each expert's loss less the least, which keeps its digits as the losses grow.
        gaps: The sum of the positive gaps.
        warming: How much `soft` has risen by changes of temperature alone.
    """

    behind: Weights
    gaps: Total
    warming: Total

    @classmethod
    def start(cls, prior: Weights) -> Self:
        nothing = Total.of(jnp.zeros_like(prior, shape=()))
        return cls(jnp.zeros_like(prior), nothing, nothing)

    @property
    def temperature(self) -> Float[Array, ""]:
        return self.gaps.value / math.log(max(len(self.behind), 2))

    def weights(self, prior: Weights, present: Bool[Array, " n"] | None = None) -> Weights:
        return exponential_weights(prior, self.behind, self.temperature, present)

    def after(self, prior: Weights, loss: Array, losses: Weights) -> tuple["Hedge", Array, Array]:
        """The state after a round's losses, the round's gap, and the rise of the least loss."""
        h, totals = self.temperature, self.behind + losses
        rise = jnp.min(totals)
        behind = totals - rise
        soft = _soft(prior, behind, h)
        gap = (loss - rise) - (soft - _soft(prior, self.behind, h))
        after = Hedge(behind, self.gaps.plus(jnp.maximum(gap, 0)), self.warming)
        warming = self.warming.plus(_soft(prior, behind, after.temperature) - soft)
        return after._replace(warming=warming), gap, rise

    def corrections(self, prior: Weights) -> Weights:
        """The regret against each expert, less the sum of the gaps."""
        return _soft(prior, self.behind, self.temperature) - self.warming.value - self.behind

    def allowances(self, prior: Weights) -> Weights:
        """The most that each of those can be."""
        return -self.temperature * jnp.log(prior)


def exponential_weights(
    prior: Weights, behind: Weights, h: Array, present: Bool[Array, " n"] | None = None
) -> Weights:
    """They sum to 1 over those `present`. With nobody there they are all zero."""
    if present is not None:
        least = jnp.min(jnp.where(present, behind, jnp.max(behind)))
        behind, prior = jnp.where(present, behind - least, 0), jnp.where(present, prior, 0)
    shares = prior * _decay(behind, h)
    total = jnp.sum(shares)
    return shares / jnp.where(total > 0, total, 1)


def weighted_mean(weights: Weights, predictions: Float[Array, "n ..."]) -> Array:
    """Measured from the heaviest expert's, so that a level costs no digits."""
    heaviest = along(jnp.arange(len(weights)) == jnp.argmax(weights), predictions)
    base = lax.stop_gradient(jnp.sum(jnp.where(heaviest, predictions, 0), axis=0, keepdims=True))
    return base[0] + jnp.sum(along(weights, predictions) * (predictions - base), axis=0)


def bound_on_gaps(ledger: Ledger, allowance: Array, correction: Array) -> Float[Array, ""]:
    """`Rules.guarantee`, for a bound of the gaps plus `allowance`.

    That bound is often met exactly, so it leaves room for the rounding of the losses.
    """
    size = ledger.loss.value + ledger.comparator_loss.value + jnp.abs(allowance)
    rounding = 4 * jnp.finfo(size.dtype).eps * size
    return ledger.identity.value + (allowance - correction) + rounding


def as_prior(prior: Numbers | None, count: int) -> Weights:
    """`count` weights, by default equal."""
    weights = as_float([1.0] * count if prior is None else prior)
    if weights.shape != (count,):
        raise ValueError(f"prior must have shape ({count},), a weight each; got {weights.shape}")
    return weights


def check_prior(prior: Weights) -> Int[Array, ""]:
    return first_fault(((prior > 0) & (prior / jnp.sum(prior) > 0), BAD_PRIOR))


def _soft(prior: Weights, behind: Weights, h: Array) -> Float[Array, ""]:
    return -h * jnp.log(jnp.sum(prior * _decay(behind, h)))


def _decay(behind: Weights, h: Array) -> Any:
    """`exp(-behind / h)`, and its limit at zero. Its slopes are finite in any unit."""
    warm = h > jnp.finfo(h.dtype).tiny * _NEGLIGIBLE
    near = warm & (behind < _NEGLIGIBLE * h)
    h = jnp.where(warm, h, 1)
    unit = lax.stop_gradient(h)
    ratio = jnp.where(near, behind, 0) / unit / (h / unit)
    return jnp.where(near | (behind == 0), jnp.exp(-ratio), 0)
