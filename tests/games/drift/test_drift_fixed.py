"""Drifting regression on a fixed design."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxminimax as jm
from tests.games.drift import reference as ref

X = np.column_stack([np.ones(6), [0.5, -1, 2, 0, -0.5, 1]])
Y = np.array([0.5, -0.25, 1, 0.75, -0.5, 0.25])


@pytest.mark.parametrize(
    ("order", "value", "predictions"),
    [
        (0, 3.67848292, [0, 0.041152, 0.073609, 0.063610, 0.115941, 0.172164]),
        (1, 3.37329786, [0, 0.358776, -0.108951, 0.609488, 0.606431, -0.203863]),
    ],
)
def test_known_values(order, value, predictions):
    strategy = jm.solve(jm.DriftingRegression(X, 2, ridge=1, scale=1, domain=jm.Bounded(order)))
    result = jm.play(strategy, Y)
    assert_allclose([strategy.value, result.comparator_loss], [value, 0.63593492])
    assert_allclose(result.predictions, predictions, atol=1e-6)


@pytest.mark.parametrize("order", [0, 1])
def test_weights_gaps_and_times_match_backward_induction(order):
    for seed in range(6):
        rng = np.random.default_rng(seed)
        design, lam = rng.normal(size=(14, 3)) * [1, 1e3, 1e-3], 10 ** rng.uniform(-1, 3, 3)
        design[:4, 2] = 0
        weights, elapsed = rng.uniform(0.2, 3, (2, 14))
        missing, weights[5] = rng.random(14) < 0.2, 0
        seen = ~missing & (weights > 0)
        y = np.where(seen, rng.normal(size=14), np.nan)
        options = {"weights": weights, "missing": missing, "elapsed": elapsed, "ridge": 0.3}
        game = jm.DriftingRegression(design, lam, domain=jm.Bounded(order), **options)
        added = ref.variances(design, lam, 0.3, elapsed=elapsed)
        kernel = ref.kernel(design, added)[seen][:, seen]
        value, predictions = ref.fixed(kernel, y[seen], weights[seen], order)
        (path, least), result = ref.best(design, y, added, weights), jm.play(game, y)
        assert_allclose([jm.solve(game).value, result.comparator_loss], [value, least])
        assert_allclose(result.predictions[seen], predictions, atol=1e-9)
        assert_allclose(result.loss, weights[seen] @ (predictions - y[seen]) ** 2)
        assert result.regret <= result.certificate.guarantee
        assert_allclose(game.coefficient_path(y), path, rtol=1e-6, atol=1e-9)
        assert_allclose(game.coefficients_now(result.state), path[-1])


def test_an_intercept_alone_is_tracking():
    options = {"times": [0, 1, 2, 5, 6, 8], "missing": np.arange(6) == 3, "warmup": 1}
    ours = jm.solve(jm.DriftingRegression(np.ones((6, 1)), 3.0, ridge=1e-10, **options))
    theirs = jm.solve(jm.Tracking(6, 3.0, **options))
    a, b = jm.play(ours, Y + 10), jm.play(theirs, Y + 10)
    assert_allclose([ours.value, a.regret], [theirs.value, b.regret], atol=1e-6)
    assert_allclose(a.predictions, b.predictions, atol=1e-6)


def test_with_no_drift_it_is_fixed_design_regression():
    options = {"ridge": 0.5, "weights": [1, 2, 0.5, 1, 3, 1]}
    ours = jm.solve(jm.DriftingRegression(X, np.inf, scale=1, domain=jm.Bounded(0), **options))
    theirs = jm.solve(jm.Regression(X, **options))
    a, b = jm.play(ours, Y), jm.play(theirs, Y)
    assert_allclose([ours.value, a.regret], [theirs.value, b.regret])
    assert_allclose(a.predictions, b.predictions, atol=1e-12)


def test_its_leader_is_the_kalman_filter():
    game = jm.DriftingRegression(X, 2.0)
    played = jm.simulate(game, jm.rivals.follow_the_leader(game), jm.replay(Y))
    expected = ref.stream(X, Y, ref.variances(X, 2.0, 1e-4), "fit")[0]
    assert_allclose(played.predictions, expected, atol=1e-8)


def test_the_certificate_holds_before_the_horizon_for_vector_labels():
    strategy, y = jm.solve(jm.DriftingRegression(X, 2.0)), np.column_stack([Y, Y**2])[:4]
    result = jm.play(strategy, y, state=strategy.init(y[0]))
    added = ref.variances(X[:4], 2.0, 1e-4)
    least = sum(ref.best(X[:4], column, added)[1] for column in y.T)
    certificate, loss = result.certificate, np.sum((result.predictions - y) ** 2)
    assert_allclose(certificate.identity + certificate.correction, loss - least)


def test_the_gradient_is_right_with_a_weight_of_zero():
    def value(lam):
        weights = np.array([1.0, 0, 1, 2, 1, 1]) * lam
        return jm.solve(jm.DriftingRegression(X, lam, ridge=1.0, weights=weights)).value

    assert_allclose(jax.grad(value)(2.0), (value(2 + 1e-5) - value(2 - 1e-5)) / 2e-5, rtol=1e-6)


def test_float32_agrees_with_float64_on_raw_collinear_columns():
    rng = np.random.default_rng(0)
    load = 5e4 + 100 * rng.normal(size=3001).cumsum()
    design = np.column_stack([np.ones(3000), load[:-1], 2 * load[:-1] + 5, rng.random(3000) < 0.1])

    def played(dtype):
        numbers = {"lam": 100, "ridge": 1e-4, "bound": 1, "design": design}
        game = jm.DriftingRegression(**{name: np.array(a, dtype) for name, a in numbers.items()})
        return np.array(jm.play(game, load[1:].astype(dtype)).predictions)

    assert_allclose(played("f4"), played("f8"), atol=1.0)  # A hundredth of a round's error.


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"design": Y}, r"design must be \(T, d\)"),
        ({"design": X + np.inf}, "design, or a row of features, holds NaN"),
        ({"weights": -Y}, "row weights must be"),
        ({"elapsed": Y}, "elapsed times positive"),
        ({"missing": Y}, "boolean mask"),
        ({"weights": Y[1:]}, r"weights must have shape \(6,\)"),
        ({"warmup": 6}, "leaves none of the 6 rounds"),
    ],
)
def test_a_bad_option_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        jm.DriftingRegression(**{"design": X, "lam": 1.0} | options)
