"""Prediction intervals by online conformal calibration, for each horizon separately.

A half-width is the horizon's recent absolute error times a factor. The factor tracks a quantile:
its logarithm rises by `rate * p` after a miss and falls by `rate * (1 - p)` after a hit, so it can
stay bounded only if a share `p` of the intervals hold their outcome, whatever the data.
"""

from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

MEMORY = 50.0  # Rounds over which errors fade.
RATE = 0.15
DOUBT = 0.5  # A horizon starts with this many imagined errors for each step past the first.
GROWTH = 0.65  # They grow as this power of the steps: between a random walk and a wrong slope.
SPARSITY = 2.0  # How much wider an interval is for resting on few errors.


def half_widths(y: NDArray, forecasts: NDArray, levels: list[float], guess: NDArray) -> NDArray:
    """Calibrates on past forecasts, and gives `(levels, series, steps)` for the next ones.

    Args:
        y: The outcomes, `(rounds, series)`, with NaN for gaps and past a series' end.
        forecasts: `(rounds, series, steps)`. Entry `[t, :, k]` was made before round `t`, for
            round `t + k`.
        levels: Percentages, in rising order.
        guess: The size of each series' one-step error, until one has been seen.
    """
    rounds, _, steps = forecasts.shape
    shares = np.array(levels)[:, None, None] / 100
    normal = np.vectorize(NormalDist().inv_cdf)((1 + shares) / 2)
    ahead = np.arange(1.0, steps + 1)
    total: NDArray = np.zeros(forecasts.shape[1:])
    weight, count = np.zeros_like(total), np.zeros_like(total)
    log_factor = np.zeros((len(levels), *total.shape))

    def widths() -> NDArray:
        first = np.divide(total[:, 0], weight[:, 0], out=guess.copy(), where=weight[:, 0] > 0)
        doubt = DOUBT * (ahead - 1) + (weight == 0)
        size = (total + doubt * ahead**GROWTH * first[:, None]) / (weight + doubt)
        # Errors k steps ahead overlap, so about one in k is new evidence.
        few = 1 + SPARSITY * (1 + normal**2) / 4 / (1 + count / ahead)[None]
        return size[None] * np.sqrt(np.pi / 2) * normal * few * np.exp(log_factor)

    # Column k holds the intervals that were made k + 1 rounds before, by their round modulo steps.
    issued = np.zeros((steps, *log_factor.shape))
    lags = np.arange(steps)
    for t in range(rounds):
        issued[t % steps] = widths()
        made = np.where(lags[:, None] <= t, forecasts[np.maximum(t - lags, 0), :, lags], np.nan)
        errors = np.abs(y[t][None, :] - made).T
        known = ~np.isnan(errors)
        missed = errors[None] > np.moveaxis(issued[(t - lags) % steps, :, :, lags], 0, -1)
        log_factor += known * (missed - (1 - shares)) * RATE / np.sqrt(ahead)
        kept = 1 - known / MEMORY
        total, weight = kept * total + np.where(known, errors, 0), kept * weight + known
        count += known
    # A higher level never has a narrower interval.
    return np.maximum.accumulate(widths(), axis=0)
