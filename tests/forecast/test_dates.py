"""The forecaster on dated input: indexes, Periods, zones and the local clock."""

import os
import signal
from datetime import timedelta, timezone
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxminimax as jm
from jaxminimax.forecast import Forecaster, settings

MONTHS = pd.date_range("2018-01-01", periods=40, freq="MS")
Y = 50 + np.random.default_rng(0).normal(size=40) + 20 * (MONTHS.month == 12)
KEPT = np.delete(np.arange(40), [30, 31, 32])
WITH_GAPS = np.where(np.isin(np.arange(40), KEPT), Y, np.nan)


@pytest.mark.parametrize(
    "index",
    [MONTHS, MONTHS.to_period(), MONTHS.tz_localize("Asia/Tokyo"), MONTHS.date, MONTHS.astype(str)],
)
def test_a_series_dates_are_its_times(index):
    series, plain = pd.Series(Y, index).iloc[KEPT], Forecaster(12).fit(WITH_GAPS)
    model = Forecaster(12).fit(series[::-1])
    assert_array_equal(model.predict(12), plain.predict(12))
    assert_array_equal(model.one_step(series[::-1]), plain.one_step(WITH_GAPS)[KEPT[::-1]])
    with pytest.raises(ValueError, match="is not after the series' last row"):
        model.update(series[-2:])
    model.fit(series[:30]).update(series[30:-3]).update(Y[-3:-1]).update(series[-1:])
    assert_array_equal(model.predict(12), plain.predict(12))


@pytest.mark.parametrize("freq", ["M", "Q-MAR", "Y", "W", "D", "h"])
def test_periods_come_back_as_periods(freq, tmp_path):
    periods = pd.period_range("2020-01-01", periods=12, freq=freq)
    frame = pd.DataFrame({"ds": periods, "y": Y[:12]})[:9].drop(index=[4])
    for data in (frame, frame.set_index("ds").rename_axis(None)):
        Forecaster().fit(data).save(tmp_path / "model")
        assert list(Forecaster.load(tmp_path / "model").predict(3)["ds"]) == list(periods[9:])


def test_the_levels_of_an_index_serve_as_columns():
    frame = pd.DataFrame({"unique_id": ["a", "b"] * 20, "ds": MONTHS[:20].repeat(2), "y": Y})
    found, expected = (
        Forecaster().fit(f).predict(2) for f in (frame.set_index(["unique_id", "ds"]), frame)
    )
    pd.testing.assert_frame_equal(found, expected)


@pytest.mark.parametrize(
    "zone",
    [
        "Europe/Berlin",
        ZoneInfo("America/Santiago"),
        timezone(timedelta(hours=-7), "PDT"),
        timezone(timedelta(hours=5, minutes=45)),
        "dateutil/Europe/Berlin",
    ],
    ids=str,
)
def test_every_kind_of_zone_is_kept(zone, tmp_path):
    times = pd.date_range("2022-01-01", periods=38, freq="MS", tz=zone)
    for given in (times, times.astype(object)):
        frame = pd.DataFrame({"ds": pd.Series(given, dtype=given.dtype), "y": Y[:38]})
        Forecaster().fit(frame[:26]).save(tmp_path / "model")
        found = Forecaster.load(tmp_path / "model").predict(12)["ds"]
        assert [t.isoformat() for t in found] == [t.isoformat() for t in times[26:]]
        assert found.dtype == times.dtype or given is not times


