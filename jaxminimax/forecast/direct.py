"""The direct members: least squares on all the stored rounds of one series.

One regresses the coming steps on the last few hundred values, less their mean. The others first
take out a calendar and the regressors, raw or logged, and treat the rest in the same way. Each is
fitted twice, so that the forecasts from past origins come from a fit that has not seen them.
"""

import numpy as np
from numpy.typing import NDArray

COUNT = 3
FEWEST_ROUNDS = 150
MOST_LAGS, MOST_STEPS = 336, 128  # Later steps are made from the earlier ones.
SHRINKAGE = 3.0
HARMONICS = 8  # Of a season that is fractional, or too long for a mean of each phase.
EFFECT_HARMONICS = 3  # A regressor's effect may change through a season as long as a day of hours.
HELD_OUT = 0.25


def applies(rounds: NDArray, seasons: tuple[float, ...], regressors: int) -> NDArray[np.bool_]:
    """Whether series are long enough. Regressors and odd seasons need these members sooner."""
    needed = regressors or len(seasons) > 1 or max(seasons) % 1
    return rounds >= (24 if needed else FEWEST_ROUNDS)


def paths(
    y: NDArray, seen: NDArray, x: NDArray, seasons: tuple[float, ...], origins: NDArray, steps: int
) -> NDArray:
    """`(members, origins, steps)`, with NaN at origins that are too early.

    Args:
        y: The values, with gaps filled.
        seen: Which are not gaps.
        x: The regressors, for `steps` rounds more.
        seasons: In rising order.
        origins: The first is the end of `y`.
        steps: How many.
    """
    found = np.full((COUNT, len(origins), steps), np.nan)
    cut = max(int((1 - HELD_OUT) * len(y)), origins[origins > 0].min())
    size = np.abs(y - y.mean()).max() or 1.0
    scaled, positive = (y - y.mean()) / size, bool(y.min() > 0)
    calendar = _Calendar(x, seasons, cut)
    for end, which in ((len(y), np.arange(1)), (cut, 1 + np.flatnonzero(origins[1:] >= cut))):
        if not len(which) or seen[:end].sum() < 12:
            continue
        at = origins[which]
        fits = calendar.fit(np.c_[scaled, np.log(y / y.max()) if positive else 0 * y], seen, end)
        fits = [np.zeros(len(x)), *fits.T]
        for i, z in enumerate([scaled, scaled, np.log(y / y.max())] if positive else [scaled] * 2):
            rest = _long_lags(z - fits[i][: len(y)], seasons, end, at, steps)
            found[i, which] = rest + fits[i][at[:, None] + np.arange(steps)[None]]
    found[:2] = y.mean() + size * found[:2]
    found[2] = y.max() * np.exp(np.minimum(found[2], 1))
    return found


