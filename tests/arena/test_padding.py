"""A padded game against the same game at its own length."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxminimax as jm

LONG, SHORT, KEY = 7, 5, jax.random.key(0)
X = np.random.default_rng(0).normal(size=(LONG, 2))
GAMES = {
    "simplex": lambda n: jm.Simplex(n, 3),
    "ball": lambda n: jm.Ball(n, 2, [1.0, 3.0]),
    "regression": lambda n: jm.Regression(X[:n], weights=1 + X[:n, 0] ** 2),
    "drift": lambda n: jm.DriftingRegression(X[:n], 2.0, ridge=1.0),
    "tracking": lambda n: jm.Tracking(n, 30.0, missing=np.arange(n) == 2),
    "vanilla": lambda n: jm.Tracking.vanilla(n, 2.0),
}


@pytest.mark.parametrize("name", GAMES)
def test_a_padded_game_is_the_shorter_game(name):
    padded, short = jm.padded(GAMES[name](LONG), SHORT), jm.solve(GAMES[name](SHORT))
    assert_allclose(padded.value, short.value)
    played = jm.simulate(padded, key=KEY)
    own = jm.play(short, played.outcomes[:SHORT])
    assert np.isnan(played.outcomes[SHORT:]).all() and np.isnan(played.predictions[SHORT:]).all()
    assert_allclose(played.predictions[:SHORT], own.predictions, atol=1e-10)
    assert_allclose(played.certificate.terms, [*own.certificate.terms, 0, 0], atol=1e-10)
    assert_allclose([played.loss, played.regret], [own.loss, own.regret])
    assert_allclose(played.certificate.guarantee, own.certificate.guarantee)


def test_a_batch_of_horizons_has_slopes_and_a_bad_one_is_nan():
    def regret(lam, n):
        game = jm.Tracking(LONG, lam)
        played = jm.simulate(jm.padded(game, n), jm.rivals.last_value(game), jm.replay(X[:, 0]))
        return played.regret, played.status

    sweep = jax.jit(jax.vmap(jax.value_and_grad(regret, has_aux=True), (None, 0)))
    (regrets, statuses), slopes = sweep(2.0, np.arange(LONG + 2))
    for n in range(1, LONG + 1):
        y, steps = X[:n, 0], np.diff(np.eye(n), axis=0)
        path = np.linalg.solve(np.eye(n) + 2 * steps.T @ steps, y)
        expected = np.sum(np.diff(y) ** 2) - y @ (y - path), -np.sum(np.diff(path) ** 2)
        assert_allclose([regrets[n], slopes[n]], expected, atol=1e-12)
    assert statuses[0] == statuses[-1] == jm.Status.BAD_HORIZON
    assert np.isnan(regrets[0]) and np.isnan(regrets[-1])


@pytest.mark.parametrize(
    ("game", "horizon", "error", "message"),
    [
        (GAMES["simplex"](LONG), LONG + 1, ValueError, "from 1 to the longest game's rounds"),
        (GAMES["simplex"](LONG), 2.0, TypeError, "must be an integer"),
        (GAMES["simplex"](LONG), [2, 3], ValueError, "use jax.vmap"),
        (jm.Tracking(2, 1.0, np.eye(2)), 1, TypeError, "matrix or Banded part cannot be padded"),
    ],
)
def test_bad_arguments_are_named(game, horizon, error, message):
    with pytest.raises(error, match=message):
        jm.padded(game, horizon)
