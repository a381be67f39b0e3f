"""Frames in and out, and the messages for bad ones."""

from datetime import date, datetime, timedelta, timezone

import numpy as np
import pandas as pd
import polars as pl
import pytest

from jaxminimax.forecast import Forecaster

Y = 10 + np.random.default_rng(0).normal(size=(2, 14)).cumsum(axis=1)
MONTHS = [date(2020 + i // 12, i % 12 + 1, 1) for i in range(14)]
COLUMNS = {"unique_id": ["b"] * 14 + ["a"] * 14, "ds": MONTHS * 2, "y": Y.ravel()}


@pytest.mark.parametrize("library", [pd, pl])
def test_frames_come_back_in_kind_whatever_the_row_order(library):
    order = np.random.default_rng(1).permutation(28)
    frame = library.DataFrame({name: [c[i] for i in order] for name, c in COLUMNS.items()})
    model = Forecaster(4).fit(frame)
    results = model.one_step(frame), model.predict(2, level=80), model.report(), model.weights(2)
    assert all(type(result) is library.DataFrame for result in results)
    assert [len(result) for result in results] == [28, 4, 2, 4]
    expected = np.concatenate([Forecaster(4).one_step(y) for y in Y])
    np.testing.assert_array_equal(results[0]["prediction"].to_numpy(), expected[order])
    ahead = results[1]
    assert list(ahead["unique_id"]) == ["a", "a", "b", "b"]
    assert [str(time)[:10] for time in ahead["ds"]] == ["2021-03-01", "2021-04-01"] * 2
    np.testing.assert_array_equal(ahead["prediction"][:2], Forecaster(4).fit(Y[1]).predict(2))


@pytest.mark.parametrize(
    "types",
    [
        {"ds": pl.Date, "unique_id": pl.Categorical},
        {"ds": pl.Datetime("ns"), "unique_id": pl.Enum(["b", "a", "c"])},
        {"ds": pl.Datetime("ms", "UTC")},
        {"ds": pl.Int32},
    ],
)
def test_polars_keys_keep_their_types_through_a_file(types, tmp_path):
    frame = pl.DataFrame(COLUMNS).cast(types)
    Forecaster().fit(frame).save(tmp_path / "model")
    assert (
        Forecaster.load(tmp_path / "model").predict(1).schema
        == frame.rename({"y": "prediction"}).schema
    )


def test_other_names_nulls_and_the_index_are_respected():
    values = pd.array([3, None, 5, 4], "Int64")
    frame = pd.DataFrame({"shop": np.int16(7), "day": [1, 2, 3, 4], "sold": values}, [9, 9, 2, 0])
    model = Forecaster(id_col="shop", time_col="day", target_col="sold")
    found = model.fit_one_step(frame)
    assert list(found.index) == [9, 9, 2, 0] and "prediction" not in frame
    np.testing.assert_array_equal(found["prediction"], model.one_step([3, np.nan, 5, 4]))
    assert model.predict(1).dtypes.astype(str).tolist() == ["int16", "int64", "float64"]


def test_one_series_needs_no_ids():
    found = Forecaster().fit(pd.DataFrame({"ds": [0.5, 1.0, 1.5], "y": 2.0})).predict(2)
    assert found.to_dict("list") == {"ds": [2.0, 2.5], "prediction": [2.0, 2.0]}


@pytest.mark.parametrize(
    "y",
    [
        [1, None, 3],
        pd.Series([1, np.nan, 3]),
        pl.Series([1, None, 3]),
        np.ma.array([1, 99, 3], mask=[0, 1, 0]),
        np.float32([1, np.nan, 3]),
    ],
)
def test_every_kind_of_array_has_its_gaps(y):
    np.testing.assert_array_equal(Forecaster().one_step(y), Forecaster().one_step([1, np.nan, 3]))


@pytest.mark.parametrize("library", [pd, pl])
def test_several_columns_name_a_series(library, tmp_path):
    keys = {"shop": ["x"] * 14 + ["w"] * 14, "item": [2, 10] * 14}
    frame = library.DataFrame(keys | {"ds": np.arange(28) // 2 % 7, "y": Y.ravel()})
    model = Forecaster(id_col=["shop", "item"]).fit(frame[:20])
    model.save(tmp_path / "model")
    found = Forecaster.load(tmp_path / "model").update(frame[20:]).predict(1)
    assert [*zip(found["shop"], found["item"], strict=True)] == [
        ("w", 2),
        ("w", 10),
        ("x", 2),
        ("x", 10),
    ]
    solo = [Forecaster().fit(Y[i, j::2]).predict(1)[0] for i in (1, 0) for j in (0, 1)]
    np.testing.assert_allclose(found["prediction"], solo)
    assert found["item"].dtype == frame["item"].dtype
    assert model.plot(1, None, ("x", 10)).axes[0].get_title("left").startswith("x 10")


def test_an_absent_row_is_a_gap():
    frame = pl.DataFrame(COLUMNS).filter(pl.col("ds") != MONTHS[6], unique_id="b")
    expected = Forecaster(4).one_step(np.where(np.arange(14) == 6, np.nan, Y[0]))
    np.testing.assert_array_equal(
        Forecaster(4).one_step(frame)["prediction"], np.delete(expected, 6)
    )
    by_row = Forecaster(4, freq="rows").one_step(frame)["prediction"]
    np.testing.assert_array_equal(by_row, Forecaster(4).one_step(np.delete(Y[0], 6)))


@pytest.mark.parametrize("form", ["zone", "objects", "text"])
def test_utc_offsets_keep_their_instants(form):
    # The clocks go back, so 02:00 comes twice.
    times = pd.date_range("2023-10-28 22:00", periods=6, freq="h", tz="UTC").tz_convert(
        "Europe/Paris"
    )
    fixed = [t.to_pydatetime().astimezone(timezone(t.utcoffset())) for t in times]
    given = {"zone": times, "objects": pd.Series(fixed, dtype=object), "text": map(str, fixed)}
    frame = pd.DataFrame({"ds": given[form], "y": Y[0, :6]})
    found = Forecaster(1).fit(frame[::-1]).predict(1)
    assert found["ds"][0] == times[-1] + timedelta(hours=1)
    assert found["prediction"][0] == Forecaster().fit(Y[0, :6]).predict(1)[0]


@pytest.mark.parametrize("library", [pd, pl])
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"ds": [3, 1, 3, 1]}, r"row 2 \(series 'a', time 3\) has a repeated timestamp"),
        ({"ds": [4, 3, 2, 1], "y": [1.0, np.inf, 2.0, -np.inf]}, r"row 1 .* is infinite"),
        ({"y": [1.0, 2.0, 1e200, 3.0]}, "row 2 .* larger units"),
        ({"y": ["1", None, "n/a", "x"]}, "row 2 of 'y' is not a number: 'n/a'"),
        ({"ds": [1, None, 3, 4]}, "row 1 of 'ds' has no time"),
        ({"ds": [datetime(2020, 1, d) for d in (1, 2, 3)] + [None]}, "row 3 of 'ds' has no time"),
        ({"ds": ["2020-01-01", "01/02/2020", "", ""]}, "row 1 of 'ds' .* is not a time"),
        ({"ds": ["2020-01-01T00Z", *["2020-01-02"] * 3]}, "row 1 of 'ds' .* mixes times"),
        ({"ds": ["2020-07-01 12:00 IST"] * 4}, "row 0 of 'ds' .* letters IST"),
        ({"unique_id": ["a", "a", None, "a"]}, "row 2 of 'unique_id'"),
        ({"ds": [202011, 202012, 202101, 202102]}, "row 2 .* looks like a date"),
        ({"ds": [1, 2, 3, 10**9]}, "row 3 .* too many steps"),
    ],
)
def test_bad_cells_name_the_first_row(library, change, message):
    columns = {"unique_id": ["a"] * 4, "ds": [1, 2, 3, 4], "y": [1.0] * 4} | change
    with pytest.raises(ValueError, match=message):
        Forecaster().fit(library.DataFrame(columns))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ([], "no rows"),
        (pl.DataFrame(COLUMNS).clear(), "no rows"),
        (Y, r"1-D array.*\(2, 14\)"),
        ("sales.csv", "got str"),
        (pd.Series([1, 2], pd.to_datetime(MONTHS[:1] * 2)), "repeated timestamp"),
        (
            {"unique_id": np.arange(900) // 3, "ds": [0, 1, 90_000] * 300, "y": [1] * 900},
            "too many",
        ),
        ([1j], "real numbers"),
        (pd.DataFrame({"date": [1], "y": [1]}), "no column 'ds'; set time_col"),
        ({"ds": [1, 2], "y": [1]}, "one length"),
        ({"ds": [1], "y": [1], "prediction": [1]}, "'prediction' already"),
        (pl.LazyFrame(COLUMNS), "collect it first"),
    ],
)
def test_bad_data_names_the_cause(data, message):
    with pytest.raises((ValueError, TypeError), match=message):
        Forecaster().one_step(data)
