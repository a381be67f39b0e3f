"""Fixed-design regression against the dense recursion, brute force and its regret identity."""

import functools
import itertools

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxminimax as jm

T, D = 12, 3
RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(T, D)), RNG.uniform(-1, 1, T)
GROUPS = np.eye(2)[RNG.integers(2, size=T)]
ONES = np.ones(T)
WEIGHTS = RNG.uniform(0.2, 3, T) * (np.arange(T) % 5 != 1)
DESIGNS = {
    "full rank": X,
    "intercept and all its groups": np.column_stack([ONES, GROUPS]),
    "a zero column and zero rows": X * [1, 0, 1] * (np.arange(T) % 11 > 0)[:, None],
    "a feature that starts late": X * np.where(np.arange(T)[:, None] < 7, [1, 1, 0], 1),
    "zeros": 0 * X,
}


def dense(x, y, weights=None, ridge=0.0):
    """The predictions, h_t and P_t of the published recursion."""
    u = np.ones(len(x)) if weights is None else weights
    P = [np.linalg.pinv(x.T * u @ x + ridge * np.eye(x.shape[1]), 1e-12, hermitian=True)]
    for t in range(len(x) - 1, 0, -1):
        P.insert(0, P[0] + u[t] * np.outer(P[0] @ x[t], P[0] @ x[t]))
    g = np.einsum("tij,tj->ti", P, x)
    return np.tril(g @ x.T * u, -1) @ y, u**2 * np.sum(g * x, axis=1), np.array(P)


def least_squares(x, y, weights, ridge=0.0):
    """The best coefficients, and their loss with its penalty."""
    rows = np.concatenate([(x.T * np.sqrt(weights)).T, ridge**0.5 * np.eye(x.shape[1])])
    labels = np.concatenate([(y.T * np.sqrt(weights)).T, np.zeros((x.shape[1], *y.shape[1:]))])
    theta = np.linalg.lstsq(rows, labels, rcond=1e-12)[0]
    return theta, np.sum((rows @ theta - labels) ** 2)


@jax.jit
def coefficients(strategy):
    return {name: getattr(strategy.coefficients, name) for name in ("h", "g", "P", "reach", "rank")}


def test_known_values():
    strategy = jm.solve(jm.Regression([[1, 0], [1, 1], [1, 2], [1, 3]]))
    result = jm.play(strategy, [0.5, -0.25, 1, 0.75])
    scores = strategy.value, result.comparator_loss, result.loss
    assert_allclose(scores, [2.41607104, 0.675, 1.77384276], rtol=1e-8)


@pytest.mark.parametrize("ridge", [0.0, 0.7])
@pytest.mark.parametrize("weights", [ONES, WEIGHTS], ids=["even", "weighted"])
@pytest.mark.parametrize("name", DESIGNS)
def test_every_prefix_matches_the_dense_recursion_and_least_squares(name, weights, ridge):
    x, y = DESIGNS[name], np.where(weights > 0, Y, np.nan)
    moves, h, P = dense(x, Y, weights, ridge)
    strategy = jm.solve(jm.Regression(x, 1.0, ridge, weights=weights))
    result, found = jm.play(strategy, y), coefficients(strategy)
    theta, best = least_squares(x, Y, weights, ridge)
    assert_allclose(result.predictions, moves, atol=1e-12)
    assert_allclose([result.comparator_loss, result.regret], [best, h @ Y**2], atol=1e-12)
    assert_allclose(jm.hindsight(strategy.game, y), x @ theta, atol=1e-12)
    assert_allclose(strategy.value, h.sum())
    assert_allclose(found["h"], h, atol=1e-12)
    assert_allclose(found["P"], P, atol=1e-12)
    assert found["rank"] == np.linalg.matrix_rank(P[-1], 1e-9)
    effects = np.tril(np.asarray(found["g"]) @ x.T, -1)
    assert_allclose(found["reach"], np.abs(effects) @ weights, atol=1e-12)

    state = strategy.init(0.0)
    for t in range(1, T + 1):
        state = strategy.update(state, y[t - 1])
        so_far, s = strategy.result(state), (weights * Y)[:t] @ x[:t]
        best = least_squares(x[:t], Y[:t], weights[:t], ridge)[1]
        assert_allclose(so_far.comparator_loss, best, atol=1e-10)
        assert so_far.regret <= so_far.certificate.guarantee + 1e-12
        to_go = s @ P[t - 1] @ s - weights[:t] @ Y[:t] ** 2 + h[t:].sum()
        assert_allclose(strategy.value_to_go(state), to_go, atol=1e-12)


