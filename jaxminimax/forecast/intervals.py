"""Intervals many steps ahead, from the forecast's own errors at past origins.

Errors are measured in the one-step spread at their origin. Their size at step k comes from a family
of laws, `(1 + a j / (1 + j / p))^b` with `j = k - 1`, weighed by how well each fits. Few errors at
far steps are independent, so only what is firmly measured is added to the law. The errors over that
size then give each tail its own quantile.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from jaxminimax.forecast.horizons import quantiles
from jaxminimax.forecast.spread import few_errors, normal_limits

# Each law's a, b and p. The first two are white noise and a random walk.
_RATES, _POWERS = (0.03, 0.1, 0.3, 1.0, 3.0), (0.25, 0.5, 0.75, 1.0)
LAWS = np.array(
    [(0.0, 0.5, np.inf), (1.0, 0.5, np.inf)]
    + [(a, b, np.inf) for a in _RATES for b in _POWERS if a * b < 2]
    + [(a, b, p) for a in (1.0, 3.0) for b in (0.5, 1.0) for p in (4, 16)]
)
LONG = 500  # So many rounds can show a plateau, and have far steps whose tails are heavier.
FAR_TAILS = 0.15  # They are stretched so much more.
NOISE = 0.7  # The variance of the logarithm of a size that one error measures.
MISFIT = 0.15  # How far that logarithm may truly lie from the law's.
# A short series' trend is in doubt. So a law's prior is its size at a step, to a power that fades
# past so many rounds.
TILT_STEP, TILT_POWER, TILT_ROUNDS = 6, 2.0, 27
# The members' first forecasts are poor. So only this share of the rounds counts, or more of many.
RECENT, MANY_ROUNDS = 0.35, 1_000
DOUBT = 100.0  # So many imagined errors join those that give the quantiles.
TAILS, SHOULDER = 0.1, 1.8  # They are normal, but stretched so much beyond so many spreads.
OVERLAP, FEWEST = 8, 3.0  # One error in k is new evidence for step k, but at least one in OVERLAP.
MOST_SPREADS = 5.0  # The most that an error counts for, for each step ahead.
_ROOT = 0.9204  # The mean root of a normal error's size, where the mean size is 1.


class _Growth(NamedTuple):
    """The laws' weights, and for each band of steps what is added to them and on what evidence."""

    weights: NDArray
    added: NDArray
    evidence: NDArray

    def at(self, steps: NDArray) -> NDArray:
        """The size of errors at `(series, steps)`."""
        last = (self.evidence > 0).sum(axis=1, keepdims=True).clip(1) - 1
        place = np.minimum(np.log2(steps), last)
        low, high = (
            np.take_along_axis(self.added, f(place).astype(int), 1) for f in (np.floor, np.ceil)
        )
        law = np.einsum("ls,lsk->sk", self.weights, _laws(steps))
        return np.exp(law + low + place % 1 * (high - low))


