"""The layers inside `eqx.nn.Sequential` and Flax NNX, and their saved weights."""

import io

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import nnx
from numpy.testing import assert_allclose, assert_array_equal

from jaxminimax import nn
from jaxminimax.nn.nnx import Trainable

X, Y = np.random.default_rng(0).normal(size=(2, 4, 2)).astype("float32")


@pytest.fixture(autouse=True)
def usual_settings():
    with jax.enable_x64(False), jax.numpy_dtype_promotion("standard"):
        yield


def build(name):
    """A layer, and its stage's input."""
    key = jax.random.key(0)
    return {
        "tracking": lambda: (nn.TrackingLayer(2), X),
        "memory": lambda: (nn.RegressionMemory(2, 1, key=key), X),
        "head": lambda: (nn.RegressionHead(2, budget=1.0), (X, Y)),
        "drift": lambda: (nn.DriftCorrector(eqx.nn.MLP(2, 2, 3, 1, key=key)), (X, Y)),
    }[name]()


@pytest.mark.parametrize("name", ["tracking", "memory", "head", "drift"])
def test_a_sequential_passes_outputs_on_and_can_carry_the_state(name):
    layer, x = build(name)
    expected = -layer(*jax.tree.leaves(x))[0]

    def model(**options):
        return eqx.nn.Sequential([nn.Stage(layer, **options), eqx.nn.Lambda(jnp.negative)])

    assert_array_equal(model()(x, key=jax.random.key(1)), expected)
    carrying, state = eqx.nn.make_with_state(model)(carry_like=x)
    for rows in slice(2), slice(2, 4):
        outputs, state = carrying(jax.tree.map(lambda a, rows=rows: a[rows], x), state)
        assert_allclose(outputs, expected[rows], atol=1e-5)
    with pytest.raises(TypeError, match="make_with_state"):
        carrying(x)


def test_nnx_trains_lam_and_the_model_as_equinox_does():
    layer, _ = build("drift")
    module = Trainable(layer)
    optimizer = nnx.Optimizer(module, optax.sgd(0.5), wrt=nnx.Param)

    def loss(model):
        return jnp.mean((model(X, Y)[0] - Y) ** 2)

    @nnx.jit
    def step(module, optimizer):
        optimizer.update(module, nnx.grad(loss)(module))

    step(module, optimizer)
    slopes = eqx.filter_jit(eqx.filter_grad(loss))(layer)
    expected = eqx.apply_updates(layer, jax.tree.map(lambda a: -0.5 * a, slopes))
    assert eqx.tree_equal(module.layer, expected, rtol=1e-5, atol=1e-6)
    assert abs(module.layer.game.lam - layer.game.lam) > 1e-3


def test_saved_weights_keep_their_meaning():
    def loaded(layer, logarithm):
        file = io.BytesIO()
        np.save(file, np.float32(np.log(logarithm)))
        file.seek(0)
        return eqx.tree_deserialise_leaves(file, layer).game

    assert_allclose(loaded(nn.TrackingLayer(2), [3, 7]).lam, [3, 7], rtol=1e-6)
    assert_allclose(loaded(nn.DriftCorrector(None, 5.0), 2).lam, 10, rtol=1e-6)
