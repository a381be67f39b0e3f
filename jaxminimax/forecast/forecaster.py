"""The forecaster that users hold."""

import math
import os
from collections.abc import Sequence
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from jaxminimax.forecast import batches, fitted, frames, reports, saving
from jaxminimax.forecast.batches import Settings
from jaxminimax.forecast.clock import Rule
from jaxminimax.forecast.fitted import Fitted, Progress
from jaxminimax.forecast.forks import refuse_if_forked
from jaxminimax.times.stamps import Times
from jaxminimax.times.steps import DAY

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MAX_SEASON = 2_048
MAX_STEPS = 4_096
MAX_ROUNDS_AHEAD = 16_384
MAX_FORECASTS = 50_000_000
MAX_CAUTION = 1_000
MAX_PANELS = 8


class Forecaster:
    """Forecasts one series or many, by mixing tracking strategies as each series goes by.

    Data is a 1-D array or Series, or a long pandas or polars frame with one row for each id and
    time, or a dict of such columns. A pandas index of dates serves as the times. Results are of the
    same kind, and arrays for a Series. NaN and absent rows are gaps. Nothing is fitted to later
    rows, and no series affects another. The arithmetic is in float64, whatever JAX's setting.

    Args:
        season_length: The steps in one season, such as 12 for months; 1 for none.
        freq: The step: a number, or the name of a pandas frequency such as "h", "B" or "MS". By
            default it is read from each series' times. With "rows", each row is one step.
        caution: From 1 to 1000. Each member guards against outcomes that would surprise a Kalman
            filter with this many times its level noise. At 1 it is the Kalman filter of its own
            model. More lowers its worst-case regret, and raises the error on ordinary series.
        id_col: The column that names each row's series, or a list of them. One series needs none.
        time_col: The column of datetimes, Periods or numbers.
        target_col: The column of values.

    Example:
        >>> y = np.tile([10.0, 14.0, 12.0, 8.0], 8)
        >>> Forecaster(season_length=4).fit(y).predict(h=4).round().tolist()
        [10.0, 14.0, 12.0, 8.0]
    """

    def __init__(
        self,
        season_length: int = 1,
        *,
        freq: str | float | None = None,
        caution: float = 3.0,
        id_col: str | Sequence[str] = "unique_id",
        time_col: str = "ds",
        target_col: str = "y",
    ) -> None:
        _check_count("season_length", season_length, MAX_SEASON)
        if not (isinstance(caution, Real) and 1 <= caution <= MAX_CAUTION):
            raise ValueError(f"caution must be a number from 1 to {MAX_CAUTION}, got {caution!r}")
        ids = tuple(id_col) if isinstance(id_col, list | tuple) else (id_col,)
        self._names = frames.Names(ids, time_col, target_col)  # pyright: ignore[reportArgumentType]
        keys = {*ids, time_col}
        if not ids or len({*keys, target_col}) < len(ids) + 2 or keys & reports.RESERVED:
            raise ValueError(
                "id_col, time_col and target_col must differ from each other and from the "
                f"results' columns; got {(id_col, time_col, target_col)}"
            )
        self._settings = Settings(int(season_length), float(caution))
        self._rule = Rule.parse(freq, season_length)
        self._freq = freq if freq is None or isinstance(freq, str) else float(freq)
        self._fitted: Fitted | None = None

    def __repr__(self) -> str:
        season_length, caution = self._settings
        count = f" of {len(self._fitted.ids):,} series" if self._fitted else ", not fitted"
        return f"<Forecaster({season_length=}, freq={self._freq!r}, {caution=}){count}>"

    def fit(self, data: Any, *, progress: Progress | None = None) -> Self:
        """Forgets any earlier data, and plays through this.

        Args:
            data: The series, in any row order.
            progress: Called now and then with the number of rows done since its last call.

        Raises:
            ValueError: On a repeated time, an infinity or text. It names the first such row,
                counted from 0.
        """
        self._advance(None, frames.read(data, self._names), progress)
        return self

    def fit_one_step(self, data: Any, *, progress: Progress | None = None) -> Any:
        """Does `fit`, and returns `one_step` of the same data from the same pass."""
        panel = frames.read(data, self._names)
        return self._beside(data, panel, self._advance(None, panel, progress))

    def update(self, data: Any, *, progress: Progress | None = None) -> Self:
        """Takes later rows, of some or all series or of new ones, as if `fit` had had them.

        Earlier rows are not played again. If the rows are refused, nothing changes.
        """
        old = self._state()
        panel = frames.read(
            [data] if old.layout.bare and isinstance(data, Real) else data, self._names
        )
        if (old.layout.kind, panel.layout.kind) == ("series", "array"):  # They take the next dates.
            times = self._future(old, len(panel.rows))[0]
            panel = panel._replace(layout=old.layout, stamps=times.take(0))
        self._advance(old, frames.continuing(panel, old.layout, old.clock.last), progress)
        return self

    def one_step(self, data: Any, *, progress: Progress | None = None) -> Any:
        """For each row, the prediction made from the rows of `data` before it.

        Give whole series, training part included. What was fitted is neither used nor changed.

        Returns:
            For an array, an array. For a frame, that frame with a column `prediction`. It is NaN
            up to each series' first value, where there is nothing to predict from.
        """
        panel = frames.read(data, self._names)
        refuse_if_forked()
        rule = self._rule_for(panel.layout)
        predictions = fitted.one_step(self._settings, rule, panel, progress or _ignore)
        return self._beside(data, panel, predictions)

    def predict(self, h: int, level: float | Sequence[float] | None = None) -> Any:
        """Forecasts the `h` steps after each series' last row.

        Args:
            h: How many steps.
            level: Percentages, such as `[80, 95]`, for intervals that hold that share of outcomes.

        Returns:
            A frame of id, time, `prediction`, and `lo-80`, `hi-80` and so on, sorted by id. For an
            array, the predictions; or with `level`, a dict of those columns. A series that has
            no value gets NaN.
        """
        state = self._state()
        levels = _check_request(state, h, level)
        times, rounds = self._future(state, int(h))
        results = self._forecast(state, rounds, levels)
        if state.layout.bare and level is None:
            return results["prediction"][0]
        return self._frame(results, times)

    def report(self) -> Any:
        """One row for each series: its errors so far, its leading member and what that guarantees.

        Returns:
            A frame of the id and these columns.

            - `observations`: How many values there have been.
            - `rmse`, `naive_rmse`, `seasonal_naive_rmse`: Root mean squared one-step errors from
              the second value on: the forecaster's, the last value's and last season's.
            - `leader`, `leader_weight`: The member with most weight now, and its share.
            - `leader_regret`, `leader_guarantee`: That member's one-step regret on its own view
              of the series, and the bound on it. Neither is the mixture's.
        """
        return self._frame(reports.summary(self._settings, self._state().states))

    def weights(self, top: int = 5) -> Any:
        """Each series' `top` members by weight: a frame of the id, `member` and `weight`."""
        _check_count("top", top, math.inf)
        return self._frame(reports.leaders(self._settings, self._state().states, top))

    def plot(
        self,
        h: int,
        level: float | Sequence[float] | None = (80, 95),
        ids: Sequence[Any] = (),
        *,
        axes: Sequence["Axes"] = (),
    ) -> "Figure":
        """Draws recent values, their one-step predictions and the forecast. Needs matplotlib.

        Args:
            h: How many steps.
            level: As for `predict`.
            ids: Which series, one to a panel and eight at most. By default the first.
            axes: Where to draw them. By default in a new figure.
        """
        state = self._state()
        one = isinstance(ids, str | Real) or (isinstance(ids, tuple) and ids in state.ids)
        ids = [ids] if one else list(ids) or state.ids[:MAX_PANELS]
        if unknown := [name for name in ids if name not in state.ids]:
            raise ValueError(f"there is no series {unknown[0]!r}")
        if len(ids) > MAX_PANELS:
            raise ValueError(f"a plot shows at most {MAX_PANELS} series, got {len(ids)}")
        which = np.array([state.ids.index(name) for name in ids])
        shown = fitted.take(state, which)
        levels = _check_request(shown, h, level)
        times, rounds = self._future(state, int(h))
        results = self._forecast(shown, rounds[which], levels)
        return reports.draw(shown, self._names, times.take(which), results, axes)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the forecaster atomically, to a file of data and no code, as `jm.save` does.

        The file holds each series' most recent values.
        """
        arguments = {**self._settings._asdict(), "freq": self._freq}
        arguments |= zip(("id_col", "time_col", "target_col"), self._names, strict=True)
        saving.save(path, arguments, self._state())

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Reads what `save` wrote. It goes on exactly as the saved one would have."""
        refuse_if_forked()
        arguments, restore = saving.load(path)
        model = cls(**arguments)
        model._fitted = restore(model._settings)
        return model

    def _state(self) -> Fitted:
        if self._fitted is None:
            raise ValueError("the Forecaster has seen no data: call fit first")
        refuse_if_forked()
        return self._fitted

    def _rule_for(self, layout: frames.Layout) -> Rule:
        """Periods of more than a day bring their own step."""
        if self._freq is None and layout.time_type == "Period":
            own = Rule.parse(layout.time_unit, self._settings.season_length)
            return own if own.given.step > DAY else self._rule
        return self._rule

    def _future(self, state: Fitted, steps: int) -> tuple[Times, NDArray]:
        return state.clock.future(steps, self._rule_for(state.layout), state.layout.time_zone)

    def _advance(
        self, old: Fitted | None, panel: frames.Panel, progress: Progress | None
    ) -> NDArray:
        refuse_if_forked()
        rule = self._rule_for((old or panel).layout)
        self._fitted, predictions = fitted.advance(
            self._settings, rule, old, panel, progress or _ignore
        )
        return predictions

    def _forecast(self, state: Fitted, rounds: NDArray, levels: list[float]) -> dict[str, NDArray]:
        """The results so many `rounds` ahead, which pass over nights and days that are closed."""
        most = min(MAX_ROUNDS_AHEAD, MAX_FORECASTS // len(state.ids))
        if (furthest := int(rounds.max())) > most:
            raise ValueError(
                f"the last forecast is {furthest:,} steps ahead, with those that have no rows, and "
                f"the limit is {most:,}; forecast fewer, or set freq to 'rows'"
            )
        every = batches.forecast(self._settings, state.states, furthest)
        results = {"prediction": (predictions := np.take_along_axis(every, rounds - 1, axis=1))}
        widths = fitted.intervals(self._settings, state, rounds, levels) if levels else ()
        for percent, width in zip(levels, widths, strict=True):
            results[f"lo-{percent:.10g}"] = predictions - width
            results[f"hi-{percent:.10g}"] = predictions + width
        return results

    def _frame(self, results: dict[str, NDArray], times: Times | None = None) -> Any:
        state = self._state()
        return frames.write(state.layout, self._names, state.ids, times, results)

    def _beside(self, data: Any, panel: frames.Panel, predictions: NDArray) -> Any:
        unsorted = np.empty_like(predictions)
        unsorted[panel.rows] = predictions
        return frames.with_column(data, panel.layout, "prediction", unsorted)


def next_times(model: Forecaster, h: int) -> Times:
    """The times of `predict`, with the local offsets that a dict of results has no room for."""
    return model._future(model._state(), h)[0]


def check_levels(level: Any) -> list[float]:
    """The distinct percentages, in rising order."""
    given = [] if level is None else np.ravel(level).tolist()
    for percent in given:
        if not (isinstance(percent, Real) and 1 <= percent < 100):  # pyright: ignore
            raise ValueError(
                f"a level is a percentage from 1 to below 100, such as 80; got {percent!r}"
            )
    if len(levels := sorted(set(map(float, given)))) > 20:
        raise ValueError(f"give at most 20 levels, got {len(levels)}")
    return levels


def _check_request(state: Fitted, h: int, level: Any) -> list[float]:
    _check_count("h", h, min(MAX_STEPS, MAX_FORECASTS // len(state.ids)))
    return check_levels(level)


def _check_count(name: str, value: Any, most: float) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or not 1 <= int(value) <= most:
        limit = f"from 1 to {most:,}" if most < math.inf else "1 or more"
        raise ValueError(f"{name} must be a whole number, {limit}; got {value!r}")


def _ignore(rows: int) -> None:
    pass
