"""The simplex game against backward induction, enumeration and its regret identity."""

import functools
import itertools

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxminimax as jm
from jaxminimax.arena.protocol import domain_of
from jaxminimax.games.simplex import into_simplex

T, K = 4, 4
ALIGNED = np.diag([2.0, 2.0, 3.0, 2.5]) + 0.3
NOT_ALIGNED = np.diag([1.0, 1.0, 1.0, 6.0])
LABELS = np.array(list(itertools.product(range(K), repeat=T)))
play_all = jax.jit(jax.vmap(jm.play, in_axes=(None, 0)))


def best_reply(metric, payoffs):
    """The value and move of `min_a max_k |a - e_k|^2 + payoffs[k]`, by trying every support."""
    size, best = len(metric), (-np.inf, None)
    gains = np.diag(metric) + payoffs
    for mask in itertools.product([False, True], repeat=size):
        if count := sum(mask):
            on, ones = np.array(mask), np.ones((count, 1))
            system = np.block([[2 * metric[on][:, on], ones], [ones.T, np.zeros((1, 1))]])
            law = np.zeros(size)
            law[on] = np.linalg.solve(system, np.append(gains[on], 1))[:-1]
            if law.min() >= 0:
                best = max(best, (gains @ law - law @ metric @ law, law), key=lambda pair: pair[0])
    return best


def induction(weight):
    """The value to go and the best move, as a function of the class counts."""
    metric, vertices = np.linalg.inv(weight), np.eye(K, dtype=int)

    @functools.cache
    def solve(counts):
        s = np.array(counts)
        if s.sum() == T:
            return s @ metric @ s / T - np.diag(metric) @ s, None
        return best_reply(metric, np.array([solve(tuple(s + e))[0] for e in vertices]))

    return solve


def wishart(rng, size):
    factor = rng.normal(size=(size, 2 * size))
    return factor @ factor.T


def test_known_values():
    strategy = jm.solve(jm.Simplex(4, 3, [1, 2, 3]))
    result = jm.play(strategy, [0, 1, 2, 0])
    scores = strategy.value, result.comparator_loss, result.loss
    assert_allclose(scores, [0.64626694, 1.625, 2.27126694], rtol=1e-8)
    assert_allclose(result.predictions[0], np.array([5, 4, 3]) / 12)


@pytest.mark.parametrize(("weight", "aligned"), [(ALIGNED, True), (NOT_ALIGNED, False)])
def test_the_value_is_that_of_backward_induction_and_no_labels_exceed_it(weight, aligned):
    strategy = jm.solve(jm.Simplex(T, K, weight))
    assert_allclose(strategy.value, induction(weight)((0,) * K)[0])
    assert jm.is_exact(strategy)
    assert strategy.coefficients.aligned == aligned
    regrets = np.asarray(play_all(strategy, LABELS).regret)
    touching = np.all(np.asarray(strategy.coefficients.centre)[LABELS] > 0, axis=1)
    assert touching.all() == aligned
    assert_allclose(regrets[touching], strategy.value)
    assert np.all(regrets[~touching] < strategy.value)


@pytest.mark.parametrize(
    ("weight", "labels"), [(ALIGNED, [3, 0, 3, 1]), (NOT_ALIGNED, [2, 0, 0, 1])]
)
def test_each_move_and_value_to_go_is_that_of_backward_induction(weight, labels):
    strategy, solve = jm.solve(jm.Simplex(T, K, weight)), induction(weight)
    state, counts = strategy.init(0), np.zeros(K, int)
    law = jax.jit(lambda *turn: domain_of(*turn).law())
    for label in labels:
        points, probabilities = law(strategy, state, None)
        assert_allclose(strategy.predict(state), solve(tuple(counts))[1], atol=1e-12)
        assert_allclose(probabilities @ points, solve(tuple(counts))[1], atol=1e-12)
        state = strategy.update(state, label)
        counts[label] += 1
        assert_allclose(strategy.value_to_go(state), solve(tuple(counts))[0])
        seen = np.eye(K)[labels[: counts.sum()]]
        errors = seen - seen.mean(axis=0)
        best = np.trace(errors @ np.linalg.solve(weight, errors.T))
        assert_allclose(strategy.result(state).comparator_loss, best, atol=1e-12)


