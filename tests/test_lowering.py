"""What programs for a GPU keep and wait for, read off their text."""

import math
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxminimax as jm
from jaxminimax import nn
from jaxminimax.forecast import Forecaster

ROUNDS, SERIES = 173, 59


def lowered(function, *args):
    with jm.engine("auto"):
        return jax.jit(function).trace(*args).lower(lowering_platforms=("cuda",)).as_text()


def written_for_each_round(text):
    """How many arrays that a loop writes have a row for each round of each series."""
    updates = set(re.findall(r"dynamic_update_slice.*-> (.*)", text))
    shapes = re.findall(r"tensor<([\dx]*)", " ".join(updates))
    sizes = (math.prod(map(int, shape.split("x")[:-1])) for shape in shapes)
    return sum(size % SERIES == 0 and size > ROUNDS * SERIES / 2 for size in sizes)


@pytest.mark.parametrize("keep", [(), ("outcomes",)])
def test_simulate_keeps_only_what_was_asked_for(keep):
    strategy = jm.solve(jm.Tracking(ROUNDS, 3.0))
    games = jax.vmap(lambda key: jm.simulate(strategy, key=key, keep=keep))
    text = lowered(games, jax.random.split(jax.random.key(0), SERIES))
    assert written_for_each_round(text) == len(keep)


@pytest.mark.parametrize("kind", ["tracking", "drift", "head"])
def test_a_layer_keeps_only_its_outputs(kind):
    x = jnp.ones((SERIES, ROUNDS, 2))
    layer, inputs = {
        "tracking": lambda: (nn.TrackingLayer(2), [x]),
        "drift": lambda: (nn.DriftCorrector(None), [x, x]),
        "head": lambda: (nn.RegressionHead(2), [x, x[..., 0]]),
    }[kind]()
    assert written_for_each_round(lowered(jax.vmap(layer), *inputs)) == 1
    assert written_for_each_round(lowered(lambda *xs: jax.vmap(layer)(*xs)[1], *inputs)) == 0


def test_the_forecaster_plays_the_same_on_an_accelerators_engine():
    y = np.random.default_rng(0).normal(size=37).cumsum()
    expected = Forecaster().one_step(y)
    with jm.engine("accelerator"):
        np.testing.assert_allclose(Forecaster().one_step(y), expected)
