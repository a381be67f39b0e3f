"""Runs the forecaster on a file's series, a group at a time so that memory stays bounded."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from jaxminimax.cli.reading import Table
from jaxminimax.forecast import Forecaster
from jaxminimax.forecast.forecaster import MAX_PANELS, check_levels, next_times
from jaxminimax.forecast.frames import BadRow, NoFuture
from jaxminimax.forecast.ragged import Ragged
from jaxminimax.forecast.reports import title
from jaxminimax.forecast.rounds import CODED_DATE, TOO_SPARSE
from jaxminimax.times.stamps import Times

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MAX_NUMBERS = 100_000_000  # In the table of forecasts, or of backtests.
GROUP_ROWS = 1_000_000
ROWS_PER_STATE = 300  # A series' state takes about as much memory as work on so many rows.
HORIZON = 12
_IN_OPTIONS = {
    CODED_DATE: "looks like a date in digits; give --dates with its format, such as --dates %G%V "
    "for a year and a week, or give --freq rows to take each row as one step",
    TOO_SPARSE: "comes after too many steps with no row; correct the time, or give --freq with the "
    "step, or --freq rows to take each row as one step",
}
_FUTURE_ROWS = "end each series with a row for each step to come, with its regressors and no value"


class Job(NamedTuple):
    """What the user asked for.

    Attributes:
        arguments: The Forecaster's, but for its regressors.
        horizon: None for the default.
        levels: The intervals'.
        flagged: Whether the one-step predictions need intervals too.
        windows: A backtest's, or 0 for none.
        step: The rows between its cutoffs.
        forecasts: Whether any are wanted.
        file_order: Whether each row is a step.
    """

    arguments: dict[str, Any]
    horizon: int | None
    levels: list[float]
    flagged: bool
    windows: int
    step: int | None
    forecasts: bool
    file_order: bool

    def checked(self, regressors: int) -> "Job":
        """With options' texts as numbers. It refuses bad ones before the file is read."""
        freq, floor = self.arguments["freq"], self.arguments["floor"]
        if self.file_order and freq:
            raise ValueError("--file-order takes each row as one step, so it takes no --freq")
        floor = None if floor.lower() == "none" else _number(floor)
        arguments = self.arguments | {"freq": freq and _number(freq), "floor": floor}
        Forecaster(**arguments, regressors=_inputs(regressors))
        return self._replace(arguments=arguments, levels=check_levels(self.levels))


class Found(NamedTuple):
    """The results. Series are numbered in the order of `Table.series`.

    Attributes:
        time_name: The name for columns of times.
        times: Those of the forecasts, if there are any.
        forecasts: Columns `(series, steps)`.
        report: Columns with a row for each series.
        one_step: Columns `(columns of values, the table's rows)`.
        backtest: Columns `(windows, steps)`, in which `unique_id` is the series' number, and `ds`
            and `cutoff` are rows of the table.
        stamps: The times of the table's rows.
        figure: The plot.
    """

    time_name: str
    times: Times | None
    forecasts: dict[str, NDArray]
    report: dict[str, NDArray]
    one_step: dict[str, NDArray]
    backtest: dict[str, NDArray]
    stamps: Times
    figure: "Figure | None"