@pytest.mark.parametrize("shape", [(1, 2), (700, 2)])
def test_fewer_rounds_than_features_and_many_blocks_of_rounds(shape):
    rng = np.random.default_rng(1)
    x, y = rng.normal(size=shape), rng.normal(size=shape[0])
    result = jm.play(jm.solve(jm.Regression(x)), y)
    moves, h, _ = dense(x, y)
    assert_allclose(result.predictions, moves, atol=1e-10)
    assert_allclose(result.regret, h @ y**2)


def test_the_units_of_the_features_do_not_matter():
    strategies = [jm.solve(jm.Regression(x, weights=ONES)) for x in (X, X * [1e-100, 1, 1e100])]
    assert_allclose(*(jm.play(strategy, Y).predictions for strategy in strategies), atol=1e-12)


def test_several_outputs_with_offsets_and_a_bound_for_each_round():
    rng = np.random.default_rng(2)
    y, offset, bound = rng.normal(size=(T, 2)), rng.normal(size=(T, 2)), rng.uniform(1, 2, T)
    game = jm.Regression(X, bound, offset=offset)
    result = jm.play(jm.solve(game), offset + y)
    moves, h, _ = dense(X, y)
    assert_allclose(result.predictions, offset + moves)
    assert_allclose(result.regret, h @ np.sum(y**2, axis=1))
    assert_allclose(jm.hindsight(game, offset + y), offset + X @ least_squares(X, y, ONES)[0])
    scale = np.max(np.linalg.norm(y, axis=1) / bound)
    assert scale > 1 and not result.certificate.in_domain
    assert_allclose(result.certificate.guarantee, scale**2 * h @ bound**2)


@pytest.mark.parametrize("ridge", [0.0, 0.7])
def test_a_warm_start_measures_labels_from_the_first_rows_fit(ridge):
    n, x = 5, np.column_stack([ONES, X[:, 1:]])
    y = 100 + Y
    theta, first = least_squares(x[:n], y[:n], WEIGHTS[:n], ridge)
    residuals = np.where(np.arange(T) < n, 0, y - x @ theta)
    moves, h, _ = dense(x, residuals, WEIGHTS, ridge)
    strategy = jm.solve(jm.Regression(x, 1.0, ridge, weights=WEIGHTS, warmup=n))
    result = jm.play(strategy, np.where(WEIGHTS > 0, y, np.nan))
    assert_allclose(result.predictions[n:], (x @ theta + moves)[n:])
    assert_allclose(result.predictions[n - 1], np.average(y[: n - 1], weights=WEIGHTS[: n - 1]))
    assert_allclose(result.comparator_loss, least_squares(x, y, WEIGHTS, ridge)[1] - first)
    assert_allclose([result.regret, strategy.value], [h @ residuals**2, h[n:].sum()])
    early = functools.reduce(strategy.update, y[:8], strategy.init(0.0))
    best = least_squares(x[:8], y[:8], WEIGHTS[:8], ridge)[1]
    assert_allclose(strategy.result(early).comparator_loss, best - first)
    with pytest.raises(ValueError, match="gaps must be known in advance"):
        strategy.update(strategy.init(0.0), np.nan)


def induction(x, labels, moves):
    """The box game's value, with labels and moves on grids."""

    def to_go(y):
        if len(y) == len(x):
            return -least_squares(x, np.array(y), np.ones(len(x)))[1]
        futures = np.array([to_go((*y, label)) for label in labels])
        return np.min(np.max((moves[:, None] - labels) ** 2 + futures, axis=1))

    return to_go(())


@pytest.mark.parametrize("x", [[1, 1, 1, 1], [1, -2, 1, 2], [3, 0, 1, 0.5]])
def test_brute_force_finds_the_value_of_an_exact_design(x):
    x = np.array(x, float)[:, None]
    strategy = jm.solve(jm.Regression(x))
    assert jm.is_exact(strategy)
    value = induction(x, np.linspace(-1, 1, 5), np.linspace(-1, 1, 10001))
    assert_allclose(strategy.value, value, atol=1e-3)