def limits(
    errors: NDArray,
    ages: NDArray,
    favoured: NDArray,
    steps: NDArray,
    count: NDArray,
    levels: list[float],
) -> NDArray:
    """`(series, steps, 2, levels)`: how many spreads the limits lie below and above the forecast.

    Args:
        errors: `(series, origins, steps)`, in spreads, with NaN where there is none.
        ages: `(series, origins)`: the rounds since each.
        favoured: `(2, series)`: log weight to add to the first two laws.
        steps: `(series, steps)`: how far from the last value each forecast is.
        count: How many one-step errors each spread rests on.
        levels: Percentages, in rising order.
    """
    series, scored = len(errors), np.arange(1, errors.shape[2] + 1)
    recent = ages <= (count * np.clip(count / MANY_ROUNDS, RECENT, 1))[:, None]
    most = MOST_SPREADS * scored[None, None]
    errors = np.where(recent[..., None], errors.clip(-most, most), np.nan)
    # The more a series looks like one of the first two laws, the less is added to it.
    unusual = np.exp(-favoured.max(axis=0))[:, None, None]
    tilt = TILT_POWER * np.exp(-favoured[0]) / np.maximum(count / TILT_ROUNDS, 1)
    priors = _laws(np.full((1, 1), TILT_STEP))[..., 0] * tilt[None]
    priors[:2] += favoured
    priors[np.isfinite(LAWS[:, 2])] -= np.where(count < LONG, np.inf, 0)[None]
    bands = np.ceil(np.log2(scored)).astype(int)  # Steps 1, 2, 3 to 4, 5 to 8 and so on.
    growth, cells = _growth(errors, ages, priors, np.flatnonzero(np.diff(bands, prepend=-1)))
    growth = growth._replace(added=growth.added * unusual[:, 0] ** 0.25)

    # Each band has as much say in the quantiles as its errors are independent.
    says = (growth.evidence / cells.clip(1))[:, None, bands] * ~np.isnan(errors)
    shapes = errors / growth.at(np.broadcast_to(scored, (series, len(scored))))[:, None]
    tails, normal = (1 - np.array(levels) / 100) / 2, normal_limits(levels)[None, None]
    shapes, says = shapes.reshape(series, -1).T, says.reshape(series, -1).T
    seen = np.nan_to_num(quantiles(shapes, says, np.r_[tails, 1 - tails]).T)  # 0 with no errors.
    seen = (seen.reshape(series, 2, -1) * np.array([-1, 1])[None, :, None]).clip(0)
    trust = growth.evidence.max(axis=1)[:, None, None] * np.sqrt(10 * tails)[None, None] * unusual
    imagined = normal * (1 + TAILS * (normal - SHOULDER) * unusual)
    shape = (trust * seen + DOUBT * imagined) / (trust + DOUBT)
    independent = (count[:, None] / np.minimum(steps, OVERLAP)).clip(FEWEST)
    doubt = few_errors(normal[None], independent[..., None, None])
    far = (FAR_TAILS * (1 - 1 / steps) * (count >= LONG)[:, None] * unusual[:, 0])[..., None, None]
    doubt *= 1 + far * (normal[None] - SHOULDER).clip(0)
    return np.maximum.accumulate(growth.at(steps)[..., None, None] * shape[:, None] * doubt, axis=3)


def _growth(
    errors: NDArray, ages: NDArray, priors: NDArray, firsts: NDArray
) -> tuple[_Growth, NDArray]:
    """From the laws' log priors and the bands that start at `firsts`; and each band's errors."""

    def by_band(terms: NDArray) -> NDArray:
        return np.add.reduceat(terms, firsts, axis=1)

    known = ~np.isnan(errors)
    each, scored = known.sum(axis=1), np.arange(1, errors.shape[2] + 1)[None]
    cells = by_band(each)
    roots = by_band(np.nansum(np.sqrt(np.abs(errors)), axis=1)) / cells.clip(1)
    centres = np.exp(by_band(each * np.log(scored)) / cells.clip(1))
    span = ((known[:, :, firsts] * ages[..., None]).max(axis=1) - firsts[None]).clip(1)

    # Errors from neighbouring origins share the part that has grown since the first step.
    laws = _laws(centres)
    shared = (1 - np.exp(-2 * laws)) ** 2 * np.minimum(centres / span, 1)[None]
    variances = NOISE * (1 / np.minimum(cells, span).clip(1)[None] + shared)
    misfits = np.where(cells[None] > 0, 2 * np.log(roots.clip(1e-3) / _ROOT)[None] - laws, 0)
    totals = np.where(cells[None] > 0, variances + MISFIT**2, 1)
    costs = (misfits**2 / totals + np.log(totals)).sum(axis=2) / 2 - priors
    weights = np.exp(costs.min(axis=0, keepdims=True) - costs)
    weights /= weights.sum(axis=0, keepdims=True)
    added = np.einsum("ls,lsb->sb", weights, misfits * MISFIT**2 / totals)
    evidence = np.where(cells > 0, NOISE / np.einsum("ls,lsb->sb", weights, variances), 0)
    return _Growth(weights, added, evidence), cells


def _laws(steps: NDArray) -> NDArray:
    """The logarithm of each law's size at these steps."""
    a, b, plateau = LAWS.T[:, :, None, None]
    later = steps[None] - 1
    return b * np.log1p(a * later / (1 + later / plateau))
