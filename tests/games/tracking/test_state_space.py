"""Models whose states are hard to tell apart, and the parts that they are built from."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxminimax as jm
from tests.games.tracking import reference as ref

T = 100
TIME, NOISE = np.arange(T), np.random.default_rng(0).normal(size=T)
Model = jm.StateSpace


@jax.jit
def run(game, y):
    return jm.play(jm.solve(game), y)


def seasonal_game(horizon, period, lam=100.0, start=np.inf):
    model = Model.trend() + Model.seasonal(period, harmonics=2)
    model = Model(model.transition, model.observation, model.noise, np.full(6, start))
    return jm.Tracking(horizon, lam, model)


def wave(period):
    return 50 + 0.02 * TIME + 5 * np.sin(2 * np.pi * TIME / period) + NOISE


def paths(model, rounds):
    """What each first state draws with no noise."""
    transition, observation = np.asarray(model.transition), np.asarray(model.observation)
    return np.array([observation @ np.linalg.matrix_power(transition, t) for t in range(rounds)])


@pytest.mark.parametrize("horizon", [T, None])
def test_slow_harmonics_beside_a_trend_are_tracked_in_either_dtype(horizon):
    for period in (24, 52.18, 365.25, 8766):
        y = wave(period)
        exact = run(seasonal_game(horizon, period), y)
        assert np.mean((exact.predictions - y)[50:] ** 2) < 2
        raised = run(seasonal_game(horizon, period), y + 1e6)
        assert_allclose(raised.predictions[1:] - 1e6, exact.predictions[1:], atol=1e-7)
        assert_allclose(raised.regret, exact.regret, rtol=1e-8)
        with jax.enable_x64(False):
            rounded = jax.device_get(run(seasonal_game(horizon, period), y))
        assert_allclose(rounded.predictions, exact.predictions, atol=1e-3)
        assert_allclose(rounded.regret, exact.regret, rtol=1e-4)


def test_such_a_model_keeps_its_level_and_slope_free_and_the_rest_vague():
    game, y = seasonal_game(T, 52.18), wave(52.18)
    transition, observation, noise, _ = map(np.asarray, jax.tree.leaves(game.penalty))
    start = np.r_[np.inf, np.inf, np.full(4, 1e4 * (100 + noise.sum()))]
    path = ref.model_smoother(transition, observation, noise, start, 100.0, TIME >= 0) @ y
    assert_allclose(jm.hindsight(game, y), path, atol=1e-6)
    for horizon in (T, None):
        result = run(seasonal_game(horizon, 52.18), y)
        assert_allclose(result.comparator_loss, (y - y.mean()) @ (y - path), rtol=1e-6)


def test_a_huge_start_gives_float64s_answer_or_a_status():
    y = wave(365.25)
    exact = run(seasonal_game(None, 365.25, 1.0, 1e8), y)
    with jax.enable_x64(False):
        stream, fixed = (run(seasonal_game(horizon, 365.25, 1.0, 1e12), y) for horizon in (None, T))
        rounded = jax.device_get(run(seasonal_game(None, 365.25, 1.0, 1e8), y))
    assert_allclose(rounded.predictions, exact.predictions, atol=1e-2)
    assert fixed.status == jm.Status.LOST_COVARIANCE and np.isnan(fixed.predictions).all()
    assert np.mean((np.asarray(stream.predictions) - y)[50:] ** 2) < 5


def test_the_gradient_through_the_factors_matches_differences():
    def loss(numbers):
        noise, period, lam = numbers
        model = Model.level(noise) + Model.seasonal(period, harmonics=1, noise=0.0)
        return jm.play(jm.solve(jm.Tracking(T, lam, model)), wave(300)).loss

    both, point = jax.jit(jax.value_and_grad(loss)), np.array([0.5, 300, 20])
    slopes = [(both(point + h)[0] - both(point - h)[0]) / 2e-4 for h in 1e-4 * np.eye(3)]
    assert_allclose(both(point)[1], slopes, rtol=1e-5, atol=1e-7)


def test_the_parts_draw_the_paths_that_they_name():
    t = np.arange(30)
    assert_allclose(paths(Model.level(), 30), np.ones((30, 1)))
    assert_allclose(paths(Model.trend(damping=0.5), 30)[:, 1], 2 * (1 - 0.5**t))
    waves = [f(2 * np.pi * k * t / 7.5) for k in (1, 2) for f in (np.cos, np.sin)]
    assert_allclose(paths(Model.seasonal(7.5, 2), 30).T, waves, atol=1e-12)
    for season in (Model.seasonal(6), Model.seasonal(6, harmonics=3)):
        drawn = paths(season, 12)
        assert np.linalg.matrix_rank(drawn) == drawn.shape[1] == 5
        assert_allclose([drawn[6:] - drawn[:6], 0 * drawn[:6] + drawn[:6].sum(0)], 0, atol=1e-12)
    drawn = paths(Model.autoregressive([0.5, -0.3]), 30)
    assert_allclose(drawn[2:], 0.5 * drawn[1:-1] - 0.3 * drawn[:-2], atol=1e-15)


def test_a_sum_keeps_each_parts_features_covariance_and_start():
    features = Model(np.eye(2), np.ones((9, 2)), [[2, 1], [1, 2]], [3, 4])
    model = Model.level(5.0) + features
    assert model.observation.shape == (9, 3) and model.start.tolist() == [np.inf, 3, 4]
    assert model.noise.tolist() == [[5, 0, 0], [0, 2, 1], [0, 1, 2]]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Model.seasonal(52.18), "needs harmonics"),
        (lambda: Model.seasonal(1), "period must be at least 2"),
        (lambda: Model.seasonal(7, 4), "period of at least 8"),
        (lambda: Model.level([1, 2]), "noise must be a scalar"),
        (lambda: Model.autoregressive([]), "one number for each lag"),
    ],
)
def test_a_bad_part_is_named(build, message):
    with pytest.raises(ValueError, match=message):
        build()
