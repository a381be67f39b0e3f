"""The certificate's two sides are computed apart, so a broken strategy or state is caught."""

import equinox as eqx
import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxminimax as jm
from tests.games.tracking import reference as ref

T = 12
RNG = np.random.default_rng(0)
Y, X = RNG.normal(size=(T, 2)).cumsum(0), RNG.normal(size=(T, 2))
SECOND = ref.difference_penalty(T, 2)
WEIGHT = np.array([[2.0, 1.0], [1.0, 3.0]])
TREND = jm.StateSpace([[1, 1], [0, 1]], [1, 0], [0, 1])


def roughness(path):
    return 3 * np.sum(path * (SECOND @ path))


def ridge_penalty(path):
    return 0.5 * np.sum(np.linalg.lstsq(X, path, rcond=None)[0] ** 2)


# A game, the penalty on its comparator's path, and a part of its strategy that play relies on.
CASES = {
    "smooth": (lambda: jm.Tracking(T, 3.0, jm.Smooth(2)), roughness, lambda s: s.rules.rounds.c),
    "model": (
        lambda: jm.Tracking(T, 3.0, TREND),
        roughness,
        lambda s: s.rules.rounds.weights.kalman,
    ),
    "dense": (
        lambda: jm.Tracking(T, 3.0, SECOND),
        roughness,
        lambda s: s.rules.rounds.weights.move,
    ),
    "banded": (
        lambda: jm.Tracking(T, 3.0, jm.Banded.from_dense(SECOND)),
        roughness,
        lambda s: s.rules.rounds.weights.move,
    ),
    "stream": (lambda: jm.Tracking(None, 3.0, jm.Smooth(2)), roughness, None),
    "model-stream": (lambda: jm.Tracking(None, 3.0, TREND), roughness, None),
    "regression": (lambda: jm.Regression(X, ridge=0.5), ridge_penalty, lambda s: s.rules.rounds.g),
    "hinted": (lambda: jm.Regression(None, ridge=0.5, dim=2), ridge_penalty, None),
    "budgeted": (lambda: jm.Regression(None, ridge=0.5, budget=WEIGHT), ridge_penalty, None),
    "simplex": (lambda: jm.Simplex(T, 2, WEIGHT), lambda path: 0, lambda s: s.rules.rounds.alpha),
    "ball": (lambda: jm.Ball(T, 2, WEIGHT), lambda path: 0, lambda s: s.rules.rounds.alpha),
}


def features(name):
    return X if name in ("hinted", "budgeted") else None


@pytest.mark.parametrize("name", CASES)
def test_the_comparators_loss_is_the_hindsight_paths_own_objective(name):
    build, penalty, part = CASES[name]
    game, x = build(), features(name)
    strategy, path = jm.solve(game), np.asarray(jm.hindsight(game, Y, x))
    metric = np.linalg.inv(WEIGHT) if name in ("simplex", "ball") else np.eye(2)
    objective = np.sum((Y - path) @ metric * (Y - path)) + penalty(path)
    assert_allclose(jm.play(strategy, Y, x).comparator_loss, objective, rtol=1e-9)
    if part is not None:
        with pytest.raises(ValueError, match="identity fails"):
            jm.play(eqx.tree_at(part, strategy, replace_fn=lambda a: 0.7 * a), Y)


@pytest.mark.parametrize("name", ["smooth", "dense", "banded", "simplex", "ball"])
def test_midway_the_comparator_has_seen_the_rounds_so_far(name):
    strategy, y = jm.solve(CASES[name][0]()), Y[:7]
    result = jm.play(strategy, y, state=strategy.init(y[0]))
    if name in ("simplex", "ball"):
        best = np.sum((y - y.mean(0)) @ np.linalg.inv(WEIGHT) * (y - y.mean(0)))
    else:
        best = np.sum(y * (y - ref.smoother(ref.difference_penalty(7, 2), 3.0) @ y))
    certificate = result.certificate
    assert abs(certificate.correction) > 0.01
    assert_allclose(result.comparator_loss, best, rtol=1e-6)
    assert_allclose(certificate.identity + certificate.correction, result.loss - best, rtol=1e-6)


def test_a_dense_game_that_is_solved_in_stages_is_the_filtered_one():
    y = np.random.default_rng(1).normal(size=320).cumsum()
    penalties = ref.difference_penalty(320, 2), jm.Smooth(2)
    dense, filtered = (jm.play(jm.solve(jm.Tracking(320, 3.0, k)), y) for k in penalties)
    assert_allclose(dense.predictions, filtered.predictions, atol=1e-9)
    assert_allclose(dense.comparator_loss, filtered.comparator_loss, rtol=1e-9)


@pytest.mark.parametrize("name", ["stream", "model-stream", "hinted", "budgeted"])
def test_with_no_horizon_the_correction_does_not_follow_the_loss(name):
    strategy = jm.solve(CASES[name][0]())
    state = jm.play(strategy, Y, features(name)).state
    state = eqx.tree_at(lambda s: s.ledger.loss.value, state, replace_fn=lambda loss: 2 * loss)
    with pytest.raises(ValueError, match="identity fails"):
        strategy.result(state)
    result = jax.jit(jm.Strategy.result)(strategy, state)
    assert result.status == jm.Status.BROKEN_IDENTITY and np.isnan(result.certificate.guarantee)


def test_a_regression_played_in_parts_is_checked_without_its_labels():
    strategy = jm.solve(CASES["regression"][0]())
    broken = eqx.tree_at(lambda s: s.rules.rounds.g, strategy, replace_fn=lambda g: 0.7 * g)
    with pytest.raises(ValueError, match="identity fails"):
        jm.play(broken, Y, state=strategy.init(Y[0]))

    strategy = jm.solve(CASES["budgeted"][0]())
    state = jm.play(strategy, Y, X).state
    state = eqx.tree_at(lambda s: s.memory.moment.value, state, replace_fn=lambda s: 0.7 * s)
    with pytest.raises(ValueError, match="identity fails"):
        strategy.result(state)


@pytest.mark.parametrize("name", ["stream", "model-stream"])
def test_a_negative_variance_is_named(name):
    strategy = jm.solve(CASES[name][0]())
    state = jm.play(strategy, Y).state
    negated = jax.tree.map(lambda a: -a, state.memory.covariances.covariance)
    state = eqx.tree_at(lambda s: s.memory.covariances.covariance, state, negated)
    with pytest.raises(ValueError, match="variances are negative"):
        strategy.predict(state)
