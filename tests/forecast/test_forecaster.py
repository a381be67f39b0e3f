"""Batches, causality, updates and files."""

import numpy as np
import pytest

import jaxminimax as jm
from jaxminimax.forecast import Forecaster, fitted, loops


def long(series):
    return {
        "unique_id": np.repeat(np.arange(len(series)), [len(y) for y in series]),
        "ds": np.concatenate([np.arange(len(y)) for y in series]),
        "y": np.concatenate(series),
    }


def rows(data, mask):
    return {name: column[mask] for name, column in data.items()}


def assert_same(found, expected):
    assert list(found) == list(expected)
    for name, column in expected.items():
        if column.dtype == object:
            assert found[name].tolist() == column.tolist()
        else:
            np.testing.assert_allclose(found[name], column, rtol=1e-8, err_msg=name)


@pytest.fixture(scope="module")
def series():
    """Forty series of many lengths and signs, with gaps at the start, middle and end."""
    rng = np.random.default_rng(0)
    made = []
    for length in [1, 2, 3, 300, *rng.integers(4, 50, 36)]:
        y = rng.choice([0, 30]) + rng.normal(size=length).cumsum() + np.arange(length) % 4
        made.append(np.where((rng.random(length) < 0.15) & (length > 3), np.nan, y))
    made[4][:] = np.nan
    made[5][:2] = made[6][-2:] = np.nan
    made[7] = 10 ** rng.uniform(-99, 99, 20)
    return made


def test_each_series_equals_its_solo_run(series):
    data, model = long(series), Forecaster(4)
    predictions = model.fit_one_step(data)["prediction"]
    ahead = model.predict(6, level=[80, 95])
    for i in [0, 1, 2, 3, 4, 5, 6, 8, 20, 39]:
        solo = Forecaster(4).fit(series[i])
        np.testing.assert_allclose(
            predictions[data["unique_id"] == i], solo.one_step(series[i]), 1e-9
        )
        expected = solo.predict(6, level=[80, 95])
        assert_same(
            rows({name: ahead[name] for name in expected}, ahead["unique_id"] == i), expected
        )
    assert np.isnan(ahead["prediction"]).tolist() == (ahead["unique_id"] == 4).tolist()


def test_compiles_do_not_grow_with_lengths_counts_or_short_seasons(series):
    Forecaster(4).fit(long(series)).fit(series[3])
    before = loops._play_block._cache_size()
    for season, count in [(1, 2), (7, 9), (12, 33)]:
        Forecaster(season, caution=season).fit(long([y[:season] for y in series[:count]]))
    assert loops._play_block._cache_size() == before


def test_a_very_long_series_does_not_pad_a_whole_batch():
    lengths = np.array([10, 10**6, *[10] * 40])
    assert [len(which) for which in loops.batches(lengths)] == [1, 32, 9]


@pytest.mark.parametrize("later", [-5.0, 0.0, np.nan, 1e50])
def test_later_rows_change_no_earlier_prediction(later):
    y = 20 + np.random.default_rng(1).normal(size=60)
    changed = np.concatenate([y[:30], np.full(300, later)])
    found, expected = (Forecaster(12).fit(v).one_step(v)[:31] for v in (changed, y))
    np.testing.assert_array_equal(found, expected)


def test_updates_equal_one_fit(series):
    data = long(series)
    data = rows(data, data["ds"] != 9)  # An absent row, between two of the pieces.
    piece = np.where(data["unique_id"] % 3 == 0, 0, 1) + (data["ds"] > 0) + (data["ds"] > 9)
    model = Forecaster(4).fit(rows(data, piece == 0))
    for i in (1, 2, 3):
        model.update(rows(data, piece == i))
    whole = Forecaster(4).fit(data)
    assert_same(model.predict(5, level=90), whole.predict(5, level=90))
    assert_same(rows(model.report(), np.arange(40) > 7), rows(whole.report(), np.arange(40) > 7))


def test_an_update_plays_only_the_new_rows_and_keeps_a_bounded_state():
    y, played = np.random.default_rng(2).normal(size=1400), []
    model = Forecaster(4).fit(y[:1100])
    size = model._fitted.recent[0].nbytes
    model.update(y[1100:1399], progress=played.append).update(y[1399])
    assert sum(played) == 299
    assert model._fitted.recent[0].nbytes == size
    np.testing.assert_array_equal(model.predict(3), Forecaster(4).fit(y).predict(3))


