"""The search for λ, against a fine grid of dense float64 strategies."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxminimax as jm
from jaxminimax.tuning.search import refine
from tests.games.tracking import reference as ref

T = 48
LAMS = np.concatenate([[0], np.geomspace(1e-3, 1e8, 220)])


def series(count=40):
    """Mixtures of noise, drift and a wave, with the best λ anywhere from zero to the far end."""
    random, t = np.random.default_rng(0), np.arange(T)
    sizes = 10 ** random.uniform(-2, 0.5, (4, count, 1))
    noise, drift = random.normal(size=(2, count, T))
    y = sizes[0] * noise + sizes[1] / 3 * drift.cumsum(1) + sizes[2] * np.sin(t * sizes[3])
    y[0], y[1], y[2] = t, (-1.0) ** t, np.sin(1.1 * t)
    return y.astype("float32")


Y = series()


def dense_losses(y, k=1, p=1):
    """The loss of each series, for each of `LAMS`."""
    penalty, domain = ref.difference_penalty(T, k), ref.difference_domain(T, p)
    weights = (ref.solve(ref.smoother(penalty, lam), domain).weights for lam in LAMS)
    return np.array([np.sum((y @ w.T - y)[:, min(k, p) :] ** 2, 1) for w in weights])


@jax.jit
def tune_each(y):
    return jax.vmap(lambda y: jm.tune(jm.Tracking(T, 7.0), y))(y)


@pytest.fixture(autouse=True)
def float32():
    with jax.enable_x64(False):
        yield


def test_each_series_gets_within_half_a_percent_of_its_best():
    fit, losses = tune_each(Y), dense_losses(Y)
    dips = (losses[1:-1] < 0.99999 * losses[:-2]) & (losses[1:-1] < 0.99999 * losses[2:])
    ends = (losses[0] < losses[1], losses[-1] < 0.999 * losses[120])
    assert np.any(dips.sum(0) + ends[0] + ends[1] > 1), "the data must hold a loss with two dips"
    assert fit.game.lam[0] == 0 and fit.game.lam[1] > 100
    assert_allclose(fit.loss, losses.min(0), rtol=5e-3)
    replayed = jax.vmap(lambda game, y: jm.play(jm.solve(game), y).loss)(fit.game, Y)
    assert_allclose(fit.loss, replayed, rtol=1e-5)
    assert fit.converged.all() and (fit.losses.min(1) >= fit.loss).all()


def test_a_loss_with_kinks_is_searched_as_well():
    game = jm.Tracking(T, 1.0, jm.Smooth(2), jm.Bounded(2))
    loss = jax.jit(jax.vmap(lambda y: jm.tune(game, y).loss))(Y[1:])
    assert np.all(loss <= 1.005 * dense_losses(Y[1:], 2, 2).min(0))


@pytest.mark.parametrize("scale", [2.0**-90, 2.0**45])
def test_the_unit_of_the_data_changes_nothing(scale):
    assert_array_equal(tune_each(Y * np.float32(scale)).game.lam, tune_each(Y).game.lam)


def test_a_loss_too_large_for_the_dtype_is_not_converged():
    fit = tune_each(Y * np.float32(2.0**90))
    assert not fit.converged.any() and np.all(fit.status == jm.Status.BAD_OBJECTIVE)


def test_a_bad_series_gets_nan_and_a_flat_one_keeps_its_start():
    y = Y.copy()
    y[0, 5], y[1] = np.nan, 3
    fit = tune_each(y)
    assert_array_equal(fit.game.lam, [np.nan, 7, *tune_each(Y).game.lam[2:]])
    assert fit.status[:2].tolist() == [jm.Status.NON_FINITE_OUTCOME, 0]
    assert fit.converged[:2].tolist() == [False, True]


def test_a_batch_shares_one_lam():
    reports = []
    options = {"batched": True, "progress": lambda *report: reports.append(report)}
    fit = jm.tune(jm.Tracking(T, 7.0), Y[3:], **options)
    assert fit.game.lam.shape == () and reports[-1] == (len(fit.grid), fit.losses.min())
    assert_allclose(fit.loss, dense_losses(Y[3:]).sum(1).min(), rtol=5e-3)
    with pytest.raises(ValueError, match="an outcome is infinite"):
        jm.tune(jm.Tracking(T, 7.0), Y[3:] * np.nan, **options)


def test_a_stream_with_gaps_and_long_steps_minimises_its_bound():
    y, elapsed = np.where(np.arange(T) % 7 == 2, np.nan, Y[5]), np.full(T, 3600, "float32")

    def bound(lam):
        result = jm.play(jm.solve(jm.Tracking(None, lam)), y, elapsed)
        return result.comparator_loss + result.certificate.guarantee

    fit = jm.tune(jm.Tracking(None, 1.0), y, elapsed, objective="bound")
    assert_allclose(fit.loss, jax.vmap(bound)(3600 * LAMS.astype("float32")).min(), rtol=5e-3)
    with pytest.raises(ValueError, match="elapsed times positive"):
        jm.tune(jm.Tracking(None, 1.0), y, -elapsed, objective="bound")


def test_the_ridge_follows_the_units_of_the_features():
    random = np.random.default_rng(1)
    design = 1e3 * random.normal(size=(T, 4))
    y = design @ random.normal(size=4) * 3e-4 + random.normal(size=T)

    def absolute_error(ridge):
        p, total = np.linalg.inv(design.T @ design + ridge * np.eye(4)), 0
        for t in reversed(range(T)):
            g = p @ design[t]
            p, total = p + np.outer(g, g), total + abs(g @ design[:t].T @ y[:t] - y[t])
        return total

    fit = jm.tune(
        jm.Regression(design), y, objective=lambda _, result, y: abs(result.predictions - y).sum()
    )
    assert_allclose(fit.loss, min(map(absolute_error, 1e6 * LAMS)), rtol=5e-3)


@pytest.mark.parametrize(
    ("objective", "lowest"),
    [
        # The deeper dip falls between grid points, where the grid itself prefers the other.
        (lambda u: jnp.minimum(1 + (u - 2) ** 2 / 10, 0.98 + (u - 7.5) ** 2 / 5), 0.98),
        (lambda u: jnp.where(u < 6.9, 10 - u, jnp.nan), 3.1),
    ],
)
def test_what_the_grid_misses_is_found(objective, lowest):
    points = jnp.arange(11.0)
    found = refine(objective, points, objective(points))
    assert found.converged
    assert_allclose(found.objective, lowest, rtol=3e-3)


def test_bad_arguments_are_named():
    game = jm.Tracking(T, 1.0)
    with pytest.raises(ValueError, match=r"pass batched=True or use jax\.vmap"):
        jm.tune(game, Y)
    with pytest.raises(ValueError, match="objective must be one of"):
        jm.tune(game, Y[0], objective="mse")
    with pytest.raises(ValueError, match=r"selects 'penalty', but .* are lam, bound"):
        jm.tune(game, Y[0], free="penalty")
    with pytest.raises(TypeError, match="optimizer must be from optax"):
        jm.tune(game, Y[0], optimizer="adam")