@pytest.mark.parametrize("form", ["zone", "text", "polars"])
@pytest.mark.parametrize("freq", ["h", "30min"])
@pytest.mark.parametrize("change", ["2024-03-31", "2024-10-27"])
def test_a_daily_pattern_follows_the_local_clock(change, freq, form):
    season, start = 24 if freq == "h" else 48, pd.Timestamp(change) - timedelta(days=7)
    times = pd.date_range(start, periods=9 * season, freq=freq, tz="Europe/Paris")
    y, eve = 100 + 100.0 * (times.hour == 8), 7 * season

    def frame(rows):
        if form == "polars":
            utc = pl.Series(times[rows].tz_convert(None).to_numpy()).dt.replace_time_zone("UTC")
            return pl.DataFrame({"ds": utc.dt.convert_time_zone("Europe/Paris"), "y": y[rows]})
        return pd.DataFrame(
            {"ds": times[rows].astype(str) if form == "text" else times[rows], "y": y[rows]}
        )

    whole = Forecaster(season)
    assert_allclose(whole.fit_one_step(frame(slice(None)))["prediction"][eve:], y[eve:], atol=1)
    model = Forecaster(season).fit(frame(slice(eve)))
    for row in range(eve, eve + season // 4):
        if form != "text":  # Offsets alone do not say when the clocks will change.
            ahead = model.predict(season)
            assert [*map(str, ahead["ds"])] == [*map(str, times[row : row + season])]
            assert_allclose(ahead["prediction"], y[row : row + season], atol=1)
        model.update(frame(slice(row, row + 1)))
    model.update(frame(slice(eve + season // 4, None)))
    assert_array_equal(model.predict(season)["prediction"], whole.predict(season)["prediction"])


def test_mondays_forecast_is_made_across_the_weekend(monkeypatch):
    hours = pd.date_range("2024-01-01", "2024-01-15 23:00", freq="h")
    y = np.where(hours.day_of_week < 5, np.random.default_rng(1).normal(size=360).cumsum(), np.nan)
    model = Forecaster(24).fit(pd.DataFrame({"ds": hours, "y": y})[:288].dropna())
    found, plain = model.predict(24, level=80), Forecaster(24).fit(y[:288]).predict(72, level=80)
    assert list(found["ds"]) == list(hours[-24:])
    for name, column in plain.items():
        assert_allclose(found[name], column[48:])
    monkeypatch.setattr(settings, "MAX_ROUNDS_AHEAD", 71)
    with pytest.raises(ValueError, match="72 steps ahead"):
        model.predict(24)


def test_a_forecaster_saved_by_the_first_release_goes_on():
    # 0.1.0 fitted it to the first 25 rows of each series.
    days = pd.date_range("2024-03-01", periods=30, freq="B", tz="Europe/Paris")
    ends = pd.date_range("2021-01-01", periods=30, freq="ME", tz="Europe/Paris")
    thirties = pd.date_range("2021-01-04", periods=30, freq="30D", tz="Europe/Paris")
    frame = pd.DataFrame(
        {
            "unique_id": [1, 2, 3] * 30,
            "ds": days.append([ends, thirties])[np.arange(90).reshape(3, 30).T.ravel()],
            "y": np.arange(90.0) % 7,
        }
    )
    loaded = Forecaster.load(Path(__file__).with_name("forecaster-format-1.jmx"))
    assert list(loaded.predict(5)["ds"]) == [*days[25:], *ends[25:], *thirties[25:]]
    found, expected = (
        m.predict(3, 80) for m in (loaded.update(frame[75:]), Forecaster(1).fit(frame))
    )
    pd.testing.assert_frame_equal(found, expected.astype(found.dtypes), rtol=1e-9)


def test_elapsed_reads_the_same_times():
    periods = pd.period_range("2024-01-01", periods=5, freq="W").delete(3)
    offsets = ["2024-10-27T01:00+02:00", "2024-10-27T02:00+02:00", "2024-10-27T02:00+01:00"]
    assert jm.elapsed(periods).tolist() == [1, 1, 1, 2]
    assert jm.elapsed(["2024-W01", "2024-W02", "2024-W03", "2024-W05"]).tolist() == [1, 1, 1, 2]
    assert jm.elapsed(offsets).tolist() == [1, 1, 1]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_process_raises_at_once_and_names_spawn():
    model = Forecaster().fit(Y)
    if (child := os.fork()) == 0:
        signal.alarm(20)  # A hang fails the test.
        calls, named = (
            [lambda: Forecaster().fit(Y), lambda: model.predict(1), lambda: model.one_step(Y)],
            0,
        )
        try:
            for call in calls:
                try:
                    call()
                except RuntimeError as error:
                    named += "spawn" in str(error)
        finally:
            os._exit(named)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 3
