"""Takes a loop to the engines when its types say where its arrays live.

The engines know nothing of such types. So the step is traced again without them, and the loop is
bound on automatic mesh axes, or on arrays whose types hide that they vary between devices.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax import lax
from jax.extend import core
from jax.interpreters import ad, batching, mlir
from jaxtyping import Array

from jaxminimax.compiler.jaxprs import equations, evaluate
from jaxminimax.scans.placement import on_auto_axes, varying_axes

_CASTS = ("pvary", "reshard")


def can_untype(jaxpr: Any) -> bool:
    """Whether the step's arrays are whole on each device, and it has no inner control flow."""
    mesh = jax.sharding.get_abstract_mesh()
    atoms = [*jaxpr.constvars, *jaxpr.invars, *(v for e in equations(jaxpr) for v in e.outvars)]
    inner = (e for e in equations(jaxpr) if e.primitive.name != "jit")
    return (
        bool(mesh.explicit_axes) != bool(mesh.manual_axes)
        and not any(any(atom.aval.sharding.spec) for atom in atoms)
        and not any("loop" in e.params or any(core.jaxprs_in_params(e.params)) for e in inner)
    )


def evaluate_untyped(jaxpr: Any, consts: Sequence[Any], *operands: Array) -> list[Array]:
    """Runs a jaxpr that `can_untype`, less all that it says of placement."""

    def apply(equation: Any, operands: list[Any]) -> list[Any]:
        primitive, name, params = equation.primitive, equation.primitive.name, equation.params
        if name == "jit":
            return evaluate_untyped(params["jaxpr"].jaxpr, params["jaxpr"].consts, *operands)
        if name in _CASTS:
            return operands
        params = {key: None if key.endswith("sharding") else x for key, x in params.items()}
        results = primitive.bind(*operands, **primitive.get_bind_params(params))
        return results if primitive.multiple_results else [results]

    return evaluate(jaxpr, [*consts, *operands], apply)


def untyped(run: Callable[[Any], list[Array]], operands: Any, types: Sequence[Any]) -> list[Array]:
    """`run(operands)`, which sees no placement. Its results vary as `types` do."""
    if jax.sharding.get_abstract_mesh().explicit_axes:
        return on_auto_axes(run)(operands)

    # A shared operand's cotangents are summed over the axes on which the result varies, and no
    # others. So each set of axes has a loop of its own, which is pruned to its own results.
    @functools.cache
    def results(axes: frozenset[Any]) -> list[Array]:
        def hidden(x: Array) -> Array:
            x = lax.pcast(x, tuple(axes - varying_axes(x)), to="varying")
            return _retype_p.bind(x, varying=frozenset())

        return [_retype_p.bind(x, varying=axes) for x in run(jax.tree.map(hidden, operands))]

    return [results(aval.manual_axis_type.varying)[i] for i, aval in enumerate(types)]


def _retyped(aval: Any, *, varying: frozenset[Any]) -> Any:
    return aval.update(manual_axis_type=aval.manual_axis_type.update(varying=varying))


def _transpose(cotangent: Array, x: Any, *, varying: frozenset[Any]) -> list[Array]:
    return [_retype_p.bind(cotangent, varying=x.aval.manual_axis_type.varying)]


# The identity. Unlike `pcast`, it goes both ways and its transpose sums nothing.
_retype_p = core.Primitive("retype")
_retype_p.def_impl(lambda x, varying: x)
_retype_p.def_abstract_eval(_retyped)
ad.deflinear2(_retype_p, _transpose)
batching.defvectorized(_retype_p)
mlir.register_lowering(_retype_p, lambda _, x, varying: [x])