def test_off_the_ball_the_value_to_go_is_only_an_upper_bound():
    strategy = jm.solve(jm.Simplex(T, K, NOT_ALIGNED))
    state = strategy.update(strategy.init(0), 3)
    loss = strategy.result(state).loss
    assert_allclose(loss + strategy.value_to_go(state), 0.937630, atol=1e-6)
    assert_allclose(loss + induction(NOT_ALIGNED)((0, 0, 0, 1))[0], 0.875014, atol=1e-6)


def test_the_smallest_ball_is_found_for_random_weights():
    rng = np.random.default_rng(0)
    units = np.exp(rng.normal(size=(60, 6)))
    weights = np.array([wishart(rng, 6) * np.outer(unit, unit) for unit in units])
    found = jax.jit(jax.vmap(lambda w: jm.solve(jm.Simplex(1, 6, w)).coefficients))(weights)
    radii, centres = zip(*(best_reply(np.linalg.inv(w), 0) for w in weights), strict=True)
    assert_allclose(found.squared_radius, radii)
    assert_allclose(found.centre, centres, atol=1e-10)


def test_many_classes_are_solved_exactly_in_float32():
    weight = wishart(np.random.default_rng(1), 150)
    with jax.enable_x64(False):
        strategy = jm.solve(jm.Simplex(3, 150, weight))
        assert jm.is_exact(strategy)
    centre, metric = np.asarray(strategy.coefficients.centre, float), np.linalg.inv(weight)
    distances = np.diag(metric) - 2 * metric @ centre + centre @ metric @ centre
    assert_allclose(centre @ distances, distances.max(), rtol=1e-5)


def test_the_identity_and_guarantee_hold_inside_and_outside_the_simplex():
    rng, strategy = np.random.default_rng(2), jm.solve(jm.Simplex(T, K, NOT_ALIGNED))
    inside = rng.dirichlet(np.ones(K), T)
    for y, legal in [(inside, True), (0.9 * inside, False), (3 * inside - 0.5, False)]:
        result = jm.play(strategy, y)
        losses = [
            np.sum((a - y) ** 2 / np.diag(NOT_ALIGNED))
            for a in (np.asarray(result.predictions), y.mean(0))
        ]
        assert_allclose([result.regret, result.certificate.identity], losses[0] - losses[1])
        assert result.certificate.in_domain == legal
        assert result.regret <= result.certificate.guarantee
    assert_allclose(jm.hindsight(strategy.game, y), np.tile(y.mean(0), (T, 1)))


def test_labels_of_any_dtype_are_their_vertices():
    game, labels = jm.Simplex(T, 2), np.array([1, 0, 1, 1])
    for y in (labels.astype(bool), labels.astype(np.uint8), labels.astype(float)):
        assert_allclose(jax.jit(jm.Simplex.encode_rounds)(game, y)[0], np.eye(2)[labels])


@pytest.mark.parametrize("size", [K, 20])
def test_legal_outcomes_cover_the_simplex(size):
    wild = np.random.default_rng(3).normal(size=(20, size)) * np.geomspace(0.1, 1e20, 20)[:, None]
    u = np.concatenate([np.zeros((1, size)), np.eye(size) - 1 / size, wild])
    y = np.asarray(jax.jit(jax.vmap(into_simplex))(u))
    assert_allclose(y[: size + 1], u[: size + 1] + 1 / size, atol=1e-15)
    assert_allclose(y.sum(axis=1), 1)
    assert y.min() >= 0


