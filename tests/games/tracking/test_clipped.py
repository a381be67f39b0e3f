"""The clipped game against brute force over whole histories, which knows no state or filter."""

import functools

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxminimax as jm

T, KEY, CHOICES = 4, jax.random.key(0), np.linspace(-1, 1, 31)
STEPS, EYE = np.diff(np.eye(T), axis=0), np.eye(T)
# The penalty and its K, the domain's order, lam and the bounds. Shrinking bounds make moves clip.
CASES = {
    "default": (jm.Smooth(1), STEPS.T @ STEPS, 1, 100.0, [1, 1, 0.2, 0.7]),
    "default-loose": (jm.Smooth(1), STEPS.T @ STEPS, 1, 3.0, [1, 2, 0.3, 1]),
    "vanilla": (
        jm.Smooth(1, "zero"),
        2 * EYE - np.eye(T, k=1) - np.eye(T, k=-1),
        0,
        5.0,
        [3, 3, 0.2, 0.2],
    ),
}


def game_of(name):
    penalty, _, order, lam, bound = CASES[name]
    return jm.Tracking(T, lam, penalty, jm.Bounded(order), bound)


@functools.cache
def solved(name):
    return jm.solve(jm.Clipped(game_of(name), 256))


def comparator_loss(name, y):
    _, K, _, lam, _ = CASES[name]
    return np.sum(y * (y @ (EYE - np.linalg.inv(EYE + lam * K))), axis=-1)


def brute_force(name):
    """The value if each outcome has 31 choices, which is a little below the true one."""
    _, _, order, _, bound = CASES[name]
    choices = [np.zeros(1) if t < order else bound[t] * CHOICES for t in range(T)]
    z = np.stack(np.meshgrid(*choices, indexing="ij"), axis=-1)
    value = -comparator_loss(name, z.cumsum(axis=-1) if order else z)
    for z in reversed(choices):
        low, high = np.full((2, *value.shape[:-1], 1), z[[0, -1]].reshape(2, *[1] * value.ndim))
        for _ in range(30):
            a = (low + high) / 2
            above = z[np.argmax((a - z) ** 2 + value, axis=-1, keepdims=True)] > a
            low, high = np.where(above, a, low), np.where(above, high, a)
        value = np.max((low - z) ** 2 + value, axis=-1)
    return value


@pytest.mark.parametrize("name", CASES)
def test_the_value_is_brute_forces_and_below_the_linear_guarantee(name):
    least, value = brute_force(name), solved(name).value
    assert least <= value < 1.002 * least
    assert value < 0.99 * jm.solve(game_of(name)).value


@pytest.mark.parametrize("name", CASES)
def test_no_legal_series_costs_more_than_the_value_and_some_cost_nearly_that(name):
    _, _, order, _, bound = CASES[name]
    z = np.clip(np.random.default_rng(0).normal(size=(20_000, T)), -1, 1) * bound
    y = z.cumsum(axis=1) if order else z
    result = jax.jit(jax.vmap(jm.play, (None, 0)))(solved(name), y)
    losses = np.sum((np.asarray(result.predictions) - y)[:, order:] ** 2, axis=1)
    regrets = losses - comparator_loss(name, y)
    assert_allclose(result.regret, regrets, atol=1e-9)
    assert 0.998 * solved(name).value < regrets.max() <= solved(name).value


@pytest.mark.parametrize("name", ["default", "default-loose"])
def test_the_adversary_forces_nearly_the_value_from_any_learner(name):
    lower, upper, error = jm.bracket(solved(name), KEY)
    assert 0.998 * upper < lower < 1.001 * brute_force(name) and error < 1e-4 * upper


def test_the_last_rounds_coefficients_are_the_single_shot_games():
    offsets, moves, values = solved("default").coefficients
    # Round T is the single-shot game with alpha = 1 - f and b = f d, scaled by the bound.
    f = 1 - np.linalg.inv(EYE + 100 * STEPS.T @ STEPS)[-1, -1]
    b = f * np.asarray(offsets) / 0.7
    shot = np.where(b <= 1, b**2 + 1 - f, 2 * b - f)
    assert_allclose(moves[-1], 0.7 * np.minimum(b, 1), atol=1e-12)
    assert_allclose(values[-2], 0.7**2 * shot - f * offsets**2, atol=1e-12)


def test_a_long_float32_bracket_stays_tight_with_gaps_uneven_times_and_uneven_bounds():
    bound, elapsed = np.random.default_rng(0).uniform(0.2, 2, (2, 1000))
    bound[7], missing = 0, np.arange(1000) % 4 == 0
    with jax.enable_x64(False):
        for lam in 3.0, 100.0:
            game = jm.Tracking(1000, lam, bound=bound, missing=missing, elapsed=elapsed)
            lower, upper, error = jm.bracket(jm.Clipped(game, 256), KEY, 64)
            assert 0.995 * upper < lower - 3 * error < lower < upper


def test_a_game_stopped_early_or_left_the_domain_keeps_its_identity():
    strategy, y = solved("default"), np.array([5.0, 6.0, 5.9, 50.0])
    state = strategy.init(y[0])
    for t, outcome in enumerate(y, 1):
        state = strategy.update(state, outcome)
        result, steps = strategy.result(state), np.diff(np.eye(t), axis=0)
        path = np.linalg.solve(np.eye(t) + 100 * steps.T @ steps, y[:t])
        assert_allclose(result.comparator_loss, y[:t] @ (y[:t] - path), atol=1e-9)
        certificate = result.certificate
        assert_allclose(certificate.identity + certificate.correction, result.regret, atol=1e-9)
        assert result.regret <= certificate.guarantee + 1e-12
        assert np.isfinite(certificate.guarantee) == (t < T)


def test_the_value_batches_and_has_the_slope_of_its_differences():
    def value(lam):
        return jm.solve(jm.Clipped(jm.Tracking(T, lam, bound=[1, 1, 0.2, 0.7]), 32)).value

    lams = np.array([10, 10 - 1e-5, 10 + 1e-5, -1])
    values, slopes = jax.jit(jax.vmap(jax.value_and_grad(value)))(lams)
    assert_allclose(slopes[0], (values[2] - values[1]) / 2e-5, rtol=1e-5)
    assert np.isnan(values[3])


def test_it_is_saved_as_its_game(tmp_path):
    jm.save(tmp_path / "clipped.jmx", solved("default"))
    assert_allclose(jm.load(tmp_path / "clipped.jmx").value, solved("default").value)


@pytest.mark.parametrize(
    ("game", "grid", "error", "message"),
    [
        (jm.Simplex(T, 2), 64, TypeError, "takes a Tracking game"),
        (jm.Tracking(None, 1.0), 64, ValueError, "with a horizon"),
        (jm.Tracking(T, 1.0, jm.Smooth(2)), 64, ValueError, "a state of one number"),
        (jm.Tracking(T, 1.0, domain=jm.Bounded(2)), 64, ValueError, "a state of one number"),
        (jm.Tracking(T, 1.0, warmup=2), 64, ValueError, "the default warmup or 0"),
        (jm.Tracking(T, 1.0), 8, ValueError, "grid must be at least 16"),
        (jm.Tracking(10**6, 1.0), 64, ValueError, "use a smaller grid"),
    ],
)
def test_other_games_are_refused(game, grid, error, message):
    with pytest.raises(error, match=message):
        jm.Clipped(game, grid)
