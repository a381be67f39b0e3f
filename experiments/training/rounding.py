"""How far `RegressionMemory` in float32 is from float64, over a long sequence.

Run `python -m experiments.training.rounding`.
"""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from jaxminimax import nn

LENGTH, FEATURES = 1_000_000, 16


def main() -> None:
    jax.config.update("jax_enable_x64", True)
    usual = nn.RegressionMemory(FEATURES, 1, key=jax.random.key(0))
    extreme = eqx.tree_at(lambda m: m.gate_biases, usual, jnp.array([[30.0], [-30.0]]))
    varied = np.random.default_rng(0).normal(size=(LENGTH, FEATURES)).astype("float32")
    repeated = varied.copy()
    repeated[1000:-1000] = varied[0]
    print("| Gates | Random rows | One row repeated |\n|---|---|---|")
    for name, layer in {"as built": usual, "most weight, least drift": extreme}.items():
        cells = []
        for x in varied, repeated:
            exact = np.asarray(layer(x.astype(float))[0])
            cells.append(np.abs(np.asarray(layer(x)[0]) - exact).max() / exact.std())
        print(f"| {name} | {cells[0]:.0e} | {cells[1]:.0e} |", flush=True)


if __name__ == "__main__":
    main()
