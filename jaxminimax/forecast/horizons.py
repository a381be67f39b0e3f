"""Weights for each step ahead, from the members' errors at such steps from past origins.

Forecasts are `(members, series, origins, steps)`, with NaN where a member has none.
"""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

POWER = 5.0  # A weight is the prior times the error to minus this power.
ORDERS = 1.5, 2.0  # The error is a power mean of this order; the second is for mostly zeros.
MEMORY = 1.0  # The share of the rounds over which errors fade.
SHOCK = 3.0  # An outcome counts for less if all members miss it by more than so many usual errors.
FEWEST_STEPS = 8  # The first steps are judged together.
SPARSE_ROUNDS = 12  # With mostly zeros, the power rises by one for so many rounds.
TAIL = 0.1  # The share of weight at each end whose forecasts are pulled in.


def weights(
    errors: NDArray, priors: NDArray, ages: NDArray, sparse: NDArray, rounds: NDArray
) -> NDArray:
    """`(members, series, steps)`. A step is judged by itself and, less, by the steps before it.

    Args:
        errors: From origins that go back from the latest. The first member always has them.
        priors: `(members, series)`.
        ages: `(series, origins)`: the rounds since each.
        sparse: Whether a series is mostly zeros, and so is judged by squared errors.
        rounds: The series' lengths.
    """
    steps, known = errors.shape[3], ~np.isnan(errors)
    sizes = np.abs(errors)
    least = np.nan_to_num(np.fmin.reduce(sizes, axis=0))
    sizes[~known] = 0
    usual = sizes[0].sum(axis=1, keepdims=True) / known[0].sum(axis=1, keepdims=True).clip(1)
    shocks = np.where(sparse[:, None, None], 1, (least / (SHOCK * usual + 1e-300)).clip(1))
    orders = np.array(ORDERS)[sparse.astype(int)]
    sizes **= orders[None, :, None, None]
    ages = (ages[..., None] - np.arange(steps)[None, None]).clip(0) / rounds[:, None, None]
    fading = np.exp(-ages / MEMORY) * np.arange(1, steps + 1)[None, None] / shocks**2
    judged = np.arange(steps).clip(min(FEWEST_STEPS, steps) - 1)

    def total(terms: NDArray, factors: NDArray) -> NDArray:
        return np.einsum("msok,sok->msk", terms, factors).cumsum(axis=2)[..., judged]

    known = known.astype(np.float64)
    own, evidence = total(sizes, fading), total(known, fading)
    shares = (evidence + 1e-9) / (evidence[:1] + 1e-9) * (evidence >= 1e-9 * evidence[:1])

    def merits_beside(rival: NDArray) -> NDArray:
        """Each member is compared with a rival on the outcomes that it has forecast."""
        theirs, tiny = total(known, fading * rival), 1e-12 * own[:1] + 1e-290  # Zeros tie.
        return np.where(shares > 0, np.log(theirs + tiny) - np.log(own + tiny), -np.inf)

    merits = merits_beside(sizes[0])
    if (shares < 1).any():
        best = np.where(shares >= 0.5, merits, -np.inf).argmax(axis=0)[None, :, None]
        there, rival = (np.take_along_axis(a, best, axis=0)[0] for a in (known, sizes))
        merits = merits_beside(np.where(there > 0, rival, sizes[0]))
    merits *= ((POWER + sparse * rounds / SPARSE_ROUNDS) / orders)[None, :, None]
    merits -= merits.max(axis=0, keepdims=True)
    return priors[..., None] * np.sqrt(shares) * np.exp(merits.clip(-600))


def mean(forecasts: NDArray, weights: NDArray) -> NDArray:
    """The weighted mean over the members that have a forecast, `(series, origins, steps)`."""
    departures = forecasts - forecasts[:1]
    known = ~np.isnan(departures)
    departures[~known] = 0
    total, weight = (np.einsum("msok,msk->sok", a, weights) for a in (departures, known * 1.0))
    return forecasts[0] + total / np.where(weight > 0, weight, 1)


def guarded_mean(forecasts: NDArray, weights: NDArray) -> NDArray:
    """`mean` for one origin, `(series, steps)`, that no few members can carry away."""
    weights = np.where(np.isnan(forecasts), 0, weights)
    low, high = quantiles(forecasts, weights, (TAIL, 1 - TAIL))[:, None]
    return mean(forecasts.clip(low, high)[:, :, None], weights)[:, 0]


def quantiles(values: NDArray, weights: NDArray, shares: Iterable[float]) -> NDArray:
    """Weighted quantiles along the first axis, with a row for each share."""
    order = np.argsort(values, axis=0)
    below = np.take_along_axis(weights, order, 0).cumsum(axis=0)
    places = np.stack([(below >= share * below[-1:]).argmax(axis=0) for share in shares])
    return np.take_along_axis(values, np.take_along_axis(order, places, 0), 0)
