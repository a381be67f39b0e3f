"""The layers against `play`, and the promises that they all make."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxminimax as jm
from jaxminimax import nn

T = 12
RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(T, 2)).astype("float32")
Y = (X @ [1, -2] + RANDOM.normal(size=T).cumsum()).astype("float32")
EVERY, NEVER = np.ones(T, bool), np.zeros(T, bool)


@pytest.fixture(autouse=True)
def float32():
    with jax.enable_x64(False):
        yield


def build(name):
    """A layer, and its inputs."""
    if name == "tracking":
        return nn.TrackingLayer(2, [0.5, 20]), (X,)
    if name == "regression":
        return nn.RegressionHead(2, budget=[0.5, 2]), (X, Y)
    return nn.DriftCorrector(eqx.nn.Linear(2, "scalar", key=jax.random.key(0)), 3.0), (X, Y)


def call(layer, inputs, state=None, mask=EVERY, reset=NEVER):
    """Every test passes the same kinds of argument, so that they share one compilation."""
    return layer(*inputs, state, mask=mask, reset=reset)


each_layer = pytest.mark.parametrize("name", ["tracking", "regression", "drift"])


def test_the_tracking_layer_predicts_each_channels_next_row():
    layer, _ = build("tracking")
    x = np.where(np.eye(T, 2, -3), np.nan, X)
    outputs, _ = call(layer, (x,))
    assert_allclose(layer.game.lam, [0.5, 20], rtol=1e-6)
    for channel, lam in enumerate([0.5, 20]):
        played = jm.play(jm.solve(jm.Tracking(None, lam)), x[:, channel])
        assert_allclose(outputs[:-1, channel], played.predictions[1:], atol=1e-5)


def test_the_head_follows_the_recursion_for_p():
    y = np.where(np.arange(T) == 4, np.nan, Y)
    p, s, expected = np.diag([2, 0.5]), np.zeros(2), []
    for x, label in zip(X.astype(float), y, strict=True):
        h = (np.sqrt(1 + 4 * x @ p @ x) - 1) / 2
        g = p @ x / (1 + h)
        expected.append(g @ s)
        if not np.isnan(label):
            p, s = p - np.outer(g, g), s + label * x
    assert_allclose(call(build("regression")[0], (X, y))[0], expected, atol=1e-5)


def test_the_corrector_keeps_its_guarantee_against_the_best_smooth_correction():
    layer, inputs = build("drift")
    predictions, state = call(layer, inputs)
    residuals, differences = (
        Y - np.array(jax.vmap(layer.model)(X), float),
        np.diff(np.eye(T), axis=0),
    )
    best = residuals @ (
        residuals - np.linalg.solve(np.eye(T) + 3 * differences.T @ differences, residuals)
    )
    loss, result = np.sum((predictions - Y)[1:] ** 2), layer.result(state)
    assert_allclose([result.loss, result.comparator_loss], [loss, best], rtol=1e-5)
    assert loss <= best + result.certificate.guarantee
    with pytest.raises(ValueError, match="an outcome is infinite"):
        call(layer, (np.where(np.eye(T, 2), np.nan, X), Y))


@each_layer
def test_one_step_at_a_time_equals_the_whole_sequence(name):
    layer, inputs = build(name)
    whole, end = call(layer, inputs)
    state = call(layer, inputs, mask=NEVER)[1]
    for t in range(T):
        output, state = layer(*(rows[t : t + 1] for rows in inputs), state)
        assert_allclose(output[0], whole[t], atol=1e-5)
    assert_allclose(state.ledger.loss.value, end.ledger.loss.value, rtol=1e-5)


@each_layer
def test_packed_and_padded_sequences_equal_separate_ones(name):
    layer, inputs = build(name)
    mask = ~np.isin(np.arange(T), [0, 4, 9])
    padded = [np.where(mask, rows.T, np.nan).T for rows in inputs]
    packed, _ = call(layer, padded, mask=mask, reset=np.arange(T) == 6)
    for rows in ([1, 2, 3, 5], [6, 7, 8, 10, 11]):
        alone, _ = call(layer, [np.resize(a[rows], a.shape) for a in inputs])
        assert_allclose(packed[np.array(rows)], alone[: len(rows)], atol=1e-5)


@each_layer
def test_bfloat16_goes_in_and_out_and_the_state_stays_float32(name):
    def narrow(tree):
        return jax.tree.map(lambda a: jnp.asarray(a, jnp.bfloat16), tree)

    layer, inputs = build(name)
    outputs, state = narrow(layer)(*narrow(inputs))
    assert outputs.dtype == jnp.bfloat16
    assert {leaf.dtype.name for leaf in jax.tree.leaves(state)} <= {"float32", "int32", "bool"}
    assert_allclose(outputs.astype("float32"), call(layer, inputs)[0], atol=0.06)


@each_layer
def test_it_trains_through_padding_and_gaps_and_is_serialised(name, tmp_path):
    layer, inputs = build(name)
    mask = np.arange(T) != 3
    spoilt = [np.where(mask, rows.T, np.nan).T for rows in inputs]
    spoilt[-1][7] = np.nan
    if name == "drift":
        spoilt[0] = X  # The wrapped model is the user's, and sees its padding.
    target = np.roll(X, -1, 0) if name == "tracking" else Y
    optimizer = optax.adamw(0.05)

    @eqx.filter_jit
    def step(layer, moments):
        loss, slopes = eqx.filter_value_and_grad(
            lambda layer: jnp.mean((layer(*spoilt, mask=mask)[0] - target) ** 2)
        )(layer)
        with jax.numpy_dtype_promotion("standard"):  # optax relies on it.
            changes, moments = optimizer.update(slopes, moments, layer)
        return eqx.apply_updates(layer, changes), moments, loss

    trained, moments, losses = layer, optimizer.init(layer), []
    for _ in range(10):
        trained, moments, loss = step(trained, moments)
        losses.append(loss)
    assert np.all(np.diff(losses) < 0)
    (before,), (after,) = (jax.tree.leaves(m.learnable) for m in (layer, trained))
    assert np.any(before != after)
    eqx.tree_serialise_leaves(tmp_path / "layer.eqx", trained)
    loaded = eqx.tree_deserialise_leaves(tmp_path / "layer.eqx", build(name)[0])
    assert_array_equal(call(loaded, inputs)[0], call(trained, inputs)[0])


def test_each_channel_has_its_own_penalty_and_only_free_leaves_are_parameters():
    trend = jm.StateSpace([[1, 1], [0, 0.9]], [1, 0], [1, 0.01])
    layer = nn.TrackingLayer(3, penalty=trend, free="penalty.noise")
    assert [leaf.shape for leaf in jax.tree.leaves(layer)] == [(3,), (3, 2)]
    doubling = jnp.log(2) * jnp.eye(3, 2)
    moved = eqx.tree_at(lambda m: m.learnable.parameters["penalty.noise"], layer, doubling)
    assert_allclose(moved.game.penalty.noise, [[2, 0.01], [1, 0.02], [1, 0.01]], rtol=1e-6)


def test_bad_arguments_are_named():
    layer, inputs = build("tracking")
    with pytest.raises(ValueError, match=r"x must be \(T, 2\)"):
        layer(Y)
    with pytest.raises(ValueError, match="mask must be booleans"):
        layer(X, mask=np.ones(T))
    with pytest.raises(ValueError, match="lam must be positive"):
        nn.TrackingLayer(2, 0.0)
    with pytest.raises(ValueError, match="cannot start at zero"):
        nn.DriftCorrector(None, 0.0)
    with pytest.raises(ValueError, match="state is not from this layer"):
        build("regression")[0](X, Y, call(layer, inputs)[1])
