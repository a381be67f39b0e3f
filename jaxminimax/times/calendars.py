"""The dates that follow a series' latest, on its own calendar. All are local `datetime64`s."""

import functools
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jaxminimax.times.stamps import DATETIME
from jaxminimax.times.steps import DAY, MINUTE, MONTH, WEEK, Frequency

ONE_DAY, ONE_MONTH = np.timedelta64(1, "D"), np.timedelta64(1, "M")
MINUTES, HOURS = 24 * 60, 7 * 24  # Of a day, and of a week.
FULL = 0.8  # The share of a calendar's times that a series must have, to be taken as on it.

Calendar = Callable[[NDArray], NDArray]  # From months to their days, `(months, days in each)`.


def following(
    recent: NDArray,
    step: float,
    count: int,
    given: Frequency,
    history: tuple[np.datetime64, NDArray] | None,
) -> NDArray | None:
    """A series' next times, or None if they are just a fixed span apart.

    Args:
        recent: The latest times at this step.
        given: The frequency that the user gave, if any. Without one the times show the calendar.
        history: `first` and `seen` for `_by_opening_hours`, unless the step has changed.
    """
    monthly, offset = step % (MONTH / 2) == 0, given.offset
    if offset is not None and (monthly or given.on_weekdays or given.in_office_hours):
        import pandas as pd

        times = pd.DatetimeIndex(recent[-12:])
        if not monthly or all(map(offset.is_on_offset, times)):
            return pd.date_range(times[-1] + offset, periods=count, freq=offset).to_numpy()
    if not monthly and step % DAY:
        if offset is None and history and DAY % step == 0:
            return _by_opening_hours(recent, *history, step, count)
        return None
    days, found = recent.astype("M8[D]"), None
    if monthly or (offset is None and step >= 13 * DAY):
        found = _by_months(days[-24:], step, count)
    elif offset is None and step < WEEK:
        found = _by_weekdays(days, count)
    if found is None:
        found = days[-1] + np.arange(1, count + 1) * round(step / DAY) * ONE_DAY
    return found + (recent[-1] - days[-1])


def office_hours_between(before: NDArray, after: NDArray, offset: Any) -> NDArray[np.float64]:
    """How many steps of a pandas offset in business hours lie between times."""
    import pandas as pd

    hours = pd.date_range(before.min(), after.max(), freq=offset.base, unit="us").to_numpy()
    return (np.searchsorted(hours, after) - np.searchsorted(hours, before)) / offset.n


