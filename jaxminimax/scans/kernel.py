"""Asks XLA's CPU backend to compile a loop as one kernel.

XLA runs each fused operation of a loop's body as a task of its own, at some 40 ns each, unless
the body is tiny. Then it outlines the loop into a call with the attribute `xla_cpu_small_call`,
and compiles that to one function. Here larger loops are given the same form. A backend that
ignores the attribute computes the same values, more slowly.
"""

import collections
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend import core
from jax.extend.mlir import ir
from jax.extend.mlir.dialects import func, stablehlo
from jax.interpreters import mlir
from jaxtyping import Array

from jaxminimax.scans import scalars
from jaxminimax.scans.jaxprs import bind, equations, evaluate, live_part
from jaxminimax.scans.overwrite import in_turn

# Such a kernel cannot call XLA's runtime, which products, scatters and factorisations do.
_SELF_CONTAINED = {
    *scalars.CALLS, *scalars.ELEMENTWISE, *scalars.REARRANGEMENTS,
    "kernel", "while", "cond", "bitcast_convert_type",
    "dynamic_slice", "dynamic_update_slice", "gather",
    "random_seed", "random_wrap", "random_unwrap", "random_split", "random_fold_in", "random_bits",
}  # fmt: skip
_REDUCING = {*scalars.REDUCTIONS, "argmax", "argmin", "cumsum"}
# XLA hands a reduction of more numbers than this to a library.
MOST_ENTRIES = 4095
# How many operations may be computed again to save storing one value.
_MOST_REPEATED = 30

_kernel_p = core.Primitive("kernel")
_kernel_p.multiple_results = True
_kernel_p.def_abstract_eval(lambda *_, jaxpr, slots: [atom.aval for atom in jaxpr.outvars])


class NotSelfContained(Exception):
    """The loop holds an operation that cannot be part of a single kernel."""


def repeat(
    count: int | Array, body: Callable[[Array, Any], Any], state: Any, innermost: bool = False
) -> Any:
    """`lax.fori_loop(0, count, body, state)` as one kernel. For use in lowering rules only.

    An `innermost` loop's results are ordered to overwrite its state.
    """
    # XLA would unroll a short loop and fuse it differently, which changes the last bits.
    limit = lax.optimization_barrier(jnp.asarray(count, np.int32))

    def iterate(pair: tuple[Array, Any]) -> tuple[Array, Any]:
        # Newer releases split a kernel up again if its loop's body is more than one task.
        return _kernel(lambda pair: (pair[0] + 1, body(*pair)), pair, innermost)

    start = (np.int32(0), state)
    return _kernel(lambda pair: lax.while_loop(lambda p: p[0] < limit, iterate, pair), start)[1]


def _kernel(function: Callable[[Any], Any], operand: Any, overwriting: bool = False) -> Any:
    jaxpr, operands, structure = live_part(function, operand)
    if not all(map(_is_self_contained, equations(jaxpr))):
        raise NotSelfContained
    places = {id(x): i for i, x in enumerate(operands)}
    slots = tuple(places.get(id(x)) for x in jax.tree.leaves(operand)) if overwriting else ()
    return structure.unflatten(_kernel_p.bind(*operands, jaxpr=jaxpr, slots=slots))


def _is_self_contained(equation: Any) -> bool:
    name = equation.primitive.name
    if name in _REDUCING:
        terms = equation.invars[0].aval
        return terms.size <= MOST_ENTRIES or terms.dtype == bool
    return name in _SELF_CONTAINED


def _evaluate(jaxpr: Any, slots: tuple[int | None, ...], *operands: Array) -> list[Array]:
    """Runs a jaxpr, with a barrier after each shared value that took many operations.

    XLA would otherwise copy all of those operations into every fusion that reads the value.
    """
    atoms = [atom for equation in jaxpr.eqns for atom in equation.invars] + list(jaxpr.outvars)
    readers = collections.Counter(atom for atom in atoms if isinstance(atom, core.Var))
    behind: dict[Any, set[Any]] = collections.defaultdict(set)

    def apply(equation: Any, operands: list[Any]) -> list[Any]:
        results = bind(equation, operands)
        if equation.primitive.multiple_results:
            return results
        (result,) = equation.outvars
        fused = set().union(*(behind[a] for a in equation.invars if isinstance(a, core.Var)))
        if equation.primitive.name in scalars.ELEMENTWISE:
            fused.add(result)
            if (readers[result] - 1) * len(fused) > _MOST_REPEATED:
                return lax.optimization_barrier(results)
        behind[result] = fused
        return results

    results = [jnp.asarray(result) for result in evaluate(jaxpr, operands, apply)]
    return in_turn(jaxpr, slots, operands, results)


def _lower(context: Any, *operands: Any, jaxpr: Any, slots: Any) -> Any:
    # The operands go in one tuple, since XLA aborts if a kernel has a parameter that it never
    # reads. Under jax.export the platform's index and any symbolic sizes go in with them.
    hidden = len(context.dim_var_values)
    module, packed = context.module_context, stablehlo.tuple([*context.dim_var_values, *operands])
    callee = func.FuncOp("kernel", ([packed.type], []), visibility="private", ip=module.ip)
    module.symbol_table.insert(callee)
    body = mlir.lower_fun(functools.partial(_evaluate, jaxpr, slots))
    with ir.InsertionPoint(callee.add_entry_block()) as entry:
        (parameter,) = entry.block.arguments
        parts = [stablehlo.get_tuple_element(parameter, i) for i in range(hidden + len(operands))]
        inside = context.replace(dim_var_values=parts[:hidden], const_lowering={})
        results = list(body(inside, *parts[hidden:]))
        func.return_(results)
    types = [result.type for result in results]
    callee.function_type = ir.TypeAttr.get(ir.FunctionType.get([packed.type], types))
    call = func.CallOp(callee, [packed])
    attributes = {"xla_cpu_small_call": "true", "inlineable": "false"}
    call.attributes["mhlo.frontend_attributes"] = ir.DictAttr.get(
        {name: ir.StringAttr.get(value) for name, value in attributes.items()}
    )
    return call.results


mlir.register_lowering(_kernel_p, _lower)
