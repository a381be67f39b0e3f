"""The forecaster that users hold."""

import math
import os
from collections.abc import Sequence
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from jaxminimax.forecast import fitted, frames, past, reports, results, saving, seasons
from jaxminimax.forecast.clock import Rule
from jaxminimax.forecast.fitted import Fitted, History, Progress
from jaxminimax.forecast.forks import refuse_if_forked
from jaxminimax.forecast.results import Forecasts
from jaxminimax.forecast.settings import MAX_FORECASTS, Settings, check_furthest
from jaxminimax.times.stamps import Times
from jaxminimax.times.steps import DAY

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MAX_STEPS = 4_096
MAX_CAUTION = 1_000
MAX_REGRESSORS = 16
MAX_PANELS = 8
_IN_BACKTESTS = {"cutoff", "naive", "seasonal_naive"}

Level = float | Sequence[float] | None


class Forecaster:
    """Forecasts one series or many, by mixing trends and regressions as each series goes by.

    Data is a 1-D array or Series, or a long pandas or polars frame with one row for each id and
    time, or a dict of such columns. A pandas index of dates serves as the times. Results are of the
    same kind, and arrays for a Series. NaN and absent rows are gaps. Nothing is fitted to later
    rows, and no series affects another. The arithmetic is in float64, whatever JAX's setting.

    Args:
        season_length: The steps in a season, such as 12 or 52.18, or in each of several, such as
            `(24, 168)`; 1 for none. By default each series' dates give them.
        regressors: Columns of numbers that are known in advance, such as holidays or a weather
            forecast. Their effects may drift.
        floor: The least that is forecast, or None for no limit. With "auto" it is zero, for as
            long as a series has had no negative value.
        freq: The step: a number, or the name of a pandas frequency such as "h", "B" or "MS". By
            default it is read from each series' times. With "rows", each row is one step.
        caution: From 1 to 1000. Each trend member guards against outcomes that would surprise a
            Kalman filter with this many times its level noise. At 1 it is the Kalman filter of its
            own model. More lowers its worst-case regret, and raises the error on ordinary series.
        alias: Names the results `alias`, `alias-lo-80` and so on, as utilsforecast expects.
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
        season_length: float | Sequence[float] | None = None,
        *,
        regressors: str | Sequence[str] = (),
        floor: float | Literal["auto"] | None = "auto",
        freq: str | float | None = None,
        caution: float = 3.0,
        alias: str | None = None,
        id_col: str | Sequence[str] = "unique_id",
        time_col: str = "ds",
        target_col: str = "y",
    ) -> None:
        given = seasons.checked(season_length)
        if not (isinstance(caution, Real) and 1 <= caution <= MAX_CAUTION):
            raise ValueError(f"caution must be a number from 1 to {MAX_CAUTION}, got {caution!r}")
        self._names = _checked_names(id_col, time_col, target_col, regressors, alias)
        least = _checked_floor(floor)
        self._settings = Settings(given, float(caution), least, len(self._names.regressors))
        self._rule = Rule.parse(freq, seasons.for_clock(given))
        self._freq = freq if freq is None or isinstance(freq, str) else float(freq)
        self._alias = alias
        self._fitted: Fitted | None = None

    def __repr__(self) -> str:
        shown = ("season_length", "regressors", "freq", "caution")
        arguments = ", ".join(f"{name}={self._arguments()[name]!r}" for name in shown)
        count = f" of {len(self._fitted.ids):,} series" if self._fitted else ", not fitted"
        return f"<Forecaster({arguments}){count}>"

    def fit(self, data: Any, *, progress: Progress | None = None) -> Self:
        """Forgets any earlier data, and plays through this.

        Args:
            data: The series, in any row order.
            progress: Called now and then with the number of rows done since its last call.

        Raises:
            ValueError: On a repeated time, an infinity, text or a missing regressor. It names the
                first such row, counted from 0.
        """
        self._fitted = self._advance(None, frames.read(data, self._names), progress)[0]
        return self

    def fit_one_step(
        self, data: Any, level: Level = None, *, progress: Progress | None = None
    ) -> Any:
        """Does `fit`, and returns `one_step` of the same data from the same pass."""
        self._fitted, found = self._one_step(data, level, progress, keep=True)
        return found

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
        panel = frames.continuing(panel, old.layout, old.clock.last)
        self._fitted = self._advance(old, panel, progress)[0]
        return self

    def one_step(self, data: Any, level: Level = None, *, progress: Progress | None = None) -> Any:
        """For each row, the prediction made from the rows of `data` before it.

        Give whole series, training part included. What was fitted is neither used nor changed.

        Returns:
            For a frame, that frame with a column `prediction`. It is NaN up to each series' first
            value, where there is nothing to predict from. Each `level` adds `lo-95`, `hi-95` and
            `anomaly-95`, which is true where the value lies outside them. For an array, the
            predictions; or with `level`, a dict of those columns.
        """
        return self._one_step(data, level, progress, keep=False)[1]

    def predict(self, h: int, level: Level = None, *, future: Any = None) -> Any:
        """Forecasts the `h` steps after each series' last row.

        Args:
            h: How many steps.
            level: Percentages, such as `[80, 95]`, for intervals that hold that share of outcomes.
            future: With regressors, a frame of their values for each id and time that is forecast.
                Other rows are ignored.

        Returns:
            A frame of id, time, `prediction`, and `lo-80`, `hi-80` and so on, sorted by id. For an
            array, the predictions; or with `level`, a dict of those columns. A series that has
            no value gets NaN.
        """
        state = self._state()
        levels = _check_request(len(state.ids), h, level)
        times, steps = self._future(state, int(h))
        found = self._forecast(state, times, steps, future, levels)
        if state.layout.bare and level is None:
            return found.points[0]
        keys = {} if state.layout.bare else {self._names.time: times}
        return frames.write(
            state.layout, self._names, state.ids, keys, results.columns(found, self._alias, levels)
        )

    def backtest(
        self,
        data: Any,
        h: int,
        windows: int = 1,
        step: int | None = None,
        level: Level = None,
        *,
        by_step: bool = False,
    ) -> Any:
        """Forecasts from past cutoffs, as `fit` and `predict` would have, beside the naive rules.

        What was fitted is neither used nor changed. The regressors are taken as known in advance.

        Args:
            data: Whole series.
            h: The rows in each window. The last window ends at a series' last row.
            windows: How many. One whose cutoff comes before the series' first value is left out.
            step: The rows from one cutoff to the next; `h` by default.
            level: As for `predict`.
            by_step: Give the scores at each step, over all series and windows.

        Returns:
            A frame of id, time, `cutoff`, the value, the columns of `predict`, `naive` and
            `seasonal_naive`. With `by_step`, one of `step`, the number of `forecasts`, `mae` and
            `rmse`, those of the two rules, and each level's `coverage-80` and `quantile_loss-80`.
        """
        panel, names = frames.read(data, self._names), self._names
        levels = _check_request(len(panel.ids), h, level)
        _check_count("windows", windows, MAX_FORECASTS // (len(panel.ids) * h))
        _check_count("step", step := h if step is None else step, MAX_FORECASTS)
        if taken := _IN_BACKTESTS & {*names.ids, names.time, names.target, self._alias}:
            raise ValueError(f"a backtest has a column {taken.pop()!r} of its own; rename yours")
        history = self._advance(None, panel, None, keep=False)[1]
        found = past.backtest(
            self._settings, panel, history, int(h), int(windows), int(step), levels
        )
        y, layout = panel.values[found.rows], panel.layout
        columns = {names.target: y} | results.columns(found.forecasts, self._alias, levels)
        columns |= {"naive": found.naive, "seasonal_naive": found.seasonal_naive}
        if by_step:
            columns = results.scores(y, columns, self._alias, levels)
            return frames.write(layout._replace(id_types=()), names, [""], {}, columns)
        cutoffs = found.rows[:, :1].repeat(h, axis=1) - 1
        keys = {names.time: panel.stamps.take(found.rows), "cutoff": panel.stamps.take(cutoffs)}
        return frames.write(layout, names, [panel.ids[i] for i in found.series], keys, columns)

    def report(self) -> Any:
        """One row for each series: its errors so far, its leading member and its guarantee.

        Returns:
            A frame of the id and these columns.

            - `observations`: How many values there have been.
            - `rmse`, `naive_rmse`, `seasonal_naive_rmse`: Root mean squared one-step errors from
              the second value on: the forecaster's, the last value's and last season's.
            - `leader`, `leader_weight`: The member with most weight now, and its share.
            - `leader_regret`, `leader_guarantee`: That member's one-step regret on its own view
              of the series, and the bound on it.
            - `regret`, `guarantee`: The forecaster's total squared one-step error less that of its
              best member in hindsight, and a bound on that which holds on any data.
            - `seasons`: Those in use, such as "24 168".
        """
        return self._frame(reports.summary(self._settings, self._state()))

    def weights(self, top: int = 5) -> Any:
        """Each series' `top` members one step ahead: a frame of the id, `member` and `weight`."""
        _check_count("top", top, math.inf)
        return self._frame(reports.leaders(self._settings, self._state(), top))

    def plot(
        self,
        h: int,
        level: Level = (80, 95),
        ids: Sequence[Any] = (),
        *,
        future: Any = None,
        axes: Sequence["Axes"] = (),
    ) -> "Figure":
        """Draws recent values, their one-step predictions and the forecast. Needs matplotlib.

        Args:
            h: How many steps.
            level: As for `predict`.
            ids: Which series, one to a panel and eight at most. By default the first.
            future: As for `predict`.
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
        shown = state.take(self._settings, which)
        levels = _check_request(len(which), h, level)
        times, steps = self._future(state, int(h))
        times = times.take(which)
        found = self._forecast(shown, times, steps[which], future, levels)
        return reports.draw(self._settings, shown, self._names, times, found, levels, axes)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the forecaster atomically, to a file of data and no code, as `jm.save` does.

        The file holds each series' most recent values.
        """
        saving.save(path, self._arguments(), self._state())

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
            own = Rule.parse(layout.time_unit, self._rule.season)
            return own if own.given.step > DAY else self._rule
        return self._rule

    def _future(self, state: Fitted, steps: int) -> tuple[Times, NDArray]:
        return state.clock.future(steps, self._rule_for(state.layout), state.layout.time_zone)

    def _advance(
        self, old: Fitted | None, panel: frames.Panel, progress: Progress | None, keep: bool = True
    ) -> tuple[Fitted, History]:
        refuse_if_forked()
        rule = self._rule_for((old or panel).layout)
        return fitted.advance(self._settings, rule, old, panel, progress or _ignore, keep)

    def _forecast(
        self, state: Fitted, times: Times, steps: NDArray, future: Any, levels: list[float]
    ) -> Forecasts:
        """The forecasts so many `steps` ahead, which pass over nights and days that are closed."""
        check_furthest(steps)
        if (future is None) == bool(wanted := list(self._names.regressors)):
            raise ValueError(
                f"give future, a frame of {wanted} at the times to be forecast"
                if wanted
                else "future is for regressors, and this Forecaster has none"
            )
        x = np.empty((*steps.shape, 0))
        if wanted:
            x = frames.regressors_at(future, self._names, state.layout, state.ids, times)
        return fitted.forecast(self._settings, state, steps, x, levels)

    def _one_step(
        self, data: Any, level: Level, progress: Progress | None, keep: bool
    ) -> tuple[Fitted, Any]:
        levels, panel = check_levels(level), frames.read(data, self._names)
        state, history = self._advance(None, panel, progress, keep)
        y = np.empty_like(panel.values)
        y[panel.rows] = panel.values
        found = past.one_step(self._settings, panel, history, levels)
        columns = results.columns(found, self._alias, levels, y)
        return state, frames.with_columns(data, panel.layout, columns)

    def _frame(self, columns: dict[str, NDArray]) -> Any:
        state = self._state()
        return frames.write(state.layout, self._names, state.ids, {}, columns)

    def _arguments(self) -> dict[str, Any]:
        """The constructor's, as plain data."""
        (given, caution, least, _), names = self._settings, self._names
        lengths = [season if season % 1 else int(season) for season in given]
        return {
            "season_length": lengths[0] if len(lengths) == 1 else lengths or None,
            "regressors": list(names.regressors),
            "floor": "auto" if least is None else least if least > -math.inf else None,
            "freq": self._freq,
            "caution": caution,
            "alias": self._alias,
            "id_col": names.ids,
            "time_col": names.time,
            "target_col": names.target,
        }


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


