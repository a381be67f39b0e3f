"""The engine that takes one round after another, reading and writing its arrays in place."""

import functools
import math
from collections.abc import Callable, Sequence
from itertools import compress
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array

from jaxminimax.scans import kernel, scalars
from jaxminimax.scans.program import Loop, Merge, Port
from jaxminimax.scans.total import Total


def serial(
    loop: Loop,
    operands: Sequence[Array],
    block: Sequence[int],
    *,
    unroll: int = 1,
    one_kernel: bool = False,
) -> list[Array]:
    """Runs the loop, one block of series at a time.

    Args:
        loop: What to run.
        operands: The loop's operands.
        block: How many series of each batch go down the time axis together.
        unroll: How many rounds make one iteration.
        one_kernel: Whether to compile the loop as one CPU kernel.
    """
    splitting = scalars.worth_splitting(loop.step)
    narrow = loop.replace(batch=tuple(block))
    step = _split_step(narrow, splitting, one_kernel)
    counts = [-(-size // width) for size, width in zip(loop.batch, block, strict=True)]
    fixed = loop.num_constants + loop.num_carry
    ports_in, ports_out = loop.inputs[:fixed], loop.outputs
    stacked = [port.timed for port in ports_out]
    merges = [merge for merge in loop.merges if merge is not None]

    def repeat(count: int, body: Callable[[Array, Any], Any], state: Any) -> Any:
        if one_kernel:
            return kernel.repeat(count, body, state)
        rounds = lambda pair, _: ((pair[0] + 1, body(*pair)), None)  # noqa: E731
        return lax.scan(rounds, (np.int32(0), state), length=count, unroll=unroll)[0][1]

    def run_block(index: Any, buffers: list[Array]) -> list[Array]:
        corner = []
        for size, width, count in zip(loop.batch, block, counts, strict=True):
            # The last block is moved back to fit, and repeats a few series.
            corner.append(jnp.minimum(lax.rem(index, np.int32(count)) * width, size - width))
            index = lax.div(index, np.int32(count))
        window = functools.partial(_Window, loop, corner, block)

        entering = [window(port).read(x) for x, port in zip(operands, ports_in, strict=False)]
        pieces = narrow.vmap(lambda *xs: [_pieces(x, splitting) for x in xs], ports_in, ports_in)
        constants, init, _ = loop.operands(pieces(*entering))
        totals = [
            [
                _start(merge, jnp.zeros(loop.axes(port, 1, block) + shape, a.dtype))
                for shape in _shapes(a, splitting)
            ]
            for merge, port, a in zip(
                loop.merges,
                loop.results(ports_out)[1],
                loop.results(loop.step.out_avals)[1],
                strict=True,
            )
            if merge is not None
        ]

        def run_round(i: Array, state: Any) -> Any:
            carry, totals, stacks = state
            t = loop.length - 1 - i if loop.reverse else i
            rows = zip(operands[fixed:], loop.inputs[fixed:], strict=True)
            results = step(*constants, *carry, *(window(port, t).read(x) for x, port in rows))
            carry, outputs = loop.results(results)
            terms = compress(outputs, loop.merges)
            totals = [
                [_add(merge, *pair) for pair in zip(total, term, strict=True)]
                for merge, total, term in zip(merges, totals, terms, strict=True)
            ]
            rows = compress(zip(ports_out, results, strict=True), stacked)
            stacks = [window(p, t).write(x, row) for x, (p, row) in zip(stacks, rows, strict=True)]
            return carry, totals, stacks

        state = (init, totals, list(compress(buffers, stacked)))
        carry, totals, stacks = repeat(loop.length, run_round, state)
        ends = carry + [[x.value if isinstance(x, Total) else x for x in xs] for xs in totals]
        ports = [port for port in ports_out if not port.timed]
        avals = [a for a, timed in zip(loop.step.out_avals, stacked, strict=True) if not timed]
        whole = narrow.vmap(lambda *xs: list(map(_whole, xs, avals)), ports, ports)(*ends)
        stacks, whole = iter(stacks), iter(whole)
        return [
            next(stacks) if port.timed else window(port).write(buffer, next(whole))
            for buffer, port in zip(buffers, ports_out, strict=True)
        ]

    # A single round gets arrays with a spare row. XLA then compiles the same arithmetic as for
    # any other length, and a loop that is resumed round by round keeps its last bits.
    spare = one_kernel and loop.length == 1
    if spare:
        operands = [
            jnp.repeat(x, 2, loop.time_axis(port)) if port.timed else x
            for x, port in zip(operands, loop.inputs, strict=True)
        ]
    types = loop.replace(length=loop.length + spare).result_types()
    buffers, blocks = [lax.empty(a.shape, a.dtype) for a in types], math.prod(counts)
    results = run_block(np.int32(0), buffers) if blocks == 1 else repeat(blocks, run_block, buffers)
    return [
        lax.slice_in_dim(x, 0, 1, axis=loop.time_axis(port)) if spare and port.timed else x
        for x, port in zip(results, loop.outputs, strict=True)
    ]


class _Window:
    """The part of an array that belongs to one block of series, and to round `t`."""

    def __init__(
        self, loop: Loop, corner: list[Array], block: Sequence[int], port: Port, t: Any = None
    ) -> None:
        self.start, self.sizes = loop.axes(port, t, corner), loop.axes(port, 1, block)
        self.time = [loop.time_axis(port)] * port.timed

    def corner(self, x: Array) -> list[Any]:
        return self.start + [np.int32(0)] * (x.ndim - len(self.start))

    def read(self, x: Array) -> Array:
        if not self.start:
            return x
        sizes = self.sizes + list(x.shape[len(self.sizes) :])
        part = lax.dynamic_slice(x, self.corner(x), sizes, allow_negative_indices=False)
        return lax.squeeze(part, self.time)

    def write(self, x: Array, part: Array) -> Array:
        if not self.start:
            return part
        part = lax.expand_dims(part, self.time)
        return lax.dynamic_update_slice(x, part, self.corner(x), allow_negative_indices=False)


def _split_step(loop: Loop, splitting: bool, spell_products: bool) -> Callable[..., list[Any]]:
    """One round of a block. What stays in the loop comes as pieces, and rows come whole."""

    def step(*operands: Any) -> list[Any]:
        values = [
            x if port.timed else _unpiece(x, aval)
            for x, port, aval in zip(operands, loop.inputs, loop.step.in_avals, strict=True)
        ]
        results = scalars.Interpreter(splitting, spell_products).run(loop.step, values)
        return [
            _strong(scalars.join(x)) if port.timed else _pieces(x, splitting)
            for x, port in zip(results, loop.outputs, strict=True)
        ]

    return loop.vmap(step, [p.untimed() for p in loop.inputs], [p.untimed() for p in loop.outputs])


def _strong(x: Any) -> Array:
    return jnp.asarray(x, x.dtype)


def _pieces(x: Any, splitting: bool) -> list[Array]:
    """An array as a list: of its scalars if it is to be split, and otherwise of itself."""
    if scalars.is_split(x) or (splitting and scalars.is_small(x)):
        return list(map(_strong, scalars.split(x).flat))
    return [_strong(x)]


def _shapes(aval: Any, splitting: bool) -> list[list[int]]:
    return [[]] * aval.size if splitting and scalars.is_small(aval) else [list(aval.shape)]


def _unpiece(pieces: list[Array], aval: Any) -> Any:
    return pieces[0] if pieces[0].shape == aval.shape else scalars.pack(pieces, aval.shape)


def _whole(pieces: list[Array], aval: Any) -> Array:
    return scalars.join(_unpiece(pieces, aval))


def _start(merge: Merge, zeros: Array) -> Any:
    if merge == "sum":
        return Total.of(zeros)
    return jnp.full_like(zeros, -jnp.inf if merge == "max" else True)


def _add(merge: Merge, total: Any, term: Array) -> Any:
    if merge == "sum":
        return total.plus(term)
    return jnp.maximum(total, term) if merge == "max" else total & term
