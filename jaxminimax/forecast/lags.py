"""The lag members: drifting regressions of what a series does beyond its last seasons.

A *baseline* is the mean of the values one or more seasons ago, and a *departure* is a value less
its baseline. For each baseline there are three members. Two regress the departure, raw or logged,
on earlier departures and on those of the regressors. The third is the baseline itself.

Arrays of *channels* are `(rounds, series, 2 + regressors)`: the values, their logarithms and the
regressors, with NaN for what is not known.
"""

import functools
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from numpy.typing import NDArray

import jaxminimax as jm
from jaxminimax.forecast import loops
from jaxminimax.forecast.loops import RUNS_ONCE, scan_live
from jaxminimax.games.drift.stream import coefficients_of
from jaxminimax.games.rollout import first_state, play_round
from jaxminimax.games.trees import choose

LAM, RIDGE = 1e6, 0.1
EFFECT_LAMS = 1e3, 1e5  # The regressors', beside the last season and beside a mean of seasons.
SEASONS_AVERAGED = (5, 3)  # For the shortest season, and for the others.
SHORT_SEASON = 12  # A lone whole season up to this length is left to the trend members.
_KINDS = ("lags on {}, raw", "lags on {}, logged", "{}")


class Design(NamedTuple):
    """The baselines and the features.

    Attributes:
        names: The members', by kind and then by baseline.
        taps: The rounds ago that some baseline reads, in rising order.
        shares: `(baselines, taps)`: their weights.
        lags: Those of the series' departures, in rising order.
        regressor_lags: Those of the regressors' departures, from 0.
        regressors: How many there are.
    """

    names: tuple[str, ...]
    taps: NDArray[np.int64]
    shares: NDArray[np.float64]
    lags: NDArray[np.int64]
    regressor_lags: NDArray[np.int64]
    regressors: int

    @property
    def reach(self) -> int:
        """How many rounds back a feature looks."""
        return int(self.taps[-1] + self.lags[-1])

    @property
    def dim(self) -> int:
        return len(self.lags) + len(self.regressor_lags) * self.regressors


@functools.lru_cache(maxsize=64)
def design(seasons: tuple[float, ...], regressors: int) -> Design | None:
    """None where the trend members are enough."""
    short = seasons[0]
    if len(seasons) == 1 and short % 1 == 0 and short <= SHORT_SEASON and not regressors:
        return None

    def ago(season: float, turns: int) -> float:
        """A longer season keeps the phase of a whole shorter one, as 364 days keep the weekday."""
        snaps = short % 1 == 0 and season >= 4 * short
        return round(turns * season / short) * short if snaps else turns * season

    names, rows = [], []
    for season in seasons:
        for count in (1, SEASONS_AVERAGED[season != short]):
            names.append(
                f"the mean of {count} seasons of {season:g}"
                if count > 1
                else f"the last season of {season:g}"
            )
            rows.append(np.array([ago(season, turns) for turns in range(1, count + 1)]))
    taps = np.unique([f(lag) for row in rows for lag in row for f in (math.floor, math.ceil)])
    shares = np.array([(1 - np.abs(row[:, None] - taps[None])).clip(0).sum(axis=0) for row in rows])
    first, *longer = (round(ago(season, 1)) for season in seasons)
    lags = {1, 2, 3, first - 1, first, first + 1, 2 * first, *longer, *(lag + 1 for lag in longer)}
    regressor_lags = np.unique([0, 1, first, first + 1])
    names = tuple(kind.format(name) for kind in _KINDS for name in names)
    return Design(names, taps, shares, np.array(sorted(lags - {0})), regressor_lags, regressors)


def channels(y: NDArray, x: NDArray) -> NDArray:
    """From `(series, rounds)` and `(series, rounds, regressors)`."""
    logs = np.log(np.where(y > 0, y, np.nan))
    return np.concatenate([y.T[..., None], logs.T[..., None], x.swapaxes(0, 1)], axis=2)


def strategies(design: Design) -> jm.Strategy:
    """The regressions', stacked. Call it under float64."""
    return _solved(2 * len(design.shares), len(design.lags), design.dim)[0]


