"""Laying a batch out once, for a search that passes over it many times.

`jax.vmap` puts the series first. A pass that reads one round of many series at a time is then
three times slower on a CPU, and code under `vmap` cannot see the batch to transpose it. A
primitive's batching rule can.
"""

import jax.numpy as jnp
from jax import lax
from jax.extend import core
from jax.interpreters import batching, mlir
from jaxtyping import Array

_time_first_p = core.Primitive("time_first")


def time_first(rows: Array) -> Array:
    """The same array. Under `jax.vmap`, each round's values for all series lie side by side."""
    return _time_first_p.bind(rows)


def _batch(operands: tuple[Array], axes: tuple[int]) -> tuple[Array, int]:
    # Without the barrier, XLA would cancel this transposition against a later one.
    return lax.optimization_barrier(time_first(jnp.moveaxis(operands[0], axes[0], 1))), 1


_time_first_p.def_impl(lambda rows: rows)
_time_first_p.def_abstract_eval(lambda rows: rows)
mlir.register_lowering(_time_first_p, lambda context, rows: [rows])
batching.primitive_batchers[_time_first_p] = _batch
