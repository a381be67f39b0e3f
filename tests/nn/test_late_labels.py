"""The layers' drift and delays, against the games that they play."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxminimax as jm
from jaxminimax import nn

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(200, 2))
Y = np.sum(X * 0.2 * RANDOM.normal(size=X.shape).cumsum(0), 1) + 0.1 * RANDOM.normal(size=200)


def test_a_head_that_drifts_plays_its_game_late():
    head, strategy = (
        nn.RegressionHead(2, lam=5.0, delay=2),
        jm.solve(jm.DriftingRegression(None, 5.0, dim=2, scale=1.0)),
    )
    first, state = head(X[:100], Y[:100])
    predictions = np.r_[first, head(X[100:], Y[100:], state)[0]]
    assert_allclose(predictions, jm.play(jm.delayed(strategy, 2), Y, X).predictions, atol=1e-9)
    assert np.mean((predictions - Y) ** 2) < 0.5 * np.mean((nn.RegressionHead(2)(X, Y)[0] - Y) ** 2)


def test_a_heads_lams_have_their_slopes():
    lam = np.array([5.0, 50.0])
    head = nn.RegressionHead(2, lam=lam)
    slopes = eqx.filter_grad(lambda head: jnp.sum((head(X, Y)[0] - Y) ** 2))(head)

    def loss(step):
        game = jm.DriftingRegression(None, lam * np.exp([step, 0]), scale=1.0)
        return np.sum((jm.play(game, Y, X).predictions - Y) ** 2)

    assert_allclose(slopes.learnable.parameters["lam"][0], (loss(1e-5) - loss(-1e-5)) / 2e-5, 1e-5)


def test_a_head_that_drifts_takes_features_that_start_tiny():
    x = np.r_[1e-9 * X[:3], X[3:]]
    head = eqx.filter_jit(nn.RegressionHead(2, lam=5.0))
    assert_allclose(head(np.float32(x), np.float32(Y))[0], head(x, Y)[0], atol=1e-3)


def test_each_output_of_a_corrector_has_its_own_delay():
    delays, y = (0, 1, 6, 3), RANDOM.normal(size=(30, 4)).cumsum(0)
    base = RANDOM.normal(size=y.shape)
    corrector = nn.DriftCorrector(None, 4.0, delay=delays, penalty=jm.Smooth(2))
    first, state = corrector(base[:15], y[:15])
    rest, state = corrector(base[15:], y[15:], state)
    strategy, results = jm.solve(jm.Tracking(None, 4.0, jm.Smooth(2))), corrector.result(state)
    for i, delay in enumerate(delays):
        expected = jm.play(jm.delayed(strategy, delay), (y - base)[:, i])
        assert_allclose((np.r_[first, rest] - base)[:, i], expected.predictions, atol=1e-9)
        assert_allclose(results.regret[i], expected.regret)


def test_no_target_reaches_a_corrector_early():
    corrector, y = nn.DriftCorrector(None, delay=range(3)), RANDOM.normal(size=(8, 3))
    reach = jax.jit(jax.jacobian(lambda y: corrector(0 * y, y)[0]))(y)
    for output in range(3):
        rows, sources = np.nonzero(reach[:, output, :, output])
        assert np.min(rows - sources) == output + 1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: nn.RegressionHead(2, 1.0, lam=1.0), "not both"),
        (lambda: nn.RegressionHead(2, lam=[1.0, 0.0]), "lam"),
        (lambda: nn.DriftCorrector(None, delay=[1, -1]), "delay must be at least 0"),
        (lambda: nn.DriftCorrector(None, delay=range(3))(X, X), "3 delays"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