def test_where_the_condition_fails_brute_force_lies_in_the_bracket():
    x = np.array([1, 1, 1, 1, 1, 1, 1, 1, 3.0])[:, None]
    strategy = jm.solve(jm.Regression(x))
    lower, upper, error = jm.bracket(strategy, jax.random.key(0), 4096)
    value = induction(x, np.array([-1.0, 1.0]), np.linspace(-1, 1, 10001))
    assert not jm.is_exact(strategy)
    assert upper == strategy.value
    assert lower - 3 * error < value < upper - 1e-3
    assert 0 < error < (upper - lower) / 10


def test_long_sums_in_float32_keep_an_intercept_exact_and_its_comparator_right():
    horizon = 10_000
    x, bound = np.ones((horizon, 1)), np.full(horizon, 0.7)
    y = np.random.default_rng(5).normal(3.0, size=horizon - 1)
    with jax.enable_x64(False):
        strategy = jm.solve(jm.Regression(x, bound))
        assert jm.is_exact(strategy)
        result = jm.play(strategy, y, state=strategy.init(0.0))
        early_fault = np.where(np.arange(horizon) == 20, 0.1, bound)
        assert not jm.is_exact(jm.solve(jm.Regression(x, early_fault)))
    assert_allclose(result.comparator_loss, len(y) * y.var(), rtol=1e-5)


def test_clipping_never_hurts_in_the_box_and_is_accounted_for_outside():
    x = np.column_stack([ONES, np.arange(T), np.arange(T) ** 2])
    signs = np.array(list(itertools.product([-1.0, 1.0], repeat=T)))
    y = np.concatenate([signs, 3 * signs[-1:]])
    play = jax.jit(jax.vmap(jm.play, in_axes=(None, 0)))
    result = play(jm.solve(jm.Regression(x, clip=True)), y)
    moves, h, _ = dense(x, y.T)
    assert_allclose(result.predictions, moves.T.clip(-1, 1), atol=1e-10)
    assert np.all(result.regret[:-1] <= h.sum() + 1e-10) and result.regret.min() < h.sum() - 0.1
    assert np.all(result.certificate.unclipped == (np.abs(moves).max(axis=0) <= 1))
    assert result.regret[-1] > 9 * h.sum()
    assert np.all(result.regret <= result.certificate.guarantee + 1e-10)


@pytest.mark.parametrize("domain", ["box", "ellipse"])
def test_the_maximin_law_forces_the_value(domain):
    x = np.column_stack([GROUPS, 0 * ONES]) * (np.arange(T) < T - 2)[:, None]
    strategy = jm.solve(jm.Regression(x, 2.0, weights=ONES, domain=domain))
    law, legal = jax.jit(type(strategy).maximin_law), jax.jit(type(strategy).legal_outcome)
    state = strategy.init(0.0)
    state = strategy.update(
        state, legal(strategy, state, {"box": 7.0, "ellipse": 0.3}[domain], None)
    )
    for side in np.arange(1, T) % 3 % 2:
        assert_allclose(strategy.result(state).loss + strategy.value_to_go(state), strategy.value)
        points, probabilities = law(strategy, state, None)
        if domain == "box":
            assert_allclose(probabilities @ points, strategy.predict(state), atol=1e-12)
        state = strategy.update(state, points[side])
    result = strategy.result(state)
    assert jm.is_exact(strategy) and result.certificate.in_domain
    assert_allclose([result.regret, result.certificate.guarantee], strategy.value)
    assert_allclose(strategy.value_to_go(state), -result.comparator_loss)


def test_the_ellipse_bounds_the_regret_itself():
    strategy = jm.solve(jm.Regression(X, 2.0, weights=ONES, domain="ellipse"))
    moves, h, _ = dense(X, Y)
    assert strategy.value == 4
    for scale in (0.9, 1.1):
        size = 2 * scale / np.sqrt(h @ Y**2)
        result = jm.play(strategy, size * Y)
        assert_allclose(result.predictions, size * moves)
        assert_allclose([result.regret, result.certificate.guarantee], 4 * scale**2)
        assert_allclose(result.certificate.scale, scale)
        assert result.certificate.in_domain == (scale < 1)


