"""The ball game against the dense recursion, a grid search and its regret identity."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxminimax as jm
from jaxminimax.arena.protocol import domain_of
from jaxminimax.games.rollout import total_loss

T, D = 6, 3
RNG = np.random.default_rng(0)
ROTATION = np.linalg.qr(RNG.normal(size=(D, D)))[0]
AXES, CENTRE = RNG.normal(size=(D, D)) + 2 * np.eye(D), RNG.normal(size=D)
U = RNG.normal(size=(T, D))
U /= 1.1 * np.linalg.norm(U, axis=1).max()


def rotated(*eigenvalues):
    return ROTATION @ np.diag(eigenvalues) @ ROTATION.T


WEIGHT = rotated(0.5, 2.0, 7.0)


def dense(metric, y):
    """The predictions, A_t and lambda_t of the published recursion."""
    identity = np.eye(len(metric))
    A, curvatures, lams, moves = metric / len(y), [], [], []
    for t in reversed(range(len(y))):
        lam = np.linalg.eigvalsh(A)[-1]
        gain = np.linalg.solve(metric + lam * identity - A, A)
        curvatures.insert(0, A), lams.insert(0, lam), moves.insert(0, gain @ y[:t].sum(axis=0))
        A = A @ gain + A
    return np.array(moves), np.array(curvatures), np.array(lams)


def loss(metric, predictions, y):
    return np.einsum("ti,ij,tj", predictions - y, metric, predictions - y)


def test_known_values():
    strategy = jm.solve(jm.Ball(3, 2, [1, 4]))
    result = jm.play(strategy, [[0.6, 0.8], [0, -1], [0.5, 0]])
    scores = strategy.value, result.comparator_loss, result.loss
    assert_allclose(scores, [1.41975309, 0.61333333, 1.00074530], rtol=1e-8)


def test_the_last_two_rounds_match_a_grid_search():
    metric, first = np.diag([1, 1 / 4]), np.array([0.6, 0.7])
    strategy = jm.solve(jm.Ball(3, 2, [1, 4]))
    predictions = np.asarray(jm.play(strategy, [first, [-0.8, 0.6], [0, 0]]).predictions)
    angles = np.linspace(0, 2 * np.pi, 720, endpoint=False)
    circle = np.stack([np.cos(angles), np.sin(angles)], axis=1)

    def norms(v):
        return np.einsum("...i,ij,...j", v, metric, v)

    def last_round(move, second):
        total = first + second + circle
        best = norms(first) + norms(second) + norms(circle) - norms(total) / 3
        return np.max(norms(move - circle) - best)

    # Both worst cases are convex in the move, so a local minimum is the minimum.
    nudges, second = 0.02 * circle[::60], np.array([-0.8, 0.6])
    assert all(
        last_round(predictions[2] + n, second) > last_round(predictions[2], second) for n in nudges
    )
    gain = np.asarray(strategy.coefficients.gain)[2]
    futures = np.array([last_round(gain @ (first + y), y) for y in circle])
    worst = [np.max(norms(predictions[1] + n - circle) + futures) for n in [0, *nudges]]
    assert np.argmin(worst) == 0
    state = strategy.update(strategy.init(first), first)
    assert_allclose(strategy.value_to_go(state), worst[0], atol=1e-4)


@pytest.mark.parametrize("weight", [WEIGHT, rotated(1, 3, 3), rotated(2, 2, 5), np.eye(D), None])
def test_moves_coefficients_and_identity_match_the_dense_recursion(weight):
    metric = np.eye(D) if weight is None else np.linalg.inv(weight)
    moves, A, lam = dense(metric, U)
    strategy = jm.solve(jm.Ball(T, D, weight))
    result = jm.play(strategy, U)
    assert_allclose(result.predictions, moves, atol=1e-13)
    assert_allclose(jax.jit(lambda s: s.coefficients.A)(strategy), A, atol=1e-13)
    assert_allclose(strategy.coefficients.lam, lam)
    assert_allclose(strategy.value, lam.sum())
    regret = loss(metric, moves, U) - loss(metric, U.mean(axis=0), U)
    assert_allclose([result.regret, result.certificate.identity], regret)
    assert result.certificate.in_domain and result.certificate.unclipped


def ellipsoid():
    return jm.Ball(T, D, WEIGHT, radius=2.5, centre=CENTRE, axes=AXES)


@pytest.mark.parametrize("size", [1.0, 3.0])
def test_an_ellipsoid_is_the_ball_in_other_coordinates(size):
    metric, shape = np.linalg.inv(WEIGHT), 2.5 * AXES
    moves, _, lam = dense(shape.T @ metric @ shape, size * U)
    y, moves = CENTRE + size * U @ shape.T, CENTRE + moves @ shape.T
    strategy = jm.solve(ellipsoid())
    result = jm.play(strategy, y)
    assert_allclose(result.predictions, moves)
    assert_allclose(result.regret, loss(metric, moves, y) - loss(metric, y.mean(axis=0), y))
    assert_allclose(jax.jit(total_loss)(strategy.rules, 0 * y, y, None), loss(metric, 0, y))
    assert result.certificate.in_domain == (size == 1)
    assert_allclose(result.certificate.guarantee, (size / 1.1) ** 2 * lam.sum())
    assert result.regret < result.certificate.guarantee


def test_the_maximin_law_is_legal_unbiased_and_forces_the_value():
    strategy = jm.solve(ellipsoid())
    law, state = jax.jit(lambda *turn: domain_of(*turn).law()), strategy.init(CENTRE)
    y = jax.jit(lambda s, state, u, x: domain_of(s, state, x).legal(u))(
        strategy, state, 10 * U[0], None
    )
    state = strategy.update(state, y)
    ensured = strategy.result(state).loss + strategy.value_to_go(state)
    assert_allclose(strategy.result(state).certificate.scale, 1)
    for side in [0, 1, 1, 0, 1]:
        points, probabilities = map(np.asarray, law(strategy, state, None))
        assert_allclose(probabilities @ points, strategy.predict(state))
        assert_allclose(np.linalg.norm(np.linalg.solve(AXES, (points - CENTRE).T), axis=0), 2.5)
        state = strategy.update(state, points[side])
    assert_allclose(strategy.result(state).regret, ensured)
    assert jm.is_exact(strategy)


def score(weight, y):
    strategy = jm.solve(jm.Ball(T, D, weight))
    result = jm.play(strategy, y)
    tilt = (result.predictions * U[::-1]).sum()
    return strategy.value + tilt + result.regret + result.certificate.identity


gradient = jax.jit(jax.grad(score, argnums=(0, 1)))


@pytest.mark.parametrize(
    "weight", [WEIGHT, rotated(1, 3, 3), rotated(1, 3, 3 + 1e-7), np.diag([1.0, 2, 2])]
)
def test_gradients_match_differences_even_at_repeated_eigenvalues(weight):
    rng = np.random.default_rng(1)
    dw, dy = rng.normal(size=(D, D)), rng.normal(size=(T, D))
    dw += dw.T
    in_weight, in_y = gradient(weight, U)
    ends = [score(weight + e * dw, U + e * dy) for e in (1e-5, -1e-5)]
    assert_allclose(
        np.sum(in_weight * dw) + np.sum(in_y * dy), (ends[0] - ends[1]) / 2e-5, rtol=1e-6
    )


def test_the_gradient_at_the_identity_is_finite_and_right_where_there_is_no_kink():
    in_weight = gradient(np.eye(D), U)[0]
    assert np.isfinite(in_weight).all()
    ends = [score((1 + e) * np.eye(D), U) for e in (1e-5, -1e-5)]
    assert_allclose(np.trace(in_weight), (ends[0] - ends[1]) / 2e-5, rtol=1e-6)


def test_float32_keeps_its_accuracy_over_many_rounds():
    horizon, w = 100_000, np.array([1.0, 30.0, 1e4])
    y = (0.4 + 0.1 * np.random.default_rng(2).uniform(size=(horizon, D))).astype(np.float32)
    with jax.enable_x64(False):
        strategy = jm.solve(jm.Ball(horizon, D, rotated(*w)))
        predictions = np.asarray(jm.play(strategy, y).predictions)
    z = np.asarray(strategy.coefficients.alpha, float)[:, None] * w
    futures = np.cumsum((z / (1 + z))[::-1], axis=0)[::-1]
    gains = 1 / ((1 + z) * (np.arange(horizon)[:, None] + futures))
    exact = (gains[1:] * np.cumsum(y @ ROTATION, axis=0)[:-1]) @ ROTATION.T
    # Rounding the weight to float32 moves its least eigenvalue by up to 1e4 eps.
    assert np.abs(predictions[1:] - exact).max() < 1e-4


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weight": -WEIGHT}, "positive definite"),
        ({"radius": 0.0}, "radius must be finite and positive"),
        ({"radius": np.ones(D)}, "radius must be a scalar"),
        ({"centre": CENTRE * np.inf}, "centre must be finite"),
        ({"centre": np.ones(2)}, r"centre must have shape \(3,\)"),
        ({"axes": np.arange(9.0).reshape(3, 3)}, "axes finite and invertible"),
        ({"axes": np.diag([1.0, 0.0, 1.0])}, "axes finite and invertible"),
    ],
)
def test_a_bad_argument_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        jm.Ball(T, D, **{"weight": WEIGHT, "centre": CENTRE, "axes": AXES, **options})