def _checked_names(
    id_col: Any, time_col: str, target_col: str, regressors: Any, alias: str | None
) -> frames.Names:
    ids = tuple(id_col) if isinstance(id_col, list | tuple) else (id_col,)
    inputs = (
        (regressors,)
        if isinstance(regressors, str)
        else tuple(() if regressors is None else regressors)
    )
    if not (alias is None or (isinstance(alias, str) and alias)):
        raise ValueError(f"alias must be a name for the column of forecasts, got {alias!r}")
    if len(inputs) > MAX_REGRESSORS:
        raise ValueError(f"give at most {MAX_REGRESSORS} regressors, got {len(inputs)}")
    keys, every = {*ids, time_col}, [*ids, time_col, target_col, *inputs, alias]
    if not ids or len(set(every)) < len(every) or keys & reports.RESERVED:
        raise ValueError(
            "id_col, time_col, target_col, regressors and alias must differ from each other and "
            f"from the results' columns; got {(id_col, time_col, target_col, regressors, alias)}"
        )
    return frames.Names(ids, time_col, target_col, inputs)


def _checked_floor(floor: Any) -> float | None:
    if isinstance(floor, str) and floor == "auto":
        return None
    least = -math.inf if floor is None else floor
    if isinstance(least, bool) or not (isinstance(least, Real) and least <= frames.MAX_VALUE):  # pyright: ignore
        raise ValueError(f"floor must be a number, None or 'auto'; got {floor!r}")
    return float(least)


def _check_request(series: int, h: int, level: Any) -> list[float]:
    _check_count("h", h, min(MAX_STEPS, MAX_FORECASTS // series))
    return check_levels(level)


def _check_count(name: str, value: Any, most: float) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or not 1 <= int(value) <= most:
        limit = f"from 1 to {most:,}" if most < math.inf else "1 or more"
        raise ValueError(f"{name} must be a whole number, {limit}; got {value!r}")


def _ignore(rows: int) -> None:
    pass