def test_a_refused_update_changes_nothing(series):
    model = Forecaster(4).fit(long(series))
    before = model.predict(2)
    new = {"unique_id": [1, 99, 2], "ds": [2, 0, 2], "y": [1.0, 1.0, 1.0]}
    with pytest.raises(ValueError, match=r"row 2 \(series 2, time 2\) is not after"):
        model.update(new)
    with pytest.raises(ValueError, match="give a frame"):
        model.update([1.0])
    with pytest.raises(ValueError, match="floats, but integers were fitted"):
        model.update({**new, "ds": [7.5, 7.5, 7.5]})
    assert_same(model.predict(2), before)


def test_a_loaded_forecaster_goes_on_bit_for_bit(series, tmp_path):
    data = long(series)
    model = Forecaster(4, freq=1, caution=10).fit(rows(data, data["ds"] < 20))
    model.save(tmp_path / "model")
    loaded = Forecaster.load(tmp_path / "model")
    assert repr(loaded) == repr(model)
    found = [m.update(rows(data, data["ds"] >= 20)).predict(3, 80) for m in (model, loaded)]
    np.testing.assert_equal(*found)


def test_other_files_are_refused(tmp_path):
    path = tmp_path / "model"
    Forecaster().fit([1.0, 2.0]).save(path)
    good = jm.load(path)
    for contents, message in [
        ({"a": 1}, "does not hold a Forecaster"),
        ({**good, "members": "others"}, "other members"),
        ({**good, "arrays": {**good["arrays"], ".begun": np.zeros(3)}}, "other members"),
    ]:
        jm.save(path, contents)
        with pytest.raises(ValueError, match=message):
            Forecaster.load(path)
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(ValueError, match="truncated"):
        Forecaster.load(path)


def test_the_plot_shows_the_series_and_its_forecast(series):
    model = Forecaster(4).fit(long(series))
    assert len(model.plot(3).axes) == 8
    [axes] = model.plot(3, ids=[2]).axes
    lines = {line.get_label(): line.get_xydata() for line in axes.lines}
    np.testing.assert_array_equal(lines["data"][:3], np.c_[range(3), series[2]])
    np.testing.assert_allclose(lines["forecast"], np.c_[3:6, model.predict(3)["prediction"][6:9]])
    with pytest.raises(ValueError, match="no series 'x'"):
        model.plot(3, ids="x")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Forecaster(0), "season_length must be 1, a number from 2"),
        (lambda: Forecaster((7, "year")), "season_length must be"),
        (lambda: Forecaster(10**6), "from 2 to 20,000"),
        (lambda: Forecaster(5000), "the shortest may have at most 2,048"),
        (lambda: Forecaster((2, 3, 4, 5, 6)), "at most 4 seasons"),
        (lambda: Forecaster(floor=np.nan), "floor must be"),
        (lambda: Forecaster(alias="y"), "must differ"),
        (lambda: Forecaster(regressors=[*"abcdefghijklmnopq"]), "at most 16 regressors"),
        (lambda: Forecaster(caution=0.5), "caution must be"),
        (lambda: Forecaster(freq="fortnight"), "freq must be"),
        (lambda: Forecaster(time_col="y"), "must differ"),
        (lambda: Forecaster().predict(1), "call fit first"),
        (lambda: Forecaster().fit([1.0]).predict(0), "h must be"),
        (lambda: Forecaster().fit([1.0]).predict(10**9), "from 1 to 4,096"),
        (lambda: Forecaster().fit([1.0]).predict(1, level=0.95), "a level is a percentage"),
        (lambda: Forecaster().fit([1.0]).predict(1, level=[100]), "a level is a percentage"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_too_many_series_are_refused_before_any_work(series, monkeypatch):
    monkeypatch.setattr(fitted, "MAX_STATE_BYTES", 100_000)
    with pytest.raises(ValueError, match=r"40 series are past the limit of \d "):
        Forecaster().fit(long(series), progress=pytest.fail)
