"""The engine for a sweep that settles: blocks of rounds that must repeat are not run again.

If a block leaves the state exactly as it found it, each later block with the same inputs gives
the same outputs, bit for bit. A long sweep is then a head, a repeated middle and a tail. Nothing
is approximated, and a sweep that never settles runs in full.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array

from jaxminimax.scans.jaxprs import is_smooth
from jaxminimax.scans.program import Loop, merge_rounds


def can_settle(loop: Loop) -> bool:
    """Whether the loop is a sweep, on arrays that can be compared bit by bit."""
    dtypes = [a.dtype for a in loop.step.in_avals]
    return loop.kind == "sweep" and not any(jnp.issubdtype(d, np.complexfloating) for d in dtypes)


def settled(
    engine: Callable[..., list[Array]], span: int, loop: Loop, *operands: Array
) -> list[Array]:
    """Runs a time-first loop on `engine`, in blocks of `span` rounds.

    Cycles are skipped too, if their period divides `span`.
    """
    stacked = loop.stacking("sum", "max", "all")
    constants, init, rows = loop.operands(operands)
    count, rest = divmod(loop.length, span)
    block = stacked.replace(length=span)
    # Blocks are numbered in the order in which they run. What is left over runs last.
    offset = rest if loop.reverse else 0

    def position(index: Array) -> Array:
        return count - 1 - index if loop.reverse else index

    repeats = jnp.ones(count - 1, bool)
    for x in rows:
        blocks = x[offset : offset + count * span].reshape(count, span, *x.shape[1:])
        repeats &= jnp.all(_same(blocks[1:], blocks[:-1]), range(1, blocks.ndim))
    indices = jnp.arange(count, dtype=np.int32)
    changes = jnp.where(repeats[::-1] if loop.reverse else repeats, count, indices[1:])
    next_change = lax.cummin(jnp.append(changes, np.int32(count)), reverse=True)

    def run_block(state: Any) -> Any:
        index, carry, ran, stacks = state
        start = offset + position(index) * span
        part = [lax.dynamic_slice_in_dim(x, start, span) for x in rows]
        after, outputs = loop.results(engine(block, *constants, *carry, *part))
        still = identical(carry, after)
        stacks = [
            lax.dynamic_update_index_in_dim(stack, x, index, 0)
            for stack, x in zip(stacks, outputs, strict=True)
        ]
        ran = lax.dynamic_update_index_in_dim(ran, index, index, 0)
        return jnp.where(still, next_change[index], index + 1), after, ran, stacks

    stacks = [lax.empty((count, *a.shape), a.dtype) for a in loop.results(block.result_types())[1]]
    start = (np.int32(0), init, jnp.zeros_like(indices), stacks)
    _, carry, ran, stacks = lax.while_loop(lambda state: state[0] < count, run_block, start)
    sources = lax.cummax(ran)[::-1] if loop.reverse else lax.cummax(ran)
    outputs = [
        x.at[sources].get(mode="promise_in_bounds").reshape(count * span, *x.shape[2:])
        for x in stacks
    ]
    if rest:
        tail = [x[:rest] if loop.reverse else x[-rest:] for x in rows]
        carry, last = loop.results(engine(stacked.replace(length=rest), *constants, *carry, *tail))
        pairs = zip(last, outputs, strict=True) if loop.reverse else zip(outputs, last, strict=True)
        outputs = [jnp.concatenate(pair) for pair in pairs]
    return [*carry, *map(merge_rounds, loop.merges, outputs)]


def identical(these: list[Array], those: list[Array]) -> Array:
    """Whether two lists of arrays hold the same bits."""
    return functools.reduce(
        jnp.logical_and, map(jnp.all, map(_same, these, those)), jnp.array(True)
    )


def _same(a: Array, b: Array) -> Array:
    """Equality of bits, so that NaN settles too and the two zeros differ."""
    if not is_smooth(a):
        return a == b
    bits = np.dtype(f"uint{8 * a.dtype.itemsize}")
    return lax.bitcast_convert_type(a, bits) == lax.bitcast_convert_type(b, bits)
