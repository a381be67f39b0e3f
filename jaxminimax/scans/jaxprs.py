"""What depends on what in a jaxpr. Its classes differ between JAX releases, hence `Any`."""

from collections.abc import Sequence
from itertools import compress
from typing import Any

import jax.numpy as jnp
from jax.extend import core


def is_smooth(array: Any) -> bool:
    """Whether an array of this dtype has derivatives."""
    return jnp.issubdtype(array.dtype, jnp.inexact)


def reach(closed: Any, marked: list[bool], smooth: bool) -> list[bool]:
    """Which results may depend on the marked operands. It errs only by marking too many."""
    jaxpr = closed.jaxpr
    reached = set(compress(jaxpr.invars, marked))

    def flags(atoms: Sequence[Any]) -> list[bool]:
        return [isinstance(atom, core.Var) and atom in reached for atom in atoms]

    for equation in jaxpr.eqns:
        name, operands, results = equation.primitive.name, flags(equation.invars), equation.outvars
        if not any(operands) or (smooth and name == "stop_gradient"):
            continue
        if name == "jit":
            results = compress(results, reach(equation.params["jaxpr"], operands, smooth))
        elif name == "optimization_barrier":
            results = compress(results, operands)
        reached.update(v for v in results if not smooth or is_smooth(v.aval))
    return flags(jaxpr.outvars)
