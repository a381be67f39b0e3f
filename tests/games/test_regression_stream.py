"""Regression with a budget, against its dense recursion and the fixed-design strategy."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxminimax as jm
from jaxminimax.arena.protocol import domain_of
from jaxminimax.games.rollout import total_loss

T, D = 12, 3
RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(T, D)), RNG.uniform(-1, 1, T)
BUDGET = np.cov(RNG.normal(size=(D, 9)))


def dense(x, y, precision):
    """The predictions and h_t, from `P_t = P_{t-1} - g g'`."""
    P, s, moves, h = np.linalg.inv(precision), 0 * np.multiply.outer(x[0], y[0]), [], []
    for features, label in zip(x, y, strict=True):
        h.append((np.sqrt(1 + 4 * features @ P @ features) - 1) / 2)
        g = P @ features / (1 + h[-1])
        moves.append(g @ s)
        P, s = P - np.outer(g, g), s + np.multiply.outer(features, label)
    return np.array(moves), np.array(h)


def best_loss(x, y, ridge=0.0):
    rows, labels = np.concatenate([x, ridge**0.5 * np.eye(x.shape[1])]), np.append(y, 0 * x[0])
    return np.sum((rows @ np.linalg.lstsq(rows, labels, rcond=1e-12)[0] - labels) ** 2)


@pytest.mark.parametrize("ridge", [0.0, 0.7])
@pytest.mark.parametrize("x", [X, X[:, [0, 1, 0]], X * [1, 0, 1]], ids=["full", "twice", "zero"])
def test_every_prefix_matches_the_dense_recursion_and_least_squares(x, ridge):
    strategy = jm.solve(jm.Regression(None, ridge=ridge, budget=BUDGET))
    moves, h = dense(x, Y, BUDGET + ridge * np.eye(D))
    result = jm.play(strategy, Y, x)
    assert_allclose(result.predictions, moves, atol=1e-12)
    assert_allclose(result.certificate.terms, h * Y**2)
    assert strategy.value == np.inf and not jm.is_exact(strategy)
    state = strategy.init(0.0)
    assert strategy.result(state).regret == 0
    for t in range(1, T + 1):
        state = strategy.update(state, Y[t - 1], x[t - 1])
        so_far = strategy.result(state)
        assert_allclose(so_far.comparator_loss, best_loss(x[:t], Y[:t], ridge), atol=1e-10)
        assert so_far.regret <= so_far.certificate.guarantee + 1e-12


def test_with_a_designs_own_budget_it_is_the_fixed_design_strategy():
    fixed = jm.solve(jm.Regression(X, ridge=0.7, weights=np.ones(T)))
    strategy = jm.solve(jm.Regression(None, ridge=0.7, budget=fixed.coefficients.budget))
    result = jm.play(strategy, Y, X)
    assert_allclose(result.predictions, jm.play(fixed, Y).predictions, atol=1e-12)
    assert_allclose(result.certificate.correction, 0, atol=1e-12)


def test_with_a_ridge_and_no_budget_the_correction_is_negative():
    result = jm.play(jm.solve(jm.Regression(None, ridge=0.7, budget=0 * BUDGET)), Y, X)
    assert result.certificate.correction < 0
    assert_allclose(result.comparator_loss, best_loss(X, Y, 0.7))


def test_a_missing_label_is_predicted_and_changes_nothing():
    game, seen = jm.Regression(None, dim=D, budget=1.0, offset=0.5), np.arange(T) % 4 != 2
    y = np.where(seen, Y + 0.5, np.nan)
    strategy = jm.solve(game)
    result = jm.play(strategy, y, X)
    assert_allclose(result.predictions[seen], 0.5 + dense(X[seen], Y[seen], np.eye(D))[0])
    assert_allclose(result.predictions[2], 0.5 + dense(X[:3], Y[:3], np.eye(D))[0][2])
    assert_allclose(result.comparator_loss, best_loss(X[seen], Y[seen]))
    assert_allclose(
        total_loss(strategy.rules, jm.hindsight(game, y, X), y, X), result.comparator_loss
    )


def test_several_outputs_are_clipped_together():
    y = np.column_stack([X[:, 0], 2 * X[:, 1]])
    strategy = jm.solve(jm.Regression(None, dim=D, budget=1.0, clip=True, offset=[1.0, 2.0]))
    moves = dense(X, y, np.eye(D))[0]
    lengths = np.linalg.norm(moves, axis=1, keepdims=True)
    y += [1, 2]
    assert lengths.max() > 1
    assert_allclose(jm.play(strategy, y, X).predictions, moves / lengths.clip(1) + [1, 2])


def test_the_maximin_law_is_on_the_edge_of_the_box_with_the_prediction_as_its_mean():
    strategy = jm.solve(jm.Regression(None, 2.0, budget=BUDGET))
    state = jm.play(strategy, Y, X).state
    points, probabilities = jax.jit(lambda *turn: domain_of(*turn).law())(strategy, state, X[0])
    assert_allclose(points, [2, -2])
    assert_allclose(probabilities @ points, strategy.predict(state, X[0]))


def test_gradients_match_differences_with_zero_features_and_gaps():
    def score(x, budget, y):
        result = jm.play(jm.solve(jm.Regression(None, budget=budget)), y, x)
        return result.predictions @ Y + result.regret

    rng = np.random.default_rng(1)
    point = X * (np.arange(T) != 4)[:, None], BUDGET, np.where(np.arange(T) == 7, np.nan, Y)
    steps = rng.normal(size=(T, D)), np.cov(rng.normal(size=(D, 9))), rng.normal(size=T)
    ends = [score(*(a + e * b for a, b in zip(point, steps, strict=True))) for e in (1e-6, -1e-6)]
    gradient = jax.jit(jax.grad(score, argnums=range(3)))(*point)
    slope = sum(np.sum(a * b) for a, b in zip(gradient, steps, strict=True))
    assert_allclose(slope, (ends[0] - ends[1]) / 2e-6, rtol=1e-6)


def test_float32_is_accurate_on_a_long_ill_conditioned_stream():
    rng = np.random.default_rng(2)
    noise, rotation = rng.normal(size=(20_000, 4)), np.linalg.qr(rng.normal(size=(4, 4)))[0]
    x = (noise * [1e3, 1e2, 1e1, 1] @ rotation).astype(np.float32)
    y = (noise.sum(axis=1) + rng.normal(size=len(x))).astype(np.float32)
    with jax.enable_x64(False):
        result = jm.play(jm.solve(jm.Regression(None, dim=4, budget=1.0)), y, x)
    x, y = x.astype(float), y.astype(float)
    moves = dense(x, y, np.eye(4))[0]
    assert np.abs(np.asarray(result.predictions) - moves).max() < 1e-4 * y.std()
    assert_allclose(result.regret, np.sum((moves - y) ** 2) - best_loss(x, y), rtol=1e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dim": None}, "pass dim"),
        ({"budget": -BUDGET}, "budget must be finite, symmetric and positive definite"),
        ({"budget": np.ones(2)}, r"budget must be a \(3, 3\) matrix"),
        ({"weights": np.ones(T)}, "weights needs a design"),
        ({"warmup": 4}, "warmup needs a design"),
        ({"domain": "ellipse"}, "needs a design"),
    ],
)
def test_a_bad_argument_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        jm.Regression(None, **{"dim": D, **options})


def test_missing_and_bad_features_are_named():
    strategy = jm.solve(jm.Regression(None, budget=BUDGET))
    with pytest.raises(ValueError, match="needs its features as x"):
        jm.play(strategy, Y)
    with pytest.raises(ValueError, match="needs its features as x"):
        jm.hindsight(strategy.game, Y)
    with pytest.raises(ValueError, match=r"of shape \(3,\); got shape \(2,\)"):
        jm.play(strategy, Y, X[:, :2])
    with pytest.raises(ValueError, match="row of features, holds NaN"):
        jm.play(strategy, Y, np.where(X > 1, np.nan, X))
    with pytest.raises(ValueError, match="row of features, holds NaN"):
        jm.hindsight(strategy.game, Y, np.where(X > 1, np.nan, X))
