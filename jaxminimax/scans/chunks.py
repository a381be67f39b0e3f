"""Runs a long loop as a short head, and then chunks of rounds side by side.

The chunks are one more batch axis. What is missing is the state that each starts from, which
`guessing` and `affine` find in two ways.
"""

from collections.abc import Callable, Sequence
from itertools import compress

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array

from jaxminimax.scans.merges import merge_rounds
from jaxminimax.scans.program import Loop, Port, Window

Engine = Callable[..., list[Array]]

SHORTEST_HEAD = 48


class Chunks:
    """A loop whose head has been run. States are lists of arrays, with chunks in running order.

    Attributes:
        loop: The loop over the chunks.
        guess: The state after the head, as every chunk's start. For the first it is right.
    """

    def __init__(self, run: Engine, span: int, whole: Loop, operands: Sequence[Array]) -> None:
        count = (whole.length - SHORTEST_HEAD) // span
        head = whole.replace(length=whole.length - count * span)
        self.run, self.whole, self.head_start = run, whole, count * span * whole.reverse
        self.constants, init, self.rows = whole.operands(operands)
        stop = self.head_start + head.length
        rows = [
            lax.slice_in_dim(x, self.head_start, stop, axis=port.time_axis)
            for x, port in zip(self.rows, whole.operands(whole.inputs)[2], strict=True)
        ]
        carry, self.head_outputs = whole.results(run(head, *self.constants, *init, *rows))
        self.guess = [lax.broadcast(x, (count,)) for x in carry]

        def widened(ports: Sequence[Port], shared: int) -> tuple[Port, ...]:
            return tuple(p.widened(i >= shared) for i, p in enumerate(ports))

        self.window = Window(0 if whole.reverse else head.length, span, whole.length)
        self.loop = whole.replace(
            length=span,
            batch=(count, *whole.batch),
            inputs=widened(whole.inputs, whole.num_constants),
            outputs=widened(whole.outputs, 0),
            window=self.window,
        )

    def ends(self, starts: list[Array], loop: Loop | None = None) -> list[Array]:
        """The state after each chunk, of this loop or of another over the same rows."""
        loop = loop or self.loop
        pruned, used, _ = loop.prune([True] * loop.num_carry + [False] * len(loop.merges))
        operands = compress([*self.constants, *self._in_time(starts), *self.rows], used)
        return self._in_time(self.run(pruned, *operands))

    def last_rounds(self, count: int) -> Loop:
        """The loop over only so many of each chunk's last rounds."""
        first, stride, rounds = self.window
        first += 0 if self.loop.reverse else stride - count
        return self.loop.replace(length=count, window=Window(first, stride, rounds))

    def following(self, ends: list[Array]) -> list[Array]:
        """The starts that these ends make."""
        return [jnp.concatenate([x[:1], y[:-1]]) for x, y in zip(self.guess, ends, strict=True)]

    def results(self, starts: list[Array]) -> tuple[list[Array], list[Array]]:
        """The whole loop's results if these are the true starts, and each chunk's end."""
        whole, operands = self.whole, [*self.constants, *self._in_time(starts), *self.rows]
        ends, outputs = whole.results(self.run(self.loop, *operands))
        ends, ports = self._in_time(ends), whole.results(whole.outputs)[1]
        joined = [
            merge_rounds(merge, jnp.concatenate([head[None], x]))
            if merge
            else lax.dynamic_update_slice_in_dim(x, head, self.head_start, port.time_axis)
            for merge, port, head, x in zip(
                whole.merges, ports, self.head_outputs, outputs, strict=True
            )
        ]
        return [x[-1] for x in ends] + joined, ends

    def _in_time(self, states: list[Array]) -> list[Array]:
        return [x[::-1] for x in states] if self.whole.reverse else states
