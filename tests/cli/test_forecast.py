"""The forecast command, end to end."""

import numpy as np
import pandas as pd
import pytest

from jaxminimax.cli import forecast_job, main
from jaxminimax.forecast import Forecaster

MONTHS = pd.date_range("2020-01-01", periods=30, freq="MS")
Y = (50 + np.random.default_rng(0).normal(size=(3, 30)).cumsum(axis=1)).round(2)


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(*arguments):
    return main(["forecast", "data.csv", *arguments])


def test_a_long_file_gives_each_series_own_forecast_report_and_plot(capsys, tmp_path):
    days = pd.date_range("2020-01-01", periods=20)
    monthly = pd.DataFrame({"shop": "=SUM(A1)", "when": MONTHS, "sales": Y[0]})
    daily = pd.DataFrame({"shop": "daily", "when": days, "sales": Y[1, :20]})
    daily.loc[5, "sales"] = np.nan
    pd.concat([monthly[::-1], daily]).to_csv("data.csv", index=False)
    assert (
        run("--id", "shop", "--horizon", "3", "--one-step", "past.csv", "--report", "report.csv")
        == 0
    )

    ahead, past, report = (pd.read_csv(f"{n}.csv") for n in ("data-forecast", "past", "report"))
    assert list(ahead) == ["shop", "when", "prediction", "lo-80", "hi-80", "lo-95", "hi-95"]
    assert list(ahead["when"][[0, 3]]) == ["2022-07-01", "2020-01-21"]
    assert list(report["shop"]) == ["'=SUM(A1)", "daily"]
    assert list(report["season"]) == [12, 7]
    for i, (frame, season) in enumerate([(monthly, 12), (daily, (7, 365.25))]):
        model, name = Forecaster(season), report["shop"][i]
        expected = model.fit_one_step(frame["sales"])
        np.testing.assert_allclose(past["prediction"][past["shop"] == name], expected)
        for column, values in model.predict(3, level=[80, 95]).items():
            np.testing.assert_allclose(ahead[column][ahead["shop"] == name], values)
        assert report["rmse"][i] == pytest.approx(model.report()["rmse"][0])
        assert report["leader"][i] == model.report()["leader"][0]
    assert report["leader"][1] in capsys.readouterr().out
    assert (tmp_path / "data-forecast.png").read_bytes().startswith(b"\x89PNG")


def test_a_spreadsheets_wide_file_in_small_groups(monkeypatch):
    monkeypatch.setattr(forecast_job, "GROUP_ROWS", 500)
    frame = pd.DataFrame(
        {"Day": pd.date_range("2021-03-01", periods=30), **dict(zip("abc", Y, strict=True))}
    )
    frame.to_csv(
        "data.csv", index=False, sep=";", decimal=",", date_format="%d/%m/%Y", encoding="utf-8-sig"
    )
    assert run("--no-plot", "--season", "3", "--level", "50", "--one-step", "past.csv") == 0
    ahead, past = pd.read_csv("data-forecast.csv"), pd.read_csv("past.csv")
    assert list(ahead) == ["column", "Day", "prediction", "lo-50", "hi-50"]
    for name, y in zip("abc", Y, strict=True):
        model = Forecaster(3).fit(y)
        np.testing.assert_allclose(ahead["prediction"][ahead["column"] == name], model.predict(12))
        np.testing.assert_allclose(past[f"prediction_{name}"], model.one_step(y))


def shops():
    """Two shops whose last three rows give only a price."""
    prices = np.random.default_rng(1).uniform(1, 2, 60).round(2)
    frame = pd.DataFrame({"unique_id": np.repeat(["a", "b"], 30), "ds": MONTHS.append(MONTHS)})
    frame = frame.assign(y=(Y[:2].ravel() - 9 * prices).round(2), price=prices)
    frame.loc[frame["ds"] >= MONTHS[27], "y"] = np.nan
    return frame


