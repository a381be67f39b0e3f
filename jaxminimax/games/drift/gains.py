"""The filter's gains on a whole design, which no label changes, and the best path they give."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxminimax.games.algebra import along, dot, outer, safe_sqrt
from jaxminimax.games.drift.faults import LOST_DRIFT
from jaxminimax.games.drift.kalman import (
    Covariance,
    covariance_after,
    full_gain,
    project,
    refinement,
)
from jaxminimax.games.drift.penalty import Penalty
from jaxminimax.games.status import first_fault
from jaxminimax.scans import Merged, linear_scan, scan


class Gains(NamedTuple):
    """Each round's features, noise and gain G, all in the features' units, with f and `1 - f`."""

    features: Float[Array, "*T d"]
    noise: Float[Array, "*T d"]
    kalman: Float[Array, "*T d"]
    fit: Float[Array, "*T"]
    keep: Float[Array, "*T"]


def gains_of(
    penalty: Penalty, design: Array, weights: Array, elapsed: Array | None
) -> tuple[Gains, Float[Array, " d"], Int[Array, ""]]:
    """The gains, the features' units, and a `Status`. A row of no weight is a gap."""

    def one_round(carry: Any, given: Any) -> tuple[Any, Any]:
        (sizes, covariance), (x, root, elapsed) = carry, given
        sizes, row = penalty.step(sizes, x, elapsed)
        prior = covariance.before(row)
        seen = project(prior, root * row.features)
        gains = Gains(row.features, row.noise, root * full_gain(prior, seen), seen.fit, seen.keep)
        return (sizes, covariance_after(prior, seen)), (gains, Merged(seen.sound, "all"))

    sizes = penalty.first_sizes()
    start, rows = (sizes, Covariance.empty(sizes.rounds)), (design, safe_sqrt(weights), elapsed)
    (sizes, _), (gains, sound) = scan(one_round, start, rows)
    return gains, sizes.unit, first_fault((sound, LOST_DRIFT))


def best_path(gains: Gains, weights: Array, y: Array) -> Float[Array, "T d ..."]:
    """The best coefficients in hindsight, in the features' units.

    The last are the filter's. Each step back is the noise times `pull`, the later residuals summed
    along their features, so no covariance is stored.
    """

    def forwards(row: Gains, w: Array, y: Array) -> tuple[Array, Array]:
        error = y - dot(row.features, w)
        w = w + outer(row.kalman, error)
        return w + refinement(row.kalman, (y - dot(row.features, w)) - row.fit * error), error

    def backwards(given: Any, carry: Any, error: Array) -> tuple[Any, Array]:
        (row, weight), (w, pull) = given, carry
        pull = pull + outer(row.features, weight * row.fit * error - dot(row.kalman, pull))
        return (w - along(row.noise, pull) * pull, pull), w

    y = jnp.where(along(weights, y) > 0, y, 0)
    zeros = jnp.zeros_like(outer(gains.kalman[0], y[0]))
    last, errors = linear_scan(forwards, zeros, gains, y)
    return linear_scan(backwards, (last, zeros), (gains, weights), errors, reverse=True)[1]
