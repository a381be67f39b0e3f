"""The engine for a CPU's cache: a few series and a few rounds at a time.

A tile is copied into time-first order, run by the serial engine, and copied to its place in the
results. So a batch is never transposed as a whole, whichever way it lies.
"""

import functools
import math
from collections.abc import Sequence
from itertools import compress
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array

from jaxminimax.scans import kernel, merging
from jaxminimax.scans.program import Loop, Port, fill
from jaxminimax.scans.serial import serial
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

    def run_block(index: Any, results: list[Array]) -> list[Array]:
        window = _Window(loop, tile, _corner(index, loop.batch, block, blocks))
        constants, init, rows = loop.operands(list(zip(operands, loop.inputs, strict=True)))
        constants, init = ([window.read(*pair) for pair in pairs] for pairs in (constants, init))

        def run_tile(i: Array, state: Any) -> Any:
            carry, totals, stacks, last = state
            t = jnp.maximum(short + (i - 1) * span, 0)
            t = loop.length - span - t if loop.reverse else t
            given = carry + [window.read(x, port, t) for x, port in rows]
            rounds = jnp.where(i == 0, short, np.int32(span))
            run = functools.partial(serial, tile, *constants, unroll=None, rounds=rounds)
            if skipping:
                ran = lax.cond((i > 1) & identical(given, last[0]), lambda *_: last[1], run, *given)
                last = (given, ran)
            else:
                ran = run(*given)
            carry, terms = loop.results(list(compress(ran, untimed)))
            totals = merging.add_terms(loop.merged, totals, terms)
            outputs = compress(zip(loop.outputs, ran, strict=True), timed)
            stacks = [window.write(x, *y, t) for x, y in zip(stacks, outputs, strict=True)]
            return carry, totals, stacks, last

        zeros = loop.results(list(compress(tile.zeros(), untimed)))[1]
        last = (init + [window.read(*row) for row in rows], tile.zeros()) if skipping else None
        state = (init, merging.no_terms(loop.merged, zeros), [*compress(results, timed)], last)
        carry, totals, stacks, _ = _repeat(tiles, run_tile, state)
        ends = zip(compress(loop.outputs, untimed), carry + merging.values(totals), strict=True)
        ends = [window.write(x, *y) for x, y in zip(compress(results, untimed), ends, strict=True)]
        return fill(timed, stacks, fill(untimed, ends, results))

    return _repeat(math.prod(blocks), run_block, loop.zeros())


class _Window(NamedTuple):
    """The tiles of one block of series, which starts at `corner`."""

    loop: Loop
    tile: Loop
    corner: list[Array]

    def start(self, x: Array, port: Port, t: Any) -> list[Any]:
        leading = self.loop.axes(port, jnp.asarray(t, np.int32), self.corner)
        return leading + [np.int32(0)] * (x.ndim - len(leading))

    def read(self, x: Array, port: Port, t: Any = 0) -> Array:
        sizes = self.loop.axes(port, self.tile.length, self.tile.batch)
        sizes += x.shape[len(sizes) :]
        part = lax.dynamic_slice(x, self.start(x, port, t), sizes, allow_negative_indices=False)
        return jnp.moveaxis(part, self.loop.time_axis(port), 0) if port.timed else part

    def write(self, x: Array, port: Port, part: Array, t: Any = 0) -> Array:
        part = jnp.moveaxis(part, 0, self.loop.time_axis(port)) if port.timed else part
        start = self.start(x, port, t)
        return lax.dynamic_update_slice(x, part, start, allow_negative_indices=False)


def _corner(
    index: Any, batch: Sequence[int], block: Sequence[int], blocks: Sequence[int]
) -> list[Array]:
    """Where a block starts on each batch axis. The last is moved back to fit, and overlaps."""
    corner = []
    for size, width, count in zip(batch, block, blocks, strict=True):
        corner.append(jnp.minimum(lax.rem(index, np.int32(count)) * width, size - width))
        index = lax.div(index, np.int32(count))
    return corner


def _repeat(count: int, body: Any, state: Any) -> Any:
    return body(np.int32(0), state) if count == 1 else kernel.repeat(count, body, state)