def start(design: Design) -> jm.State:
    return _solved(2 * len(design.shares), len(design.lags), design.dim)[1]


def play(
    design: Design, states: Any, z: NDArray, first: int, lengths: NDArray
) -> tuple[Any, NDArray]:
    """The states after the rounds from `first` on, and predictions `(series, rounds, members)`."""
    baselines, rows = _rows(design, z, first)
    states, departures = loops.run(_play, strategies(design), states, rows, lengths)
    raw, logs = np.moveaxis(baselines + departures.reshape(baselines.shape), 2, 0)
    plain = baselines[:, :, 0]
    return states, np.concatenate([raw, _unlogged(logs, raw, plain), plain], axis=2)


def coefficients(design: Design, states: Any, z: NDArray, lengths: NDArray, at: NDArray) -> NDArray:
    """`(series, origins, regressions, features)`, before the rounds `at`."""
    return loops.run(_play, strategies(design), states, _rows(design, z, 0)[1], lengths, at)[1]


def certificates(strategies: jm.Strategy, states: jm.State) -> tuple[Array, Array]:
    """Each regression's regret and guarantee."""
    results = jax.vmap(jm.Strategy.result)(strategies, states)
    return results.regret, results.certificate.guarantee


def _rows(design: Design, z: NDArray, first: int) -> tuple[NDArray, tuple[NDArray, NDArray]]:
    """From round `first` on: the raw and logged baselines, and the labels and features."""
    rounds = np.arange(first, len(z))
    lags = np.union1d(design.lags, design.regressor_lags)
    needed, where = np.unique(rounds[:, None] - lags[None], return_inverse=True)
    baselines, departures = _departures(design, z, needed)
    own, known = (
        departures[..., :2].transpose(2, 0, 3, 1),
        departures[..., 2:].transpose(2, 0, 3, 1),
    )
    labels = own[:, where[:, 0]].reshape(z.shape[1], len(rounds), -1)
    own, known = (np.where(np.isnan(part), 0, part).copy() for part in (own, known))
    features = np.empty((*labels.shape[:2], 2, len(design.shares), design.dim))
    for i, lag in enumerate(design.lags):
        features[..., i] = own.take(where[:, np.searchsorted(lags, lag)], axis=1)
    for i, lag in enumerate(design.regressor_lags):
        column = len(design.lags) + i * design.regressors
        part = known[:, where[:, np.searchsorted(lags, lag)]].swapaxes(2, 3)
        features[..., column : column + design.regressors] = part[:, :, None]
    rows = labels, features.reshape(*labels.shape, -1)
    return baselines[where[:, 0], ..., :2].transpose(2, 0, 3, 1), rows


def paths(
    design: Design, z: NDArray, coefficients: NDArray, origins: NDArray, steps: int
) -> NDArray:
    """The members run ahead from each origin, `(members, series, origins, steps)`.

    The channels go on for `steps` rounds past each series' length, for the regressors' sake.
    """
    count = len(design.shares)
    # The plain baselines are regressions with no coefficients.
    coefficients = np.pad(coefficients, ((0, 0), (0, 0), (0, count), (0, 0)))
    coefficients = np.ascontiguousarray(np.moveaxis(coefficients, 3, 0))
    departures = np.nan_to_num(_departures(design, z, np.arange(len(z)))[1])
    kinds, series = [0, 1, 0], np.arange(len(origins))[:, None]
    values = z[..., kinds].repeat(count, axis=2)
    own = departures[..., kinds].transpose(0, 2, 3, 1).reshape(values.shape)
    known = np.tile(departures[..., 2:].transpose(0, 2, 1, 3), (1, 1, 3, 1))
    # An unstable regression is held to twice the largest departure so far.
    most = 2 * np.maximum.accumulate(np.abs(own))[(origins - 1).clip(0), series]
    shares = np.tile(design.shares.T, 3)
    new_values, new_own = np.empty((2, steps, *most.shape))

    def earlier(old: NDArray, new: NDArray, lags: NDArray, k: int, blank: float) -> NDArray:
        rounds = origins[None] + (k - lags[lags > k])[:, None, None]
        found = old[rounds.clip(0), series[None]]
        found[rounds < 0] = blank
        return np.concatenate([new[k - lags[lags <= k]], found])

    slopes, effects = np.split(coefficients, [len(design.lags)])
    effects = effects.reshape(len(design.regressor_lags), design.regressors, *most.shape)
    for k in range(steps):
        lagged = earlier(own, new_own, design.lags, k, 0)
        departure = np.einsum("lsom,lsom->som", slopes, lagged)
        if design.regressors:
            rounds = (origins[None] + (k - design.regressor_lags)[:, None, None]).clip(0)
            terms = np.einsum("lrsom,lsomr->lsom", effects, known[rounds, series[None]])
            most = np.maximum(most, 2 * np.abs(terms[0]))
            departure += terms.sum(axis=0)
        new_own[k] = departure.clip(-most, most)
        tapped = earlier(values, new_values, design.taps, k, np.nan)
        new_values[k] = _mean("jm,jsom->som", shares, tapped) + new_own[k]
    raw, logs, plain = np.split(new_values.transpose(3, 1, 2, 0), 3)
    return np.concatenate([raw, _unlogged(logs, raw, plain), plain])


