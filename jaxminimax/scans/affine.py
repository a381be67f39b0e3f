"""Chunks for a linear loop, whether or not it forgets.

A chunk maps its start to its end by `s -> M s + b`, and `M` is the product of the step's
derivatives. So an error in one chunk's start, and the gap between its end and the next start, give
the error in that next start. One correction of the guesses is exact but for rounding. A second
removes the rounding, which is large where a guess was far from the series' level.
"""

import math
from itertools import compress
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.flatten_util import ravel_pytree
from jaxtyping import Array

from jaxminimax.scans.chunks import Chunks, Engine
from jaxminimax.scans.jaxprs import is_smooth
from jaxminimax.scans.program import Loop, Port, blank

_LARGEST_STATE = 64
_SPARE_ENTRIES = 2**20  # The matrices may always take this much, and otherwise a part of the data.


def most_chunks(loop: Loop) -> int:
    """How many chunks' matrices fit beside the data; 0 unless the loop suits this engine."""
    state = loop.results(loop.step.out_avals)[0]
    size = sum(a.size for a in state)
    uniform = len({a.dtype for a in state}) <= 1 and all(map(is_smooth, state))
    if loop.kind != "linear" or not uniform or size > _LARGEST_STATE:
        return 0
    if not size:
        return loop.length
    pairs = zip(loop.inputs, loop.step.in_avals, strict=True)
    data = max((math.prod(loop.leading_shape(p)) * a.size for p, a in pairs), default=0)
    plans = math.prod(compress(loop.batch, _of_matrices(loop).outputs[0].batched))
    return max(_SPARE_ENTRIES, data // 8) // (plans * size**2)


def corrected(run: Engine, span: int, loop: Loop, *operands: Array) -> list[Array]:
    """Runs a loop that has `most_chunks` to spare, in chunks of `span` rounds."""
    chunks = Chunks(run, span, loop, operands)
    if not any(x.size for x in chunks.guess):
        return chunks.results(chunks.guess)[0]
    products = _of_matrices(chunks.loop)
    shape, dtype = products.result_types()[0].shape, products.step.out_avals[0].dtype
    (matrices,) = chunks.ends([jnp.broadcast_to(jnp.eye(shape[-1], dtype=dtype), shape)], products)

    def one_series(matrices: Array, *states: Array) -> list[Array]:
        unravel = ravel_pytree([x[0] for x in states[: loop.num_carry]])[1]
        starts, ends = (jax.vmap(lambda x: ravel_pytree(x)[0])(x) for x in loop.results(states))
        errors = _joined(matrices[:-1], ends[:-1] - starts[1:])
        return jax.vmap(unravel)(ends.at[1:].add(jax.vmap(_times)(matrices[1:], errors)))

    ports = [Port(True, port.batched) for port in loop.results(loop.outputs)[0]]
    inputs = [Port(True, products.outputs[0].batched[1:]), *ports, *ports]
    everywhere = [Port(True, (True,) * len(loop.batch))] * len(ports)
    true_ends = loop.vmap(one_series, inputs, everywhere)

    def correct(_: Any, starts: list[Array]) -> list[Array]:
        ends = true_ends(matrices, *starts, *chunks.ends(starts))
        # A part of the state that series share is the same in all of them.
        picks = [(slice(None), *(slice(None) if has else 0 for has in p.batched)) for p in ports]
        return chunks.following([x[pick] for x, pick in zip(ends, picks, strict=True)])

    return chunks.results(lax.fori_loop(0, 2, correct, chunks.guess))[0]


def _joined(matrices: Array, gaps: Array) -> Array:
    """Each `error = matrix @ previous error + gap`, in a number of steps that grows as a log."""

    def compose(first: tuple[Array, Array], second: tuple[Array, Array]) -> tuple[Array, Array]:
        return _times(second[0], first[0]), _times(second[0], first[1]) + second[1]

    return lax.associative_scan(jax.vmap(compose), (matrices, gaps))[1]


def _of_matrices(loop: Loop) -> Loop:
    """The loop over the same constants and rows whose carry is the product of the derivatives."""
    constants, state, rows = loop.operands([*map(blank, loop.step.in_avals)])
    size, count = sum(a.size for a in state), loop.num_constants

    def step(*operands: Array) -> list[Array]:
        zero, unravel = ravel_pytree([jnp.zeros(a.shape, a.dtype) for a in state])

        def advance(x: Array) -> Array:
            results = loop(*operands[:count], *unravel(x), *operands[count + 1 :])
            return ravel_pytree(loop.results(results)[0])[0]

        return [jax.vmap(lambda v: jax.jvp(advance, (zero,), (v,))[1], 1, 1)(operands[count])]

    traced = jax.make_jaxpr(step)(*constants, blank(state[0], (size, size)), *rows)
    before, _, after = loop.operands(loop.inputs)
    products = loop.replace(step=traced, merges=(), outputs=(Port(False),), kind="any")
    levels = [
        [p.batched[i] for p in before] + [False] + [p.batched[i] for p in after]
        for i in range(len(loop.batch))
    ]
    marks = [products.reach(level)[1][0] for level in levels]
    port = Port(False, (True, *marks[1:]) if loop.window else tuple(marks))
    return products.replace(inputs=(*before, port, *after), outputs=(port,))


def _times(matrix: Array, other: Array) -> Array:
    """A small product, spelled out so that it fuses, and never rounds to TF32."""
    return jnp.sum(matrix.reshape(matrix.shape + (1,) * (other.ndim - 1)) * other[None], axis=1)
