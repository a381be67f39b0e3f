"""One series through its game: tuned on a leading part and scored on the rest."""

from collections.abc import Sequence
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from numpy.typing import NDArray

import jaxminimax as jm

UNTUNED_LAM = 10.0
MAX_DEFAULT_TUNE_ROWS = 10_000


@dataclass(frozen=True, slots=True)
class Tracked:
    """A series' predictions and scores. Slices count its rows from 0.

    Attributes:
        tuned_on: The rows that lam was tuned on, or None if it was not tuned.
        scored: Which rows the errors cover: those with a value, after the tuning and the warm-up.
        error: The root mean square error of the predictions, and NaN if no row is scored.
        last_value_error: The same for repeating the last value seen.
        played: The rows that the regret covers: from the warm-up's end to the last value.
        bound: The data's own bound, at which the guarantee is taken.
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
    bound: float
    exact: bool | None


@dataclass(frozen=True)
class Tracker:
    """The command's settings for the game.

    Every series is played alone, so its result does not depend on the file's other series.
    """

    order: int = 1
    lam: float | None = None
    tune_rows: int | None = None
    fixed_horizon: bool = False

    def run(
        self,
        y: NDArray,
        times: NDArray | None = None,
        features: Sequence[NDArray] = (),
        hindsight: bool = False,
    ) -> Tracked:
        """Tracks `y`, with NaN for its gaps. With no `times`, each row is one step.

        With `features` it regresses on them and on a constant, with drifting coefficients.
        """
        observed, warmup = np.flatnonzero(~np.isnan(y)), self.order + len(features)
        x = None if times is None else np.asarray(jm.elapsed(times))
        x = np.column_stack([np.ones(len(y)), *features]) if features else x
        # The split counts rows, not values, so that emptying a later row cannot move it.
        start = observed[0] if len(observed) else len(y)
        default = min((len(y) - start) // 3, MAX_DEFAULT_TUNE_ROWS) if self.lam is None else 0
        split = min(start + (self.tune_rows or default), len(y))

        lam, tuned_on = UNTUNED_LAM if self.lam is None else self.lam, None
        if self.lam is None and np.searchsorted(observed, split) > warmup + 1:
            tuned_on = slice(start, split)
            lam = float(_tune(*_padded(y, x, tuned_on), order=self.order))
        given = *_padded(y, x, slice(None)), np.float64(lam)
        predictions, regret, guarantee, bound, exact, status = jax.device_get(
            _play(*given, order=self.order, fixed_horizon=self.fixed_horizon)
        )
        if not np.isfinite(guarantee):
            overflow = status in (jm.Status.OK, jm.Status.NON_FINITE_OUTCOME)
            cause = "its squares overflow; give it in larger units"
            raise ValueError(cause if overflow else jm.Status(int(status)).message)
        path = np.asarray(_hindsight(*given, order=self.order))[: len(y)] if hindsight else None

        played = observed[warmup:]
        first = warmup + np.searchsorted(played, split)
        rows, previous = observed[first:], observed[first - 1 : -1]
        scored = np.zeros(len(y), bool)
        scored[rows] = True
        return Tracked(
            predictions=predictions[: len(y)].copy(),
            hindsight=path,
            lam=lam,
            tuned_on=tuned_on,
            scored=scored,
            error=_root_mean_square(y[rows] - predictions[rows]),
            last_value_error=_root_mean_square(y[rows] - y[previous]),
            played=slice(played[0], played[-1] + 1) if len(played) else None,
            regret=float(regret),
            guarantee=float(guarantee),
            bound=float(bound),
            exact=None if exact is None else bool(exact),
        )


def _padded(y: NDArray, x: NDArray | None, rows: slice) -> tuple[NDArray, NDArray | None]:
    """Some rows, at one of a few lengths, so that all series share a few compiled programs.

    Missing values at the end change neither a prediction nor a score.
    """
    count = len(y[rows])
    short = (4**power for power in range(4, 11))
    length = next((length for length in short if length >= count), count + -count % 4**10)

    def pad(column: NDArray, filler: float) -> NDArray:
        return np.concatenate([column[rows], np.full((length - count, *column.shape[1:]), filler)])

    return pad(y, np.nan), None if x is None else pad(x, 1.0 if x.ndim == 1 else 0.0)


def _root_mean_square(errors: NDArray[np.float64]) -> float:
    if not len(errors):
        return np.nan
    return float(np.hypot.reduce(errors, initial=0) / np.sqrt(len(errors)))


def _stream(lam: Array | float, order: int, x: Array | None) -> jm.Game:
    """The game for rounds that reveal `x`: nothing, the elapsed time, or a row of features."""
    if x is not None and x.ndim == 2:
        return jm.DriftingRegression(None, lam, dim=x.shape[1])
    return jm.Tracking(None, lam, jm.Smooth(order), jm.Bounded(order))


@jax.jit(static_argnames="order")
def _tune(y: Array, x: Array | None, *, order: int) -> Array:
    return jm.tune(_stream(UNTUNED_LAM, order, x), y, x).game.lam


@jax.jit(static_argnames=("order", "fixed_horizon"))
def _play(y: Array, x: Array | None, lam: Array, *, order: int, fixed_horizon: bool) -> tuple:
    if fixed_horizon:
        forms = jm.Smooth(order), jm.Bounded(order)
        strategy = jm.solve(jm.Tracking(len(y), lam, *forms, missing=jnp.isnan(y), elapsed=x))
        result, exact = jm.play(strategy, y), jm.is_exact(strategy)
    else:
        result, exact = jm.play(jm.solve(_stream(lam, order, x)), y, x), None
    guarantee, bound = result.certificate.guarantee, result.certificate.scale
    return result.predictions, result.regret, guarantee, bound, exact, result.status


@jax.jit(static_argnames="order")
def _hindsight(y: Array, x: Array | None, lam: Array, *, order: int) -> Array:
    return jm.hindsight(_stream(lam, order, x), y, x)