class _Calendar:
    """A mean for each phase of one whole season, harmonics of the others, and the regressors."""

    def __init__(self, x: NDArray, seasons: tuple[float, ...], rounds: int) -> None:
        t = np.arange(len(x))
        whole = [season for season in seasons if season % 1 == 0 and 4 * season <= rounds]
        self.length = int(max(whole, default=1))
        self.phases = t % self.length
        columns = [
            _harmonics(t, season, min(HARMONICS, rounds // 12))
            for season in seasons
            if self.length % season and 1.2 * season <= rounds
        ]
        short = round(seasons[0])
        known = ~np.isnan(x[:rounds])
        x = np.nan_to_num(x - np.nansum(x[:rounds], axis=0) / known.sum(axis=0).clip(1))
        if short >= 24 and rounds >= 20 * short:
            # Weather acts late as well as at once, and differently by day and by night.
            totals = np.cumsum(np.pad(x, ((short, 0), (0, 0))), axis=0)
            means = [(totals[short:] - totals[short - n : -n]) / n for n in (short // 6, short)]
            x = np.concatenate([x, *means], axis=1)
            waves = _harmonics(t, seasons[0], EFFECT_HARMONICS)
            columns.append((x[:, :, None] * waves[:, None]).reshape(len(x), -1))
        self.columns = np.concatenate([*columns, x], axis=1)

    def fit(self, z: NDArray, seen: NDArray, end: int) -> NDArray:
        """The fitted values of every round, from the first `end`. Later ones weigh more."""
        weights = seen[:end] * np.exp(np.arange(-end, 0) / end)
        table = np.concatenate([z[:end], self.columns[:end]], axis=1)
        folded = np.pad(np.c_[weights, weights[:, None] * table], ((0, -end % self.length), (0, 0)))
        sums = folded.reshape(-1, self.length, folded.shape[1]).sum(axis=0)
        sums += 1e-9 * sums.mean(axis=0, keepdims=True)  # A phase with no value takes the mean.
        means = sums[:, 1:] / sums[:, :1]
        labels, features = np.split(
            np.sqrt(weights)[:, None] * (table - means[self.phases[:end]]), [z.shape[1]], axis=1
        )
        # A column that the phases explain leaves only rounding, which must get no coefficient.
        sizes = np.sqrt(np.einsum("t,tj,tj->j", weights, *[table[:, z.shape[1] :]] * 2))
        sizes = np.where(sizes > 0, sizes, np.inf)[None]
        features = features / sizes
        gram = features.T @ features + np.eye(sizes.size) * (0.1 / end)
        effects = np.linalg.solve(gram, features.T @ labels) / sizes.T
        levels = means[:, : z.shape[1]] - means[:, z.shape[1] :] @ effects
        return levels[self.phases] + self.columns @ effects


def _harmonics(t: NDArray, season: float, most: int) -> NDArray:
    angles = (2 * np.pi / season) * t[:, None] * np.arange(1, min(most, int(season / 2)) + 1)[None]
    return np.concatenate([np.cos(angles), np.sin(angles)], axis=1)


def _long_lags(
    z: NDArray, seasons: tuple[float, ...], end: int, at: NDArray, steps: int
) -> NDArray:
    """Ridge regression on the first `end` rounds, and its forecasts from the origins `at`."""
    count = int(min(MOST_LAGS, max(2 * seasons[-1], 14 * seasons[0], 24), end // 6))
    if fitting := [season for season in seasons if season <= count]:
        count = round(count // fitting[-1] * fitting[-1])  # The mean is then of whole seasons.
    reach = min(count, MOST_STEPS)
    gram = _lagged_products(z[:end], count + min(reach, steps), end - count - reach + 1)
    gram -= gram[:count].mean(axis=0, keepdims=True)
    gram -= gram[:, :count].mean(axis=1, keepdims=True)
    noise = min(np.mean((z[lag:end] - z[: end - lag]) ** 2) for lag in (1, *map(round, fitting)))
    ridge = SHRINKAGE * count * noise + 1e-9 * np.mean(z[:end] ** 2) * end + 1e-300
    slopes = np.linalg.solve(gram[:count, :count] + ridge * np.eye(count), gram[:count, count:])
    values = z[at[:, None] + np.arange(-count, 0)[None]]
    bound = 2 * np.abs(z).max() + np.ptp(z) * steps / len(z)
    while values.shape[1] < count + steps:
        mean = values[:, -count:].mean(axis=1, keepdims=True)
        values = np.c_[values, (mean + (values[:, -count:] - mean) @ slopes).clip(-bound, bound)]
    return values[:, count : count + steps]


def _lagged_products(z: NDArray, size: int, rows: int) -> NDArray:
    """`G[i, j] = sum over t < rows of z[t + i] z[t + j]`, in O(size (rows + size)).

    Along a diagonal each entry gains one product and loses one.
    """
    z, windows = np.pad(z, (0, 2 * size)), np.lib.stride_tricks.sliding_window_view
    gained, lost = (z[t : t + size - 1, None] * windows(z[t:], size)[: size - 1] for t in (rows, 0))
    first = np.correlate(z[: rows + size - 1], z[:rows])
    diagonals = np.cumsum(np.concatenate([first[None], gained - lost]), axis=0)
    # Row i moves right by i, which puts the diagonals in place.
    upper = np.triu(np.pad(diagonals, ((0, 0), (0, 1))).ravel()[: size * size].reshape(size, size))
    return upper + np.triu(upper, 1).T
