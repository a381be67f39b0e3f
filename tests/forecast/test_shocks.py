"""Spikes, launches, closures, zeros and floors."""

import numpy as np
import pandas as pd
import pytest

from jaxminimax.forecast import Forecaster


def noise(count, seed=0):
    return np.random.default_rng(seed).normal(size=count)


@pytest.mark.parametrize("season", [1, 12, (24, 168)])
@pytest.mark.parametrize(("spike", "after"), [(2000, 0), (2000, 3), (160, 0), (-900, 1)])
def test_one_spike_starts_no_trend(season, spike, after):
    y = 100 + 3 * noise(400 if season == (24, 168) else 36)
    y[-20], y[-1 - after] = 400, spike
    found = Forecaster(season).fit(y).predict(24, 95)
    assert np.all(np.abs(found["prediction"] - 100) < 10)
    assert np.all(found["hi-95"] - found["lo-95"] > 2 * 1.96 * 3)
    assert np.all(found["hi-95"] < 2000)


def test_a_jump_that_lasts_or_recurs_is_believed():
    shifted = 100 + noise(80) + 50 * (np.arange(80) >= 72)
    assert np.all(np.abs(Forecaster().fit(shifted).predict(3) - 150) < 10)
    weekly = 100 + noise(840) + 80 * (np.arange(840) % 168 == 30)
    assert Forecaster((24, 168)).fit(weekly).predict(31)[30] == pytest.approx(180, abs=10)


@pytest.mark.parametrize("seed", range(3))
def test_a_launch_after_zeros_gets_the_new_level_and_spread(seed):
    y = np.r_[np.zeros(200), 50 + 7 * noise(20, seed)]
    found = Forecaster(7).fit(y).predict(14, 80)
    assert np.all(np.abs(found["prediction"] - 50) < 10)
    assert 0.5 < np.median(found["hi-80"] - found["lo-80"]) / (2 * 1.28 * 7) < 2


def test_monday_follows_a_closed_weekend():
    times = pd.date_range("2024-01-01", periods=3 * 168, freq="h")
    is_open = (times.day_of_week < 5) & (times.hour >= 8) & (times.hour < 20)
    y = pd.Series(np.where(is_open, 200 + 10 * noise(len(times)), 0), times)
    found = Forecaster().fit(y).predict(24, 80)
    np.testing.assert_allclose(found["prediction"], 200 * is_open[:24], atol=25)
    assert np.all((found["hi-80"] - found["lo-80"])[8:20] > 12)


def test_sparse_counts_get_their_mean():
    y = np.random.default_rng(0).poisson(0.3, 32 * 400)
    data = {"unique_id": np.arange(len(y)) // 400, "ds": np.arange(len(y)) % 400, "y": y}
    found = Forecaster(7).fit(data).predict(28, 80)
    assert np.sqrt(np.mean((found["prediction"] - 0.3) ** 2)) < 0.045
    assert np.all(found["lo-80"] == 0)


def test_the_floor_is_zero_until_a_value_is_negative_or_the_user_moves_it():
    y = np.arange(96.0, 0, -4) + noise(24) / 2

    def lowest(y, **options):
        model = Forecaster(**options)
        past, ahead = model.fit_one_step(y, 95), model.predict(12, 95)
        return ahead["prediction"].min(), min(ahead["lo-95"].min(), np.nanmin(past["lo-95"]))

    assert lowest(y) == (0, 0)
    assert lowest(y, floor=2.5) == (2.5, 2.5)
    assert lowest(y, floor=None)[0] == pytest.approx(-44, abs=5)
    assert lowest(y - 10)[0] == pytest.approx(-54, abs=5)
