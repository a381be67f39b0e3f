"""What would have been predicted in the past: for each row, and from earlier cutoffs."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from jaxminimax.forecast import ahead, loops, seasons, spread, stream
from jaxminimax.forecast.fitted import History
from jaxminimax.forecast.frames import Panel
from jaxminimax.forecast.ragged import Ragged
from jaxminimax.forecast.results import Forecasts
from jaxminimax.forecast.settings import PREDICTION, VALUE, Settings, check_furthest
from jaxminimax.forecast.windows import Request


def one_step(settings: Settings, panel: Panel, history: History, levels: list[float]) -> Forecasts:
    """Each row's prediction and limits, in the input's order."""
    table = _with_early_seasons(settings, panel, history)
    points = table.values[:, PREDICTION]
    limits = np.empty((len(points), 2, 0))
    if levels:
        limits = spread.around(points, spread.one_step(table, levels), history.floors)
    places = np.empty_like(history.places)
    places[panel.rows] = history.places
    blank = Forecasts.empty((1,), levels)
    return Forecasts(np.r_[points, blank.points][places], np.r_[limits, blank.limits][places])


def _with_early_seasons(settings: Settings, panel: Panel, history: History) -> Ragged:
    """A series' first rows are predicted with the seasons that the times had shown by then."""
    table, early = history.table, history.early
    if early is None:
        return table
    series = early.spread(np.arange(len(panel.ids)))
    places = history.places[panel.starts[series] + early.places()]
    rounds = places - table.starts[series]
    # The first prediction is the first value, whatever the seasons.
    other = (early.values != history.seasons[series, :2]).any(axis=1) & (places >= 0) & (rounds > 1)
    if other.any():
        table = table._replace(values=table.values.copy())
    for own, rows in seasons.groups(early.values * other[:, None]).items():
        which, among = np.unique(series[rows], return_inverse=True)
        stops = np.zeros(len(which), int)
        np.maximum.at(stops, among, rounds[rows] + 1)
        part = Ragged.joined([table.series(i)[:stop] for i, stop in zip(which, stops, strict=True)])
        then = settings._replace(seasons=own)
        blank = loops.repeat(stream.blank(then), len(which))
        stream.play(then, blank, part.select(np.arange(len(which)), 0), part, keep=False)
        table.values[places[rows]] = part.values[part.starts[among] + rounds[rows]]
    return table


class Backtest(NamedTuple):
    """Forecasts from past cutoffs, with a row for each series and cutoff.

    Attributes:
        series: Its number.
        rows: The panel's rows that are forecast. The cutoff is the one before the first.
        forecasts: The forecaster's.
        naive: The last value.
        seasonal_naive: The last value at the same phase of the shortest season, if there is one.
    """

    series: NDArray[np.int64]
    rows: NDArray[np.int64]
    forecasts: Forecasts
    naive: NDArray
    seasonal_naive: NDArray


def backtest(
    settings: Settings,
    panel: Panel,
    history: History,
    h: int,
    windows: int,
    step: int,
    levels: list[float],
) -> Backtest:
    """The last window ends at a series' last row, and each other `step` rows before the next."""
    table, places = history.table, history.places
    cutoffs = panel.starts[1:, None] - 1 - h - step * np.arange(windows)[None, ::-1]
    series, window = np.nonzero(
        (cutoffs >= panel.starts[:-1, None]) & (places[cutoffs.clip(0)] >= 0)
    )
    if not len(series):
        raise ValueError(f"no series has a value and then {h:,} more rows; give a smaller h")
    rows = cutoffs[series, window][:, None] + np.arange(1, h + 1)[None]
    # Rows of an hour that the clocks repeat have rounds that are past already.
    stops = np.maximum.accumulate(places)[rows[:, 0] - 1] + 1
    steps = places[rows] - stops[:, None] + 1
    naive, seasonal = np.empty(rows.shape), np.empty(rows.shape)
    found = Backtest(series, rows, Forecasts.empty(rows.shape, levels), naive, seasonal)
    for own, which in seasons.groups(history.seasons[series]).items():
        then, firsts = (
            settings._replace(seasons=own),
            np.minimum(stops[which], len(table.values) - 1),
        )
        ahead_by = np.where(steps[which] > 0, steps[which], (steps[which] - 1) % then.length + 1)
        check_furthest(ahead_by)
        starts = np.maximum(table.starts[series[which]], stops[which] - then.stored)
        tables = [
            table.values[start:stop] for start, stop in zip(starts, stops[which], strict=True)
        ]
        request = Request(
            ahead_by, panel.x[rows[which]], table.values[firsts, PREDICTION], history.floors[firsts]
        )
        found.forecasts.points[which], found.forecasts.limits[which] = ahead.forecast(
            then, tables, request, levels
        )
        for i, own_table, own_steps in zip(which, tables, ahead_by, strict=True):
            last = _latest(own_table[:, VALUE], 1)
            phases = _latest(own_table[:, VALUE], then.length)[(own_steps - 1) % then.length]
            found.naive[i], found.seasonal_naive[i] = last, np.where(np.isnan(phases), last, phases)
    return found


def _latest(y: NDArray, length: int) -> NDArray:
    """The last value at each phase of the season that follows; NaN where there is none."""
    turns = np.r_[np.full(-len(y) % length, np.nan), y].reshape(-1, length)[::-1]
    return turns[(~np.isnan(turns)).argmax(axis=0), np.arange(length)]
