"""Which seasons a series has: those given, or those that go with the step of its first rows."""

from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jaxminimax.forecast.clock import Clock, Rule
from jaxminimax.forecast.ragged import Ragged
from jaxminimax.times import calendars
from jaxminimax.times.stamps import Times
from jaxminimax.times.steps import BLOCK, DAY, HOUR, MINUTE, MONTH, WEEK

MAX_SHORTEST, MAX_SEASON, MAX_SEASONS = 2_048, 20_000, 4
SETTLED_ROWS = BLOCK + 1  # Later rows change no series' seasons.
YEAR = 365.25

Seasons = tuple[float, ...]  # In rising order. No season is (1.0,).


def checked(season_length: Any) -> Seasons:
    """The user's seasons, or none to take them from the times."""
    if season_length is None:
        return ()
    several = isinstance(season_length, list | tuple | np.ndarray) and np.ndim(season_length) == 1
    given: list[Any] = list(season_length) if several else [season_length]
    numbers = all(isinstance(s, Real) and not isinstance(s, bool) for s in given)
    if not (given and numbers and all(s == 1 or 2 <= s <= MAX_SEASON for s in given)):
        raise ValueError(
            f"season_length must be 1, a number from 2 to {MAX_SEASON:,}, or a list of those; "
            f"got {season_length!r}"
        )
    seasons = tuple(sorted({float(s) for s in given} - {1.0})) or (1.0,)
    if len(seasons) > MAX_SEASONS or seasons[0] > MAX_SHORTEST:
        raise ValueError(
            f"season_length takes at most {MAX_SEASONS} seasons, and the shortest may have at most "
            f"{MAX_SHORTEST:,} steps; got {season_length!r}"
        )
    return seasons


def for_clock(seasons: Seasons) -> int:
    """The one season by which rounds are counted: see `Rule`."""
    if not seasons:
        return 0
    return round(next((season for season in seasons if season % 7 == 0), seasons[0]))


def label(seasons: Seasons) -> str:
    return " ".join(f"{season:.6g}" for season in seasons)


def groups(table: NDArray) -> dict[Seasons, NDArray[np.int64]]:
    """The rows of a table of seasons, by their seasons. Spare columns are zero."""
    kinds, codes = np.unique(table, axis=0, return_inverse=True)
    found = {
        tuple(kind[kind > 0].tolist()): np.flatnonzero(codes == i) for i, kind in enumerate(kinds)
    }
    return {seasons: rows for seasons, rows in found.items() if seasons}


def from_times(times: Times, lengths: NDArray, before: Clock, after: Clock, rule: Rule) -> Ragged:
    """Each series' seasons as of each new row among its first, in a table with two columns."""
    rows = Ragged.of(times.values, lengths)
    count = rows.places() + rows.spread(before.rows) + 1
    early = count <= SETTLED_ROWS
    series, count, times = (
        rows.spread(np.arange(len(lengths)))[early],
        count[early],
        times.take(early),
    )
    rows = Ragged.of(times.values, np.bincount(series, minlength=len(lengths)))
    step = np.nan_to_num(after.first_steps(rule)[series, count - 1], nan=np.inf)
    if not after.dated:  # Only decimal years, such as 1958.21, have one.
        years = (times.values >= 1800) & (times.values <= 2200)
        near = [years & (np.abs(step * n - 1) < 0.05) for n in (4, 12, 52)]
        table = np.c_[np.select(near, [4, 12, YEAR / 7], 1), np.zeros(len(step))]
        return rows._replace(values=table)
    step = step.clip(None, 1e6 * DAY)
    weekend = rows.running_sum(calendars.slots_of(times.local)[1] >= 5 * 24) > 0
    weekdays = rule.skips_weekends(step, weekend | before.weekend[series] | (count <= 5))
    # A few equal spacings may be months as well.
    months = np.rint(step / MONTH) * MONTH
    few = (count <= 4) & rule.infers & (np.abs(step - months) < 3 * DAY) & (step > WEEK)
    return rows._replace(values=_of_steps(np.where(few, months, step), weekdays, rule))


def _of_steps(step: NDArray, weekdays: NDArray, rule: Rule) -> NDArray[np.float64]:
    day, days = (8 * HOUR, 5) if rule.given.in_office_hours else (DAY, 7)
    cases = [
        (step % (MONTH / 2) == 0) & (12 * MONTH % step == 0),
        (step == WEEK) | (step == 2 * WEEK) | (step == 4 * WEEK),
        (step == DAY) & weekdays,
        step == DAY,
        (day % step == 0) & (step >= MINUTE),
    ]
    shorter = np.select(cases, [12 * MONTH / step, YEAR * DAY / step, 5, 7, day / step], 1)
    return np.c_[shorter, np.select(cases, [0, 0, YEAR * 5 / 7, YEAR, days * day / step], 0)]
