"""Runs the forecaster on a file's series, a group at a time so that memory stays bounded."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from jaxminimax.cli.reading import Table
from jaxminimax.forecast import Forecaster
from jaxminimax.forecast.clock import usual_seasons
from jaxminimax.forecast.forecaster import MAX_PANELS, check_levels
from jaxminimax.forecast.frames import BadRow
from jaxminimax.forecast.ragged import Ragged

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MAX_NUMBERS = 100_000_000  # In the table of forecasts.
GROUP_SERIES = 4_096
GROUP_ROWS = 1_000_000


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
    times: NDArray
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
    times = table.times if timed else rows.places() + 1
    seasons = np.full(len(table.ids), job.season or 0)
    seasons = seasons if job.season else usual_seasons(rows._replace(values=times), job.freq)
    time_name = table.time_name if timed and table.time_name else "row"

    forecasts, report = {}, {"season": seasons.repeat(width)}
    one_step = {name: np.empty(len(times)) for name in table.values}
    figure, panels = _panels(min(count, MAX_PANELS)) if draw else (None, [])
    for season, ids in _groups(seasons, rows.lengths):
        at = rows.select(ids).values
        for place, (name, values) in enumerate(table.values.items()):
            series = ids * width + place
            model = Forecaster(season, freq=job.freq, caution=job.caution)
            data = {"unique_id": table.codes[at], "ds": times[at], "y": values[at]}
            try:
                one_step[name][at] = model.fit_one_step(data, progress=progress)["prediction"]
            except BadRow as error:
                row = at[error.row]
                where = f"{_title(table, table.codes[row], name)!r} at {time_name} {times[row]}"
                raise ValueError(f"{where} {error.complaint}") from None
            _fill(forecasts, count, series, model.predict(job.horizon, job.levels), job.horizon)
            _fill(report, count, series, model.report())
            for id_, i in zip(ids, series[series < len(panels)], strict=False):
                model.plot(job.horizon, job.levels, [int(id_)], axes=[panels[i]])
                _label(panels[i], _title(table, id_, name), time_name + " (UTC)" * table.utc, name)
    return Found(time_name, forecasts.pop("ds"), forecasts, report, one_step, figure)


def _groups(seasons: NDArray, lengths: NDArray) -> Iterator[tuple[int, NDArray]]:
    """Ids that share a season, in groups of bounded size."""
    for season in np.unique(seasons).tolist():
        ids = np.flatnonzero(seasons == season)
        size = np.maximum(lengths[ids] + 4 * season, GROUP_ROWS // GROUP_SERIES)
        # A group of a few long series costs about as much time as one of them alone.
        group = np.cumsum(np.minimum(size, GROUP_ROWS // 64)) // GROUP_ROWS
        for part in np.split(ids, np.flatnonzero(np.diff(group)) + 1):
            yield season, part


def _fill(whole: dict[str, NDArray], count: int, which: NDArray, part: dict, *shape: int) -> None:
    for name, column in part.items():
        if name != "unique_id":
            if name not in whole:
                whole[name] = np.empty((count, *shape), column.dtype)
            whole[name][which] = column.reshape(-1, *shape)


def _title(table: Table, id_: int, column: str) -> str:
    name = table.ids[id_]
    return name if name and len(table.values) == 1 else f"{name} {column}".strip()


def _panels(count: int) -> tuple["Figure", list]:
    from jaxminimax.plot import panels

    return panels(count)


def _label(axes: "Axes", title: str, x: str, y: str) -> None:
    from jaxminimax.plot.canvas import label

    label(axes, title, x, y)
