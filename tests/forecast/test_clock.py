"""Counting rounds and continuing times, against pandas' calendar."""

import numpy as np
import pandas as pd
import pytest

from jaxminimax.forecast import seasons
from jaxminimax.forecast.clock import Clock, Rule
from jaxminimax.times.stamps import Times
from jaxminimax.times.zones import in_zone

FREQS = ["15min", "h", "D", "B", "W", "4W", "30D", "MS", "ME", "QS", "QE", "YS", "YE"]


def instants(times):
    times = times.tz_convert(None) if times.tz else times
    return times.to_numpy("datetime64[us]")


def advance(times, freq=None, season=1, zone=None, clock=None):
    clock = Clock.blank(1, times.dtype) if clock is None else clock
    times = in_zone(times, zone) if zone else Times(times)
    return clock.advance(times, np.array([len(times.values)]), Rule.parse(freq, season))


@pytest.mark.parametrize("zone", [None, "America/New_York", "UTC+05:30"])
@pytest.mark.parametrize("freq", FREQS)
def test_gaps_are_counted_and_times_continued(freq, zone):
    kept = np.delete(np.arange(50), [4, 9, 10, 11, *range(20, 39)])
    for start in ["1970-01-01", "2023-01-31", "2023-03-10", "2023-10-01"]:
        times = instants(pd.date_range(start, periods=90, freq=freq, tz=zone))
        for given in (None, freq):
            clock, elapsed = advance(times[kept], given, zone=zone)
            assert elapsed[1:].tolist() == np.diff(kept).tolist()
            np.testing.assert_array_equal(
                clock.future(40, Rule.parse(given, 1), zone)[0].values[0], times[50:]
            )


def usual_seasons(times, lengths):
    blank, rule = Clock.blank(len(lengths), times.values.dtype), Rule.parse(None, 0)
    found = seasons.from_times(times, lengths, blank, blank.advance(times, lengths, rule)[0], rule)
    return [seasons.label(row[row > 0]) for row in found.values[found.starts[1:] - 1]]


def continued(times, count, freq=None, season=1, zone=None):
    clock = advance(times, freq, season, zone)[0]
    found, rounds = clock.future(count, Rule.parse(freq, season), zone)
    return found.values[0], rounds[0]


CALENDARS = [
    *("BME", "BMS", "BQE", "BQS", "BYE", "BYS", "2MS", "2BME", "QE-JAN", "YS-APR", "6ME"),
    *("SMS", "SME", "SMS-16", "SME-10", "WOM-3FRI", "WOM-1MON", "3WOM-3FRI"),
    *("2W-WED", "52W", "2B", "3B", "2D", "10D", "bh", "2bh", "7min", "36h", "250ms"),
]
OFFSETS = [
    pd.offsets.LastWeekOfMonth(weekday=3),
    pd.offsets.CustomBusinessDay(weekmask="Sun Mon Tue Wed Thu"),
    pd.offsets.CustomBusinessDay(weekmask="Mon Tue Wed Thu Fri Sat"),
    pd.offsets.CustomBusinessDay(weekmask="Mon Wed Fri"),
    pd.offsets.CustomBusinessDay(weekmask="Sat Sun"),
    pd.offsets.BusinessHour(start=["08:30", "14:30"], end=["12:30", "18:30"]),
    pd.offsets.CustomBusinessHour(weekmask="Tue Wed Thu Fri Sat"),
]


@pytest.mark.parametrize("freq", CALENDARS + OFFSETS, ids=str)
def test_every_calendar_of_pandas_is_continued(freq):
    rng = np.random.default_rng(0)
    hourly = "bh" in pd.tseries.frequencies.to_offset(freq).rule_code
    for zone in (None, "Europe/Paris", None):
        start = pd.Timestamp("1980-01-01") + pd.offsets.Day(rng.integers(3000))
        count = rng.integers(14, 40) + 120 * hourly
        times = instants(pd.date_range(start, periods=count + 12, freq=freq, tz=zone))
        for given in {None, freq if isinstance(freq, str) else None}:
            found, rounds = continued(times[:count], 12, given, zone=zone)
            np.testing.assert_array_equal(found, times[count:])
            if given:
                assert rounds.tolist() == list(range(1, 13))


