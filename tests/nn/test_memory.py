"""`RegressionMemory` against a row-by-row Kalman filter in float64."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

from jaxminimax import nn

T, FEATURES, HEADS = 21, 6, 2
X = np.random.default_rng(0).normal(size=(T, FEATURES)).astype("float32")
EVERY, NEVER = np.ones(T, bool), np.zeros(T, bool)


@pytest.fixture(autouse=True)
def float32():
    with jax.enable_x64(False):
        yield


def build(seed=0, biases=None):
    layer = nn.RegressionMemory(FEATURES, HEADS, key=jax.random.key(seed))
    if biases is None:
        gates = np.random.default_rng(seed).normal(size=layer.gates.shape)
        return eqx.tree_at(lambda m: m.gates, layer, jnp.float32(gates))
    return eqx.tree_at(lambda m: m.gate_biases, layer, jnp.float32(np.outer(biases, [1] * HEADS)))


def reference(layer, x, mask, reset):
    layer, width = jax.tree.map(np.float64, layer), FEATURES // HEADS
    answers = np.zeros((len(x), HEADS, width))
    for head in range(HEADS):
        for t, row in enumerate(np.float64(x)):
            if t == 0 or reset[t]:
                w, p = np.zeros((width, width)), np.eye(width)
            if not mask[t]:
                continue
            k, v, q = (layer.projections @ row).reshape(3, HEADS, width)[:, head]
            write, drift = expit(layer.gates[:, head] @ row + layer.gate_biases[:, head])
            weight, a = 256 * write / (1 + k @ k), np.exp(-1e-5 - 8 * drift)
            w, p = a * w, a * a * p + (1 - a * a) * np.eye(width)
            gain = weight * p @ k / (1 + weight * k @ p @ k)
            w, p = w + np.outer(gain, v - k @ w), p - np.outer(gain, k @ p)
            answers[t, head] = q @ w
    return answers.reshape(x.shape) @ layer.readout.T


def test_it_equals_the_filter_through_padding_and_resets():
    for seed in range(10):
        layer, draws = build(seed), np.random.default_rng(seed).random((2, T))
        mask, reset = draws[0] < 0.8, draws[1] < 0.15
        outputs, _ = layer(np.where(mask[:, None], X, np.nan), mask=mask, reset=reset)
        assert_allclose(outputs, reference(layer, X, mask, reset), atol=2e-4)


def test_one_token_at_a_time_equals_the_whole_sequence():
    layer = build()
    whole, end = layer(X, mask=EVERY, reset=NEVER)
    empty, state = layer(X[:0])
    assert empty.shape == (0, FEATURES)
    for t in range(T):
        output, state = layer(X[t : t + 1], state)
        assert_allclose(output[0], whole[t], atol=2e-4)
    assert_allclose(state.covariance, end.covariance, atol=1e-5)


@pytest.mark.parametrize("biases", [(-4, -9), (30, -30)], ids=["usual", "extreme"])
def test_float32_follows_float64_after_a_long_run_of_one_token(biases):
    x = np.random.default_rng(1).normal(size=(12_000, FEATURES)).astype("float32")
    x[1000:11_000] = x[0]
    layer, every = build(biases=biases), np.ones(len(x), bool)
    outputs, state = layer(x)
    expected = reference(layer, x, every, ~every)
    assert np.abs(outputs - expected).max() < 0.01 * expected.std()
    spectrum = np.linalg.eigvalsh(state.covariance)
    assert spectrum.min() > 0 and spectrum.max() <= 1


def test_bfloat16_goes_in_and_out_and_the_state_stays_float32():
    layer, x = jax.tree.map(lambda a: jnp.asarray(a, jnp.bfloat16), (build(), X))
    outputs, state = layer(x)
    assert (outputs.dtype, state.covariance.dtype) == (jnp.bfloat16, jnp.float32)
    assert_allclose(np.float64(outputs), reference(layer, x, EVERY, NEVER), rtol=2**-8, atol=2e-4)


def test_gradients_are_finite_at_shut_and_saturated_gates_and_reach_every_weight():
    mask, reset = np.arange(T) % 5 != 0, np.arange(T) == 11
    x = np.where(mask[:, None], X, np.nan)
    x[3] = 0
    slopes = jax.jit(jax.grad(lambda m, x: jnp.sum(m(x, mask=mask, reset=reset)[0] ** 2), (0, 1)))
    for biases in (-200, -200), (-85, 0), (200, 200):
        assert all(np.isfinite(a).all() for a in jax.tree.leaves(slopes(build(0, biases), x)))
    assert all(np.all(np.abs(a) > 0) for a in jax.tree.leaves(slopes(build(), x)[0]))


def test_no_product_falls_to_tf32():
    layer = nn.RegressionMemory(20, 2, block=10, key=jax.random.key(0))
    slopes = jax.jit(jax.grad(lambda m: m(jnp.ones((30, 20)))[0].sum()))
    text = slopes.trace(layer).lower(lowering_platforms=("cuda",)).as_text()
    products = [line for line in text.splitlines() if "dot_general" in line]
    assert products and all("HIGHEST" in line for line in products)


def test_bad_input_is_named_and_never_reaches_earlier_rows():
    layer, x = build(), X.copy()
    clean = layer(X, mask=EVERY, reset=NEVER)[0]
    for bad in np.nan, np.inf, 1e30:
        x[11, 0] = bad
        with pytest.raises(ValueError, match="NaN, infinite or too large"):
            layer(x, mask=EVERY, reset=NEVER)
        outputs, state = jax.jit(nn.RegressionMemory.__call__)(layer, x, mask=EVERY, reset=NEVER)
        assert_array_equal(outputs[:11], clean[:11])
        assert np.isnan(outputs[11:]).all() and state.status
    with pytest.raises(ValueError, match=r"x must be \(T, 6\)"):
        layer(X[None])
    with pytest.raises(ValueError, match="heads must divide features"):
        nn.RegressionMemory(6, 4, key=jax.random.key(0))
    with pytest.raises(ValueError, match="state is not from this layer"):
        nn.RegressionMemory(6, 3, key=jax.random.key(0))(X, state)
