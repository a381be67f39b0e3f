"""Each rival against its textbook definition, in NumPy."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxminimax as jm
from jaxminimax import rivals

T = 12
rng = np.random.default_rng(0)
Y = rng.normal(size=(T, 2))
GAPPY = np.where(np.isin(np.arange(2 * T), [0, 7, 8, 9]).reshape(T, 2), np.nan, Y)
# The second row repeats the first, and the last column is the sum of two others.
X = rng.normal(size=(T, 3))[[0, 0, *range(2, T)]] @ np.c_[np.eye(3), [1, 1, 0]]
WEIGHTS = np.where(np.arange(T) == 2, 0, rng.uniform(0.5, 2, T))
STREAM, REGRESSION = jm.Tracking(None, 2.0), jm.Regression(X, weights=WEIGHTS, offset=0.5)
EXPERTS = jm.Experts(3, [1.0, 2.0, 1.0])


@jax.jit
def predictions(learner, y, x=None):
    def step(state, row):
        return learner.update(state, *row), learner.predict(state, row[1])

    return jax.lax.scan(step, learner.init(y[0]), (y, x))[1]


def ridge_prediction(X, y, weights, ridge, t, rows):
    """The fit to the first `rows` rows, with labels from round `t` on taken as zero."""
    root, d = np.sqrt(weights[:rows, None]), X.shape[1]
    labels = np.where(np.arange(rows)[:, None] < t, y[:rows], 0)
    left = np.r_[root * X[:rows], ridge**0.5 * np.eye(d)]
    return X[t] @ np.linalg.lstsq(left, np.r_[root * labels, np.zeros((d, 2))], rcond=1e-10)[0]


@pytest.mark.parametrize("rate", [0.0, 0.3, 1.0])
def test_exponential_smoothing_skips_each_coordinates_gaps(rate):
    ours = predictions(rivals.exponential_smoothing(STREAM, rate), GAPPY)
    for column, y in zip(np.asarray(ours).T, GAPPY.T, strict=True):
        level = None
        for t in range(T):
            assert_allclose(column[t], level or 0)
            if not np.isnan(y[t]):
                level = y[t] if level is None else rate * y[t] + (1 - rate) * level


def test_the_leader_on_a_ball_is_the_mean():
    ours = predictions(rivals.follow_the_leader(jm.Ball(T, 2, centre=[1.0, 2.0])), Y)
    assert_allclose(ours, [[1, 2], *(Y[:t].mean(axis=0) for t in range(1, T))])


@pytest.mark.parametrize("ridge", [0.0, 0.7])
@pytest.mark.parametrize(("rival", "ahead"), [("online_ridge", 0), ("vovk_azoury_warmuth", 1)])
def test_least_squares_with_weights_an_offset_and_dependent_columns(rival, ahead, ridge):
    ours = predictions(getattr(rivals, rival)(REGRESSION, ridge), Y)
    theirs = [0.5 + ridge_prediction(X, Y - 0.5, WEIGHTS, ridge, t, t + ahead) for t in range(T)]
    assert_allclose(ours, theirs, atol=1e-10)


def test_least_squares_on_a_float32_stream_with_missing_labels_and_uneven_features():
    x = rng.normal(size=(2000, 4)) * [100, 1, 1, 1] + 1
    y = x @ rng.normal(size=(4, 2)) + rng.normal(size=(2000, 2))
    present = np.arange(2000) % 7 != 1
    with jax.enable_x64(False):
        learner = rivals.follow_the_leader(jm.Regression(None, dim=4))
        ours = np.asarray(predictions(learner, np.where(present[:, None], y, np.nan), x))
    for t in (3, 20, 1999):
        assert_allclose(ours[t], ridge_prediction(x, y, 1.0 * present, 0, t, t), atol=2e-3)


def test_gradient_descent_on_regression():
    ours, theta, top = predictions(rivals.gradient_descent(REGRESSION, 0.8), Y), np.zeros((4, 2)), 0
    for t, (x, y, weight) in enumerate(zip(X, Y, WEIGHTS, strict=True)):
        assert_allclose(ours[t], 0.5 + x @ theta)
        top = max(top, 2 * weight * x @ x)
        theta -= 0.8 / (top * (t + 1) ** 0.5) * 2 * weight * np.outer(x, 0.5 + x @ theta - y)


def test_gradient_descent_is_projected_on_an_ellipse():
    weight, axes = np.array([[2.0, 1], [1, 3]]), np.array([[0.5, 0.2], [0, 0.3]])
    game = jm.Ball(T, 2, weight, radius=2.0, centre=0.1, axes=axes / 2)
    ours, u, metric = (
        predictions(rivals.gradient_descent(game), Y),
        np.zeros(2),
        np.linalg.inv(weight),
    )
    top = np.linalg.eigvalsh(axes.T @ metric @ axes)[-1]
    for t in range(T):
        assert_allclose(ours[t], 0.1 + axes @ u)
        u = u - axes.T @ metric @ (0.1 + axes @ u - Y[t]) / (top * (t + 1) ** 0.5)
        u /= max(1, np.linalg.norm(u))


def test_gradient_descent_stays_on_the_simplex():
    ours = predictions(rivals.gradient_descent(jm.Simplex(3, 2), 1.5), np.array([0, 1, 1]))
    assert_allclose(ours, [[0.5, 0.5], [1, 0], [0, 1]])


@pytest.mark.parametrize(
    ("game", "start"),
    [(STREAM, 1e12), (jm.Tracking(T, 2.0), 1e12), (jm.Tracking.vanilla(T, 2.0), 0.5)],
)
def test_the_kalman_filter_of_a_level(game, start):
    ours, level, variance = predictions(rivals.kalman_filter(game), Y[:, 0]), 0, start
    for t in range(T):
        assert_allclose(ours[t], level, atol=1e-9)
        gain = variance / (variance + 1)
        level, variance = level + gain * (Y[t, 0] - level), gain + 1 / 2.0


@pytest.mark.parametrize("discount", [0.6, 1.0])
@pytest.mark.parametrize(
    ("rival", "ahead"), [("forgetting_least_squares", 0), ("discounted_vovk_azoury_warmuth", 1)]
)
def test_discounted_least_squares_forgets_once_for_each_label(rival, ahead, discount):
    ours = predictions(getattr(rivals, rival)(REGRESSION, discount, 0.7), GAPPY)
    for column, y in zip(np.asarray(ours).T, GAPPY.T - 0.5, strict=True):
        gram, moment = 0.7 * np.eye(4), np.zeros(4)
        for t, (x, weight) in enumerate(zip(X, WEIGHTS, strict=True)):
            square = weight * np.outer(x, x)
            theta = np.linalg.solve(discount * gram + ahead * square, discount * moment)
            assert_allclose(column[t], 0.5 + x @ theta, atol=1e-7)
            if weight and not np.isnan(y[t]):
                gram, moment = discount * gram + square, discount * moment + weight * y[t] * x


def test_forgetting_survives_a_long_float32_stream_that_leaves_directions_unvisited():
    # A repeated column, and a feature that falls silent for longer than float32 can remember.
    x = np.random.default_rng(1).normal(size=(3000, 3)) @ np.c_[np.eye(3), [1, 0, 0]]
    x[50:2900, 2] = 0
    y = x[:, :2] + x[:, 2:] + np.random.default_rng(2).normal(size=(3000, 2))
    with jax.enable_x64(False):
        learner = rivals.forgetting_least_squares(jm.Regression(None, dim=4), 0.9)
        ours = np.asarray(predictions(learner, y, x))
    for t in (1000, 2899, 2905, 2999):
        weights = 0.9 ** (t - np.arange(3000.0))[: t + 1]
        assert_allclose(ours[t], ridge_prediction(x, y, weights, 0, t, t), atol=1e-3)


def test_the_newton_step_is_projected_in_its_own_norm():
    ours = predictions(rivals.online_newton_step(REGRESSION, 2.0, 0.7, limit=0.6), GAPPY)
    assert 0 < np.sum(np.isclose(np.abs(ours - 0.5), 0.6)) < T * 2 - 2
    for column, y in zip(np.asarray(ours).T, GAPPY.T - 0.5, strict=True):
        A, theta = 0.7 * np.eye(4), np.zeros(4)
        for t, (x, weight) in enumerate(zip(X, WEIGHTS, strict=True)):
            # The nearest point on the limit solves these Lagrange conditions.
            sides = np.r_[A @ theta, np.clip(x @ theta, -0.6, 0.6)]
            nearest = np.linalg.solve(np.block([[A, x[:, None]], [x, 0]]), sides)[:-1]
            assert_allclose(column[t], 0.5 + x @ nearest, atol=1e-10)
            if weight and not np.isnan(y[t]):
                g = weight * (x @ nearest - y[t]) * x
                A = A + np.outer(g, g)
                theta = nearest - 2.0 * np.linalg.solve(A, g)


@pytest.mark.parametrize("share", [0.0, 0.2])
def test_fixed_share_with_a_prior_gaps_and_absent_experts(share):
    x = np.random.default_rng(1).normal(size=(T, 3, 2))
    x[5, 1, 0] = x[6] = np.nan
    ours, prior = predictions(rivals.fixed_share(EXPERTS, share, 0.8), GAPPY, x), [0.25, 0.5, 0.25]
    weights = np.array(prior)
    for t in np.delete(np.arange(T), 6):
        present = ~np.isnan(x[t]).any(axis=1)
        mean = np.average(x[t, present], axis=0, weights=weights[present])
        assert_allclose(ours[t], mean)
        if not np.isnan(GAPPY[t]).all():
            errors = np.where(present[:, None], x[t], mean) - GAPPY[t]
            weights = weights * np.exp(-0.8 * np.nansum(errors**2, axis=1))
            weights = (1 - share) * weights / weights.sum() + share * np.array(prior)
    assert np.isnan(ours[6]).all()


def test_hedge_on_a_simplex_is_exponentiated_gradient_at_a_falling_rate():
    labels, weight = np.random.default_rng(1).integers(3, size=T), np.array([1.0, 2.0, 4.0])
    ours = predictions(rivals.hedge(jm.Simplex(T, 3, weight)), labels)
    point, totals, widest = np.full(3, 1 / 3), 0, 0
    for t in range(T):
        assert_allclose(ours[t], point)
        slopes = 2 * (point - np.eye(3)[labels[t]]) / weight
        totals, widest = totals + slopes, max(widest, np.ptp(slopes))
        point = np.exp(-np.sqrt(8 * np.log(3) / (t + 1)) / widest * totals)
        point /= point.sum()


@pytest.mark.parametrize(("rounds", "count"), [(100, 4), (5, 2)])
def test_ader_on_a_ball(rounds, count):
    ours = predictions(rivals.ader(jm.Ball(100, 2), rounds=rounds), Y)
    i = np.arange(1, count + 1)
    steps = np.minimum(2.0 ** (i - 1) * np.sqrt(7 / (2 * rounds)), 1) / 2
    points, totals, widest, weights = np.zeros((count, 2)), 0, 0, 1 / (i * (i + 1))
    for t in range(T):
        assert_allclose(ours[t], np.average(points, axis=0, weights=weights), atol=1e-12)
        losses = np.sum((points - Y[t]) ** 2, axis=1)
        totals, widest = totals + losses, max(widest, np.ptp(losses))
        weights = np.exp(-np.sqrt(8 / rounds) / (widest or np.inf) * totals) / (i * (i + 1))
        points = points - steps[:, None] * 2 * (points - Y[t])
        points /= np.maximum(1, np.linalg.norm(points, axis=1, keepdims=True))


@pytest.mark.parametrize(
    ("rival", "game", "x"),
    [
        (rivals.fixed_share, EXPERTS, X[:, :3]),
        (rivals.discounted_vovk_azoury_warmuth, jm.Regression(X[:, :2]), None),
    ],
)
def test_a_baselines_parameter_has_the_slope_of_its_differences(rival, game, x):
    def last_prediction(parameter):
        return predictions(rival(game, parameter), GAPPY[:, 0], x)[-1]

    parameters = 0.3 + np.array([0, -1e-6, 1e-6])
    values, slopes = jax.jit(jax.vmap(jax.value_and_grad(last_prediction)))(parameters)
    assert_allclose(slopes[0], (values[2] - values[1]) / 2e-6, rtol=1e-6)


def test_parameters_batch_and_differentiate_and_a_bad_one_is_nan():
    def last_prediction(ridge):
        return predictions(rivals.online_ridge(REGRESSION, ridge), Y)[-1, 0]

    ridges = np.array([1, 1 - 1e-5, 1 + 1e-5, -1])
    values, slopes = jax.jit(jax.vmap(jax.value_and_grad(last_prediction)))(ridges)
    assert_allclose(slopes[0], (values[2] - values[1]) / 2e-5, rtol=1e-6)
    assert np.isnan(values[3])


@pytest.mark.parametrize(
    ("rival", "arguments", "error", "message"),
    [
        (rivals.exponential_smoothing, (STREAM, 1.5), ValueError, "between 0 and 1"),
        (rivals.exponential_smoothing, (STREAM, [0.1, 0.2]), ValueError, "must be a scalar"),
        (rivals.exponential_smoothing, (0.5,), TypeError, "takes a game, got float"),
        (rivals.gradient_descent, (STREAM, np.inf), ValueError, "step must be finite"),
        (rivals.online_ridge, (REGRESSION, -1), ValueError, "ridge must be finite"),
        (
            rivals.vovk_azoury_warmuth,
            (STREAM,),
            TypeError,
            "takes a Regression or DriftingRegression",
        ),
        (rivals.hedge, (STREAM,), TypeError, "takes an Experts or Simplex game"),
        (rivals.hedge, (EXPERTS, 0), ValueError, "rate must be finite and above zero"),
        (rivals.fixed_share, (EXPERTS, 2), ValueError, "share must be between 0 and 1"),
        (rivals.ader, (STREAM,), ValueError, "this game has none: pass rounds"),
        (
            rivals.online_newton_step,
            (REGRESSION, 1, 0),
            ValueError,
            "ridge must be finite and above",
        ),
        (rivals.forgetting_least_squares, (REGRESSION, 0), ValueError, "discount must be above 0"),
        (rivals.kalman_filter, (REGRESSION,), TypeError, "takes a Tracking game"),
        (rivals.kalman_filter, (jm.Tracking(2, 1.0, np.eye(2)),), TypeError, "needs a model"),
    ],
)
def test_bad_arguments_are_named(rival, arguments, error, message):
    with pytest.raises(error, match=message):
        rival(*arguments)
