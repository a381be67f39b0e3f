"""Laying a batch out once, for a search that passes over it many times.

`jax.vmap` puts the series first. Every pass must then transpose its tiles, and code under `vmap`
cannot see the batch to transpose it once for all. A primitive's batching rule can.
"""

import jax.numpy as jnp
from jax import lax
from jax.extend import core
from jax.interpreters import batching, mlir
from jaxtyping import Array

time_first_p = core.Primitive("time_first")


def _batch(operands: tuple[Array], axes: tuple[int]) -> tuple[Array, int]:
    # Without the barrier, XLA would cancel this transposition against a later one.
    return lax.optimization_barrier(time_first_p.bind(jnp.moveaxis(operands[0], axes[0], 1))), 1


time_first_p.def_impl(lambda rows: rows)
time_first_p.def_abstract_eval(lambda rows: rows)
mlir.register_lowering(time_first_p, lambda context, rows: [rows])
batching.primitive_batchers[time_first_p] = _batch
