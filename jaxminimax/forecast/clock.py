"""From timestamps to rounds, and from the last timestamp to those that follow.

A series' step is read from its own spacings, and only from those seen so far, so that a later
row never moves an earlier one. Spacings of datetimes are in microseconds.
"""

import math
import re
from collections.abc import Callable
from datetime import UTC, datetime
from numbers import Real
from typing import NamedTuple, Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np
from numpy.typing import NDArray

from jaxminimax.forecast.ragged import Ragged

HOUR = 3_600e6
DAY = 24 * HOUR
MONTH = 30.436875 * DAY  # Stands for a calendar month: no fixed spacing is this long.
SPACINGS_KEPT = 32

# As pandas and polars spell them.
_UNITS = {
    "ms": 1e3,
    "s S": 1e6,
    "min m T": HOUR / 60,
    "h H": HOUR,
    "D d B": DAY,
    "W w": 7 * DAY,
    "M MS ME mo": MONTH,
    "Q QS QE q": 3 * MONTH,
    "Y YS YE y": 12 * MONTH,
}


class Rule(NamedTuple):
    """How to count rounds.

    Attributes:
        step: The spacing of one round, or NaN to infer it.
        dated: Whether that is a span of the calendar, rather than a number.
        by_row: Whether each row is one round, whatever its time.
        weekdays: Whether daily rounds skip weekends: never, always, or None for "until a row
            falls on one".
    """

    step: float
    dated: bool
    by_row: bool
    weekdays: bool | None

    @classmethod
    def parse(cls, freq: str | float | None, season_length: int) -> Self:
        if freq is None or freq == "rows":
            return cls(math.nan, False, freq == "rows", None if season_length % 7 else False)
        if isinstance(freq, Real) and 0 < freq < math.inf:  # pyright: ignore[reportOperatorIssue]
            return cls(float(freq), False, False, False)
        if match := re.fullmatch(r"([1-9]\d*)?([A-Za-z]+)(-[A-Z]{3})?", str(freq)):
            for spellings, unit in _UNITS.items():
                if match[2] in spellings.split() and (match[2] != "B" or match[1] in (None, "1")):
                    return cls(int(match[1] or 1) * unit, True, False, match[2] == "B")
        raise ValueError(
            "freq must be a positive number, 'rows', or a step such as '15min', 'h', 'D', 'B', "
            f"'W', 'MS', 'QS' or 'YS'; got {freq!r}"
        )