def slots_of(local: NDArray) -> tuple[NDArray, NDArray]:
    """Each time's minute of the day, and its hour of the week from Monday."""
    minutes = local.view(np.int64) // int(MINUTE)
    return minutes % MINUTES, (minutes // 60 + 3 * 24) % HOURS


def _by_opening_hours(
    recent: NDArray, first: np.datetime64, seen: NDArray[np.bool_], step: float, count: int
) -> NDArray | None:
    """The next times of a series that is closed at night or on some days, or else None.

    Args:
        recent: The latest times.
        first: The series' first time.
        seen: Which minutes of the day, and then which hours of the week, have had a row.
        step: It divides a day.
    """
    tick, each_day = np.timedelta64(int(step), "us"), int(DAY // step)
    span = (recent[-1] - first) / ONE_DAY
    if span < 1 or each_day > 86_400 or np.any((recent - recent[-1]) % tick != 0 * tick):
        return None
    week = np.arange(1, 7 * each_day + 1) * tick
    minute, hour = slots_of(recent[-1] + week)
    minutes, hours = seen[:MINUTES], seen[MINUTES:]
    if minutes.sum() > len(np.unique(minute[minutes[minute]])):  # The rows' phase has moved.
        minutes = hours.reshape(7, 24).any(axis=0).repeat(60)
    weekend = span >= 5 and not hours[5 * 24 :].any()
    usual = minutes[minute] & ((hour < 5 * 24) | (not weekend))
    weeks, rest = divmod(recent[-1] - recent[0], 7 * ONE_DAY)
    for opened, wider, passes in (
        (minutes[minute] & hours[hour], int(usual.sum()), span // 7 * (span >= 14)),
        (usual, len(week), span // 1),
    ):
        steps = week[opened]
        slots = weeks * len(steps) + np.count_nonzero(steps >= 7 * ONE_DAY - rest)
        if len(steps) and _closes(len(steps), wider, len(recent) / (slots + 2), passes):
            weeks, place = np.divmod(np.arange(count), len(steps))
            return recent[-1] + weeks * 7 * ONE_DAY + steps[place]
    return None


def _closes(opened: int, every: int, filled: float, passes: float) -> bool:
    """Whether far more of a cycle's slots have stayed empty than chance would leave so.

    Args:
        opened: How many of `every` slots have had a row.
        filled: The share of those that has one in a cycle.
        passes: How many cycles there have been.
    """
    return filled >= FULL and every - opened > 10 * every * max(1 - filled, 0) ** passes


def _by_weekdays(days: NDArray, count: int) -> NDArray | None:
    """The next days of a series that skips some days of the week, or else None."""
    ahead = np.arange(1, count + 1)
    mask = np.bincount(slots_of(days.astype(DATETIME))[1] // 24, minlength=7) > 0
    filled = len(days) / (np.busday_count(days[0], days[-1], mask) + 2)
    if _closes(int(mask.sum()), 7, filled, (days[-1] - days[0]) // (7 * ONE_DAY)):
        return np.busday_offset(days[-1], ahead, weekmask=mask)
    if len(days) > 5 and not mask[5:].any():
        return np.busday_offset(days[-1], ahead * min(np.busday_count(days[:-1], days[1:])).clip(1))
    return None


def _by_months(days: NDArray, step: float, count: int) -> NDArray | None:
    """The next days on the monthly calendar that most of the days are on, if enough are."""
    months, each = days.astype("M8[M]"), round(step / MONTH)
    fixed = step % (MONTH / 2) != 0
    if fixed and each == 0:
        return None
    best, most = None, 0.0
    # A fixed step, such as four weeks, stays for months on the same weekday of the month.
    regular = fixed and not (np.diff(days).astype(int) % round(step / DAY)).any()
    for calendar in islice(_calendars(days, twice=each == 0), 4 if regular else None):
        share = (calendar(months) == days[:, None]).any(axis=1).mean()
        best, most = (calendar, share) if share > most else (best, most)
        if most == 1:
            break
    if best is None or most < (1 if fixed else 0.7):
        if fixed or each == 0:
            return None
        best = functools.partial(_on_days, [_day(days)[-1]])
    found = best(months[-1] + np.arange(count + 1) * max(each, 1) * ONE_MONTH)
    if each == 0:  # The last row stands for the nearest of the calendar's days.
        return found.ravel()[np.argmin(np.abs(found[0] - days[-1])) + 1 :][:count]
    return found[1:, 0]


def _calendars(days: NDArray, twice: bool) -> Iterator[Calendar]:
    """The monthly calendars that the days may be on, the likeliest first."""
    ends = days == _on_days([31], days.astype("M8[M]"))[:, 0]
    usual = [day for day, _ in Counter(np.where(ends, 31, _day(days)).tolist()).most_common(2)]
    if twice:
        if min(usual) < 28:  # Later days may both be a month's last.
            yield functools.partial(_on_days, sorted([*usual, 31][:2]))
        return
    for day in (usual[0], int(_day(days).max())):
        yield functools.partial(_on_days, [day])
    import pandas as pd

    weekday, week = days[-1].item().weekday(), min((int(_day(days)[-1]) - 1) // 7, 3)
    for offset in (
        pd.offsets.BusinessMonthEnd(),
        pd.offsets.BusinessMonthBegin(),
        pd.offsets.LastWeekOfMonth(weekday=weekday),
        pd.offsets.WeekOfMonth(week=week, weekday=weekday),
    ):
        yield functools.partial(_on_offset, offset)


def _on_days(days: list[int], months: NDArray) -> NDArray:
    """Those days of each month. A month's last day stands in for any that it lacks."""
    wanted = months[:, None] + (np.array(days) - 1) * ONE_DAY
    return np.minimum(wanted, (months + ONE_MONTH - ONE_DAY)[:, None])


def _on_offset(offset: Any, months: NDArray) -> NDArray:
    return np.array([_day_in(offset, month) for month in months], "M8[D]")[:, None]


@functools.lru_cache(maxsize=2**16)
def _day_in(offset: Any, month: np.datetime64) -> np.datetime64:
    import pandas as pd

    return offset.rollforward(pd.Timestamp(month)).to_datetime64()


def _day(days: NDArray) -> NDArray[np.int64]:
    return (days - days.astype("M8[M]")).astype(np.int64) + 1