def forecast_table(table: Table, job: Job, progress: Callable[[int], None], draw: bool) -> Found:
    """Forecasts every id and column."""
    width, count = len(table.values), len(table.ids) * len(table.values)
    rows = Ragged.of(np.arange(len(table.times)), np.bincount(table.codes))
    timed = table.time_name is not None and not job.file_order
    times = table.stamps if timed else Times(rows.places() + 1)
    if timed and job.arguments["freq"] is None and _are_day_numbers(table):
        raise ValueError(
            f"column {table.time_name!r} looks like a spreadsheet's day numbers, which hide the "
            "calendar; give --dates serial, or --freq 1 if they are plain numbers"
        )
    time_name = table.time_name if timed and table.time_name else "row"
    values, lengths = np.stack([*table.values.values()]), rows.lengths.repeat(width)
    known = _up_to_last_value(values, rows) if table.features else lengths
    h = _horizon(table, job, lengths - known)
    inputs = dict(zip(_inputs(len(table.features)), table.features.values(), strict=True))

    def columns(ids: NDArray, at: NDArray) -> dict[str, Any]:
        own = {"unique_id": ids, "ds": times.take(at), "y": values[ids % width, at]}
        return own | {name: column[at] for name, column in inputs.items()}

    forecasts, report, one_step, tested = {}, {}, {}, []
    names = [name[:2] for name in islice(table.series(), MAX_PANELS * draw)]
    figure, panels = _panels(len(names)) if draw else (None, [])
    for series in _groups(lengths):
        own = rows.select(series // width)
        ids, at, past = own.spread(series), own.values, own.places() < own.spread(known[series])
        future = columns(ids[~past], at[~past]) if inputs else None
        ids, at = ids[past], at[past]
        model, data = Forecaster(**job.arguments, regressors=[*inputs]), columns(ids, at)
        with _in_file_terms(table, time_name, data):
            made = model.fit_one_step(data, job.levels * job.flagged, progress=progress)
            for name in [name for name in made if name not in data]:
                blank = False if made[name].dtype == bool else np.nan
                one_step.setdefault(name, np.full(values.shape, blank))[ids % width, at] = made[
                    name
                ]
            _fill(report, count, series, model.report())
            if job.forecasts:
                made = model.predict(h, job.levels, future=future)
                made |= {"offsets": next_times(model, h).offsets} if times.zone else {}
                _fill(forecasts, count, series, made, h)
            if job.windows and known[series].max() > h:
                tested.append(_backtest(model, data, at, job, h))
        if shown := series[series < len(panels)].tolist():
            model.plot(h, job.levels, shown, future=future, axes=[panels[i] for i in shown])
    for i, (axes, (name, column)) in enumerate(zip(panels, names, strict=True)):
        heading = title(name, report["rmse"][i], report["naive_rmse"][i])
        _label(axes, heading, time_name + " (UTC)" * table.utc, column)
    if job.windows and not tested:
        raise ValueError(
            f"no series has a value and then {h:,} more rows; give a smaller --horizon"
        )
    backtest = {name: np.concatenate([own[name] for own in tested]) for name in [*tested, {}][0]}
    offsets = forecasts.pop("offsets").ravel() if "offsets" in forecasts else None
    ahead = Times(forecasts.pop("ds").ravel(), times.zone, offsets) if forecasts else None
    return Found(time_name, ahead, forecasts, report, one_step, backtest, times, figure)


def _horizon(table: Table, job: Job, future_rows: NDArray) -> int:
    h, count = job.horizon or HORIZON, len(future_rows)
    if table.features and job.forecasts:
        if not future_rows.min():
            name = _name(table, int(future_rows.argmin()))
            raise ValueError(f"{name!r} has no rows to come; {_FUTURE_ROWS}, or give --no-forecast")
        h = job.horizon or int(future_rows.min())
    each = h * max(job.windows, 1)
    if count * each > (most := MAX_NUMBERS // (3 + 2 * len(job.levels) + 4 * bool(job.windows))):
        raise ValueError(
            f"{count:,} series of {each:,} steps are past the limit of {most:,} forecasts; "
            "give a smaller --horizon, or split the file"
        )
    return h


def _up_to_last_value(values: NDArray, rows: Ragged) -> NDArray:
    """How many rows each series has before those that only give regressors: at least one."""
    counts = np.where(np.isnan(values), 1, rows.places()[None] + 1)
    return np.maximum.reduceat(counts, rows.starts[:-1], axis=1).T.ravel()


def _backtest(
    model: Forecaster, data: dict[str, Any], at: NDArray, job: Job, h: int
) -> dict[str, NDArray]:
    """With the table's rows in the place of the times, which keeps their offsets."""
    made = model.backtest(data, h, job.windows, job.step, job.levels)
    made = {name: column.reshape(-1, h) for name, column in made.items()}
    ids, times = data["unique_id"], data["ds"].values
    bounds = (np.searchsorted(ids, made["unique_id"][:, 0], side) for side in ("left", "right"))
    cutoffs = [
        a + np.searchsorted(times[a:b], time)
        for a, b, time in zip(*bounds, made["cutoff"][:, 0], strict=True)
    ]
    first = at[cutoffs][:, None]
    return made | {"ds": first + np.arange(1, h + 1)[None], "cutoff": first.repeat(h, axis=1)}


@contextmanager
def _in_file_terms(table: Table, time_name: str, data: dict[str, Any]) -> Iterator[None]:
    try:
        yield
    except BadRow as error:
        name, time = _name(table, data["unique_id"][error.row]), data["ds"].show(error.row)
        complaint = _IN_OPTIONS.get(error.complaint, error.complaint)
        raise ValueError(f"{name!r} at {time_name} {time} {complaint}") from None
    except NoFuture as error:
        place = f"{_name(table, error.series)!r} has no row at {time_name} {error.time}"
        raise ValueError(f"{place}; {_FUTURE_ROWS}, or give a smaller --horizon") from None


def _name(table: Table, series: int) -> str:
    return next(islice(table.series(), series, None))[0]


def _inputs(count: int) -> Sequence[str]:
    """Names for the regressors, which no other column has."""
    return [f"regressor {i + 1}" for i in range(count)]


def _number(text: str) -> float | str:
    with suppress(ValueError):
        return float(text)
    return text


def _are_day_numbers(table: Table) -> bool:
    """Whether integers under a name like "date" could be days of 1982 to 2064, unevenly spaced."""
    times = table.times
    if times.dtype.kind != "i" or "date" not in str(table.time_name).lower():
        return False
    spacings = np.diff(times)[np.diff(table.codes) == 0]
    return bool(times.min() >= 30_000 and times.max() < 60_000 and np.any(spacings != spacings[:1]))


def _groups(lengths: NDArray) -> list[NDArray]:
    """The series, in groups whose rows and states take bounded memory."""
    group = np.cumsum(lengths + ROWS_PER_STATE) // GROUP_ROWS
    return np.split(np.arange(len(lengths)), np.flatnonzero(np.diff(group)) + 1)


def _fill(whole: dict[str, NDArray], count: int, which: NDArray, part: dict, *shape: int) -> None:
    for name, column in part.items():
        if name != "unique_id":
            if name not in whole:
                whole[name] = np.empty((count, *shape), column.dtype)
            whole[name][which] = column.reshape(-1, *shape)


def _panels(count: int) -> tuple["Figure", list]:
    from jaxminimax.plot import panels

    return panels(count)


def _label(axes: "Axes", text: str, x: str, y: str) -> None:
    from jaxminimax.plot.canvas import label

    label(axes, text, x, y)
