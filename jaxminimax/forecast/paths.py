"""Every member's forecasts from a batch's origins, and its prior weight.

Priors come in pairs: for ordinary series, and for those that are mostly zeros.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from jaxminimax.forecast import direct, lags, loops, stream, trends
from jaxminimax.forecast.settings import PREDICTION, REGRESSORS, TRIMMED, Settings
from jaxminimax.forecast.windows import Windows

PLAIN_PRIORS = (0.1, 2.0), (0.05, 0.0)  # The mean's, and the last value's.
LAG_PRIORS = 1.0, 0.05
ROUNDS_PER_DIRECT_PRIOR, MOST_DIRECT_PRIOR = 400, 4.0
REGRESSOR_PRIORS = 0.0, 3.0, 3.0  # Added for the direct members that take regressors.
MARGIN = 0.01  # The share of a plain rule's squared error by which the mixture must beat it.
MOST_FAVOUR = 6.0  # In log weight, for a plain rule that the mixture cannot beat.


class Replay(NamedTuple):
    """What the trend and lag members knew at each origin."""

    outlook: trends.Outlook
    coefficients: Any


def replay(settings: Settings, windows: Windows) -> Replay:
    """Plays the windows from blank states. Their spikes are trimmed already."""
    table, at = windows.table[:, : windows.lengths.max() + 1], (windows.lengths, windows.origins)
    y, blank = table[..., TRIMMED], loops.repeat(stream.blank(settings), len(table))
    bank = trends.bank(settings.length, settings.caution)
    outlook = loops.run(trends.play, bank, blank.trends, (y, np.zeros_like(y)), *at)[1]
    if not (design := settings.design):
        return Replay(outlook, None)
    z = lags.channels(y, table[..., REGRESSORS])
    return Replay(outlook, lags.coefficients(design, blank.lags, z, *at))


def count(settings: Settings) -> int:
    """How many members there are at most."""
    return len(trends.GROUPS) + len(PLAIN_PRIORS) + len(settings.lag_names) + direct.COUNT


def forecasts(
    settings: Settings, windows: Windows, known: Replay, origins: int, steps: int
) -> NDArray:
    """`(members, series, origins, steps)`, from the first so many origins."""
    known, at = loops.take(known, np.s_[:, :origins]), windows.origins[:, :origins]
    y = windows.table[..., TRIMMED]
    plain = np.take_along_axis(_plain(y), (at - 1).clip(0)[None], axis=2)
    found = [trends.paths(known.outlook, settings.length, steps), plain[..., None].repeat(steps, 3)]
    if design := settings.design:
        z = lags.channels(y, windows.table[..., REGRESSORS])
        found.append(lags.paths(design, z, known.coefficients, at, steps))
    if (long := _long(settings, windows)).any():
        found.append(np.full((direct.COUNT, *at.shape, steps), np.nan))
        for i in np.flatnonzero(long):
            stored, own = windows.stored[i], np.where(at[i] < 0, -1, at[i] + windows.earlier[i])
            seen = ~np.isnan(stored[: own[0], TRIMMED])
            filled = np.where(seen, stored[: own[0], TRIMMED], stored[: own[0], PREDICTION])
            x = np.pad(stored[:, REGRESSORS], ((0, steps), (0, 0)), constant_values=np.nan)
            found[-1][:, i] = direct.paths(filled, seen, x, settings.seasons, own, steps)
    return np.concatenate(found)


def favour(windows: Windows) -> NDArray:
    """`(2, series)`: the evidence, as a log likelihood, for white noise and for a random walk.

    Far steps have too few errors to show either. One step ahead there are plenty, and there a
    plain rule beats the mixture only if the mixture has found nothing more.
    """
    y, ours = (windows.table[..., column] for column in (TRIMMED, PREDICTION))
    errors = np.concatenate([ours[None, :, 1:], _plain(y)[..., :-1]]) - y[None, :, 1:]
    known = ~np.isnan(errors[0])
    squares = np.log((np.where(known[None], errors, 0) ** 2).sum(axis=2) + 1e-300)
    return (known.sum(axis=1)[None] / 2 * (squares[:1] - squares[1:] + MARGIN)).clip(0, MOST_FAVOUR)


def priors(settings: Settings, windows: Windows, favoured: NDArray) -> NDArray:
    """`(members, series)`."""
    kind = windows.sparse.astype(int)
    lagged = np.array(LAG_PRIORS)[kind]
    found = [*np.array([group.priors for group in trends.GROUPS])[:, kind]]
    found += [*np.array(PLAIN_PRIORS)[:, kind] * np.exp(favoured)]
    found += [lagged] * len(settings.lag_names)
    if _long(settings, windows).any():
        trust = (windows.earlier + windows.lengths) / ROUNDS_PER_DIRECT_PRIOR
        trust = np.minimum(trust, MOST_DIRECT_PRIOR)
        found += [
            lagged * (trust + extra * bool(settings.regressors)) for extra in REGRESSOR_PRIORS
        ]
    return np.array(found)


def _plain(y: NDArray) -> NDArray:
    """After each round: the mean so far, and the last value."""
    seen = ~np.isnan(y)
    mean = y[:, :1] + np.nancumsum(y - y[:, :1], axis=1) / seen.cumsum(axis=1)
    latest = np.maximum.accumulate(seen * np.arange(y.shape[1])[None], axis=1)
    return np.stack([mean, np.take_along_axis(y, latest, axis=1)])


def _long(settings: Settings, windows: Windows) -> NDArray:
    return direct.applies(windows.earlier + windows.lengths, settings.seasons, settings.regressors)
