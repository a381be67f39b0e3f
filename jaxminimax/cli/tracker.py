"""One series through the tracking game: tuned on a leading part and scored on the rest."""

from dataclasses import dataclass

import jax
import numpy as np
from jaxtyping import Array
from numpy.typing import NDArray

import jaxminimax as jm

UNTUNED_LAM = 10.0
MAX_DEFAULT_TUNE_ROWS = 10_000


@dataclass(frozen=True)
class Tracked:
    """A series' predictions and scores. Slices count its rows from 0.

    Attributes:
        tuned_on: The rows that lam was tuned on, or None if it was not tuned.
        scored: Which rows the errors cover: those with a value, after the tuning and the warm-up.
        error: The root mean square error of the predictions, and NaN if no row is scored.
        last_value_error: The same for repeating the last value seen.
        played: The rows that the regret covers: from the warm-up's end to the last value.
        exact: Whether the strategy is shown to be minimax, or None with no horizon.
    """

    predictions: NDArray[np.float64]
    hindsight: NDArray[np.float64] | None
    lam: float
    tuned_on: slice | None
    scored: NDArray[np.bool_]
    error: float
    last_value_error: float
    played: slice | None
    regret: float
    guarantee: float
    exact: bool | None


@dataclass(frozen=True)
class Tracker:
    """The command's settings for the game.

    Every series is played alone, so its result does not depend on the file's other series.
    """

    order: int
    lam: float | None
    tune_rows: int | None
    fixed_horizon: bool

    def run(self, y: NDArray[np.float64], with_hindsight: bool) -> Tracked:
        observed = np.flatnonzero(~np.isnan(y))
        # The split counts rows, not values, so that emptying a later row cannot move it.
        start = observed[0] if len(observed) else len(y)
        default = min((len(y) - start) // 3, MAX_DEFAULT_TUNE_ROWS) if self.lam is None else 0
        split = min(start + (self.tune_rows or default), len(y))

        lam, tuned_on = UNTUNED_LAM if self.lam is None else self.lam, None
        if self.lam is None and np.searchsorted(observed, split) > self.order + 1:
            tuned_on = slice(start, split)
            lam = float(_tune(_padded(y[tuned_on]), self.order))
        padded = _padded(y)
        predictions, regret, guarantee, exact = jax.device_get(
            _play(padded, lam, self.order, self.fixed_horizon)
        )
        predictions = predictions[: len(y)]
        path = np.asarray(_hindsight(padded, lam, self.order))[: len(y)] if with_hindsight else None

        played = observed[self.order :]
        first = self.order + np.searchsorted(played, split)
        rows, previous = observed[first:], observed[first - 1 : -1]
        scored = np.zeros(len(y), bool)
        scored[rows] = True
        return Tracked(
            predictions=predictions,
            hindsight=path,
            lam=lam,
            tuned_on=tuned_on,
            scored=scored,
            error=_root_mean_square(y[rows] - predictions[rows]),
            last_value_error=_root_mean_square(y[rows] - y[previous]),
            played=slice(played[0], played[-1] + 1) if len(played) else None,
            regret=float(regret),
            guarantee=float(guarantee),
            exact=None if exact is None else bool(exact),
        )


def padded_length(rows: int) -> int:
    """One of a few lengths, so that series of any lengths share a few compiled programs."""
    small = (4**power for power in range(4, 11))
    return next((length for length in small if length >= rows), rows + -rows % 4**10)


def _padded(y: NDArray[np.float64]) -> NDArray[np.float64]:
    """Missing values at the end change neither a prediction nor a score."""
    padded = np.full(padded_length(len(y)), np.nan)
    padded[: len(y)] = y
    return padded


def _root_mean_square(errors: NDArray[np.float64]) -> float:
    return (
        float(np.hypot.reduce(errors, initial=0) / np.sqrt(len(errors))) if len(errors) else np.nan
    )


def _game(y: Array, lam: Array | float, order: int, fixed_horizon: bool = False) -> jm.Tracking:
    horizon, missing = (len(y), y != y) if fixed_horizon else (None, None)
    return jm.Tracking(
        horizon, lam, penalty=jm.Smooth(order), domain=jm.Bounded(order), missing=missing
    )


@jax.jit(static_argnames="order")
def _tune(y: Array, order: int) -> Array:
    from jaxminimax.tuning import tune

    return tune(_game(y, UNTUNED_LAM, order), y).game.lam


@jax.jit(static_argnames=("order", "fixed_horizon"))
def _play(y: Array, lam: Array, order: int, fixed_horizon: bool) -> tuple:
    strategy = jm.solve(_game(y, lam, order, fixed_horizon))
    result = jm.play(strategy, y)
    exact = jm.is_exact(strategy) if fixed_horizon else None
    return result.predictions, result.regret, result.certificate.guarantee, exact


@jax.jit(static_argnames="order")
def _hindsight(y: Array, lam: Array, order: int) -> Array:
    return jm.hindsight(_game(y, lam, order), y)