@pytest.mark.parametrize(("freq", "season"), [("BME", 12), ("BQS", 4), ("SMS", 24), ("SME", 24)])
def test_uneven_calendars_have_their_season_and_count_their_gaps(freq, season):
    kept = np.delete(np.arange(70), [15, 16, *range(40, 62)])
    times = instants(pd.date_range("2001-01-01", periods=70, freq=freq))[kept]
    assert advance(times)[1][1:].tolist() == np.diff(kept).tolist()
    assert usual_seasons(Times(times), np.array([len(kept)])) == [str(season)]


@pytest.mark.parametrize("freq", ["2W", "4W", "30D"])
def test_one_late_row_makes_no_months_of_a_fixed_step(freq):
    times = instants(pd.date_range("2020-01-05", periods=23, freq=freq)).copy()
    times[10] += np.timedelta64(1, "D")
    np.testing.assert_array_equal(continued(times[:20], 3)[0], times[20:])


def test_a_holiday_does_not_hide_business_month_ends():
    times = instants(pd.date_range("2022-01-01", periods=33, freq="BME")).copy()
    times[26] = np.datetime64("2024-03-28")  # The next day was Good Friday.
    np.testing.assert_array_equal(continued(times[:27], 6)[0], times[27:])


def test_closed_hours_are_passed_over_and_counted_as_gaps():
    grid = pd.date_range("2024-01-01", "2024-01-20", freq="5min")
    rows = np.intersect1d(
        grid.indexer_between_time("9:30", "16:00"), np.where(grid.day_of_week < 5)
    )
    found, rounds = continued(instants(grid[rows[:785]]), 100)
    np.testing.assert_array_equal(found, instants(grid[rows[785:885]]))
    np.testing.assert_array_equal(rounds, rows[785:885] - rows[784])
    assert continued(instants(grid[rows[:785]]), 100, "rows")[1].tolist() == list(range(1, 101))


@pytest.mark.parametrize("freq", ["h", "D"])
def test_rows_absent_by_chance_close_nothing(freq):
    rng, grid = np.random.default_rng(0), instants(pd.date_range("2024", periods=403, freq=freq))
    for _ in range(20):
        kept = np.r_[np.flatnonzero(rng.random(399) < 0.7), 399]
        np.testing.assert_array_equal(continued(grid[kept], 3)[0], grid[400:])


@pytest.mark.parametrize("rows", [10, 200])
@pytest.mark.parametrize(
    ("old", "new"), [("MS", "D"), ("MS", "B"), ("D", "ME"), ("D", "h"), ("h", "W"), ("QS", "MS")]
)
def test_the_recent_step_is_continued(old, new, rows):
    before = pd.date_range(end="2023-04-30", periods=40, freq=old)
    after = pd.date_range("2023-05-01", periods=rows + 8, freq=new)
    found, _ = continued(instants(before.append(after[:rows])), 8)
    np.testing.assert_array_equal(found, instants(after[rows:]))


def test_gaps_are_counted_in_a_step_that_has_shortened():
    times = np.r_[np.arange(40) * 30, 1200 + np.delete(np.arange(200), [150, 151])]
    assert advance(times)[1][40:].tolist() == [1] * 150 + [3] + [1] * 47


def test_integer_times_and_steps_keep_all_their_digits():
    times = 2**60 + 1 + np.arange(8) * (2**55 + 1)
    np.testing.assert_array_equal(continued(times[:5], 3)[0], times[5:])


def test_a_day_of_the_month_survives_february():
    times = np.array(["2022-11-30", "2022-12-30", "2023-01-30", "2023-02-28"], "datetime64[us]")
    future = advance(times)[0].future(2, Rule.parse(None, 1), None)
    assert np.datetime_as_string(future[0].values[0], "D").tolist() == ["2023-03-30", "2023-04-30"]


