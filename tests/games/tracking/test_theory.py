"""Published values, brute-force minimax, and what the theorems promise."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxminimax as jm
from jaxminimax.games.tracking import exactness
from tests.games.tracking import reference as ref

Y = np.array([0.5, -0.25, 1, 0.75, -0.5, 0.25])


@pytest.mark.parametrize(
    ("game", "value", "comparator_loss", "c", "predictions"),
    [
        (
            lambda: jm.Tracking.vanilla(6, 2.0),
            1.9279621,
            1.49606299,
            [0.275948, 0.351278, 0.365525, 0.357447, 0.327810, 0.249954],
            [0, 0.070256, -0.008703, 0.172416, 0.201397, 0.014283],
        ),
        (
            lambda: jm.Tracking(6, 2.0, warmup=0),
            3.41339529,
            1.34990842,
            [1, 0.560166, 0.467788, 0.445743, 0.439332, 0.500366],
            [0, 0.5, -0.090336, 0.749265, 0.693933, -0.213553],
        ),
        (
            lambda: jm.Tracking(6, 10.0, domain=jm.Bounded(2), warmup=0),
            2.06037025,
            1.58957268,
            [1, 0.499280, -0.137520, 0.275965, -0.291019, 0.285125],
            [0, 0.5, 0.005777, 0.946843, 0.602228, -0.331127],
        ),
    ],
)
def test_known_values(game, value, comparator_loss, c, predictions):
    strategy = jm.solve(game())
    result = jm.play(strategy, Y)
    assert_allclose([strategy.value, result.comparator_loss], [value, comparator_loss], atol=1e-7)
    assert_allclose(strategy.coefficients.c, c, atol=1e-6)
    assert_allclose(result.predictions, predictions, atol=1e-6)


def test_the_vanilla_game_matches_its_scalar_recursion():
    horizon, lam = 300, 30.0
    h = [0.0]
    for _ in range(horizon):
        h.append(1 / (1 + 2 * lam - lam**2 * h[-1]))
    c = [h[-1]]
    for earlier in h[-2:0:-1]:
        c.insert(0, earlier + (lam * earlier) ** 2 * c[0] * (1 + c[0]))
    assert_allclose(jm.solve(jm.Tracking.vanilla(horizon, lam)).coefficients.c, c)


def test_the_vanilla_value_in_long_games():
    horizon, lam = 400_000, jnp.array([0, 1, 3, 100, 1e4])
    value = jax.vmap(lambda lam: jm.solve(jm.Tracking.vanilla(horizon, lam)).value)(lam)
    assert_allclose(value * jnp.sqrt(1 + lam) / horizon, [1, 0.690, 0.656, 0.765, 0.909], atol=6e-4)


@pytest.mark.parametrize(
    ("k", "ends", "p", "lam", "exact"),
    [(1, "zero", 0, 2.0, True), (1, "free", 1, 1.0, True), (1, "free", 2, 10.0, False)],
)
def test_brute_force_minimax(k, ends, p, lam, exact):
    strategy = jm.solve(jm.Tracking(4, lam, jm.Smooth(k, ends), jm.Bounded(p), warmup=0))
    form = ref.smoother(ref.difference_penalty(4, k, ends), lam)
    value = ref.brute_force_value(form, ref.difference_domain(4, p))
    assert jm.is_exact(strategy) == exact
    if exact:
        assert_allclose(strategy.value, value, atol=1e-9)
    else:
        assert_allclose([strategy.value, value], [1.824, 1.691], atol=2e-3)


def test_the_no_clipping_condition_is_not_typical():
    exact = jax.vmap(lambda lam: jm.is_exact(jm.solve(jm.Tracking(300, lam))))
    assert exact(jnp.array([1.0, 10.0])).tolist() == [True, False]


def test_the_no_clipping_test_follows_a_window_of_a_long_game(monkeypatch):
    monkeypatch.setattr(exactness, "WINDOW", 64)
    horizon, domain = 201, ref.difference_domain(201, 2)
    answers = []
    for lam in (0.01, 0.1, 10.0):
        solved = ref.solve(ref.smoother(ref.difference_penalty(horizon, 2), lam), domain)
        answers.append(np.all(ref.reach(solved, domain, 1.0) <= 1 + 1e-9))
        game = jm.Tracking(horizon, lam, jm.Smooth(2), jm.Bounded(2))
        assert jm.is_exact(jm.solve(game)) == answers[-1]
    assert set(answers) == {True, False}


def test_a_game_of_one_round_which_is_below_the_order():
    y, penalty = Y[:1], ref.difference_penalty(1, 2, "zero")
    free = jm.Tracking(1, 5.0, jm.Smooth(2), jm.Bounded(3))
    result = jm.play(jm.solve(free), y)
    assert result.loss == result.regret == jm.solve(free).value == 0
    assert_allclose(jm.hindsight(free, y), y)
    for form in (jm.Smooth(2, "zero"), jm.Banded([1, -4, 6])):
        game = jm.Tracking(1, 5.0, form, jm.Bounded(0))
        path = ref.smoother(penalty, 5.0) @ y
        assert_allclose(jm.play(jm.solve(game), y).comparator_loss, y @ (y - path))


@pytest.mark.parametrize("horizon", [40, None])
@pytest.mark.parametrize(
    "penalty", [jm.Smooth(2), jm.StateSpace([[1, 0], [0, -1]], [1, 1], [1, 0.1])]
)
def test_the_level_changes_no_score_even_in_float32(horizon, penalty):
    y = (np.random.default_rng(0).normal(size=40).cumsum() * 64).round().astype("float32") / 64
    with jax.enable_x64(False):
        game = jm.Tracking(horizon, 10.0, jax.tree.map(np.float32, penalty))
        low, high = (jm.play(jm.solve(game), y + level) for level in np.float32([0, 1013]))
        assert_allclose(high.predictions[1:] - 1013, low.predictions[1:], atol=2e-4)
        assert_allclose(high.regret, low.regret, rtol=1e-5)
        assert_allclose(high.certificate.guarantee, low.certificate.guarantee, rtol=1e-5)


def test_value_to_go_and_the_certificate_along_the_way():
    strategy, domain = jm.solve(jm.Tracking(6, 2.0, warmup=0)), ref.difference_domain(6, 1)
    solved = ref.solve(ref.smoother(ref.difference_penalty(6, 1), 2.0), domain)
    state = strategy.init(0.0)
    for t in range(1, 7):
        state = strategy.update(state, Y[t - 1])
        wanted = Y[:t] @ (solved.forms[t] - np.eye(t)) @ Y[:t] + solved.c[t:].sum()
        assert_allclose(strategy.value_to_go(state), wanted)
        so_far = strategy.result(state)
        assert so_far.regret <= so_far.certificate.guarantee + 1e-12
    assert_allclose(so_far.certificate.scale, 1.25)
    assert not so_far.certificate.in_domain and so_far.certificate.unclipped
    assert jm.play(strategy, Y / 1.25).certificate.in_domain
    assert not jm.play(strategy, 10 * Y).certificate.unclipped
    assert_allclose(jm.regret(strategy.game, np.zeros(6), Y), Y @ solved.forms[6] @ Y)
    with pytest.raises(ValueError, match="past the game's horizon"):
        strategy.update(state, 0.0)
