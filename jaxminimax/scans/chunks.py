"""The engine for a linear loop on an accelerator: every chunk of rounds at once.

A chunk maps the state that enters it to the state that leaves it by `s -> M s + b`. Running the
step from zero gives `b`, and its derivative gives `M`, which series with one plan share. A tree
composes these maps into each chunk's entering state, and the chunks then run side by side.
"""

import jax
import jax.numpy as jnp
from jax import lax
from jax.flatten_util import ravel_pytree
from jaxtyping import Array

from jaxminimax.scans.algebra import dot
from jaxminimax.scans.jaxprs import is_smooth
from jaxminimax.scans.primitive import loop_p
from jaxminimax.scans.program import Loop, merge_rounds

_CHUNK = 32
_LARGEST_STATE = 64  # Each chunk's M has the square of this many entries.


def can_chunk(loop: Loop) -> bool:
    """Whether the loop is linear and long, with a small state of one floating-point dtype."""
    state = loop.results(loop.step.out_avals)[0]
    return (
        loop.kind == "linear"
        and loop.length >= 4 * _CHUNK
        and len({a.dtype for a in state}) <= 1
        and all(map(is_smooth, state))
        and sum(a.size for a in state) <= _LARGEST_STATE
    )


def chunked(loop: Loop, *operands: Array) -> list[Array]:
    """Runs a loop that `can_chunk` in a number of steps that grows as log(length)."""
    count, rest = divmod(loop.length, _CHUNK)
    chunk = loop.single().replace(length=_CHUNK, reverse=False, kind="any")

    def in_order(x: Array) -> Array:
        return x[::-1] if loop.reverse else x

    def one_series(*operands: Array) -> list[Array]:
        constants, init, rows = loop.operands(operands)
        rows = list(map(in_order, rows))
        chunks = [x[: count * _CHUNK].reshape(count, _CHUNK, *x.shape[1:]) for x in rows]
        first, unravel = ravel_pytree(init)

        def run(state: Array, rows: list[Array]) -> tuple[Array, list[Array]]:
            results = loop_p.bind(*constants, *unravel(state), *rows, loop=chunk)
            carry, outputs = loop.results(results)
            return ravel_pytree(carry)[0], outputs

        def as_map(rows: list[Array]) -> tuple[Array, Array]:
            zero = jnp.zeros_like(first)
            return jax.jacfwd(lambda s: run(s, rows)[0])(zero), run(zero, rows)[0]

        states = jnp.zeros((count, 0))
        if first.size:
            maps = jax.vmap(as_map, axis_size=count)(chunks)
            matrices, offsets = lax.associative_scan(jax.vmap(_compose), maps)
            states = jnp.concatenate([first[None], dot(matrices[:-1], first) + offsets[:-1]])
        states, outputs = jax.vmap(run)(states, chunks)
        carry = unravel(states[-1])
        outputs = [
            x.reshape(count * _CHUNK, *x.shape[2:]) if merge is None else x
            for x, merge in zip(outputs, loop.merges, strict=True)
        ]
        if rest:
            tail = [x[count * _CHUNK :] for x in rows]
            results = loop_p.bind(*constants, *carry, *tail, loop=chunk.replace(length=rest))
            carry, last = loop.results(results)
            outputs = [
                jnp.concatenate([x, y if merge is None else y[None]])
                for x, y, merge in zip(outputs, last, loop.merges, strict=True)
            ]
        return [*carry, *map(merge_rounds, loop.merges, map(in_order, outputs))]

    return loop.vmap(one_series, loop.inputs, loop.outputs)(*operands)


def _compose(first: tuple[Array, Array], second: tuple[Array, Array]) -> tuple[Array, Array]:
    return dot(second[0], first[0]), dot(second[0], first[1]) + second[1]
