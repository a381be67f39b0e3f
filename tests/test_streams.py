"""A fleet of streams must equal the same streams played one by one."""

import jax
import numpy as np
import pytest

import jaxminimax as jm

TICKS, COUNT = 12, 3


@pytest.fixture(scope="module")
def strategy():
    return jm.solve(jm.Tracking(None, 4.0))


@pytest.fixture(scope="module")
def y():
    y = np.random.default_rng(0).normal(size=(TICKS, COUNT)).cumsum(0)
    y[[0, 5], 1] = np.nan
    return y


def alone(strategy, y):
    state, predictions = strategy.init(0.0), []
    for outcome in y:
        predictions.append(strategy.predict(state))
        state = strategy.update(state, outcome)
    return np.array(predictions), strategy.result(state)


def test_a_skipped_tick_never_happened(strategy, y):
    skip = np.random.default_rng(1).random(y.shape) < 0.3
    y = np.where(skip, np.inf, y)
    fresh = streams = jm.Streams.start(strategy, y[0])
    predictions = []
    for row, skipped in zip(y, skip, strict=True):
        prediction, streams = streams.step(row, skip=skipped)
        predictions.append(prediction)
    for i in range(COUNT):
        expected, result = alone(strategy, y[~skip[:, i], i])
        np.testing.assert_allclose(np.array(predictions)[~skip[:, i], i], expected, atol=1e-12)
        np.testing.assert_allclose(streams.result().regret[i], result.regret, atol=1e-12)
    at_once, played = fresh.play(y, skip=skip)
    np.testing.assert_allclose(at_once, predictions, atol=1e-12)
    np.testing.assert_array_equal(played.state.t, (~skip).sum(0))


def test_streams_join_reset_and_leave(strategy, y):
    streams = jm.Streams.start(strategy, y[0])
    for row in y[:4]:
        streams = streams.update(row)
    assert len(streams.select([])) == 0
    streams = streams.select([2, 0]).join(1).reset(np.array([True, False, False]))
    for row in y[4:-1]:
        streams = streams.update(row[[2, 0, 1]])
    expected = [alone(strategy, series)[0][-1] for series in (y[4:, 2], y[:, 0], y[4:, 1])]
    np.testing.assert_allclose(streams.predict(), expected, atol=1e-12)


def test_fleets_with_different_games_join(strategy, y):
    other = jm.solve(jm.Tracking(None, 0.5))
    streams = jm.Streams.start(strategy, y[0, :2]).join(jm.Streams.start(other, y[0, 2:]))
    for row in y[:-1]:
        streams = streams.update(row)
    expected = [alone(s, y[:, i])[0][-1] for i, s in enumerate([strategy, strategy, other])]
    np.testing.assert_allclose(streams.predict(), expected, atol=1e-12)
    assert streams.select([False, False, True]).strategy.game.lam.tolist() == [0.5]
    with pytest.raises(ValueError, match="newcomers must bring theirs"):
        streams.join(1)


def test_a_bad_outcome_spoils_only_its_own_stream_until_it_is_reset(strategy):
    streams = jm.Streams.start(strategy, np.zeros(COUNT))
    streams = streams.update(np.array([1.0, np.inf, 3.0]))
    np.testing.assert_array_equal(streams.predict(), [1, np.nan, 3])
    assert streams.status.tolist() == [0, jm.Status.NON_FINITE_OUTCOME, 0]
    np.testing.assert_array_equal(streams.reset(streams.status != 0).predict(), [1, 0, 3])


def test_bad_shapes_are_named(strategy):
    streams = jm.Streams.start(strategy, np.zeros(COUNT))
    with pytest.raises(ValueError, match="one row for each of the 3 streams"):
        streams.update(np.zeros(2))
    with pytest.raises(ValueError, match="skip must be booleans"):
        streams.update(np.zeros(COUNT), skip=[0, 1, 2])
    with pytest.raises(ValueError, match=r"must begin with \(ticks, 3\)"):
        streams.play(np.zeros(COUNT))
    with pytest.raises(IndexError):
        streams.select([COUNT])
    with pytest.raises(TypeError, match="solved game"):
        jm.Streams.start(strategy.game, np.zeros(COUNT))


def test_an_exported_step_survives_serialisation(y):
    y, elapsed = y.astype("float32"), np.array([1, 2, 0.5], "float32")
    with jax.enable_x64(False):
        streams = jm.Streams.start(jm.solve(jm.Tracking(None, 4.0)), y[0])
        exported, state = streams.export(x=elapsed, skip=True)
        assert "callback" not in exported.mlir_module()
        step = jax.jit(jax.export.deserialize(exported.serialize()).call)
        for t, row in enumerate(y):
            skip = np.arange(COUNT) == t
            prediction, state = step(state, row, x=elapsed, skip=skip)
            expected, streams = streams.step(row, elapsed, skip=skip)
            np.testing.assert_allclose(prediction, expected, rtol=1e-5, atol=1e-6)
        assert state["t"].tolist() == [TICKS - 1] * COUNT
