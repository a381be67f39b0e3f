"""Runs the forecaster on a file's series, a group at a time so that memory stays bounded."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from jaxminimax.cli.reading import Table
from jaxminimax.forecast import Forecaster
from jaxminimax.forecast.clock import usual_seasons
from jaxminimax.forecast.fitted import CODED_DATE, TOO_SPARSE
from jaxminimax.forecast.forecaster import MAX_PANELS, check_levels, next_times
from jaxminimax.forecast.frames import BadRow
from jaxminimax.forecast.ragged import Ragged
from jaxminimax.forecast.reports import title
from jaxminimax.times.stamps import Times

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MAX_NUMBERS = 100_000_000  # In the table of forecasts.
GROUP_ROWS = 1_000_000
ROWS_PER_STATE = 200  # A series' state takes about as much memory as work on so many rows.
_IN_OPTIONS = {
    CODED_DATE: "looks like a date in digits; give --dates with its format, such as --dates %G%V "
    "for a year and a week, or give --freq rows to take each row as one step",
    TOO_SPARSE: "comes after too many steps with no row; correct the time, or give --freq with the "
    "step, or --freq rows to take each row as one step",
}


class Job(NamedTuple):
    """What the user asked for."""

    horizon: int
    season: int | None
    levels: list[float]
    freq: str | float | None
    caution: float
    file_order: bool

    @classmethod
    def checked(
        cls,
        horizon: int,
        season: int | None,
        levels: list[float],
        freq: str | None,
        caution: float,
        file_order: bool,
    ) -> Self:
        step = freq
        with suppress(ValueError):
            step = freq and float(freq)
        if file_order and freq:
            raise ValueError("--file-order takes each row as one step, so it takes no --freq")
        Forecaster(freq=step, caution=caution)  # Refuses bad ones before the file is read.
        return cls(horizon, season, check_levels(levels), step, caution, file_order)


class Found(NamedTuple):
    """The results. Series are in the order of `Table.series`."""

    time_name: str
    times: Times
    forecasts: dict[str, NDArray]
    report: dict[str, NDArray]
    one_step: dict[str, NDArray]
    figure: "Figure | None"


def forecast_table(table: Table, job: Job, progress: Callable[[int], None], draw: bool) -> Found:
    """Forecasts every id and column."""
    width, count = len(table.values), len(table.ids) * len(table.values)
    if count * job.horizon > (most := MAX_NUMBERS // (3 + 2 * len(job.levels))):
        raise ValueError(
            f"{count:,} series of {job.horizon:,} steps are past the limit of {most:,} forecasts; "
            "give a smaller --horizon, or split the file"
        )
    rows = Ragged.of(np.arange(len(table.times)), np.bincount(table.codes))
    timed = table.time_name is not None and not job.file_order
    times = table.stamps if timed else Times(rows.places() + 1)
    if timed and job.freq is None and _are_day_numbers(table):
        raise ValueError(
            f"column {table.time_name!r} looks like a spreadsheet's day numbers, which hide the "
            "calendar; give --dates serial, or --freq 1 if they are plain numbers"
        )
    seasons = np.full(len(table.ids), job.season or 0)
    seasons = seasons if job.season else usual_seasons(times, rows.lengths, job.freq)
    time_name = table.time_name if timed and table.time_name else "row"

    values = np.stack([*table.values.values()])
    forecasts, one_step = {}, np.empty_like(values)
    report: dict[str, NDArray] = {"season": seasons.repeat(width)}
    names = [name[:2] for name in islice(table.series(), MAX_PANELS * draw)]
    figure, panels = _panels(len(names)) if draw else (None, [])
    for season, series in _groups(report["season"], rows.lengths.repeat(width)):
        own = rows.select(series // width)
        at, ids = own.values, own.spread(series)
        model = Forecaster(season, freq=job.freq, caution=job.caution)
        data = {"unique_id": ids, "ds": times.take(at), "y": values[ids % width, at]}
        try:
            one_step[ids % width, at] = model.fit_one_step(data, progress=progress)["prediction"]
        except BadRow as error:
            name = next(islice(table.series(), ids[error.row], None))[0]
            row = f"{name!r} at {time_name} {times.show(at[error.row])}"
            raise ValueError(f"{row} {_IN_OPTIONS.get(error.complaint, error.complaint)}") from None
        _fill(forecasts, count, series, model.predict(job.horizon, job.levels), job.horizon)
        _fill(report, count, series, model.report())
        if times.zone:
            _fill(
                forecasts,
                count,
                series,
                {"offsets": next_times(model, job.horizon).offsets},
                job.horizon,
            )
        if shown := series[series < len(panels)].tolist():
            model.plot(job.horizon, job.levels, shown, axes=[panels[i] for i in shown])
    for i, (axes, (name, column)) in enumerate(zip(panels, names, strict=True)):
        _label(
            axes,
            title(name, report["rmse"][i], report["naive_rmse"][i]),
            time_name + " (UTC)" * table.utc,
            column,
        )
    one_step = dict(zip(table.values, one_step, strict=True))
    offsets = forecasts.pop("offsets").ravel() if times.zone else None
    ahead = Times(forecasts.pop("ds").ravel(), times.zone, offsets)
    return Found(time_name, ahead, forecasts, report, one_step, figure)


def _are_day_numbers(table: Table) -> bool:
    """Whether integers under a name like "date" could be days of 1982 to 2064, unevenly spaced."""
    times = table.times
    if times.dtype.kind != "i" or "date" not in str(table.time_name).lower():
        return False
    spacings = np.diff(times)[np.diff(table.codes) == 0]
    return bool(times.min() >= 30_000 and times.max() < 60_000 and np.any(spacings != spacings[:1]))


def _groups(seasons: NDArray, lengths: NDArray) -> Iterator[tuple[int, NDArray]]:
    """Series that share a season, in groups whose rows and states take bounded memory."""
    for season in np.unique(seasons).tolist():
        series = np.flatnonzero(seasons == season)
        group = np.cumsum(lengths[series] + ROWS_PER_STATE + 2 * season) // GROUP_ROWS
        for part in np.split(series, np.flatnonzero(np.diff(group)) + 1):
            yield season, part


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
