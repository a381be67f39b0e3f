"""Runs a loop one round after another: as a compiled kernel, or else on `lax.scan`."""

import functools
import math
from collections.abc import Callable, Sequence
from itertools import compress
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxminimax.compiler.job import Job, Layout, Unsupported
from jaxminimax.scans import choice
from jaxminimax.scans.program import Loop, Port, blank, fill
from jaxminimax.scans.total import Total

# For each merge: what is carried before the first round, and after one more term.
_STARTS: dict[str, list[Any]] = {"sum": [0, 0], "max": [-math.inf], "all": [True]}
_UPDATES: dict[str, Callable[..., Sequence[Array]]] = {
    "sum": lambda term, *total: Total(*total).plus(term),
    "max": lambda term, total: [jnp.maximum(total, term)],
    "all": lambda term, total: [total & term],
}


def serial(loop: Loop, *operands: Array, compiled: bool = False, unroll: int = 1) -> list[Array]:
    """The loop's results.

    Args:
        loop: What to run.
        *operands: Its operands.
        compiled: Whether to try a CPU kernel before XLA.
        unroll: How many rounds make one iteration, if XLA runs it.
    """
    if any(loop.merges):
        run = functools.partial(serial, compiled=compiled, unroll=unroll)
        return _carrying_merges(run, loop, operands)
    if compiled and (cpu := choice.load("compiler.cpu")):
        try:
            return _compiled(cpu.run, loop, operands)
        except Unsupported:
            pass
        except Exception as error:
            choice.report("compiler.cpu", error)
    return _in_xla(loop, operands, unroll)


def _carrying_merges(run: Callable[..., Any], loop: Loop, operands: Sequence[Array]) -> list[Array]:
    """Runs the loop with its merges as part of its carry."""
    merging = [False] * loop.num_carry + [merge is not None for merge in loop.merges]
    merges = [merge for merge in loop.merges if merge]
    types = zip(loop.outputs, loop.step.out_avals, loop.result_types(), strict=True)
    extras = [
        (port, blank(inner), jnp.full(outer.shape, start, outer.dtype))
        for merge, (port, inner, outer) in zip(merges, compress(types, merging), strict=True)
        for start in _STARTS[merge]
    ]
    ports, inner_types, starts = zip(*extras, strict=True)
    fixed, count = loop.num_constants + loop.num_carry, len(extras)

    def grouped(totals: Sequence[Array]) -> list[list[Array]]:
        rest = iter(totals)
        return [[next(rest) for _ in _STARTS[merge]] for merge in merges]

    def with_totals(items: Sequence[Any], totals: Sequence[Any]) -> tuple[Any, ...]:
        return (*items[:fixed], *totals, *items[fixed:])

    def without_terms(results: Sequence[Any], totals: Sequence[Any]) -> tuple[Any, ...]:
        carry, outputs = loop.results([x for x, m in zip(results, merging, strict=True) if not m])
        return (*carry, *totals, *outputs)

    def step(*flat: Array) -> tuple[Array, ...]:
        results = loop(*flat[:fixed], *flat[fixed + count :])
        triples = zip(merges, compress(results, merging), grouped(flat[fixed:]), strict=True)
        return without_terms(
            results, [x for m, term, old in triples for x in _UPDATES[m](term, *old)]
        )

    carrying = loop.replace(
        step=jax.make_jaxpr(step)(*with_totals([*map(blank, loop.step.in_avals)], inner_types)),
        merges=tuple(merge for merge in loop.merges if not merge),
        inputs=with_totals(loop.inputs, ports),
        outputs=without_terms(loop.outputs, ports),
    )
    carry, rest = loop.results(run(carrying, *with_totals(operands, starts)))
    totals, stacks = (total[0] for total in grouped(rest)), iter(rest[count:])
    return carry + [next(totals if merge else stacks) for merge in loop.merges]


def _compiled(
    run: Callable[..., list[Array]], loop: Loop, operands: Sequence[Array]
) -> list[Array]:
    def layout(port: Port, inner: Any) -> Layout:
        levels = list(range(len(loop.batch)))
        order, sizes = loop.axes(port, "time", levels), loop.leading_shape(port)
        apart = {axis: math.prod(sizes[i + 1 :]) * inner.size for i, axis in enumerate(order)}
        time, offset = apart.get("time", 0), 0
        if loop.window and port.timed:
            apart[0], offset = loop.window.stride * time, loop.window.first * time
        return Layout(inner, tuple(apart.get(level, 0) for level in levels), time, offset)

    job = Job(
        loop.step,
        *loop.operands([*map(layout, loop.inputs, loop.step.in_avals, strict=True)]),
        *loop.results([*map(layout, loop.outputs, loop.step.out_avals, strict=True)]),
        loop.length,
        loop.reverse,
        loop.batch,
        settles=loop.kind == "sweep",
    )
    types = [*map(blank, loop.result_types())]
    keys = [*map(_is_key, types)]
    words = [jax.eval_shape(jax.random.key_data, x) for x in compress(types, keys)]
    operands = [jax.random.key_data(x) if _is_key(x) else x for x in operands]
    results = run(job, operands, fill(keys, words, types))
    wrapped = [jax.random.wrap_key_data(x, impl="threefry2x32") for x in compress(results, keys)]
    return fill(keys, wrapped, results)


def _is_key(x: Any) -> bool:
    return jnp.issubdtype(x.dtype, jax.dtypes.prng_key)


def _in_xla(loop: Loop, operands: Sequence[Array], unroll: int) -> list[Array]:
    if loop.window is None:
        return loop.plain(*operands, unroll=unroll)
    (first, stride, whole), count = loop.window, loop.batch[0]
    covered = count * loop.length

    def cut(x: Array, port: Port) -> Array:
        axis = max(port.time_axis - 1, 0)  # The chunks have no axis of their own here.
        if stride == loop.length:
            x = jax.lax.slice_in_dim(x, first, first + covered, axis=axis)
            x = x.reshape(*x.shape[:axis], count, loop.length, *x.shape[axis + 1 :])
        else:
            x = jnp.take(
                x, first + stride * np.arange(count)[:, None] + np.arange(loop.length), axis
            )
        return jnp.moveaxis(x, axis, port.batch_axis)

    def joined(x: Array, port: Port) -> Array:
        axis = max(port.time_axis - 1, 0)
        x = jax.lax.collapse(jnp.moveaxis(x, port.batch_axis, axis), axis, axis + 2)
        ends = [(first, whole - first - covered) if i == axis else (0, 0) for i in range(x.ndim)]
        return jnp.pad(x, ends)

    operands = [cut(x, p) if p.timed else x for x, p in zip(operands, loop.inputs, strict=True)]
    results = loop.replace(window=None).plain(*operands, unroll=unroll)
    return [joined(x, p) if p.timed else x for x, p in zip(results, loop.outputs, strict=True)]
