"""Chunks for a loop that forgets its start, as a filter or a settling sweep does.

Each chunk starts from a guess, and then from where the chunk before it ended. Once no start
changes in any bit, all are the true ones, so nothing is approximated. A loop that does not get
there soon runs round by round after all.
"""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array

from jaxminimax.scans.chunks import Chunks, Engine
from jaxminimax.scans.program import Loop

PERIOD = 48  # Chunks are multiples of this, so that a state in a short cycle repeats too.


def may_forget(loop: Loop) -> bool:
    """Whether guesses are worth trying. A running total that no output reads never forgets."""
    dtypes = [a.dtype for a in loop.step.out_avals]
    if not all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes):
        return False
    needed = loop.prune([False] * loop.num_carry + [True] * len(loop.merges))[2]
    return loop.kind == "sweep" or all(needed)


def guessed(run: Engine, span: int, passes: int, loop: Loop, *operands: Array) -> list[Array]:
    """Runs the loop in chunks of about `span` rounds, if that many `passes` find their starts."""
    chunks = Chunks(run, span + -span % PERIOD, loop, operands)

    def again(state: Any) -> Any:
        count, starts, _ = state
        better = chunks.following(chunks.ends(starts))
        return count + 1, better, jnp.all(jnp.array([*map(_identical, better, starts)], bool))

    start = np.int32(0), chunks.guess, np.False_
    _, starts, found = lax.while_loop(lambda state: (state[0] < passes) & ~state[2], again, start)
    return lax.cond(found, lambda: chunks.results(starts), lambda: run(loop, *operands))


def _identical(a: Array, b: Array) -> Array:
    """Equality of bits, so that NaN settles too and the two zeros differ."""
    if a.dtype.kind == "f":
        a, b = (lax.bitcast_convert_type(x, np.dtype(f"u{x.dtype.itemsize}")) for x in (a, b))
    return jnp.all(a == b)