def test_gradients_in_the_weight_and_outcomes_match_differences():
    rng = np.random.default_rng(4)
    y, dy, dw = rng.dirichlet(np.ones(K), T), rng.normal(size=(T, K)), wishart(rng, K)

    def score(weight, y):
        strategy = jm.solve(jm.Simplex(T, K, weight))
        return strategy.value + jm.play(strategy, y).regret

    gradient = jax.jit(jax.grad(score, argnums=(0, 1)))
    for weight in (ALIGNED, NOT_ALIGNED):
        in_weight, in_y = gradient(weight, y)
        ends = [score(weight + e * dw, y + e * dy) for e in (1e-6, -1e-6)]
        expected = (ends[0] - ends[1]) / 2e-6
        assert_allclose(np.sum(in_weight * dw) + np.sum(in_y * dy), expected, rtol=1e-6)


def test_float32_keeps_its_accuracy_over_many_rounds():
    horizon = 100_000
    y = np.random.default_rng(5).dirichlet([200, 50, 20], horizon).astype(np.float32)
    with jax.enable_x64(False):
        strategy = jm.solve(jm.Simplex(horizon, 3))
        predictions = jm.play(strategy, y).predictions
    sums = np.cumsum(y.astype(float) - 1 / 3, axis=0)[:-1]
    exact = 1 / 3 + np.asarray(strategy.coefficients.alpha)[1:, None] * sums
    assert np.abs(np.asarray(predictions)[1:] - exact).max() < 1e-6


@pytest.mark.parametrize("label", [-1, K, 0.5, np.nan])
def test_a_label_out_of_range_is_named(label):
    strategy = jm.solve(jm.Simplex(T, K, ALIGNED))
    with pytest.raises(ValueError, match="label is out of range"):
        strategy.update(strategy.init(0), label)


def test_a_traced_bad_label_gives_nan_and_a_status():
    labels = LABELS.copy()
    labels[0, 1] = K
    result = play_all(jm.solve(jm.Simplex(T, K, ALIGNED)), labels)
    assert result.status[0] == jm.Status.BAD_LABEL
    assert np.isnan(result.regret[0]) and np.isnan(result.predictions[0, 2:]).all()
    assert np.isfinite(result.regret[1:]).all()


@pytest.mark.parametrize(
    "weight",
    [
        -ALIGNED,
        np.triu(ALIGNED),
        np.ones((K, K)),
        np.eye(K) - 1 / K,
        ALIGNED * np.nan,
        np.full((K, K), np.inf),
    ],
)
def test_a_weight_that_is_not_positive_definite_is_named(weight):
    with pytest.raises(ValueError, match="symmetric and positive definite"):
        jm.Simplex(T, K, weight)


def test_bad_sizes_are_named():
    with pytest.raises(ValueError, match=r"weight must be a \(4, 4\) matrix"):
        jm.Simplex(T, K, np.eye(3))
    with pytest.raises(ValueError, match="dim must be at least 2"):
        jm.Simplex(T, 1)
    with pytest.raises(ValueError, match=r"must have shape \(4,\)"):
        jm.play(jm.solve(jm.Simplex(T, K, ALIGNED)), np.ones((T, 3)) / 3)


def test_a_long_diagonal_weight_is_its_matrix():
    rng = np.random.default_rng(0)
    weight, y = 10 ** rng.uniform(-1, 1, 20), rng.integers(0, 20, 8)
    thin, full = (jm.solve(jm.Simplex(8, 20, w)) for w in (weight, np.diag(weight)))
    assert thin.game.weight.shape == (20,) and not thin.coefficients.aligned and jm.is_exact(thin)
    assert_allclose(thin.coefficients.centre, full.coefficients.centre, atol=1e-12)
    assert_allclose(thin.value, full.value)
    assert_allclose(jm.play(thin, y).regret, jm.play(full, y).regret)
    with pytest.raises(ValueError, match="positive definite"):
        jm.Simplex(8, 20, 0 * weight)
