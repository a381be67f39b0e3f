"""Blocks of drifting regression against dense Gaussian conditioning."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from jaxminimax.games.blocks import Posterior, Rows, filter_blocks

T, D, K = 23, 3, 2
run = jax.jit(filter_blocks, static_argnums=2)
# One size for each way to factorise.
each_size = pytest.mark.parametrize("size", [4, 10])


def draw(seed):
    random = np.random.default_rng(seed)
    root = random.normal(size=(D, D))
    x, y, queries = (random.normal(size=(T, n)) for n in (D, K, D))
    weights, decay = random.exponential(size=(2, T)) * (random.random((2, T)) < 0.7)
    noise, resets = random.exponential(size=(T, D)), random.random(T) < 0.1
    start = Posterior(random.normal(size=(D, K)), root @ root.T)
    return start, Rows(x, y, queries, weights, noise, decay / 5, resets)


def dense(start, rows):
    """Conditions the whole path, a linear map of independent variables, on each prefix."""
    loading, loadings = np.eye(D, D * (T + 1)), []
    for t in range(T):
        kept = 0 if rows.resets[t] else np.exp(-rows.decay[t])
        loading = kept * loading + np.eye(D, D * (T + 1), D * (t + 1))
        loadings.append(loading)
    prior = np.diag(np.append(np.zeros(D), rows.noise))
    prior[:D, :D] = start.covariance
    precision = np.linalg.inv(prior)
    evidence, results = precision[:, :D] @ start.coefficients, []
    for path, x, y, query, weight in zip(loadings, *rows[:4], strict=True):
        h = x @ path
        mean = h @ np.linalg.solve(precision, evidence)
        spread = h @ np.linalg.solve(precision, h)
        precision, evidence = (
            precision + weight * np.outer(h, h),
            evidence + weight * np.outer(h, y),
        )
        w = path @ np.linalg.solve(precision, evidence)
        results.append((mean, spread, query @ w))
    return w, loading @ np.linalg.solve(precision, loading.T), *zip(*results, strict=True)


@each_size
def test_it_equals_dense_conditioning(size):
    for seed in range(8):
        results = jax.tree.leaves(run(*draw(seed), size))
        for result, expected in zip(results, dense(*draw(seed)), strict=True):
            assert_allclose(result, expected, atol=1e-9)


def test_the_errors_sum_to_the_best_paths_penalised_loss():
    start, rows = draw(0)
    lam, ridge, first = np.array([0.5, 2, 30]), 0.25, np.arange(T) == 0
    noise = np.where(first[:, None], 1 / ridge, 1 / lam)
    rows = rows._replace(weights=np.ones(T), noise=noise, decay=np.zeros(T), resets=first)
    means, spreads, _ = map(np.asarray, run(start, rows, 4)[1])
    shares = 1 / (1 + rows.weights * spreads)
    fits = np.kron(np.eye(T), np.ones(D)) * rows.features.ravel()
    changes = np.kron(np.eye(T) - np.eye(T, k=-1), np.eye(D)) / np.sqrt(noise).reshape(-1, 1)
    targets = np.vstack([rows.labels, np.zeros((T * D, K))])
    best = np.linalg.lstsq(np.vstack([fits, changes]), targets)[1]
    assert_allclose(shares @ (rows.labels - means) ** 2, best, rtol=1e-10)


@each_size
@pytest.mark.parametrize("field", ["labels", "features"])
@pytest.mark.parametrize("bad", [np.nan, np.inf, 1e300])
def test_a_bad_value_reaches_only_the_rows_from_it_to_a_reset(size, field, bad):
    start, rows = draw(1)
    rows = rows._replace(weights=np.ones(T), resets=np.arange(T) == 14)
    clean = run(start, rows, size)
    getattr(rows, field)[6, 0] = bad
    end, (means, _, answers) = run(start, rows, size)
    t = np.arange(T)[:, None]
    first = 7 if field == "labels" else 6
    assert_array_equal(means, np.where((t >= first) & (t < 14), np.nan, clean[1].means))
    assert_array_equal(answers, np.where((t >= 6) & (t < 14), np.nan, clean[1].answers))
    assert_array_equal(end.coefficients, clean[0].coefficients)


@each_size
def test_a_huge_label_leaves_earlier_rows_and_an_unweighted_nan_leaves_all(size):
    start, rows = draw(2)
    rows.weights[[2, 6]] = 0, 1
    clean = run(start, rows, size)[1]
    rows.labels[2] = np.nan
    assert_array_equal(run(start, rows, size)[1].answers, clean.answers)
    rows.labels[6] = 1e150
    assert_array_equal(run(start, rows, size)[1].means[:7], clean.means[:7])


def test_a_spoilt_or_diffuse_start_gives_nan():
    start, rows = draw(3)
    rows = rows._replace(weights=np.ones(T), resets=np.zeros(T, bool))
    for scale in np.nan, 1e16:
        end, filtered = run(start._replace(covariance=scale * np.eye(D)), rows, 4)
        assert np.isnan(filtered.answers).all() and np.isnan(end.coefficients).all()


@each_size
def test_gradients_equal_differences_of_the_dense_solution(size):
    start, rows = draw(4)
    floats, random = rows[:-1], np.random.default_rng(0)
    direction = [a * random.normal(size=a.shape) for a in floats]

    def moved(step):
        return Rows(*(a + step * b for a, b in zip(floats, direction, strict=True)), rows.resets)

    def total(results):
        return sum(jnp.sum(jnp.asarray(a) ** 2) for a in results)

    def loss(floats):
        return total(jax.tree.leaves(filter_blocks(start, Rows(*floats, rows.resets), size)))

    slopes = jax.jit(jax.grad(loss))(floats)
    expected = (total(dense(start, moved(1e-5))) - total(dense(start, moved(-1e-5)))) / 2e-5
    assert_allclose(sum(map(np.vdot, slopes, direction, strict=True)), expected, rtol=1e-6)
