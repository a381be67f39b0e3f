"""Regressors, and seasons that come from the dates."""

import numpy as np
import pandas as pd
import pytest

from jaxminimax.forecast import Forecaster

NAMES = ["price", "holiday"]


def shop(name, seed, drift=0.0):
    """The last 20 rows are the future."""
    rng, t = np.random.default_rng(seed), np.arange(620)
    price, holiday = 5e4 + 1e3 * rng.normal(size=len(t)), (t % 53 == 26) | (t == 605)
    slope = 0.004 + drift * t / len(t)
    signal = 100 + 5 * np.sin(2 * np.pi * t / 7) - slope * (price - 5e4) - 40 * holiday
    columns = {"y": signal + rng.normal(size=len(t)), "price": price, "holiday": holiday}
    days = pd.date_range("2021-01-01", periods=len(t))
    return pd.DataFrame({"unique_id": name, "ds": days, **columns, "signal": signal})


@pytest.fixture(scope="module")
def shops():
    frame = pd.concat([shop("a", 0), shop("b", 1, drift=0.008)], ignore_index=True)
    later = frame["ds"] >= frame["ds"][600]
    return frame[~later], frame[later], Forecaster(7, regressors=NAMES).fit(frame[~later])


def test_steady_and_drifting_effects_are_learned(shops):
    past, future, model = shops
    errors = model.predict(20, future=future)["prediction"].to_numpy() - future["signal"]
    steady, drifting = np.sqrt((errors**2).groupby(future["unique_id"]).mean())
    assert steady < 0.8  # The noise is 1, and the price alone moves the series by 4.
    assert drifting < 2  # Its mean effect would miss by 4.
    made = model.one_step(past[:600])
    assert np.std((made["prediction"] - made["signal"])[300:]) < 1


def test_regressors_go_through_updates_files_and_backtests(shops, tmp_path):
    past, future, model = shops
    expected = model.predict(20, 80, future=future.drop(columns="y").sample(frac=1, random_state=0))
    early = past["ds"] < past["ds"][400]
    Forecaster(7, regressors=NAMES).fit(past[early]).save(tmp_path / "model")
    loaded = Forecaster.load(tmp_path / "model").update(past[~early])
    pd.testing.assert_frame_equal(loaded.predict(20, 80, future=future), expected, rtol=1e-8)
    tested = model.backtest(pd.concat([past, future]), 20, level=80)
    pd.testing.assert_frame_equal(tested[list(expected)], expected, rtol=1e-8)


@pytest.mark.parametrize("cell", [np.nan, None, "dear"])
def test_a_bad_regressor_names_the_series_and_the_time(shops, cell):
    past, future, model = (
        part.astype({"price": object}) if i < 2 else part for i, part in enumerate(shops)
    )
    past.loc[622, "price"] = future.loc[1221, "price"] = cell
    with pytest.raises(ValueError, match=r"series 'b', time 2021-01-03\) has no number .* 'price'"):
        Forecaster(regressors=NAMES).fit(past)
    with pytest.raises(ValueError, match=r"series 'b', time 2022-08-25\) has no number .* 'price'"):
        model.predict(2, future=future)
    assert len(model.predict(1, future=future)) == 2


def test_a_future_that_is_short_or_absent_is_named(shops):
    past, future, model = shops
    for call, message in [
        (lambda: model.predict(21, future=future), "no row for series 'a', time 2022-09-13"),
        (lambda: model.predict(2, future=future[:20]), "no row for series 'b', time 2022-08-24"),
        (lambda: model.predict(2, future=future.drop(columns="price")), "no column 'price'"),
        (lambda: model.predict(2), "give future"),
        (lambda: Forecaster().fit([1.0]).predict(2, future=future), "has none"),
        (lambda: Forecaster(regressors=NAMES).fit(past["y"].to_numpy()), "give a frame"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


@pytest.fixture(scope="module")
def mixed():
    """Months, weekdays, and days whose first rows look like every other day."""
    days = pd.date_range("2021-01-04", periods=70).delete([1, 3, 5, 7])
    times = [pd.date_range("2019-01-01", periods=50, freq=freq) for freq in ("MS", "B")] + [days]
    frame = pd.concat(pd.DataFrame({"unique_id": i, "ds": own}) for i, own in enumerate(times))
    return frame.assign(y=20 + np.random.default_rng(2).normal(size=len(frame)))


def test_each_series_takes_its_seasons_from_its_own_dates(mixed):
    model = Forecaster().fit(mixed)
    assert list(model.report()["seasons"]) == ["12", "5 260.893", "7 365.25"]
    found = model.predict(9)["prediction"].to_numpy().reshape(3, 9)
    for i, seasons in [(0, 12), (2, (7, 365.25))]:
        solo = Forecaster(seasons).fit(mixed[mixed["unique_id"] == i])
        np.testing.assert_allclose(found[i], solo.predict(9)["prediction"], rtol=1e-9)


@pytest.mark.parametrize("rows", [1, 4, 6, 20])
def test_seasons_that_show_late_change_no_earlier_prediction_and_no_update(mixed, rows, tmp_path):
    first, model, whole = mixed.index < rows, Forecaster(), Forecaster()
    early, later = model.fit_one_step(mixed[first], 80), whole.fit_one_step(mixed, 80)
    pd.testing.assert_frame_equal(early, later[first], rtol=1e-9)
    model.save(tmp_path / "model")
    model = Forecaster.load(tmp_path / "model").update(mixed[~first])
    pd.testing.assert_frame_equal(model.predict(9, 80), whole.predict(9, 80), rtol=1e-9)
    pd.testing.assert_frame_equal(model.report(), whole.report(), rtol=1e-9)
