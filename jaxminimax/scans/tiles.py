"""The engine for a CPU's cache: a few series and a few rounds at a time.

A tile is copied into time-first order, run by the serial engine, and copied to its place in the
results. So a batch is never transposed as a whole, whichever way it lies.
"""

import functools
import math
from collections.abc import Sequence
from itertools import compress
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array

from jaxminimax.scans import kernel
from jaxminimax.scans.program import Loop, Port, fill
from jaxminimax.scans.serial import add_term, no_terms, serial, value_of
from jaxminimax.scans.settling import identical


def tiled(
    loop: Loop, *operands: Array, block: Sequence[int], span: int, skipping: bool = False
) -> list[Array]:
    """Runs a loop as one CPU kernel, in tiles of `block` series by `span` rounds.

    With `skipping`, a tile whose state and inputs are those of the tile before copies its results.
    """
    span = min(span, loop.length)
    tile = loop.replace(batch=tuple(block), length=span, time_first=True)
    blocks = [math.ceil(size / width) for size, width in zip(loop.batch, block, strict=True)]
    tiles = math.ceil(loop.length / span)
    # The short tile comes first. What it writes past its end, the next tile writes over.
    short = np.int32(loop.length - (tiles - 1) * span)
    timed = [port.timed for port in loop.outputs]
    untimed = [not port.timed for port in loop.outputs]
    merges = [merge for merge in loop.merges if merge is not None]

    def run_block(index: Any, results: list[Array]) -> list[Array]:
        corner = []
        for size, width, count in zip(loop.batch, block, blocks, strict=True):
            # The last block is moved back to fit, and repeats a few series.
            corner.append(jnp.minimum(lax.rem(index, np.int32(count)) * width, size - width))
            index = lax.div(index, np.int32(count))

        def start(x: Array, port: Port, t: Any) -> list[Any]:
            leading = loop.axes(port, t, corner)
            return leading + [np.int32(0)] * (x.ndim - len(leading))

        def read(x: Array, port: Port, t: Any = None) -> Array:
            sizes = loop.axes(port, span, block)
            sizes += x.shape[len(sizes) :]
            part = lax.dynamic_slice(x, start(x, port, t), sizes, allow_negative_indices=False)
            return jnp.moveaxis(part, loop.time_axis(port), 0) if port.timed else part

        def write(x: Array, port: Port, part: Array, t: Any = None) -> Array:
            part = jnp.moveaxis(part, 0, loop.time_axis(port)) if port.timed else part
            return lax.dynamic_update_slice(
                x, part, start(x, port, t), allow_negative_indices=False
            )

        def run_tile(i: Array, state: Any) -> Any:
            carry, totals, stacks, last = state
            t = jnp.maximum(short + (i - 1) * span, 0)
            t = loop.length - span - t if loop.reverse else t
            parts = [read(x, port, t) for x, port in rows]
            rounds = jnp.where(i == 0, short, np.int32(span))
            run = functools.partial(serial, tile, *constants, unroll=None, rounds=rounds)
            if skipping:
                ran = lax.cond(
                    (i > 1) & identical(carry + parts, last[0]),
                    lambda *_: last[1],
                    run,
                    *carry,
                    *parts,
                )
                last = (carry + parts, ran)
            else:
                ran = run(*carry, *parts)
            carry, terms = loop.results(list(compress(ran, untimed)))
            outputs = compress(zip(loop.outputs, ran, strict=True), timed)
            stacks = [write(x, *output, t) for x, output in zip(stacks, outputs, strict=True)]
            return carry, list(map(add_term, merges, totals, terms)), stacks, last

        constants, init, rows = loop.operands(list(zip(operands, loop.inputs, strict=True)))
        constants, init = ([read(*pair) for pair in pairs] for pairs in (constants, init))
        totals = list(map(no_terms, merges, loop.results(list(compress(tile.zeros(), untimed)))[1]))
        last = (
            (init + [read(*row, np.int32(0)) for row in rows], tile.zeros()) if skipping else None
        )
        state = (init, totals, list(compress(results, timed)), last)
        carry, totals, stacks, _ = _repeat(tiles, run_tile, state)
        ends = [*carry, *map(value_of, totals)]
        ends = map(write, compress(results, untimed), compress(loop.outputs, untimed), ends)
        return fill(timed, stacks, fill(untimed, list(ends), results))

    return _repeat(math.prod(blocks), run_block, loop.zeros())


def _repeat(count: int, body: Any, state: Any) -> Any:
    return body(np.int32(0), state) if count == 1 else kernel.repeat(count, body, state)
