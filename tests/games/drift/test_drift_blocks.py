"""Long, wide streams, which run in blocks; and a stream's weights and times."""

import jax
import numpy as np
import pytest
from jax.sharding import AxisType
from numpy.testing import assert_allclose

import jaxminimax as jm
from tests.games.drift import reference as ref

T, D, LAM = 2100, 24, 300.0
BOTH = ("weight", "elapsed")


def data(seed, rounds=T, dim=D):
    """Raw units, a flag that starts late, gaps, weights with zeros, and uneven times."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rounds, dim)) * 10.0 ** rng.integers(-3, 4, dim)
    X[:, 0], X[:, 1] = 1, (rng.random(rounds) < 0.3) & (np.arange(rounds) > 0.4 * rounds)
    y = X @ (rng.normal(size=dim) / np.abs(X).max(0)) + rng.normal(size=(2, rounds))
    y[rng.random(y.shape) < 0.1] = np.nan
    u = rng.uniform(0.2, 2, rounds) * (rng.random(rounds) < 0.9)
    return X, y.T, u, rng.uniform(0.5, 2, rounds)


def kalman(**options):
    return jm.DriftingRegression(None, LAM, warmup=0, domain=jm.Innovations(1), **options)


def ended_in_blocks(result):
    return not np.any(result.state.memory.covariance.weights)


@pytest.mark.parametrize(("rounds", "dim"), [(30, 3), (T, D)])
def test_weights_times_and_gaps_match_a_plain_filter(rounds, dim):
    X, y, u, elapsed = data(0, rounds, dim)
    result = jm.play(kalman(dim=dim, columns=BOTH), y, np.c_[X, u, elapsed])
    added = ref.variances(X, LAM, 1e-4, None, elapsed)
    means, least = zip(*(ref.filtered(X, labels, added, u) for labels in y.T), strict=True)
    assert ended_in_blocks(result) == (rounds == T)
    assert_allclose(result.predictions, np.transpose(means), 1e-6, 1e-6)
    assert_allclose(result.loss, np.nansum(u[:, None] * (np.transpose(means) - y) ** 2), 1e-6)
    assert_allclose(result.comparator_loss, sum(least), 1e-6)
    assert result.regret <= result.certificate.guarantee


def test_hindsight_takes_the_columns_in_any_order():
    X, y, u, elapsed = data(1, 30, 3)
    game, x = kalman(dim=3, columns=BOTH[::-1]), np.c_[X, elapsed, u]
    path, least = ref.best(X, y[:, 0], ref.variances(X, LAM, 1e-4, None, elapsed), u)
    predictions = np.sum(path * X, 1)
    assert_allclose(jm.hindsight(game, y[:, 0], x), predictions, atol=1e-6)
    expected = np.nansum(u * (predictions - y[:, 0]) ** 2) - least
    assert_allclose(jm.regret(game, predictions, y[:, 0], x), expected, 1e-6)


def test_blocks_equal_rows_in_float32_and_go_on_from_their_state():
    X, y, _, _ = (np.float32(a) for a in data(2, 2 * T))
    strategy = jm.solve(jm.DriftingRegression(None, LAM, dim=D, missing=False))
    y = np.nan_to_num(y)
    first = jm.play(strategy, y[:T], X[:T])
    second = jm.play(strategy, y[T:], X[T:], state=first.state)
    by_rows = jm.simulate(strategy, None, jm.replay(y.astype(float)), x=X.astype(float))
    assert ended_in_blocks(second)
    assert_allclose(np.r_[first.predictions, second.predictions], by_rows.predictions, atol=2e-3)
    assert_allclose(second.regret, by_rows.regret, 1e-4)


def test_collinear_columns_stay_out_of_blocks():
    X, y, _, _ = (np.float32(a) for a in data(3))
    X[:, 3] = 2 * X[:, 2]
    result = jm.play(kalman(dim=D), y[:, 0], X)
    added = ref.variances(X.astype(float), LAM, 1e-4)
    expected = ref.filtered(X.astype(float), y[:, 0], added, np.ones(T))[0]
    assert not ended_in_blocks(result)
    assert_allclose(result.predictions[3 * D :], expected[3 * D :], atol=2e-3)


def test_the_slope_through_blocks_equals_a_difference():
    X, y, _, _ = data(4)

    def loss(lam):
        game = jm.DriftingRegression(
            None, lam, dim=D, ridge=1.0, warmup=0, domain=jm.Innovations(1)
        )
        return jm.play(game, y[:, 0], X).loss

    def plain(lam):
        means = ref.filtered(X, y[:, 0], ref.variances(X, lam, 1.0), np.ones(T))[0]
        return np.nansum((means - y[:, 0]) ** 2)

    assert_allclose(
        jax.jit(jax.grad(loss))(LAM), (plain(LAM + 0.01) - plain(LAM - 0.01)) / 0.02, 1e-5
    )


@pytest.mark.parametrize("drifts", [True, False])
def test_a_gap_is_predicted_in_blocks_as_in_rows(drifts):
    X, y, _, _ = data(5)
    X[1500::50, 4] *= 6  # The fit then leaves the labels' range, so f matters.
    y[1500::100] = np.nan
    y, X[:, 1] = y + 30 * X[:, 4:5] / X[:, 4].std(), 0
    game = jm.DriftingRegression(None, LAM, dim=D) if drifts else jm.Regression(None, dim=D)
    result, by_rows = jm.play(game, y, X), jm.simulate(game, None, jm.replay(y), x=X)
    assert not np.array_equal(result.predictions, by_rows.predictions)
    assert_allclose(result.predictions, by_rows.predictions, 1e-7, 1e-7)
    assert_allclose(result.regret, by_rows.regret, 1e-7)


def test_blocks_run_under_shard_map_when_only_the_features_vary():
    X, y, _, _ = data(6)
    mesh, series = jax.make_mesh((1,), ("series",), (AxisType.Auto,)), jax.P("series")
    losses = jax.vmap(lambda x: jm.play(kalman(dim=D), y[:, 0], x).loss)
    sharded = jax.jit(jax.shard_map(losses, mesh=mesh, in_specs=series, out_specs=series))
    means = ref.filtered(X, y[:, 0], ref.variances(X, LAM, 1e-4), np.ones(T))[0]
    assert_allclose(sharded(X[None]), np.nansum((means - y[:, 0]) ** 2), 1e-6)


@pytest.mark.parametrize("rounds", [1, 3, 30])
def test_a_feature_that_starts_tiny_keeps_float32s_digits(rounds):
    rng, game = np.random.default_rng(0), jm.DriftingRegression(None, 1e4, dim=4)
    X = np.float32(np.c_[np.ones(200), rng.normal(size=(200, 3))])
    X[:rounds, 2] *= 1e-5
    y = np.float32(X @ [5, 1, 2, 3] + rng.normal(size=200))
    for verb in lambda *given: jm.play(game, *given).predictions, lambda *a: jm.hindsight(game, *a):
        assert_allclose(verb(y, X), verb(y.astype(float), X.astype(float)), atol=1e-3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: kalman(dim=1, columns="weights"), "columns may name"),
        (lambda: jm.DriftingRegression([[1.0]], 1.0, columns="weight"), "no columns"),
        (lambda: jm.play(kalman(dim=1, columns=BOTH), [1.0], [[1.0, 1.0]]), "1 features, then"),
        (lambda: jm.play(kalman(dim=1, columns=BOTH), [1.0], [[1.0, -1.0, 1.0]]), "weights must"),
        (lambda: jm.hindsight(kalman(dim=1, columns=BOTH), [1.0], [[1.0, 1.0, 0.0]]), "elapsed"),
        (lambda: jm.play(kalman(dim=D), np.ones(T), np.full((T, D), np.inf)), "NaN or an infinity"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