def test_weekends_are_gaps_in_a_season_of_seven_days():
    times = instants(pd.date_range("2024-01-01", periods=7, freq="B"))
    assert advance(times, season=7)[1].tolist() == [1, 1, 1, 1, 1, 3, 1]


@pytest.mark.parametrize("unit", [1, np.timedelta64(1, "h"), np.timedelta64(1, "D")])
def test_later_times_change_no_earlier_count_and_pieces_equal_the_whole(unit):
    rng = np.random.default_rng(0)
    origin = 0 if isinstance(unit, int) else np.datetime64("2020-01-01", "us")
    for _ in range(20):
        spacings = np.r_[rng.choice([4, 8, 8, 12, 28], 50), rng.choice([1] * 9 + [3], 100)]
        times, cut = origin + spacings.cumsum() * unit, rng.integers(1, 149)
        whole, expected = advance(times)
        clock, first = advance(times[:cut])
        clock, second = advance(times[cut:], clock=clock)
        assert [*first, *second] == expected.tolist()
        np.testing.assert_equal(tuple(clock), tuple(whole))


def test_a_panel_is_counted_alike_in_small_chunks(monkeypatch):
    rng = np.random.default_rng(0)
    lengths = rng.integers(1, 300, 12)
    hours = np.concatenate([rng.choice([1, 1, 1, 5], count).cumsum() for count in lengths])
    times = in_zone(np.datetime64("2024-10-22", "us") + hours.astype("m8[h]"), "Europe/Paris")
    blank, rule = Clock.blank(12, times.values.dtype), Rule.parse(None, 24)
    whole = blank.advance(times, lengths, rule)
    monkeypatch.setattr("jaxminimax.forecast.clock.CHUNK", 131)
    np.testing.assert_equal(blank.advance(times, lengths, rule), whole)


def test_the_times_to_come_rise_whatever_the_past_and_the_frequency():
    rng = np.random.default_rng(0)
    for freq in [None, None, None, "rows", "B", "bh", "MS", "SMS", "BME", "h", "W"] * 12:
        spacings = rng.choice([1, 3, 7, 15, 30]) * rng.geometric(0.7, rng.choice([1, 3, 9, 70]))
        start = np.datetime64("2024-10-26", "us") + np.timedelta64(rng.integers(150), "h")
        times = start + spacings.cumsum().astype(rng.choice(["m8[m]", "m8[h]", "m8[D]"]))
        found, rounds = continued(times, 9, freq, 24, rng.choice([None, "Europe/London"]))
        assert np.all(np.r_[times[-1:], found[:-1]] < found) and rounds.min() >= 1, (freq, times)


def test_jitter_and_a_stray_row_make_no_gaps():
    times = np.arange(100) * 300 + np.random.default_rng(1).integers(-20, 20, 100)
    assert np.all(advance(np.insert(times, 10, times[9] + 1))[1] == 1)


def test_the_usual_season_follows_the_step():
    short = ["96 672", "24 168", "7 365.25", "5 260.893", "52.1786", "13.0446"]
    expected = dict(zip(FREQS, [*short, "1", "12", "12", "4", "4", "1", "1"], strict=True))
    times = [instants(pd.date_range("2020-01-01", periods=40, freq=freq)) for freq in expected]
    found = usual_seasons(Times(np.concatenate(times)), np.full(len(times), 40))
    assert found == list(expected.values())


def test_decimal_years_have_a_season_and_other_numbers_none():
    times = np.concatenate([1958.2 + np.arange(9) / 12, np.arange(9) / 12, 1958 + np.arange(9)])
    assert usual_seasons(Times(times.round(3)), np.full(3, 9)) == ["12", "1", "1"]


def test_freq_must_suit_the_times():
    with pytest.raises(ValueError, match="freq must be a number"):
        advance(np.arange(3), "D")
