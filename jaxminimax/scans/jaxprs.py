"""Walking, running and pruning jaxprs. Their classes differ between JAX releases, hence `Any`."""

from collections.abc import Callable, Iterator, Sequence
from itertools import compress
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend import core
from jax.interpreters import partial_eval


def is_smooth(array: Any) -> bool:
    """Whether an array of this dtype has derivatives."""
    return jnp.issubdtype(array.dtype, jnp.inexact)


def equations(jaxpr: Any) -> Iterator[Any]:
    """Every equation of a jaxpr, those in its calls, branches and loops included."""
    for equation in jaxpr.eqns:
        yield equation
        for inner in core.jaxprs_in_params(equation.params):
            yield from equations(inner)


def bind(equation: Any, operands: Sequence[Any]) -> list[Any]:
    """An equation's results on new operands."""
    primitive = equation.primitive
    results = primitive.bind(*operands, **primitive.get_bind_params(equation.params))
    return list(results) if primitive.multiple_results else [results]


def evaluate(
    jaxpr: Any, operands: Sequence[Any], apply: Callable[[Any, list[Any]], Sequence[Any]]
) -> list[Any]:
    """Runs a jaxpr on its constants and operands, with `apply` in the place of `bind`."""
    values = dict(zip([*jaxpr.constvars, *jaxpr.invars], operands, strict=True))

    def read(atoms: Any) -> list[Any]:
        return [
            values[atom] if isinstance(atom, core.Var) else np.asarray(atom.val, atom.aval.dtype)
            for atom in atoms
        ]

    for equation in jaxpr.eqns:
        values.update(zip(equation.outvars, apply(equation, read(equation.invars)), strict=True))
    return read(jaxpr.outvars)


def live_part(function: Callable[[Any], Any], operand: Any) -> tuple[Any, list[Any], Any]:
    """Traces a function less its dead code, which JAX does not remove from a lowering rule.

    Returns:
        The jaxpr, the constants and operands to run it on, and the structure of its result.
    """
    traced, result = jax.make_jaxpr(function, return_shape=True)(operand)
    jaxpr, used = partial_eval.dce_jaxpr(traced.jaxpr, [True] * len(traced.out_avals))
    operands = [*traced.consts, *compress(jax.tree.leaves(operand), used)]
    return jaxpr, operands, jax.tree.structure(result)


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