class Clock(NamedTuple):
    """What each series' times have shown so far.

    Attributes:
        rows: How many there have been.
        last: The latest.
        spacings: The first few, then NaN.
        weekend: Whether one fell on a Saturday or Sunday.
        day: The earliest day of the month, where any month's last day counts as 31.
    """

    rows: NDArray[np.int64]
    last: NDArray
    spacings: NDArray[np.float64]
    weekend: NDArray[np.bool_]
    day: NDArray[np.int64]

    @classmethod
    def blank(cls, count: int, dtype: np.dtype) -> Self:
        spacings = np.full((count, SPACINGS_KEPT), np.nan)
        zeros = np.zeros(count, np.int64)
        return cls(zeros, zeros.astype(dtype), spacings, zeros > 0, zeros + 31)

    def advance(self, times: Ragged, rule: Rule, zone: str | None) -> tuple["Clock", NDArray]:
        """The clock after later rows, and how many rounds each is after the row before it."""
        now, firsts, lasts = times.values, times.starts[:-1], times.starts[1:] - 1
        dated = now.dtype.kind == "M"
        if not math.isnan(rule.step) and rule.dated != dated:
            raise ValueError(f"freq must be a {'text' if dated else 'number'} for such times")
        before = np.roll(now, 1)
        before[firsts] = np.where(self.rows > 0, self.last, now[firsts])
        spans = (now - before).astype(np.float64)
        series = times.spread(np.arange(len(firsts)))
        number = times.places() + self.rows[series]  # How many spacings lead up to the row.

        early = np.flatnonzero((number > 0) & (number <= SPACINGS_KEPT))
        spacings = self.spacings.copy()
        nominal = _nominal(before[early], now[early], zone) if dated else spans[early]
        spacings[series[early], number[early] - 1] = nominal
        clock = self._replace(rows=self.rows + times.lengths, last=now[lasts], spacings=spacings)
        steps = clock._steps(rule)[series, np.minimum(number, SPACINGS_KEPT)]
        elapsed = np.rint(spans / steps)

        if dated and (coarse := np.flatnonzero(~(steps < DAY))).size:
            days = _wall(now[coarse], zone).astype("datetime64[D]")
            weekend, day = np.zeros(len(now), bool), self.day.copy()
            weekend[coarse] = ~np.is_busday(days)
            weekend = (times.running_sum(weekend) > 0) | self.weekend[series]
            np.minimum.at(day, series[coarse], _day_or_end(days))
            clock = clock._replace(weekend=weekend[lasts], day=day)
            working = (steps[coarse] == DAY) & _skips_weekends(rule, weekend[coarse])
            eves = _wall(before[coarse[working]], zone).astype("datetime64[D]")
            elapsed[coarse[working]] = np.busday_count(eves, days[working])
        most = 1 if rule.by_row else 2.0**31
        return clock, np.clip(np.nan_to_num(elapsed), 1, most).astype(np.int64)

    def step(self, rule: Rule) -> NDArray[np.float64]:
        """Each series' step. One with a single row takes the others', or else a day or 1."""
        steps = self._steps(rule)[:, -1]
        known = np.sort(steps[~np.isnan(steps)])
        usual = known[len(known) // 2] if len(known) else DAY if self.last.dtype.kind == "M" else 1
        return np.where(np.isnan(steps), usual, steps)

    def on_weekdays(self, rule: Rule) -> NDArray[np.bool_]:
        """Which series are daily and, after a week of rows, have shown that they skip weekends."""
        skips = _skips_weekends(rule, self.weekend | (self.rows <= 5))
        return skips & (self.step(rule) == DAY) & (self.last.dtype.kind == "M")

    def future(self, count: int, rule: Rule, zone: str | None) -> NDArray:
        """The next `count` times of each series, `(series, count)`."""
        steps, ahead = self.step(rule)[:, None], np.arange(1, count + 1)[None, :]
        if self.last.dtype.kind != "M":
            whole = self.last.dtype.kind == "i" and np.all(steps % 1 == 0)
            return self.last[:, None] + steps.astype(np.int64 if whole else np.float64) * ahead
        spans = steps.astype("timedelta64[us]") * ahead
        # Whole days and months keep the time of day, through a change of the clocks.
        wall = _wall(self.last, zone)[:, None]
        days = wall.astype("datetime64[D]")
        month = days.astype("datetime64[M]") + (steps // MONTH).astype("timedelta64[M]") * ahead
        day = np.minimum(month + (self.day[:, None] - 1).astype("timedelta64[D]"), _end(month))
        monthly = steps % MONTH == 0
        local = np.where(monthly, day + (wall - days), wall + spans)
        working = self.on_weekdays(rule)
        workdays = np.busday_offset(days[working], ahead, "backward")
        local[working] = workdays + (wall - days)[working]
        times = self.last[:, None] + spans
        by_calendar = (monthly | (steps % DAY == 0))[:, 0]
        times[by_calendar] = _instant(local[by_calendar], zone)
        return times

    def _steps(self, rule: Rule) -> NDArray[np.float64]:
        """Column k is the step once k spacings are known.

        That is their lower quartile, which neither gaps nor a stray row can move.
        """
        steps = np.full((len(self.rows), SPACINGS_KEPT + 1), rule.step)
        if math.isnan(rule.step):
            known = np.maximum(self.rows - 1, 0)
            for k in range(1, SPACINGS_KEPT + 1):
                quartile = np.sort(self.spacings[:, :k], axis=1)[:, k // 4]
                steps[:, k] = np.where(k <= known, quartile, steps[:, k - 1])
        return steps


def coded_jumps(times: Ragged, rule: Rule) -> NDArray[np.bool_]:
    """Where integers such as 202012 and 202101 jump, if all are dates written as digits."""
    now = times.values
    if now.dtype.kind == "i" and math.isnan(rule.step) and not rule.by_row:
        year = np.where(now < 10**6, now // 100, now // 10**4)
        if np.all((year >= 1800) & (year <= 2200) & (now % 100 >= 1) & (now % 100 <= 53)):
            return (now // 100 != np.roll(now, 1) // 100) & (times.places() > 0)
    return np.zeros(len(now), bool)


def usual_seasons(times: Ragged, freq: str | float | None) -> NDArray[np.int64]:
    """The season that goes with the step of each series' first rows, or 1 if none does."""
    rule, lengths = Rule.parse(freq, 1), np.minimum(times.lengths, SPACINGS_KEPT + 1)
    first = Ragged.of(times.values[times.places() <= SPACINGS_KEPT], lengths)
    clock, _ = Clock.blank(len(lengths), times.values.dtype).advance(first, rule, None)
    step = clock.step(rule)
    if times.values.dtype.kind != "M":  # Only decimal years, such as 1958.21, have one.
        years = (clock.last >= 1800) & (clock.last <= 2200)
        return np.select(
            [years & (np.abs(step * n - 1) < 0.05) for n in (4, 12, 52)], [4, 12, 52], 1
        )
    cycle = np.select(
        [step % MONTH == 0, step == 7 * DAY, step == DAY], [12 * MONTH, 364 * DAY, 7 * DAY], DAY
    )
    usual = (cycle % step == 0) & (step >= HOUR / 60)
    return np.where(clock.on_weekdays(rule), 5, np.where(usual, cycle // step, 1)).astype(np.int64)


def _skips_weekends(rule: Rule, weekend: NDArray[np.bool_]) -> NDArray[np.bool_]:
    return ~weekend if rule.weekdays is None else np.full_like(weekend, rule.weekdays)


def _nominal(before: NDArray, after: NDArray, zone: str | None) -> NDArray[np.float64]:
    """The spacings, as whole days or calendar months where the local clock shows that."""
    spans = (after - before).astype(np.float64)
    before, after = _wall(before, zone), _wall(after, zone)
    local = (after - before).astype(np.float64)
    days = np.rint(local / DAY)
    # An hour's slack lets through local midnights that were converted to UTC.
    spans = np.where((days > 0) & (np.abs(local - days * DAY) <= HOUR), days * DAY, spans)
    one, other = (time.astype("datetime64[D]") for time in (before, after))
    # A month's last day stands in for any later day that it lacks.
    same_day = (_day(one) <= _day_or_end(other)) & (_day(other) <= _day_or_end(one))
    return np.where(same_day & (days >= 28), np.rint(local / MONTH) * MONTH, spans)


def _end(month: NDArray) -> NDArray:
    return month + np.timedelta64(1, "M") - np.timedelta64(1, "D")


def _day(days: NDArray) -> NDArray[np.int64]:
    return (days - days.astype("datetime64[M]")).astype(np.int64) + 1


def _day_or_end(days: NDArray) -> NDArray[np.int64]:
    """The day of the month, or 31 for its last."""
    return np.where(days == _end(days.astype("datetime64[M]")), 31, _day(days))


def _wall(times: NDArray, zone: str | None) -> NDArray:
    """What the zone's clocks show at these instants."""
    return _convert(times, zone, lambda time, tz: time.replace(tzinfo=UTC).astimezone(tz))


def _instant(times: NDArray, zone: str | None) -> NDArray:
    """When the zone's clocks show these times."""
    return _convert(times, zone, lambda time, tz: time.replace(tzinfo=tz).astimezone(UTC))


def _convert(times: NDArray, zone: str | None, convert: Callable[..., datetime]) -> NDArray:
    if zone in (None, "UTC"):
        return times
    try:
        tz = ZoneInfo(zone)
    except (ZoneInfoNotFoundError, ValueError):  # Not a name but an offset, such as UTC+02:00.
        tz = datetime.strptime(zone.removeprefix("UTC"), "%z").tzinfo
    distinct, codes = np.unique(times, return_inverse=True)
    converted = [convert(time, tz).replace(tzinfo=None) for time in distinct.tolist()]
    return np.array(converted, "datetime64[us]")[codes].reshape(times.shape)
