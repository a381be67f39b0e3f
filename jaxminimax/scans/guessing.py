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


def guessed_once(run: Engine, span: int, loop: Loop, *operands: Array) -> list[Array]:
    """Chunks of about `span` rounds, for a CPU. A quarter of each gives the next one's start."""
    chunks = Chunks(run, span + -span % PERIOD, loop, operands)
    warm_up = chunks.last_rounds(span // 4 + -(span // 4) % PERIOD)
    starts = chunks.following(chunks.ends(chunks.guess, warm_up))
    results, ends = chunks.results(starts)
    # Unlike a branch, a loop that does not run hands on its arrays without a copy.
    state: Any = _identical(chunks.following(ends), starts), results
    return lax.while_loop(lambda s: ~s[0], lambda _: (np.True_, run(loop, *operands)), state)[1]


def guessed(run: Engine, span: int, passes: int, loop: Loop, *operands: Array) -> list[Array]:
    """Chunks of about `span` rounds, for a device on which many `passes` over them are cheap."""
    chunks = Chunks(run, span + -span % PERIOD, loop, operands)

    def again(state: Any) -> Any:
        count, starts, _ = state
        better = chunks.following(chunks.ends(starts))
        return count + 1, better, _identical(better, starts)

    start = np.int32(0), chunks.guess, np.False_
    _, starts, found = lax.while_loop(lambda state: (state[0] < passes) & ~state[2], again, start)
    return lax.cond(found, lambda: chunks.results(starts)[0], lambda: run(loop, *operands))


def _identical(these: list[Array], those: list[Array]) -> Array:
    """Equality of bits, so that NaN settles too and the two zeros differ."""

    def bits(x: Array) -> Array:
        return x.view(f"u{x.dtype.itemsize}") if x.dtype.kind == "f" else x

    pairs = zip(these, those, strict=True)
    return jnp.all(jnp.array([jnp.all(bits(a) == bits(b)) for a, b in pairs], bool))