def test_gradients_in_every_argument_match_differences():
    def score(x, ridge, weights, y):
        strategy = jm.solve(jm.Regression(x, 1.0, ridge, weights=weights))
        result = jm.play(strategy, y)
        return strategy.value + result.predictions @ Y + result.comparator_loss

    gradient, rng = jax.jit(jax.grad(score, argnums=range(4))), np.random.default_rng(3)
    for x, ridge in [
        (X, 0.3),
        (np.linalg.qr(X)[0], 0.3),
        (DESIGNS["intercept and all its groups"], 0.0),
    ]:
        point = x, ridge, WEIGHTS + 0.5, Y
        # Mixing the rows keeps the rank, and so stays where the score is smooth.
        steps = rng.normal(size=(T, T)) @ x, ridge, rng.normal(size=T), rng.normal(size=T)
        ends = [
            score(*(a + e * b for a, b in zip(point, steps, strict=True))) for e in (1e-6, -1e-6)
        ]
        slope = sum(np.sum(a * b) for a, b in zip(gradient(*point), steps, strict=True))
        assert_allclose(slope, (ends[0] - ends[1]) / 2e-6, rtol=1e-6)


def test_float32_is_accurate_on_long_ill_conditioned_and_rank_deficient_designs():
    horizon, dim, rng = 10**5, 16, np.random.default_rng(4)
    noise, time = rng.normal(size=(horizon, dim)), np.linspace(0, 1, horizon)
    left, right = np.linalg.qr(rng.normal(size=(2, dim, dim)))[0]
    designs = [
        (noise @ left * np.geomspace(1, 1e-4, dim) @ right, dim),
        (np.column_stack([time**0, time, time**2, time > 0.5, noise[:, 4:]]), dim),
        (np.column_stack([np.eye(dim - 1)[rng.integers(dim - 1, size=horizon)], time**0]), dim - 1),
    ]
    for x, rank in designs:
        x = x.astype(np.float32)
        z = np.linalg.qr(x[:, :rank].astype(float))[0]
        y = (z @ rng.normal(size=rank) * horizon**0.5 + noise[::-1, 0]).astype(np.float32)
        with jax.enable_x64(False):
            result = jm.play(jm.solve(jm.Regression(x)), y)
        g, P = np.empty_like(z), np.eye(rank)
        for t in reversed(range(horizon)):
            g[t] = P @ z[t]
            P += g[t, :, None] * g[t]
        moves = np.sum(g[1:] * np.cumsum(z * y[:, None], axis=0)[:-1], axis=1)
        assert np.abs(np.asarray(result.predictions)[1:] - moves).max() < 1e-3 * y.std()
        assert_allclose(result.regret, np.sum(g * z, axis=1) @ y**2, rtol=1e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"design": np.where(X > 1, np.nan, X)}, "design, or a row of features, holds NaN"),
        ({"design": Y}, r"design must be \(T, d\)"),
        ({"ridge": -1.0}, "ridge must be finite and not negative"),
        ({"ridge": ONES}, "ridge must be a scalar"),
        ({"bound": np.inf}, "bound must be finite"),
        ({"bound": ONES[1:]}, "bound must be a scalar or"),
        ({"weights": -ONES}, "row weights must be finite and not negative"),
        ({"weights": ONES[1:]}, "weights must have shape"),
        ({"offset": np.nan}, "offset must be finite"),
        ({"offset": np.ones(2)}, "offset must be a scalar or have 1 or 12 rows"),
        ({"warmup": 2}, "at least the 3 features"),
        ({"warmup": T}, "below the horizon"),
        ({"domain": "ball"}, "domain must be"),
        ({"domain": "ellipse", "clip": True}, "no clip"),
        ({"budget": 1.0}, "only with design=None"),
    ],
)
def test_a_bad_argument_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        jm.Regression(**{"design": X, "weights": ONES, **options})


def test_an_undeclared_gap_is_named_and_a_traced_bad_design_gives_nan():
    with pytest.raises(ValueError, match="gaps must be known in advance"):
        jm.play(jm.solve(jm.Regression(X, weights=ONES)), np.where(WEIGHTS > 0, Y, np.nan))
    strategy = jax.jit(lambda x: jm.solve(jm.Regression(x)))(np.where(X > 1, np.nan, X))
    assert strategy.status == jm.Status.BAD_DESIGN and np.isnan(strategy.value)
