"""Traces a step and hands it to the loop primitive. Importing this loads the engines."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.core import eval_jaxpr
from jaxtyping import Array

from jaxminimax.compiler.jaxprs import equations
from jaxminimax.scans import engines as engines  # Registers the lowering rules.
from jaxminimax.scans.merges import Merge, is_merged
from jaxminimax.scans.placement import is_placed
from jaxminimax.scans.primitive import bind_loop
from jaxminimax.scans.program import Kind, blank, fill
from jaxminimax.scans.untyped import can_untype, evaluate_untyped, untyped

_NEWEST_TESTED = (0, 12, 2)
_LARGEST_LITERAL = 36  # A NumPy constant up to this size stays in the step, where it can fold.


def bind(
    step: Callable[..., Any], init: Any, xs: Any, length: int | None, reverse: bool, kind: Kind
) -> tuple[Any, Any] | None:
    """The loop's results, or None if the primitive cannot carry it."""
    rows = jax.tree.leaves(xs)
    lengths: set[Any] = {x.shape[0] if x.ndim else None for x in rows} | ({length} - {None})
    if len(lengths) != 1 or not _is_ordinary([*jax.tree.leaves(init), *rows], *lengths):
        return None
    row = jax.tree.map(lambda x: x[0] if is_placed(x) else blank(x, x.shape[1:]), xs)
    trace = jax.make_jaxpr(lambda *args: step(*args), return_shape=True)
    traced, (carry, outputs) = trace(init, row)
    if jax.tree.structure(carry) == jax.tree.structure(init) and any(
        x.weak_type for x in jax.tree.leaves(init)
    ):
        # As in lax.scan, a Python number takes the dtype that the step gives it.
        init = jax.tree.map(lambda x, to: x.astype(to.dtype) if x.weak_type else x, init, carry)
        traced, (carry, outputs) = trace(init, row)
    names = {equation.primitive.name for equation in equations(traced.jaxpr)}
    arrays = [
        x for x in (*traced.consts, *jax.tree.leaves(init), *rows) if isinstance(x, jax.Array)
    ]
    placed = jax.sharding.get_abstract_mesh().explicit_axes or any(map(is_placed, arrays))
    if (
        _types(carry) != _types(init)
        or traced.effects
        or "custom_vjp_call" in names
        or not _is_ordinary([*traced.consts, *jax.tree.leaves(outputs)], *lengths)
        or (placed and not can_untype(traced.jaxpr))
    ):
        return None

    hoisted = [isinstance(x, jax.Array) or np.size(x) > _LARGEST_LITERAL for x in traced.consts]
    constants = [jnp.asarray(x) for x, moves in zip(traced.consts, hoisted, strict=True) if moves]
    # JAX's caches keep `flat_step`, so it must hold no tracer.
    jaxpr, literals = traced.jaxpr, fill(hoisted, [None] * len(constants), traced.consts)
    run_step, first = evaluate_untyped if placed else eval_jaxpr, len(constants)

    def flat_step(*operands: Array) -> list[Array]:
        return run_step(jaxpr, fill(hoisted, operands[:first], literals), *operands[first:])

    marks, structure = jax.tree.flatten(outputs, is_merged)
    merges: list[Merge | None] = [mark.merge if is_merged(mark) else None for mark in marks]
    operands = (constants, jax.tree.leaves(init), rows)
    count = len(operands[1])

    def run(operands: Any) -> list[Array]:
        return bind_loop(flat_step, operands, merges, *lengths, reverse=reverse, kind=kind)

    types = [*map(jax.typeof, operands[1]), *traced.out_avals[count:]]
    results = untyped(run, operands, types) if placed else run(operands)
    return jax.tree.structure(init).unflatten(results[:count]), structure.unflatten(results[count:])


def rehearse() -> None:
    """Takes a loop through every rule of the primitive, and raises if JAX no longer fits one."""

    def last(rate: Array, y: Array) -> Array:
        results: Any = bind(lambda level, y: (rate * level + y, y), y[0], y, None, False, "any")
        return results[0]

    types = jax.ShapeDtypeStruct((2,), np.float32), jax.ShapeDtypeStruct((2, 3), np.float32)
    jax.jit(jax.vmap(jax.grad(jax.jit(last)))).lower(*types)


def _types(tree: Any) -> Any:
    leaves, structure = jax.tree.flatten(tree)
    return structure, [(x.shape, x.dtype) for x in leaves]


def _is_ordinary(arrays: list[Any], length: Any) -> bool:
    """Whether the engines apply: sizes are known, and JAX compiles."""
    sizes = [length, *(size for x in arrays for size in jnp.shape(x))]
    return (
        all(isinstance(size, int) for size in sizes)
        and length > 0
        and not jax.config.jax_disable_jit  # pyright: ignore[reportAttributeAccessIssue]
    )


if jax.__version_info__ > _NEWEST_TESTED:
    rehearse()
