"""Writes one round of a job, by running its jaxpr on a kernel's arrays."""

import collections
import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.extend import core

from jaxminimax.compiler.arithmetic import Arithmetic
from jaxminimax.compiler.arrays import Array, Memory, is_small, ravel
from jaxminimax.compiler.composites import COMPOSITES
from jaxminimax.compiler.jaxprs import evaluate
from jaxminimax.compiler.job import Job, Layout, Unsupported, scalar_dtype
from jaxminimax.compiler.rules import RULES, elementwise
from jaxminimax.compiler.writer import Position, Scalar, Writer

# Primitives that only call a jaxpr, with the parameter that holds it.
_CALLS = {
    "jit": "jaxpr",
    "remat2": "jaxpr",
    "closed_call": "call_jaxpr",
    "custom_jvp_call": "call_jaxpr",
}
_LONGEST_LITERAL = 256  # Such an array is stored again in every round.


def write_round(
    writer: Writer,
    job: Job,
    constants: list[Array],
    carry: list[Memory],
    rows: list[Memory],
    keep: Callable[[list[Array]], None],
) -> None:
    """Moves the carry on by one round, and hands the round's outputs to `keep`."""
    results = _run(writer, job.step, [*constants, *read(carry + rows, job.init + job.rows)])
    after, outputs = results[: len(carry)], results[len(carry) :]
    keep(outputs)
    # A large array may still read the old carry, so all are copied before any is overwritten.
    changed = [
        (x, memory) for x, memory in zip(after, carry, strict=True) if x.memory is not memory
    ]
    for x, _ in changed:
        if x.scalars is None and (x.memory is None or any(x.memory is old for old in carry)):
            x.memory = x.copy()
    for x, memory in changed:
        x.write_to(memory)


def read(memories: Sequence[Memory], layouts: Sequence[Layout]) -> list[Array]:
    return [Array.of(m, layout.type.shape) for m, layout in zip(memories, layouts, strict=True)]


def copy(sources: Sequence[Memory], targets: Sequence[Memory], layouts: Sequence[Layout]) -> None:
    for x, target in zip(read(sources, layouts), targets, strict=True):
        x.write_to(target)


def locate(writer: Writer, pointer: Any, layout: Layout, series: Sequence[Position]) -> Memory:
    """The first round of the series at these coordinates."""
    start = sum(p * stride for p, stride in zip(series, layout.strides, strict=True))
    return Memory(pointer, layout.dtype, writer.index(start + layout.offset))


def is_owner(writer: Writer, layout: Layout, series: Sequence[Position]) -> Scalar:
    """Whether these series write the result. Of those that share one, only the first does."""
    shared = [p for p, stride in zip(series, layout.strides, strict=True) if not stride]
    total = sum(shared)
    if isinstance(total, int):
        return np.bool_(total == 0)
    return writer.compare("eq", total.first(), np.int64(0))


def _run(writer: Writer, closed: Any, operands: Sequence[Array]) -> list[Array]:
    jaxpr, consts = getattr(closed, "jaxpr", closed), getattr(closed, "consts", [])
    atoms = [atom for equation in jaxpr.eqns for atom in equation.invars] + list(jaxpr.outvars)
    readers = collections.Counter(atom for atom in atoms if isinstance(atom, core.Var))

    def named(variables: Sequence[Any], values: Sequence[Any]) -> list[Array]:
        arrays = [_as_array(writer, x) for x in values]
        pairs = zip(variables, arrays, strict=True)
        return [x.stored() if x.costly and readers[name] > 1 else x for name, x in pairs]

    def apply(equation: Any, operands: list[Any]) -> list[Array]:
        results = _apply(writer, equation, [_as_array(writer, x) for x in operands])
        return named(equation.outvars, results)

    given = named([*jaxpr.constvars, *jaxpr.invars], [*consts, *operands])
    return [_as_array(writer, x) for x in evaluate(jaxpr, given, apply)]


def _apply(writer: Writer, equation: Any, operands: list[Array]) -> Sequence[Array]:
    name, params, op = equation.primitive.name, equation.params, Arithmetic(writer)
    outs = [variable.aval for variable in equation.outvars]
    if name in _CALLS:
        return _run(writer, params[_CALLS[name]], operands)
    if name in COMPOSITES:
        types = [jax.ShapeDtypeStruct(a.aval.shape, a.aval.dtype) for a in equation.invars]
        traced = jax.make_jaxpr(functools.partial(COMPOSITES[name], **params))(*types)
        return _run(writer, traced, operands)
    if name == "platform_index":  # As in `jnp.diagonal`. The default branch is listed as None.
        index = next(
            i for i, names in enumerate(params["platforms"]) if "cpu" in (names or ["cpu"])
        )
        return [_as_array(writer, np.int32(index))]
    if name == "cond" and isinstance(known := operands[0].at(()), np.generic):
        return _run(writer, params["branches"][int(known)], operands[1:])
    if name == "cond":  # Every operation here is safe on any input, so all branches can run.
        branches = [_run(writer, branch, operands[1:]) for branch in params["branches"]]
        choose = functools.partial(op, "select_n")
        return [elementwise(choose, *xs[:1], operands[0], *xs[1:]) for xs in zip(outs, *branches)]  # noqa: B905
    dtypes = [scalar_dtype(out) for out in outs]
    if name == "iota":
        at = lambda i: op.cast(writer.index(i[params["dimension"]]).value(), dtypes[0])  # noqa: E731
        return [Array(writer, outs[0].shape, dtypes[0], 1, at, True)]
    if name in RULES and equation.primitive.multiple_results:
        return RULES[name](outs, *operands, **params)
    if name in RULES:
        return [RULES[name](*outs, *operands, **params)]
    retyping = params.get("out_dtype") is not None
    resizing = name == "bitcast_convert_type" and outs[0].shape != operands[0].shape
    if not op.knows(name) or retyping or resizing:
        raise Unsupported(name)
    return [elementwise(functools.partial(op, name, **params), *outs, *operands)]


def _as_array(writer: Writer, x: Any) -> Array:
    """A constant of the jaxpr, as a kernel's array."""
    if isinstance(x, Array):
        return x
    if not isinstance(x.dtype, np.dtype):
        raise Unsupported("a constant key")
    numbers = np.asarray(x)
    shape, flat, dtype = numbers.shape, numbers.ravel(), scalar_dtype(numbers)
    if is_small(writer, shape):
        return Array(writer, shape, dtype, 1, lambda i: flat[ravel(i, shape)], False)  # pyright: ignore
    if flat.size > _LONGEST_LITERAL:
        raise Unsupported("a large constant")
    memory = Memory.new(writer, dtype, flat.size, 1)
    for position, number in enumerate(flat):
        memory.store(number, position)
    return Array.of(memory, shape)
