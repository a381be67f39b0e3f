"""In float32, a call gives float64's answer or names why it cannot."""

import re

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxminimax as jm

T = 60
RNG = np.random.default_rng(0)
WALK = RNG.normal(size=T) + 0.3 * RNG.normal(size=T).cumsum()
YEAR = 2010 + np.arange(T) / 6
REFUSALS = "float32 cannot hold|float64|identity fails"


@pytest.fixture(autouse=True)
def float32():
    with jax.enable_x64(False):
        yield


def draw(kind, rng):
    """Builds a game, and gives its outcomes and what is revealed before them."""
    lam, scale, level = 10 ** rng.uniform([-1, -6, 0], [5, 6, 10])
    y = scale * (level + rng.normal(size=T) + rng.choice([0, 0.5]) * np.arange(T))
    period, gap = 10 ** rng.uniform([0.7, 0], [3, 6])
    x = np.column_stack([np.ones(T), rng.normal(size=(T, 2)) + 10 ** rng.uniform(-1, 8, 2)])
    x *= 10 ** rng.uniform(-4, 4, 3)
    model = jm.StateSpace
    return {
        "default": (lambda: jm.Tracking(T, lam), y, None),
        "vanilla": (lambda: jm.Tracking.vanilla(T, lam), y, None),
        "banded": (lambda: jm.Tracking(T, lam, jm.Smooth(1), jm.Banded([-1, 1])), y, None),
        "gap": (lambda: jm.Tracking(None, lam, jm.Smooth(3)), y, np.where(WALK > 2, gap, 1.0)),
        "model": (
            lambda: jm.Tracking(None, lam, model.trend() + model.seasonal(period, 1)),
            y,
            None,
        ),
        "regression": (lambda: jm.Regression(x, warmup=6), y, None),
        "hinted": (lambda: jm.Regression(None, dim=3), y, x),
    }[kind]


@pytest.mark.parametrize(
    "kind", ["default", "vanilla", "banded", "gap", "model", "regression", "hinted"]
)
def test_any_game_level_and_scale(kind):
    answered = 0
    for seed in range(40):
        build, y, x = draw(kind, np.random.default_rng(seed))
        try:
            rounded = jax.device_get(jm.play(jm.solve(build()), y, x))
        except ValueError as error:
            assert re.search(REFUSALS, str(error))
            continue
        with jax.enable_x64(True):
            exact = jax.device_get(jm.play(jm.solve(build()), y, x))
        answered += 1
        assert_allclose(rounded.loss, exact.loss, rtol=2e-2, err_msg=f"seed {seed}")
        assert_allclose(
            rounded.regret, exact.regret, atol=2e-2 * exact.loss, err_msg=f"seed {seed}"
        )
        allowed = 0.1 * np.sqrt(exact.loss / T) + 2e-6 * np.abs(y).max()
        assert_allclose(rounded.predictions[6:], exact.predictions[6:], atol=allowed)
    assert answered >= (40 if kind in ("default", "model") else 8)


def test_large_integers_are_the_floats_that_they_name():
    y = 3_000_000_000 + 10**8 * RNG.integers(0, 9, T)
    stream = jm.solve(jm.Tracking(None, 10.0))
    assert jm.play(stream, y.tolist()).loss == jm.play(stream, y.astype(float)).loss > 1e16
    for value in (5 * 10**9, 10**20):
        assert_allclose(stream.predict(stream.update(stream.init(0.0), value)), float(value))
    assert_allclose(jm.Streams.start(stream, np.zeros(2)).update(y[:2]).predict(), y[:2])
    state = stream.update(stream.update(stream.init(0.0), 10**9), 10**9 + 3)
    assert stream.result(state).loss == 9
    assert_allclose(jm.Regression(y[:, None]).design[:, 0], y)


def test_a_level_is_taken_off_each_column_by_every_verb():
    game = jm.Tracking(T, 10.0)
    low = np.column_stack([WALK + 0.5 * np.arange(T), WALK])
    level = np.array([4e9, 0])
    high = low + level
    near, far = (jm.play(jm.solve(game), y) for y in (low, high))
    assert_allclose([far.loss, far.regret], [near.loss, near.regret], rtol=1e-4)
    assert not far.predictions[0].any()
    assert_allclose(far.predictions[1:], np.asarray(near.predictions)[1:] + level, 1e-7, 1e-5)
    path = np.asarray(jm.hindsight(game, low))
    assert_allclose(jm.hindsight(game, high), path + level, 1e-7, 1e-5)
    assert_allclose(jm.regret(game, high + 1, high), jm.regret(game, low + 1, low), rtol=1e-4)
    assert_allclose(jm.tune(game, high).loss, jm.tune(game, low).loss, rtol=1e-4)


