"""Long games and large lam, where equivalent forms of the recursions lose their digits."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxminimax as jm
from jaxminimax.games.tracking.bands import bands_of
from jaxminimax.games.trees import cast

T = 100_000
NOISE = np.random.default_rng(0).normal(size=(2, T))
Y = (NOISE[0] + 0.02 * NOISE[1].cumsum()).astype("float32")
Y -= Y.mean()


@jax.jit
def predictions(game, y):
    return jm.play(jm.solve(game), y).predictions


def float32_error(game, exact_game, y=Y):
    """The largest difference from float64, in typical forecast errors."""
    exact = np.asarray(predictions(exact_game, y.astype(float)))
    rounded = np.asarray(predictions(cast(game, "float32"), y))
    assert rounded.dtype == np.float32
    return np.abs(rounded - exact).max() / np.std(y - exact)


@pytest.mark.parametrize(
    ("horizon", "k", "p", "ends"),
    [
        (T, 1, 2, "free"),
        (T, 2, 2, "free"),
        (T, 2, 1, "zero"),
        (T, 2, 2, "zero"),
        (None, 1, 0, "free"),
    ],
)
def test_float32_keeps_up(horizon, k, p, ends):
    for lam in (1, 1600, 1e6, 1e9):
        game = jm.Tracking(horizon, lam, jm.Smooth(k, ends), jm.Bounded(p))
        assert float32_error(game, game) < 2e-3


def test_a_banded_penalty_that_ignores_lines_keeps_doing_so():
    y = Y[:5000]
    rows = 0.3 * bands_of(jm.Smooth(2), len(y), np.dtype(float))
    banded = jm.Tracking(len(y), 10 / 0.3, jm.Banded(rows), jm.Bounded(2))
    named = jm.Tracking(len(y), 10.0, jm.Smooth(2), jm.Bounded(2))
    assert float32_error(banded, named, y) < 2e-3
    assert_allclose(*(predictions(game, y.astype(float)) for game in (banded, named)), atol=1e-9)


@pytest.mark.parametrize("penalty", [jm.Banded([-1, 2]), 2 * np.eye(8)])
def test_matrix_forms_refuse_what_their_dtype_cannot_hold(penalty):
    game = jm.Tracking(8, 1e15, penalty)
    with pytest.raises(ValueError, match="ill-conditioned"):
        jm.solve(game)
    with pytest.raises(ValueError, match="ill-conditioned"):
        jm.hindsight(game, np.ones(8))
