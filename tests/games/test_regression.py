"""Fixed-design regression against the dense recursion, brute force and its regret identity."""

import functools

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxminimax as jm
from jaxminimax.arena.protocol import domain_of
from jaxminimax.games.regression.design import gram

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


def solve_small(x):
    """Solves a small design, padded with zeros to the shape that is compiled already."""
    x = np.array(x, float)
    padded = np.pad(x, [(0, T - len(x)), (0, D - x.shape[1])])
    return jm.solve(jm.Regression(padded, weights=ONES))


def test_known_values():
    strategy = solve_small([[1, 0], [1, 1], [1, 2], [1, 3]])
    result = jm.play(strategy, np.pad([0.5, -0.25, 1, 0.75], (0, T - 4)))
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
def test_fewer_rounds_than_features_and_many_blocks_of_weighted_rounds(shape):
    rng = np.random.default_rng(1)
    x, weights = rng.normal(size=shape), rng.uniform(0.1, 2, shape[0])
    h = jm.solve(jm.Regression(x, weights=weights)).coefficients.h
    assert_allclose(h, dense(x, weights, weights)[1])


def test_the_units_of_the_features_do_not_matter():
    strategies = [jm.solve(jm.Regression(x, weights=ONES)) for x in (X, X * [1e-100, 1, 1e100])]
    assert_allclose(*(jm.play(strategy, Y).predictions for strategy in strategies), atol=1e-12)


@pytest.mark.parametrize("ridge", [0.0, 0.7])
def test_a_warm_start_with_several_outputs_offsets_and_a_bound_for_each_round(ridge):
    n, x, rng = 5, np.column_stack([ONES, X[:, 1:]]), np.random.default_rng(2)
    y, offset, bound = rng.normal(100, size=(T, 2)), rng.normal(size=(T, 2)), rng.uniform(size=T)
    labels = np.where(WEIGHTS[:, None] > 0, offset + y, np.nan)
    theta, first = least_squares(x[:n], y[:n], WEIGHTS[:n], ridge)
    residuals = np.where(np.arange(T)[:, None] < n, 0, y - x @ theta)
    moves, h, _ = dense(x, residuals, WEIGHTS, ridge)
    game = jm.Regression(x, bound, ridge, weights=WEIGHTS, offset=offset, warmup=n)
    strategy = jm.solve(game)
    result = jm.play(strategy, labels)
    assert_allclose(result.predictions[n:], (offset + x @ theta + moves)[n:])
    assert_allclose(result.predictions[3], offset[3] + np.average(y[:3], 0, WEIGHTS[:3]))
    fit, best = least_squares(x, y, WEIGHTS, ridge)
    assert_allclose(jm.hindsight(game, labels), offset + x @ fit)
    assert_allclose(result.comparator_loss, best - first)
    sizes = np.sum(residuals**2, axis=1) * (WEIGHTS > 0)
    assert_allclose([result.regret, strategy.value], [h @ sizes, h[n:] @ bound[n:] ** 2])
    assert not result.certificate.in_domain
    assert_allclose(result.certificate.guarantee, np.max(sizes / bound**2) * strategy.value)

    start = strategy.init(y[0])
    early = strategy.result(functools.reduce(strategy.update, labels[:8], start))
    best = least_squares(x[:8], y[:8], WEIGHTS[:8], ridge)[1]
    assert_allclose(early.comparator_loss, best - first)
    with pytest.raises(ValueError, match="gaps must be known in advance"):
        strategy.update(start, y[0] * np.nan)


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
    strategy = solve_small(x)
    assert jm.is_exact(strategy)
    value = induction(x, np.linspace(-1, 1, 5), np.linspace(-1, 1, 10001))
    assert_allclose(strategy.value, value, atol=1e-3)


def test_where_the_condition_fails_brute_force_lies_in_the_bracket():
    x = np.array([1, 1, 1, 1, 1, 1, 1, 1, 3.0])[:, None]
    strategy = solve_small(x)
    lower, upper, error = jm.bracket(strategy, jax.random.key(0), 4096)
    value = induction(x, np.array([-1.0, 1.0]), np.linspace(-1, 1, 10001))
    assert not jm.is_exact(strategy)
    assert upper == strategy.value
    assert lower - 3 * error < value < upper - 1e-3
    assert 0 < error < (upper - lower) / 10


def test_long_sums_keep_their_accuracy_in_float32_and_every_round_is_tested():
    x, bound = np.ones((4000, 1)), np.full(4000, 0.7)
    with jax.enable_x64(False):
        assert_allclose(jax.jit(gram)(x, bound), 2800, rtol=3e-6)
        strategy = jm.solve(jm.Regression(x, bound))
        assert_allclose(np.asarray(strategy.coefficients.reach)[-1], 0.7 * 3999 / 4000, rtol=3e-6)
        assert jm.is_exact(strategy)
        early_fault = np.where(np.arange(len(x)) == 20, 0.1, bound)
        assert not jm.is_exact(jm.solve(jm.Regression(x, early_fault)))


def test_clipping_never_hurts_in_the_box_and_is_accounted_for_outside():
    x = np.column_stack([ONES, np.arange(T), np.arange(T) ** 2])
    strategy, regrets = jm.solve(jm.Regression(x, clip=True)), []
    # For each round, the labels that push its move furthest.
    for y in np.where(dense(x, np.eye(T))[0] < 0, -1.0, 1.0):
        result, (moves, h, _) = jm.play(strategy, y), dense(x, y)
        assert_allclose(result.predictions, moves.clip(-1, 1), atol=1e-9)
        assert result.certificate.unclipped == (np.abs(moves).max() <= 1)
        regrets.append(float(result.regret))
    assert min(regrets) + 0.01 < max(regrets) <= h.sum() + 1e-9
    outside = jm.play(strategy, 3 * ONES)
    assert 9 * h.sum() < outside.regret <= outside.certificate.guarantee + 1e-9


@pytest.mark.parametrize("domain", ["box", "ellipse"])
def test_the_maximin_law_forces_the_value(domain):
    x = np.column_stack([GROUPS, 0 * ONES]) * (np.arange(T) < T - 2)[:, None]
    strategy = jm.solve(jm.Regression(x, 2.0, weights=ONES, domain=domain))
    law, legal = (
        jax.jit(lambda *turn: domain_of(*turn).law()),
        jax.jit(lambda s, state, u, x: domain_of(s, state, x).legal(u)),
    )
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
        (np.column_stack([time**0, time, time**2, time**3, time > 0.5, noise[:, 5:]]), dim),
        (np.column_stack([np.eye(dim - 1)[rng.integers(dim - 1, size=horizon)], time**0]), dim - 1),
    ]
    xs = np.array([x for x, _ in designs], np.float32)
    # The reference runs the published recursion in float64, on all three orthonormal bases at once.
    zs = np.linalg.qr(xs.astype(float))[0] * [[np.arange(dim) < rank] for _, rank in designs]
    gs, P = np.empty_like(zs), np.tile(np.eye(dim), (3, 1, 1))
    for t in reversed(range(horizon)):
        gs[:, t] = (g := P @ zs[:, t, :, None])[..., 0]
        P += g * g.mT
    for x, z, g in zip(xs, zs, gs, strict=True):
        y = (z @ rng.normal(size=dim) * horizon**0.5 + noise[::-1, 0]).astype(np.float32)
        with jax.enable_x64(False):
            result = jm.play(jm.solve(jm.Regression(x)), y)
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
