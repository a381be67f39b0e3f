"""From times to rounds, and from the last time to those that follow.

A series' step is read from its own spacings, and only from those seen so far, so that a later
row never moves an earlier one.
"""

import math
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from jaxminimax.forecast.ragged import Ragged
from jaxminimax.times import calendars
from jaxminimax.times.stamps import OFFSET, Times
from jaxminimax.times.steps import (
    BLOCK,
    DAY,
    HOUR,
    LATEST,
    Frequency,
    latest_step,
    read_frequency,
    shortened,
    spacings_of,
    usual_step,
)
from jaxminimax.times.zones import in_zone, instants_of

KEPT = 2 * BLOCK + 1
CHUNK = 2**18  # Rows at a time, with the kept ones, so that memory stays bounded.
SLOTS = calendars.MINUTES + calendars.HOURS


class Rule(NamedTuple):
    """How to count rounds.

    Attributes:
        given: The step that the user gave, if any.
        by_row: Whether each row is one round, whatever its time.
        season: The rounds in a season, or 0 if that is to follow from the times.
    """

    given: Frequency
    by_row: bool
    season: int

    @classmethod
    def parse(cls, freq: Any, season: int) -> Self:
        by_row = isinstance(freq, str) and freq == "rows"
        given = Frequency() if freq is None or by_row else read_frequency(freq)
        if given is None:
            raise ValueError(
                "freq must be a positive number, 'rows', or the name of a pandas frequency such as "
                f"'15min', 'h', 'D', 'B', 'W', 'MS' or 'BQE'; got {freq!r}"
            )
        return cls(given, by_row, season)

    @property
    def infers(self) -> bool:
        return math.isnan(self.given.step)

    def skips_weekends(self, steps: NDArray, weekend: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Where only weekdays are rounds, given whether a row has fallen on a weekend."""
        if not self.infers:
            return np.full(len(steps), self.given.on_weekdays)
        return (steps == DAY) & ~weekend & bool(self.season % 7 or not self.season)


class Clock(NamedTuple):
    """What each series' times have shown so far.

    Attributes:
        rows: How many there have been.
        spacings: The first few, then NaN.
        recent: The latest few. The earliest is repeated to fill the row.
        offsets: How far the local clock was ahead of UTC at those.
        behind: How many rounds the local clock has gone back and not yet made up.
        weekend: Whether one fell on a Saturday or Sunday.
        first: The local time from which `slots` have been marked.
        slots: Bits for the minutes of the day and the hours of the week that have had a row.
    """

    rows: NDArray[np.int64]
    spacings: NDArray[np.float64]
    recent: NDArray
    offsets: NDArray[np.timedelta64]
    behind: NDArray[np.int64]
    weekend: NDArray[np.bool_]
    first: NDArray
    slots: NDArray[np.uint8]

    @classmethod
    def blank(cls, count: int, dtype: np.dtype) -> Self:
        zeros, recent = np.zeros(count, np.int64), np.zeros((count, KEPT), dtype)
        spacings, offsets = np.full((count, BLOCK), np.nan), np.zeros(recent.shape, OFFSET)
        slots = np.zeros((count, SLOTS // 8), np.uint8)
        return cls(zeros, spacings, recent, offsets, zeros, zeros > 0, zeros.astype(dtype), slots)

    @property
    def last(self) -> NDArray:
        return self.recent[:, -1]

    @property
    def dated(self) -> bool:
        return self.recent.dtype.kind == "M"

    def advance(self, times: Times, lengths: NDArray, rule: Rule) -> tuple["Clock", NDArray]:
        """The clock after later rows, and how many rounds each is after the row before it.

        That is 0 or less for the row at which the local clock goes back.
        """
        if not rule.infers and (rule.given.offset is not None) != self.dated:
            raise ValueError(f"freq must be a {'text' if self.dated else 'number'} for such times")
        starts = Ragged.of(times.values, lengths).starts
        clock, elapsed = Clock._make(map(np.copy, self)), np.empty(starts[-1], np.int64)
        cuts = np.union1d(starts[:: CHUNK // KEPT], [*range(0, starts[-1], CHUNK), starts[-1]])
        for start, stop in pairwise(cuts.tolist()):
            some = slice(np.searchsorted(starts, start, "right") - 1, np.searchsorted(starts, stop))
            counts = np.diff(starts[some.start : some.stop + 1].clip(start, stop))
            part = Clock._make(field[some] for field in clock)
            part, elapsed[start:stop] = part._advance(times.take(slice(start, stop)), counts, rule)
            for field, new in zip(clock, part, strict=True):
                field[some] = new
        return clock, elapsed

    def _advance(self, times: Times, lengths: NDArray, rule: Rule) -> tuple["Clock", NDArray]:
        rows = Ragged.of(times.values, lengths)
        series = rows.spread(np.arange(len(lengths)))
        number = rows.places() + self.rows[series]  # How many spacings lead up to the row.
        at = np.arange(len(series)) + KEPT * (series + 1)  # Its place among the joined times.
        joined = Times(self._joined(self.recent, rows))
        if times.offsets is not None:
            offsets = self._joined(self.offsets, rows._replace(values=times.offsets))
            joined = Times(joined.values, times.zone, offsets)
        spacings = spacings_of(joined)

        early, first = np.flatnonzero((number > 0) & (number <= BLOCK)), self.spacings.copy()
        first[series[early], number[early] - 1] = spacings[at[early] - 1]
        lasts = rows.starts[1:] - 1
        kept = joined.take(at[lasts, None] + np.arange(1 - KEPT, 1))
        clock = self._replace(rows=self.rows + lengths, spacings=first, recent=kept.values)
        clock = clock._replace(offsets=self.offsets if kept.offsets is None else kept.offsets)

        steps = clock.first_steps(rule)[series, np.minimum(number, BLOCK)]
        if rule.infers:  # Each block of spacings may shorten the next one's step.
            late = np.flatnonzero(number > BLOCK)
            ends = at[late] - 1 - (number[late] - 1) % BLOCK
            fresh = np.diff(ends, prepend=-1) > 0
            blocks = spacings[ends[fresh, None] + np.arange(-BLOCK, 0)]
            steps[late] = shortened(steps[late][fresh], blocks, self.dated)[fresh.cumsum() - 1]
        weekend = np.zeros(len(at), bool)
        if self.dated:
            clock, weekend = clock._marked(self, times.local, rows, series)
        elapsed = _rounds_between(joined, at, steps, weekend, rule)
        position = rows.running_sum(elapsed)
        highest = np.maximum(np.maximum.reduceat(position, rows.starts[:-1]), self.behind)
        return clock._replace(behind=highest - position[lasts]), elapsed

    def step(self, rule: Rule) -> NDArray[np.float64]:
        """Each series' step. One with a single row takes the others', or else a day or 1."""
        steps = self.first_steps(rule)[:, -1]
        known = np.sort(steps[~np.isnan(steps)])
        usual = known[len(known) // 2] if len(known) else DAY if self.dated else 1
        return np.where(np.isnan(steps), usual, steps)

    def future(self, count: int, rule: Rule, zone: str | None) -> tuple[Times, NDArray[np.int64]]:
        """Each series' next times, and how many rounds ahead those are: `(series, count)`."""
        spacings = spacings_of(self._times(zone))
        first = self.step(rule)
        steps = latest_step(first, spacings, self.dated) if rule.infers else first
        ahead = np.arange(1, count + 1)[None, :]
        if self.dated:
            times = self._dates(count, rule, zone, steps, steps != first)
        elif self.last.dtype.kind == "i" and np.all(steps % 1 == 0):
            # A float holds only 53 bits of a step, and a spacing that it stands for holds all.
            exact = np.diff(self.recent, axis=1)
            same = spacings == steps[:, None]
            whole = np.where(same.any(axis=1), (exact * same).max(axis=1), steps.astype(np.int64))
            times = Times(self.last[:, None] + whole[:, None] * ahead)
        else:
            times = Times(self.last[:, None] + steps[:, None] * ahead)
        # The rounds are counted as they will be when rows come at these times.
        clock = self._replace(recent=self.recent.astype(times.values.dtype, copy=False))
        coming = times.take(np.ones(times.values.shape, bool))
        elapsed = clock.advance(coming, np.full(len(steps), count), rule)[1]
        rounds = elapsed.reshape(-1, count).cumsum(axis=1) - self.behind[:, None]
        season = rule.season or np.rint(DAY / steps).clip(1, DAY).astype(np.int64)[:, None]
        return times, np.where(rounds > 0, rounds, (rounds - 1) % season + 1)

    def _times(self, zone: str | None) -> Times:
        return Times(self.recent, zone, self.offsets if zone else None)

    def _joined(self, kept: NDArray, rows: Ragged) -> NDArray:
        """Each series' kept values and then its new ones, end to end."""
        kept = np.where((self.rows > 0)[:, None], kept, rows.values[rows.starts[:-1], None])
        return np.insert(rows.values, rows.starts[:-1].repeat(KEPT), kept.ravel())

    def first_steps(self, rule: Rule) -> NDArray[np.float64]:
        """Column k is the step once k spacings are known."""
        steps = np.full((len(self.rows), BLOCK + 1), rule.given.step)
        if rule.infers:
            for k in range(1, BLOCK + 1):
                known = np.flatnonzero(self.rows > k)
                steps[:, k] = steps[:, k - 1]
                steps[known, k] = usual_step(self.spacings[known, :k], self.dated)
        return steps

    def _marked(
        self, old: "Clock", local: NDArray, rows: Ragged, series: NDArray
    ) -> tuple["Clock", NDArray[np.bool_]]:
        """The clock with the rows' slots marked, and at which rows a weekend has had one."""
        minute, hour = calendars.slots_of(local)
        slots = self.slots.copy()
        for slot in (minute, calendars.MINUTES + hour):
            bits = (128 >> slot % 8).astype(np.uint8)
            np.bitwise_or.at(slots.reshape(-1), series * (SLOTS // 8) + slot // 8, bits)
        weekend = (rows.running_sum(hour >= 5 * 24) > 0) | old.weekend[series]
        first = np.where(old.rows > 0, old.first, local[rows.starts[:-1]])
        return self._replace(
            slots=slots, weekend=weekend[rows.starts[1:] - 1], first=first
        ), weekend

    def _dates(
        self, count: int, rule: Rule, zone: str | None, steps: NDArray, changed: NDArray
    ) -> Times:
        ticks = steps.astype(OFFSET)[:, None] * np.arange(1, count + 1)[None, :]
        instants, local = self.last[:, None] + ticks, self._times(zone).local
        found = np.full_like(instants, np.datetime64("NaT", "us"))
        known: dict[tuple, NDArray | None] = {}  # Series mostly share their dates.
        for i, step in enumerate(steps.tolist()):
            key = step, local[i].tobytes(), self.first[i], self.slots[i].tobytes()
            if key not in known:
                start = -LATEST if changed[i] else np.argmax(local[i] != local[i, 0]) - 1
                history = None if changed[i] else (self.first[i], np.unpackbits(self.slots[i]) > 0)
                known[key] = calendars.following(local[i, start:], step, count, rule.given, history)
            if known[key] is not None:
                found[i] = known[key]
        own = ~np.isnat(found[:, 0])
        if zone not in (None, "UTC"):
            instants[own] = instants_of(found[own], zone)[0]
            return in_zone(instants, zone)
        offsets = np.broadcast_to(self.offsets[:, -1:], instants.shape)  # No later one is known.
        instants[own] = found[own] - offsets[own]
        return Times(instants, zone, offsets if zone else None)


def coded_jumps(times: Ragged, rule: Rule) -> NDArray[np.bool_]:
    """Where integers such as 202012 and 202101 jump, if all are dates written as digits."""
    now = times.values
    if now.dtype.kind == "i" and rule.infers and not rule.by_row:
        year = np.where(now < 10**6, now // 100, now // 10**4)
        if np.all((year >= 1800) & (year <= 2200) & (now % 100 >= 1) & (now % 100 <= 53)):
            return (now // 100 != np.roll(now, 1) // 100) & (times.places() > 0)
    return np.zeros(len(now), bool)


def _rounds_between(
    times: Times, at: NDArray, steps: NDArray, weekend: NDArray, rule: Rule
) -> NDArray[np.int64]:
    """How many rounds lie between each time `at` and the one before it."""
    if rule.by_row:
        return np.ones(len(at), np.int64)
    spans = np.diff(times.values)[at - 1].astype(np.float64)
    rounds = spans / steps
    if times.values.dtype.kind == "M":
        local = times.local
        working = np.flatnonzero(rule.skips_weekends(steps, weekend))
        eves, days = (local[at[working] - back].astype("M8[D]") for back in (1, 0))
        rounds[working] = np.busday_count(eves, days) * DAY / steps[working]
        if rule.given.in_office_hours:
            rounds = calendars.office_hours_between(local[at - 1], local[at], rule.given.offset)
    rounds = np.clip(np.nan_to_num(np.rint(rounds)), 1, 2.0**31)
    if times.offsets is not None and not rule.given.in_office_hours:
        # A season of whole days follows the local clock. Offsets that keep changing are no clock.
        shifts = np.diff(times.offsets).astype(np.float64)
        for row in np.flatnonzero((shifts[at - 1] != 0) & (steps < DAY)):
            shift, step, span = shifts[at[row] - 1], steps[row], spans[row]
            lone = abs(shift) <= HOUR and not shifts[at[row] - 1 - BLOCK : at[row] - 1].any()
            on_grid = shift % step == 0 or (span + shift) % step == 0
            if lone and on_grid and step * rule.season % DAY == 0:
                rounds[row] = np.rint((span + shift) / step)
    return rounds.astype(np.int64)
