"""The CPU time of a gradient of the regression layers and of a GRU, on 8 x 256 x 64 inputs.

Run `taskset -c 0 python -m experiments.training.speed`.
"""

import time
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from experiments.training.models import Recurrent
from jaxminimax import nn

BATCH, LENGTH, FEATURES = 8, 256, 64
REPEATS = 40


@jax.jit
@jax.grad
def gradient(inputs: tuple[Any, Array]) -> Array:
    """With respect to the weights and the sequence, as for a layer inside a network."""
    layer, x = inputs
    given = (x, x[..., 0]) if isinstance(layer, nn.RegressionHead) else (x,)
    return jnp.mean(jax.vmap(layer)(*given)[0] ** 2)


def main() -> None:
    key = jax.random.key(0)
    x = jax.random.normal(key, (BATCH, LENGTH, FEATURES))
    layers: dict[str, Any] = {"GRU": Recurrent(eqx.nn.GRUCell(FEATURES, FEATURES, key=key))}
    for heads in 1, 2, 4, 8:
        layers[f"RegressionMemory, heads={heads}"] = nn.RegressionMemory(FEATURES, heads, key=key)
    layers["RegressionHead"] = nn.RegressionHead(FEATURES)
    layers["RegressionHead, lam=100"] = nn.RegressionHead(FEATURES, lam=100.0)
    layers["RegressionHead, lam=100, ridge=1"] = nn.RegressionHead(FEATURES, lam=100.0, ridge=1.0)
    seconds = {name: [] for name in layers}
    for _ in range(1 + REPEATS):  # The layers take turns, and the first turn compiles.
        for name, layer in layers.items():
            began = time.process_time()
            jax.block_until_ready(gradient((layer, x)))
            seconds[name].append(time.process_time() - began)
    print("| Layer | Median ms | Least ms |\n|---|---|---|")
    for name, (_, *times) in seconds.items():
        print(f"| {name} | {1e3 * np.median(times):.1f} | {1e3 * min(times):.1f} |")


if __name__ == "__main__":
    main()
