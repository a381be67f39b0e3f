"""Trains `RegressionMemory` and its rivals on two synthetic tasks, and prints a table for each.

Run `python -m experiments.training.context`. Row t of an input holds this round's cue, and the cue
and the target of the round before.
"""

import argparse
import functools
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from experiments.training.descent import descend
from experiments.training.mixers import Forgetting, GatedDelta, LinearDelta
from experiments.training.models import Recurrent
from jaxminimax import nn

WIDTH, HEADS = 16, 2
LENGTH, BATCH, HELD_OUT = 48, 8, 512
RATES = (0.01, 0.03)
FEATURES, DRIFT, NOISE = 4, 0.02, 0.1
CUES, VALUES = 8, 4

# Inputs, targets, and the rows that are scored.
Data = tuple[Array, Array, Array]


def regression(key: Array, jumps: bool = False) -> Data:
    """Coefficients that renew a share of their variance in each round, or all of it in a few."""
    keys = jax.random.split(key, 5)
    x, steps = jax.random.normal(keys[0], (2, LENGTH, FEATURES))
    renewed = jax.random.bernoulli(keys[1], DRIFT, LENGTH) if jumps else jnp.full(LENGTH, DRIFT)

    def move(w: Array, row: tuple[Array, Array]) -> tuple[Array, Array]:
        return (jnp.sqrt(1.0 - row[0]) * w + jnp.sqrt(1.0 * row[0]) * row[1],) * 2

    path = jax.lax.scan(move, jax.random.normal(keys[2], FEATURES), (renewed, steps))[1]
    y = jnp.sum(x * path, 1) / FEATURES**0.5 + NOISE * jax.random.normal(keys[3], LENGTH)
    return _rows(x, y[:, None]), y[:, None], jnp.ones(LENGTH, bool)


def recall(key: Array) -> Data:
    """Each sequence pairs its own random cues with values. Only repeated cues are scored."""
    keys = jax.random.split(key, 3)
    cues = jax.random.normal(keys[0], (CUES, CUES))
    values = jax.nn.one_hot(jax.random.randint(keys[1], CUES, 0, VALUES), VALUES)
    asked = jax.random.randint(keys[2], LENGTH, 0, CUES)
    repeated = jnp.tril(asked[:, None] == asked[None], -1).any(1)
    return _rows(cues[asked], values[asked]), values[asked], repeated


def _rows(cues: Array, targets: Array) -> Array:
    return jnp.hstack([cues, jnp.pad(jnp.hstack([cues, targets])[:-1], ((1, 0), (0, 0)))])


class Model(eqx.Module):
    """A mixer between two linear maps."""

    embedding: eqx.nn.Linear
    mixer: Any
    readout: eqx.nn.Linear

    def __init__(self, mixer: Callable[..., Any], inputs: int, outputs: int, key: Array) -> None:
        keys = jax.random.split(key, 3)
        self.embedding, self.mixer = eqx.nn.Linear(inputs, WIDTH, key=keys[0]), mixer(key=keys[1])
        mixed = jax.eval_shape(self.mixer, jnp.zeros((1, WIDTH)))[0].shape[1]
        self.readout = eqx.nn.Linear(mixed, outputs, key=keys[2])

    def __call__(self, x: Array) -> Array:
        return jax.vmap(self.readout)(self.mixer(jax.vmap(self.embedding)(x))[0])


MIXERS = {
    "RegressionMemory": functools.partial(nn.RegressionMemory, WIDTH, HEADS),
    "GRU": lambda key: Recurrent(eqx.nn.GRUCell(WIDTH, 13, key=key)),
    "gated delta rule": functools.partial(GatedDelta, WIDTH, HEADS),
    "gated delta rule, values scaled": functools.partial(LinearDelta, WIDTH, HEADS),
    "least squares with forgetting": functools.partial(Forgetting, WIDTH, HEADS),
}
TASKS = {"drift": regression, "jumps": functools.partial(regression, jumps=True), "recall": recall}


@eqx.filter_jit
def error(model: Model, data: Data) -> Array:
    """The mean squared error of the scored rows."""
    x, y, scored = data
    return jnp.mean(jnp.sum((jax.vmap(model)(x) - y) ** 2, 2), where=scored)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=1500)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--mixers", nargs="+", choices=MIXERS, default=MIXERS)
    options = parser.parse_args()
    for task, draw in TASKS.items():
        sample = jax.jit(jax.vmap(draw))
        validation, test = map(sample, jax.random.split(jax.random.key(1000), (2, HELD_OUT)))
        sizes = test[0].shape[2], test[1].shape[2]
        print(f"\n| {task} | Parameters | Test error | Range over seeds |\n|---|---|---|---|")
        for name in options.mixers:
            mixer, errors = MIXERS[name], []
            for seed in range(options.seeds):
                first, second = jax.random.split(jax.random.key(seed))
                start, keys = Model(mixer, *sizes, first), options.steps * BATCH
                data = sample(jax.random.split(second, keys))
                batches = jnp.arange(keys).reshape(-1, BATCH)
                trained = [descend(error, start, data, batches, jnp.asarray(r)) for r in RATES]
                best = min(trained, key=functools.partial(error, data=validation))
                errors.append(float(error(best, test)))
            size = sum(leaf.size for leaf in jax.tree.leaves(start))
            print(
                f"| {name} | {size} | {np.mean(errors):.4f} "
                f"| {min(errors):.4f} to {max(errors):.4f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
