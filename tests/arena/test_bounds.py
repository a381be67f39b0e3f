import itertools

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxminimax as jm

KEY, T = jax.random.key(0), 7
SIGNS = np.array(list(itertools.product([-1.0, 1.0], repeat=T)))


def test_the_search_finds_the_worst_case_that_brute_force_does():
    game = jm.Tracking(T, 3.0)
    found = jm.worst_case(game, jm.rivals.exponential_smoothing(game, 0.2), KEY)
    y, steps = np.cumsum(SIGNS, axis=1), np.diff(np.eye(T), axis=0)
    regret = -np.sum(y * (y - y @ np.linalg.inv(np.eye(T) + 3 * steps.T @ steps)), axis=1)
    level = y[:, 0]
    for outcome in y.T[1:]:
        regret, level = regret + (outcome - level) ** 2, level + 0.2 * (outcome - level)
    assert_allclose(found.regret, regret.max())
    assert np.abs(np.diff(found.outcomes)).max() <= 1


def test_the_search_nears_the_value_inside_the_domain_with_float32_vectors():
    # Where c_t < 0, the adversary must play the strategy's own prediction.
    with jax.enable_x64(False):
        strategy = jm.solve(jm.Tracking(T, 10.0, domain=jm.Bounded(2)))
        found = jm.worst_case(strategy, strategy, KEY, shape=(2,))
        assert np.min(strategy.coefficients.c) < 0
    assert 0.99 < float(found.regret) / float(strategy.value) < 1 + 1e-4
    assert found.certificate.in_domain


def test_the_lower_bound_is_the_best_responses_expected_regret():
    design = np.c_[[1, 1, 1, 1, 1, 1, 2.5]]
    P, gains = np.linalg.inv(design.T @ design), np.zeros((T, 1))
    for t in reversed(range(T)):
        gains[t] = P @ design[t]
        P = P + np.outer(gains[t], gains[t])
    means = np.clip(SIGNS @ np.tril(gains @ design.T, -1).T, -1, 1)
    residuals = SIGNS - SIGNS @ design @ np.linalg.pinv(design)
    regrets = np.sum((SIGNS - means) ** 2 - residuals**2, axis=1)
    expected = np.prod((1 + SIGNS * means) / 2, axis=1) @ regrets

    lower, upper, error = jm.bracket(jm.Regression(design), KEY, 4096)
    assert_allclose(upper, np.sum(gains * design))
    assert abs(lower - expected) < 3 * error < (upper - expected) / 5


def test_the_default_games_bracket_is_narrow_however_stiff():
    for lam in 50.0, 1e3, 1e4:
        lower, upper, error = jm.bracket(jm.Tracking(300, lam), KEY, 64)
        assert 0.95 * upper < lower - 3 * error < lower < upper


def test_the_search_can_choose_the_features():
    game = jm.Regression(None, dim=1, budget=1.0)
    found = jm.worst_case(game, jm.rivals.online_ridge(game, 0.01), KEY, rounds=2, x_bound=2.0)
    # Round 2 predicts y_1 x_1 x_2 / (x_1^2 + 0.01). The worst x_2 is 2, and the label is contrary.
    x1 = np.linspace(0, 2, 200_001)
    errors = 1 + (1 + 2 * x1 / (x1**2 + 0.01)) ** 2
    assert_allclose(found.regret, np.max(errors - 2 + (2 - x1) ** 2 / (4 + x1**2)), rtol=1e-6)
    assert_allclose(np.abs(found.x[:, 0]), [0.1, 2], atol=1e-3)


def test_the_bracket_closes_on_an_exact_game_and_is_above_zero_on_a_stiff_one():
    tight, loose = (
        jm.bracket(jm.Tracking(60, lam, jm.Smooth(2), jm.Bounded(2)), KEY) for lam in (0.01, 1e4)
    )
    assert_allclose(tight.lower, tight.upper)
    assert tight.error < 1e-12
    assert 0 < loose.lower - 3 * loose.error < loose.upper


def test_bad_arguments_are_named():
    game = jm.Simplex(T, 3)
    with pytest.raises(ValueError, match="no value to bracket"):
        jm.bracket(jm.Tracking(None, 2.0), KEY)
    with pytest.raises(ValueError, match="samples must be at least 2"):
        jm.bracket(game, KEY, 1)
    with pytest.raises(ValueError, match="nobody can choose its x"):
        jm.worst_case(game, None, KEY, x_bound=1.0)
    with pytest.raises(ValueError, match="restarts must be at least 1"):
        jm.worst_case(game, None, KEY, restarts=0)
