"""The default regression with no horizon, against least squares refitted in every round."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxminimax as jm
from jaxminimax import nn

T, D = 40, 3
RNG = np.random.default_rng(0)
X = RNG.normal(size=(T, D))
Y = X @ [1, -2, 0.5] + RNG.normal(size=T)


def play(x, y, **options):
    return jm.play(jm.solve(jm.Regression(None, dim=x.shape[1], **options)), y, x)


def test_it_is_least_squares_pulled_towards_its_clipped_self():
    result = play(X, Y)
    for t in range(D, T):
        fitted = X[t] @ np.linalg.lstsq(X[:t], Y[:t], rcond=None)[0]
        trust = 1 / (1 + X[t] @ np.linalg.solve(X[:t].T @ X[:t], X[t]))
        hint = np.clip(fitted, Y[:t].min(), Y[:t].max())
        assert_allclose(result.predictions[t], hint + trust * (fitted - hint), atol=1e-6)
        assert_allclose(result.certificate.terms[t], (1 - trust) * (Y[t] - hint) ** 2, atol=1e-5)
    assert result.certificate.correction < 0 < result.regret <= result.certificate.guarantee


@pytest.mark.parametrize(
    "x",
    [
        X,
        X[:, [0, 1, 0]],
        X * [1, 0, 1],
        np.where(np.eye(T, D), 1e-16, X),
        X * [0, 0, 1] + [1, 2, 2e3],
    ],
    ids=["full", "twice", "zero", "tiny-first", "year"],
)
def test_units_do_not_matter_and_the_comparator_is_plain_least_squares(x):
    best = np.sum((x @ np.linalg.lstsq(x, Y, rcond=1e-12)[0] - Y) ** 2)
    exact, rescaled = play(x, Y), play(x * [1e-6, 3, 1e7], Y)
    assert_allclose(rescaled.predictions, exact.predictions, atol=1e-5)
    assert_allclose(exact.comparator_loss, best, rtol=1e-7)
    with jax.enable_x64(False):
        assert_allclose(play(x, Y).comparator_loss, best, rtol=1e-3)


def test_constant_labels_are_not_overshot():
    predictions = np.asarray(nn.RegressionHead(1)(np.full((6, 1), 300.0), np.full(6, 300.0))[0])
    assert_allclose(predictions, [0] + [300] * 5)
    assert predictions.max() <= 300


def test_after_three_rows_a_feature_it_is_as_good_as_ridge():
    x = RNG.normal(size=(256, 64))
    y = x @ RNG.normal(size=64) / 8 + 0.1 * RNG.normal(size=256)
    ridge = [
        x[t] @ np.linalg.solve(x[:t].T @ x[:t] + 0.64 * np.eye(64), x[:t].T @ y[:t])
        for t in range(192, 256)
    ]
    with jax.enable_x64(False):
        ours = np.asarray(play(x, y).predictions)[192:]
    assert np.sum((ours - y[192:]) ** 2) < 1.2 * np.sum((ridge - y[192:]) ** 2)


@pytest.mark.parametrize("budget", [None, 2.0])
def test_a_label_missing_in_one_output_leaves_the_others_alone(budget):
    gappy = np.where(np.arange(T) % 3, -Y, np.nan)
    together = play(X, np.column_stack([Y, gappy]), budget=budget)
    apart = [play(X, y, budget=budget) for y in (Y, gappy)]
    assert_allclose(together.predictions.T, [one.predictions for one in apart], atol=1e-9)
    assert_allclose(together.regret, sum(one.regret for one in apart))
    seen = ~np.isnan(gappy)
    best = np.linalg.lstsq(X[seen], gappy[seen], rcond=None)[1]
    assert_allclose(apart[1].comparator_loss, best[0])


def test_clipping_keeps_to_the_box_around_the_offset():
    free, boxed = (play(X, Y + 5, offset=5.0, bound=2.0, clip=clip) for clip in (False, True))
    assert_allclose(boxed.predictions, np.clip(free.predictions, 3, 7))
    assert_allclose(boxed.loss, np.sum((boxed.predictions - Y - 5) ** 2))


def test_gradients_match_differences_through_gaps():
    def score(x, y):
        result = play(x, y)
        return result.predictions @ Y + result.regret

    both = jax.jit(jax.value_and_grad(score, (0, 1)))
    y, dx, dy = np.where(np.arange(T) == 7, np.nan, Y), RNG.normal(size=(T, D)), RNG.normal(size=T)
    high, low = (both(X + h * dx, y + h * dy)[0] for h in (1e-6, -1e-6))
    slopes = both(X, y)[1]
    assert_allclose(np.sum(slopes[0] * dx) + slopes[1] @ dy, (high - low) / 2e-6, rtol=1e-5)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_long_wide_stream_in_blocks_is_least_squares(dtype):
    rng, rounds, dim = np.random.default_rng(0), 1500, 40
    X = rng.normal(size=(rounds, dim)).cumsum(1) * 10.0 ** rng.integers(-4, 5, dim)
    X[:700, 1] = 0
    X, labels = X.astype(dtype), X @ (rng.normal(size=dim) / X.std(0)) + rng.normal(size=rounds)
    y, game = labels.astype(dtype), jm.Regression(None, dim=dim)
    result = jm.play(game, y, X)
    X = X / X.std(0, dtype=float)
    for t in range(4 * dim, rounds, 37):
        inverse = np.linalg.pinv(X[:t].T @ X[:t])
        m, f = X[t] @ inverse @ X[:t].T @ y[:t], 1 / (1 + X[t] @ inverse @ X[t])
        hint = m.clip(y[:t].min(), y[:t].max())
        assert_allclose(
            result.predictions[t], hint + f * (m - hint), atol=2e-4 if dtype == np.float32 else 1e-7
        )
    assert_allclose(result.comparator_loss, np.linalg.lstsq(X, y.astype(float))[1], 1e-4)
