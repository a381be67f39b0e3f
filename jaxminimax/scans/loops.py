"""The loops that games are written in. Each means what `lax.scan` means."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.core import eval_jaxpr
from jaxtyping import Array

from jaxminimax.scans.jaxprs import equations
from jaxminimax.scans.placement import is_placed, on_mesh, placed_for
from jaxminimax.scans.primitive import bind_loop
from jaxminimax.scans.program import Kind, Merge, blank, fill, merge_rounds
from jaxminimax.scans.untyped import can_untype, evaluate_untyped, untyped

Step = Callable[[Any, Any], tuple[Any, Any]]


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Merged:
    """Marks an output of a step that is merged over the rounds, and so never stored.

    Attributes:
        value: The round's term: floating-point for "sum" and "max", and boolean for "all".
        merge: How the terms are merged. Sums are compensated, so float32 does not stall.

    Example:
        >>> step = lambda level, y: (y, Merged((y - level) ** 2, "sum"))
        >>> float(scan(step, 0.0, jnp.array([1.0, 3.0]))[1])
        5.0
    """

    value: Array
    merge: Merge = dataclasses.field(metadata={"static": True})


def scan(
    step: Step, init: Any, xs: Any = None, *, length: int | None = None, reverse: bool = False
) -> tuple[Any, Any]:
    """`lax.scan` for any step, on the engine that suits its batch and platform."""
    return _loop(step, init, xs, length, reverse, "any")


def sweep(
    step: Step, init: Any, xs: Any = None, *, length: int | None = None, reverse: bool = False
) -> tuple[Any, Any]:
    """`scan` for a coefficient recursion, whose state is likely to settle.

    Long stretches in which the state and `xs` repeat exactly are not computed again. A round
    counter in either one prevents that.
    """
    return _loop(step, init, xs, length, reverse, "sweep")


def linear_scan(
    step: Callable[[Any, Any, Any], tuple[Any, Any]],
    init: Any,
    coefficients: Any,
    inputs: Any,
    *,
    reverse: bool = False,
) -> tuple[Any, Any]:
    """Scans `step(coefficients[t], state, inputs[t]) -> (state, outputs)` over `t`.

    The new state must be affine in the old one, which lets an accelerator run all parts of the
    horizon at once. The outputs may be any function of it.
    """

    def one_round(state: Any, row: tuple[Any, Any]) -> tuple[Any, Any]:
        return step(row[0], state, row[1])

    return _loop(one_round, init, (coefficients, inputs), None, reverse, "linear")


def _loop(
    step: Step, init: Any, xs: Any, length: int | None, reverse: bool, kind: Kind
) -> tuple[Any, Any]:
    """Binds the primitive, or leaves to `lax.scan` what the primitive cannot carry."""
    init, xs = jax.tree.map(jnp.asarray, (init, xs))
    rows = jax.tree.leaves(xs)
    lengths: set[Any] = {x.shape[0] if x.ndim else None for x in rows} | ({length} - {None})
    if len(lengths) != 1 or not _is_ordinary([*jax.tree.leaves(init), *rows], *lengths):
        return _plain(step, init, xs, length, reverse)
    row = jax.tree.map(lambda x: x[0] if is_placed(x) else blank(x, x.shape[1:]), xs)
    init = placed_for(lambda carry: step(carry, jax.tree.map(lambda x: x[0], xs))[0], init)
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
        return _plain(step, init, xs, length, reverse)

    # NumPy constants stay in the step, where their zeros and ones can fold.
    hoisted = [isinstance(constant, jax.Array) for constant in traced.consts]
    constants = [constant for constant in traced.consts if isinstance(constant, jax.Array)]

    def flat_step(*operands: Array) -> list[Array]:
        consts = fill(hoisted, operands[: len(constants)], traced.consts)
        run = evaluate_untyped if placed else eval_jaxpr
        return run(traced.jaxpr, consts, *operands[len(constants) :])

    marks, structure = jax.tree.flatten(outputs, _is_merged)
    merges: list[Merge | None] = [mark.merge if _is_merged(mark) else None for mark in marks]
    operands = (constants, jax.tree.leaves(init), rows)
    count = len(operands[1])

    def run(operands: Any) -> list[Array]:
        return bind_loop(flat_step, operands, merges, *lengths, reverse=reverse, kind=kind)

    types = [*map(jax.typeof, operands[1]), *traced.out_avals[count:]]
    results = untyped(run, operands, types) if placed else run(operands)
    return jax.tree.structure(init).unflatten(results[:count]), structure.unflatten(results[count:])


def _is_merged(node: Any) -> bool:
    return isinstance(node, Merged)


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


def _plain(step: Step, init: Any, xs: Any, length: int | None, reverse: bool) -> tuple[Any, Any]:
    """`lax.scan` itself, which also words the errors."""
    init = placed_for(lambda carry: step(carry, jax.tree.map(lambda x: x[0], xs))[0], init)
    carry, outputs = on_mesh(lax.scan(step, init, xs, length, reverse))
    return carry, jax.tree.map(
        lambda x: merge_rounds(x.merge, x.value) if _is_merged(x) else x,
        outputs,
        is_leaf=_is_merged,
    )