def _departures(design: Design, z: NDArray, rounds: NDArray) -> tuple[NDArray, NDArray]:
    """Those rounds' baselines and departures, `(rounds, baselines, series, channels)`."""
    z = np.concatenate([z, np.full_like(z[:1], np.nan)])  # Row -1 stands for all before the first.
    tapped = z.take((rounds[None] - design.taps[:, None]).clip(-1), axis=0)
    baselines = _mean("bj,jnsc->bnsc", design.shares, tapped).swapaxes(0, 1)
    departures = z[rounds.clip(-1), None] - baselines
    # A feature's first size is its unit, so that must not be rounding.
    departures[np.abs(departures) < 1e-13 * np.abs(baselines)] = 0
    return baselines, departures


def _mean(form: str, shares: NDArray, values: NDArray) -> NDArray:
    """A weighted mean of the values that are known, or NaN."""
    known = ~np.isnan(values)
    total, weight = (np.einsum(form, shares, a) for a in (np.where(known, values, 0), known * 1.0))
    return total / np.where(weight > 0, weight, np.nan)


def _unlogged(logs: NDArray, raw: NDArray, baselines: NDArray) -> NDArray:
    """Compounding would explode, so a logged member stays below thrice its raw twin or baseline."""
    return np.minimum(np.exp(np.minimum(logs, 240)), 3 * np.maximum(np.abs(raw), np.abs(baselines)))


@functools.lru_cache(maxsize=64)
def _solved(count: int, lags: int, dim: int) -> tuple[jm.Strategy, jm.State]:
    lams = np.full((count, dim), LAM)
    lams[:, lags:] = np.resize(EFFECT_LAMS, count)[:, None]
    strategies, states = _solve(lams, RIDGE)
    return strategies, jax.device_get(states)


@jax.jit(compiler_options=RUNS_ONCE)
@functools.partial(jax.vmap, in_axes=(0, None))
def _solve(lam: Array, ridge: Array) -> tuple[jm.Strategy, jm.State]:
    strategy = jm.solve(jm.DriftingRegression(None, lam, dim=len(lam), ridge=ridge))
    return strategy, strategy.init(0.0)


def _play(strategies: jm.Strategy, states: jm.State, rows: tuple[Array, Array], live: Array) -> Any:
    def regression(strategy: jm.Strategy, state: jm.State, rows: tuple[Array, Array]) -> Any:
        def step(state: jm.State, row: tuple[Array, Array]) -> tuple[jm.State, Any]:
            after, (prediction, _) = play_round(strategy.rules, state, *row)
            # A regression that has lost its digits starts again.
            sound, fresh = after.status == 0, first_state(strategy.rules, row[0], strategy.status)
            outputs = jnp.where(sound, prediction, 0), coefficients_of(state.memory)
            return choose(sound, after, fresh), outputs

        return scan_live(step, state, rows, live)

    return jax.vmap(regression, (0, 0, 1), (0, 1))(strategies, states, rows)