def test_streams_keep_their_origin_through_steps_files_and_newcomers(tmp_path):
    stream, y = jm.solve(jm.Tracking(None, 10.0)), np.where(np.arange(T) % 9, WALK, np.nan)
    loss, state = jm.play(stream, y).loss, stream.init(0.0)
    for outcome in y[:30] + 1e9:
        state = stream.update(state, outcome)
    jm.save(tmp_path / "far.jmx", stream, state)
    stream, state = jm.load(tmp_path / "far.jmx")
    assert_allclose([stream.predict(state), *stream.forecast(state, 1)], 1e9)
    assert_allclose(jm.play(stream, y[30:] + 1e9, state=state).loss, loss, rtol=1e-5)

    rows = np.column_stack([y + 1e9, y])
    predictions, fleet = jm.Streams.start(stream, np.zeros(2)).play(rows[:30])
    assert not predictions[:2].any()
    fleet = fleet.join(1)
    for row in rows[30:]:
        fleet = fleet.update([*row, 7e9], skip=[False, False, True])
    assert_allclose(fleet.result().loss, [loss, loss, 0], rtol=1e-5)
    assert_allclose(fleet.reset([True, False, False]).predict()[::2], 0)


@pytest.mark.parametrize(("level", "step"), [(48.85837, 2e-6), (1013.3, 1e-7), (1e9, 1.0)])
def test_single_outcomes_keep_steps_that_are_below_their_last_place(level, step):
    stream, y = jm.solve(jm.Tracking(None, 10.0)), np.tile(WALK, 4)
    state, fleet = stream.init(0.0), jm.Streams.start(stream, np.zeros(2))
    for outcome in y:
        state = stream.update(state, level + step * outcome)
        fleet = fleet.update([level + step * outcome, 20.1])
    loss = step**2 * jm.play(stream, y).loss
    assert_allclose([stream.result(state).loss, *fleet.result().loss], [loss, loss, 0], rtol=2e-2)


def test_a_steep_trend_is_refused_where_only_its_noise_is_scored():
    game, line = jm.Tracking(T, 10.0, jm.Smooth(2), jm.Bounded(2)), 1e6 * np.pi * np.arange(T)
    for call in (jm.tune, lambda game, y: jm.play(jm.solve(game), y)):
        with pytest.raises(ValueError, match="leaves its trend"):
            call(game, line + WALK)
    assert jm.play(jm.solve(game), 1e-6 * line).loss < 1e-6


def test_where_the_level_matters_one_flattened_column_is_refused():
    stream = jm.solve(jm.Tracking(None, 10.0, domain=jm.Bounded(0)))
    counts = 10**9 + RNG.integers(0, 5, T).cumsum()
    for y in (np.column_stack([WALK, WALK + 1e9]), counts, 4e8 + WALK + np.arange(T)):
        with pytest.raises(ValueError, match="float32 cannot hold"):
            jm.play(stream, y)
    with pytest.raises(ValueError, match="float32 cannot hold"):
        jm.Streams.start(stream, np.zeros(1)).play(counts[:, None])


def test_a_column_that_float32_cannot_tell_from_the_others_is_refused():
    x, y = np.vander(YEAR, 3), ((YEAR - 2015) / 5) ** 2 + 0.01 * WALK
    stream = jm.solve(jm.Regression(None, dim=3))
    for call in (lambda: jm.Regression(x), lambda: jm.play(stream, y, x)):
        with pytest.raises(ValueError, match="centre a column"):
            call()
    traced = jax.jit(lambda x: (jm.solve(jm.Regression(x)).status, jm.play(stream, y, x).status))
    assert set(map(int, traced(x))) == {jm.Status.ILL_CONDITIONED_DESIGN}
    assert set(map(int, traced(np.column_stack([YEAR**0, YEAR < 2015, YEAR >= 2015])))) == {0}


def test_outcomes_that_outgrow_the_dtype_stop_a_simulation():
    game = jm.Tracking(10_000, 10.0, jm.Smooth(3), jm.Bounded(3))
    with pytest.raises(ValueError, match="legal outcomes have grown"):
        jm.simulate(game, key=jax.random.key(0))


def test_an_infinite_loss_is_not_a_fit():
    with pytest.raises(ValueError, match="objective to tune"):
        jm.tune(jm.Tracking(T, 10.0), 1e25 * np.column_stack([WALK, WALK]))
