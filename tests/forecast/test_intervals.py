"""Intervals ahead and in the past, and backtests."""

import numpy as np
import pandas as pd
import pytest

from jaxminimax.forecast import Forecaster


def long(y):
    ids, times = np.indices(y.shape)
    return {"unique_id": ids.ravel(), "ds": times.ravel(), "y": y.ravel()}


@pytest.mark.parametrize("walk", [False, True])
def test_widths_are_near_the_true_ones_at_every_step_of_a_year(walk):
    y = np.random.default_rng(0).normal(size=(8, 1500))
    found = Forecaster(7).fit(long(1e4 + (y.cumsum(axis=1) if walk else y))).predict(365, [80, 95])
    growth = np.tile(np.arange(1, 366) ** (walk / 2), 8)
    for level, z in [(80, 1.2816), (95, 1.96)]:
        np.testing.assert_allclose(
            found[f"hi-{level}"] - found[f"lo-{level}"], 2 * z * growth, 0.25
        )


@pytest.mark.parametrize("walk", [False, True])
def test_intervals_cover_their_level(walk):
    y = np.random.default_rng(3).standard_t(4, size=(384, 66))
    y = y.cumsum(axis=1) if walk else y
    found = Forecaster().fit(long(y[:, :-6])).predict(6, level=[95, 80])
    assert list(found)[2:] == ["prediction", "lo-80", "hi-80", "lo-95", "hi-95"]
    for level, slack in [(80, 5), (95, 3)]:
        later = y[:, -6:].ravel()
        inside = (found[f"lo-{level}"] < later) & (later < found[f"hi-{level}"])
        assert 100 * inside.mean() == pytest.approx(level, abs=slack)
    widths = (found["hi-95"] - found["lo-95"]).reshape(-1, 6).mean(axis=0)
    assert (widths[-1] > 2 * widths[0]) == walk


def test_intervals_widen_after_a_gap_at_the_end():
    y = np.random.default_rng(5).normal(size=100).cumsum()
    now = Forecaster().fit(y).predict(10, 80)
    later = Forecaster().fit(np.r_[y, [np.nan] * 9]).predict(1, 80)
    assert later["hi-80"] - later["lo-80"] == pytest.approx((now["hi-80"] - now["lo-80"])[9])


def test_one_step_limits_find_each_tail_of_skewed_noise():
    y = 10 + np.random.default_rng(4).exponential(size=6000)
    found = Forecaster().one_step(y, 80)
    limits = [found[name][3000:].mean() for name in ("lo-80", "hi-80")]
    np.testing.assert_allclose(limits, 10 - np.log([0.9, 0.1]), atol=0.15)
    assert found["anomaly-80"][3000:].mean() == pytest.approx(0.2, abs=0.02)


def test_flags_mark_each_outlier_and_use_no_later_row():
    y = 50 + np.random.default_rng(5).normal(size=300)
    y[[0, 100, 200, 204]] = np.nan, np.nan, 500, 43
    model = Forecaster(alias="jm")
    found = model.one_step(pd.DataFrame({"ds": range(300), "y": y})[::-1], 99.9).sort_index()
    assert list(found) == ["ds", "y", "jm", "jm-lo-99.9", "jm-hi-99.9", "jm-anomaly-99.9"]
    assert np.flatnonzero(found["jm-anomaly-99.9"]).tolist() == [200, 204]
    for name, column in model.one_step(y[:150], 99.9).items():
        np.testing.assert_array_equal(column, found[name][:150])


@pytest.fixture(scope="module")
def frame():
    rng, days = np.random.default_rng(6), pd.date_range("2022-01-03", periods=200)
    frame = pd.DataFrame(long(20 + rng.normal(size=(3, 200)).cumsum(axis=1)))
    frame["ds"] = days[frame["ds"]]
    frame.loc[[170, 180, 188], "y"] = np.nan
    return frame[:412]  # The third series has twelve rows.


def test_a_backtest_is_fit_and_predict_at_each_cutoff_beside_the_naive_rules(frame):
    found = Forecaster(7, alias="jm").backtest(frame, h=9, windows=3, step=10, level=80)
    names = ["jm", "jm-lo-80", "jm-hi-80"]
    assert list(found) == ["unique_id", "ds", "cutoff", "y", *names, "naive", "seasonal_naive"]
    assert found.groupby("unique_id").size().tolist() == [27, 27, 9]
    for (name, cutoff), rows in found.groupby(["unique_id", "cutoff"]):
        own = frame[frame["unique_id"] == name]
        before, after = own[own["ds"] <= cutoff], own[own["ds"] > cutoff][:9]
        expected = Forecaster(7, alias="jm").fit(before).predict(9, 80)
        np.testing.assert_allclose(rows[names], expected[names], rtol=1e-8)
        np.testing.assert_array_equal(rows["ds"], after["ds"])
        np.testing.assert_array_equal(rows["y"], after["y"])
        known = before.dropna()
        weekdays = dict(zip(known["ds"].dt.day_of_week, known["y"], strict=True))
        last = known["y"].iloc[-1]
        assert set(rows["naive"]) == {last}
        assert list(rows["seasonal_naive"]) == [
            weekdays.get(d.day_of_week, last) for d in rows["ds"]
        ]


def test_a_backtests_scores_at_each_step(frame):
    model = Forecaster(7)
    rows = model.backtest(frame, 4, 6, level=80)
    found = model.backtest(frame, 4, 6, level=80, by_step=True)
    assert list(found["step"]) == [1, 2, 3, 4]
    for k in range(4):
        own = rows[k::4].dropna()
        y, low, high = own["y"], own["lo-80"], own["hi-80"]
        pinball = [np.maximum(q * (y - x), (q - 1) * (y - x)) for q, x in [(0.1, low), (0.9, high)]]
        expected = {
            "forecasts": len(own),
            "mae": (y - own["prediction"]).abs().mean(),
            "naive_rmse": np.sqrt(((y - own["naive"]) ** 2).mean()),
            "coverage-80": 100 * y.between(low, high).mean(),
            "quantile_loss-80": np.mean(pinball),
        }
        assert found.loc[k, [*expected]].to_dict() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [((200,), "give a smaller h"), ((5, 0), "windows must be"), ((5, 2, 0), "step must be")],
)
def test_a_bad_backtest_is_named(frame, arguments, message):
    with pytest.raises(ValueError, match=message):
        Forecaster(7).backtest(frame, *arguments)
