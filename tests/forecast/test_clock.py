"""Counting rounds and continuing times, against pandas' calendar."""

import numpy as np
import pandas as pd
import pytest

from jaxminimax.forecast.clock import Clock, Rule, usual_seasons
from jaxminimax.forecast.ragged import Ragged

FREQS = ["15min", "h", "D", "B", "W", "4W", "30D", "MS", "ME", "QS", "QE", "YS", "YE"]


def instants(times):
    times = times.tz_convert(None) if times.tz else times
    return times.to_numpy("datetime64[us]")


def advance(times, freq=None, season=1, zone=None, clock=None):
    clock = Clock.blank(1, times.dtype) if clock is None else clock
    return clock.advance(Ragged.of(times, [len(times)]), Rule.parse(freq, season), zone)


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
                clock.future(40, Rule.parse(given, 1), zone)[0], times[50:]
            )


def test_a_day_of_the_month_survives_february():
    times = np.array(["2022-11-30", "2022-12-30", "2023-01-30", "2023-02-28"], "datetime64[us]")
    future = advance(times)[0].future(2, Rule.parse(None, 1), None)
    assert np.datetime_as_string(future[0], "D").tolist() == ["2023-03-30", "2023-04-30"]


def test_weekends_are_gaps_in_a_season_of_seven_days():
    times = instants(pd.date_range("2024-01-01", periods=7, freq="B"))
    assert advance(times, season=7)[1].tolist() == [1, 1, 1, 1, 1, 3, 1]


@pytest.mark.parametrize("unit", [1, np.timedelta64(1, "h"), np.timedelta64(1, "D")])
def test_later_times_change_no_earlier_count_and_pieces_equal_the_whole(unit):
    rng = np.random.default_rng(0)
    origin = 0 if isinstance(unit, int) else np.datetime64("2020-01-01", "us")
    for _ in range(20):
        times, cut = origin + rng.choice([1, 2, 2, 3, 7], 50).cumsum() * unit, rng.integers(1, 49)
        whole, expected = advance(times)
        clock, first = advance(times[:cut])
        clock, second = advance(times[cut:], clock=clock)
        assert [*first, *second] == expected.tolist()
        np.testing.assert_equal(tuple(clock), tuple(whole))


def test_jitter_and_a_stray_row_make_no_gaps():
    times = np.arange(100) * 300 + np.random.default_rng(1).integers(-20, 20, 100)
    assert np.all(advance(np.insert(times, 10, times[9] + 1))[1] == 1)


def test_the_usual_season_follows_the_step():
    seasons = dict(zip(FREQS, [96, 24, 7, 5, 52, 1, 1, 12, 12, 4, 4, 1, 1], strict=True))
    times = [instants(pd.date_range("2020-01-01", periods=40, freq=freq)) for freq in seasons]
    found = usual_seasons(Ragged.of(np.concatenate(times), [40] * len(times)), None)
    assert found.tolist() == list(seasons.values())


def test_decimal_years_have_a_season_and_other_numbers_none():
    times = np.concatenate([1958.2 + np.arange(9) / 12, np.arange(9) / 12, 1958 + np.arange(9)])
    assert usual_seasons(Ragged.of(times.round(3), [9] * 3), None).tolist() == [12, 1, 1]


def test_freq_must_suit_the_times():
    with pytest.raises(ValueError, match="freq must be a number"):
        advance(np.arange(3), "D")
