"""The engine that takes one round after another, with every series of the batch in each."""

import math
from collections.abc import Callable
from itertools import compress
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array

from jaxminimax.scans import kernel, merging, scalars
from jaxminimax.scans.overwrite import WIDE
from jaxminimax.scans.program import Loop, fill


def serial(loop: Loop, *operands: Array, unroll: int | None, rounds: Any = None) -> list[Array]:
    """Runs a time-first loop. Its small arrays are carried as scalars, each a vector of series.

    Args:
        loop: What to run.
        *operands: The loop's operands.
        unroll: How many rounds make one iteration, or None to compile one CPU kernel.
        rounds: In a CPU kernel, how many of the rounds to run, if not all.
    """
    constants, init, rows = loop.operands(operands)
    timed = [port.timed for port in loop.outputs]
    if unroll is None and loop.length == 1:
        # With a spare row XLA compiles the same arithmetic as for any other length, so a loop
        # that is resumed round by round keeps its last bits.
        rows = [jnp.concatenate([x, x]) for x in rows]
        loop = loop.replace(length=2, reverse=False)
        results = serial(loop, *constants, *init, *rows, unroll=None, rounds=1)
        return fill(timed, [x[:1] for x in compress(results, timed)], results)

    series = math.prod(loop.batch)
    alone = unroll is None and series == 1 and loop.kind != "any"
    splitting = scalars.worth_splitting(loop.step, alone)
    fixed = loop.inputs[: len(constants) + len(init)]
    untimed = [not port.timed for port in loop.outputs]
    end_ports = list(compress(loop.outputs, untimed))
    end_types = list(compress(loop.step.out_avals, untimed))

    def to_pieces(ports: Any, arrays: list[Array]) -> list[list[Array]]:
        return loop.vmap(lambda *xs: [_pieces(x, splitting) for x in xs], ports, ports)(*arrays)

    def one_series(*operands: Any) -> list[Any]:
        types = zip(operands, loop.step.in_avals, strict=True)
        values = [_from_pieces(x, aval) if isinstance(x, list) else x for x, aval in types]
        results = scalars.Interpreter(splitting, unroll is None).run(loop.step, values)
        return [
            _strong(scalars.join(x)) if port.timed else _pieces(x, splitting)
            for x, port in zip(results, loop.outputs, strict=True)
        ]

    step = loop.vmap(one_series, *([p.untimed() for p in ps] for ps in (loop.inputs, loop.outputs)))

    def one_round(i: Array, state: Any) -> Any:
        carry, totals, stacks = state
        t = loop.length - 1 - i if loop.reverse else i
        row = [lax.dynamic_index_in_dim(x, t, 0, False, allow_negative_indices=False) for x in rows]
        results = step(*constants, *carry, *row)
        carry, terms = loop.results(list(compress(results, untimed)))
        stacks = [
            lax.dynamic_update_index_in_dim(stack, x, t, 0, allow_negative_indices=False)
            for stack, x in zip(stacks, compress(results, timed), strict=True)
        ]
        return carry, merging.add_terms(loop.merged, totals, terms), stacks

    # Constants that no batch has are split inside the step, which spares a kernel for each entry.
    early = [i >= len(constants) or any(port.batched) for i, port in enumerate(fixed)]
    pieces = to_pieces([*compress(fixed, early)], [*compress(constants + init, early)])
    constants, init, _ = loop.operands(fill(early, pieces, constants + init))
    buffers = loop.zeros()
    zeros = to_pieces(*(loop.results(x)[1] for x in (end_ports, list(compress(buffers, untimed)))))
    totals = merging.no_terms(loop.merged, zeros)
    count, stacks = loop.length if rounds is None else rounds, list(compress(buffers, timed))
    if unroll is not None:  # Every row gets written, so a GPU need not fill them first.
        stacks = [lax.empty(x.shape, x.dtype) for x in stacks]
        state = _unrolled(loop.length, one_round, (init, totals, stacks), unroll)
    elif series < WIDE or "sum" not in loop.merged:
        state = kernel.repeat(count, one_round, (init, totals, stacks), innermost=True)
    else:
        state = merging.repeat_in_runs(
            loop.merged, loop.length, count, one_round, (init, totals, stacks)
        )
    carry, totals, stacks = state

    def whole(*pieces: list[Array]) -> list[Array]:
        return [scalars.join(_from_pieces(*pair)) for pair in zip(pieces, end_types, strict=True)]

    ends = loop.vmap(whole, end_ports, end_ports)(*carry, *merging.values(totals))
    return fill(timed, stacks, fill(untimed, ends, buffers))


def _unrolled(count: int, body: Callable[[Array, Any], Any], state: Any, unroll: int) -> Any:
    """`lax.fori_loop`, with a 32-bit index even where 64 bits are the default."""

    def counted(pair: Any, _: None) -> tuple[Any, None]:
        return (pair[0] + 1, body(*pair)), None

    return lax.scan(counted, (np.int32(0), state), length=count, unroll=unroll)[0][1]


def _strong(x: Any) -> Array:
    return jnp.asarray(x, x.dtype)


def _pieces(x: Any, splitting: bool) -> list[Array]:
    """An array as a list: of its scalars if it is to be split, and otherwise of itself."""
    if scalars.is_split(x) or (splitting and scalars.is_small(x)):
        return list(map(_strong, scalars.split(x).flat))
    return [_strong(x)]


def _from_pieces(pieces: list[Array], aval: Any) -> Any:
    return pieces[0] if pieces[0].shape == aval.shape else scalars.pack(pieces, aval.shape)
