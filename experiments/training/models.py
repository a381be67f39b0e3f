"""One small network, and the kinds of memory that it is compared with.

Row t of the input holds the changes from each of the last months to month t, and row t of the
target is the change to month t + 1.
"""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array

from experiments.training.mixers import Forgetting, GatedDelta
from jaxminimax import nn

LAGS = 12
_HEAD_FEATURES = 6


class MovingAverage(eqx.Module):
    """An exponential moving average, with a learned rate for each channel."""

    logits: Array

    def __init__(self, channels: int) -> None:
        # The Kalman gains of the tracking layer's starting lambdas, 1 to 100.
        rates = 2 / (1 + jnp.sqrt(1 + 4 * jnp.geomspace(1, 100, channels)))
        self.logits = jnp.log(rates / (1 - rates))

    def __call__(self, rows: Array) -> tuple[Array, Array]:
        rates = jax.nn.sigmoid(self.logits)
        last, means = jax.lax.scan(lambda mean, y: (mean + rates * (y - mean),) * 2, rows[0], rows)
        return means, last


class Recurrent(eqx.Module):
    """A GRU over the sequence."""

    cell: eqx.nn.GRUCell

    def __call__(self, rows: Array) -> tuple[Array, Array]:
        start = jnp.zeros(self.cell.hidden_size)
        return jax.lax.scan(lambda state, row: (self.cell(row, state),) * 2, start, rows)[::-1]


class Network(eqx.Module):
    """One hidden layer. The readout sees it, and what `memory` makes of its past."""

    hidden: eqx.nn.Linear
    memory: Any
    readout: eqx.nn.Linear

    def __init__(self, key: Array, width: int, memory: Any = None, remembered: int = 0) -> None:
        keys = jax.random.split(key)
        self.hidden, self.memory = eqx.nn.Linear(LAGS, width, key=keys[0]), memory
        self.readout = eqx.nn.Linear(width + remembered, "scalar", key=keys[1])

    def features(self, x: Array) -> Array:
        return jax.nn.gelu(jax.vmap(self.hidden)(x))

    def __call__(self, x: Array, y: Array) -> Array:
        features = self.features(x)
        if self.memory is not None:
            features = jnp.hstack([features, self.memory(features)[0]])
        return jax.vmap(self.readout)(features)


class WithHead(eqx.Module):
    """The network, plus an in-context regression of its errors on a few learned features."""

    network: Network
    projection: eqx.nn.Linear
    head: nn.RegressionHead

    def __init__(self, key: Array, width: int) -> None:
        keys = jax.random.split(key)
        self.network = Network(keys[0], width)
        self.projection = eqx.nn.Linear(width, _HEAD_FEATURES, key=keys[1])
        self.head = nn.RegressionHead(_HEAD_FEATURES, budget=10.0, free=())

    def __call__(self, x: Array, y: Array) -> Array:
        base = self.network(x, y)
        return base + self.head(jax.vmap(self.projection)(self.network.features(x)), y - base)[0]


class Corrected(eqx.Module):
    """The network inside a drift corrector."""

    network: Network
    corrector: nn.DriftCorrector

    def __call__(self, x: Array, y: Array) -> Array:
        return self.corrector(self.network(x, y), y)[0]


def _with_gru(key: Array) -> Network:
    keys = jax.random.split(key)
    return Network(keys[0], 12, Recurrent(eqx.nn.GRUCell(12, 5, key=keys[1])), 5)


def _with_mixer(mixer: Callable[..., Any], key: Array) -> Network:
    keys = jax.random.split(key)
    return Network(keys[0], 8, mixer(8, 2, key=keys[1]), 8)


# The widths give each model 410 to 450 parameters.
MODELS: dict[str, Callable[[Array], Any]] = {
    "no memory": lambda key: Network(key, 32),
    "learned moving average": lambda key: Network(key, 28, MovingAverage(28), 28),
    "GRU": _with_gru,
    "TrackingLayer": lambda key: Network(key, 28, nn.TrackingLayer(28, missing=False), 28),
    "RegressionHead": lambda key: WithHead(key, 22),
    "DriftCorrector": lambda key: Corrected(
        Network(key, 32), nn.DriftCorrector(None, 100.0, missing=False)
    ),
    "RegressionMemory": lambda key: _with_mixer(nn.RegressionMemory, key),
    "gated delta rule": lambda key: _with_mixer(GatedDelta, key),
    "least squares with forgetting": lambda key: _with_mixer(Forgetting, key),
}