def test_regressors_seasons_flags_and_backtests_match_the_library(capsys):
    frame = shops()
    frame.to_csv("data.csv", index=False)
    options = "--regressor price --season 3 --season 12 --floor 40 --alias jm --level 90"
    outputs = "--anomalies past.csv --backtest test.csv --scores scores.csv --windows 2 --step 4"
    assert run(*options.split(), *outputs.split()) == 0
    assert "backtest step" in capsys.readouterr().out

    model, known = Forecaster((3, 12), regressors="price", floor=40, alias="jm"), frame.dropna()
    for name, expected in {
        "past": model.fit_one_step(known, 90),
        "data-forecast": model.predict(3, 90, future=frame),
        "test": model.backtest(known, 3, 2, 4, 90),
        "scores": model.backtest(known, 3, 2, 4, 90, by_step=True),
    }.items():
        dates = [column for column in ("ds", "cutoff") if column in expected]
        found = pd.read_csv(f"{name}.csv", parse_dates=dates)
        found = found.loc[known.index] if name == "past" else found
        pd.testing.assert_frame_equal(found, expected, check_dtype=False)


@pytest.mark.parametrize(
    ("price", "rows", "arguments", "message"),
    [
        ("dear", 60, [], "'dear' in column 'price', for series 'b', at 2020-02-01"),
        (np.nan, 60, [], "nothing in column 'price', for series 'b', at 2020-02-01"),
        (1, 60, ["--horizon", "4"], "'a' has no row at ds 2022-07-01"),
        (1, 57, [], "'b' has no rows to come"),
    ],
)
def test_a_bad_regressor_names_the_series_and_the_time(price, rows, arguments, message, capsys):
    frame = shops().astype({"price": object})
    frame.loc[31, "price"] = price
    frame[:rows].to_csv("data.csv", index=False)
    assert run("--regressor", "price", "--no-plot", *arguments) == 1
    assert message in capsys.readouterr().err


def test_a_file_with_no_rows_to_come_can_be_backtested(tmp_path):
    shops().dropna().to_csv("data.csv", index=False)
    assert run("--regressor", "price", "--no-forecast", "--backtest", "test.csv") == 0
    assert sorted(path.name for path in tmp_path.iterdir()) == ["data.csv", "test.csv"]


def test_file_order_counts_rows():
    pd.DataFrame({"when": MONTHS[[2, 0, 0, 1]], "y": Y[0, :4]}).to_csv("data.csv", index=False)
    assert run("--no-plot", "--file-order", "--horizon", "2") == 0
    ahead = pd.read_csv("data-forecast.csv")
    assert list(ahead["row"]) == [5, 6]
    np.testing.assert_allclose(ahead["prediction"], Forecaster().fit(Y[0, :4]).predict(2))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--output", "data.csv"], "over the input"),
        (["--report", "data-forecast.csv"], "another output"),
        (["--level", "0.9"], "a level is a percentage"),
        (["--caution", "0"], "caution must be"),
        (["--freq", "often"], "freq must be"),
        (["--freq", "s"], "'y' at when 2020-02-01 comes after too many steps"),
        (["--floor", "low"], "floor must be"),
        (["--season", "1.5"], "season_length must be"),
        (["--regressor", "price"], "no column 'price' for --regressor"),
        (["--windows", "1", "--horizon", "30"], "give a smaller --horizon"),
        (["--horizon", "999"], "past the limit"),
    ],
)
def test_a_refusal_names_the_cause_and_writes_nothing(
    arguments, message, capsys, tmp_path, monkeypatch
):
    monkeypatch.setattr(forecast_job, "MAX_NUMBERS", 1000)
    pd.DataFrame({"when": MONTHS, "y": Y[0]}).to_csv("data.csv", index=False)
    before = (tmp_path / "data.csv").read_bytes()
    assert run(*arguments) == 1
    assert message in capsys.readouterr().err
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]
