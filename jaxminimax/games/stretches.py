"""A regression's filter over many rounds: in blocks wherever that is safe, and else row by row."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from equinox.internal import unvmap_all
from jax import lax
from jaxtyping import Array, Float

from jaxminimax.games.algebra import from_blocks, in_blocks
from jaxminimax.games.blocks import Posterior, Rows, filter_blocks
from jaxminimax.games.coordinates import over_coordinates
from jaxminimax.scans import scan
from jaxminimax.scans.placement import varying_alike

_WIDEST_KERNEL = 128  # Up to so many features, blocks of 8 are a CPU kernel, which is fastest.


def pays(rounds: int, dim: int) -> bool:
    """Whether blocks would save more time than they take to compile."""
    return dim >= 8 and rounds >= 128 and rounds * dim**2 >= 2**20


def in_stretches(
    one_round: Callable[..., Any],
    at_once: Callable[..., Any],
    is_tame: Callable[..., Array],
    state: Any,
    given: tuple[Any, Array, Array],
) -> Any:
    """`scan` of `one_round(state, row, y, u)`, by `at_once` for each stretch that `is_tame`.

    Those two take the same arguments for many rounds. `given` holds the rows, whose first array is
    the features, the finite labels, and their weights. If the weights have more axes than time,
    each output has a state of its own. A round of zeros must change nothing.
    """
    rounds, dim = jax.tree.leaves(given)[0].shape
    count = -(-rounds // max(128, dim, 2**13 // dim))
    length = -(-rounds // (8 * count)) * 8

    def by_rows(state: Any, *given: Any) -> Any:
        return scan(lambda state, row: one_round(state, *row), state, given)

    def stretch(state: Any, given: Any) -> Any:
        rows, y, u = given

        def each(function: Callable[..., Any]) -> Any:
            own = over_coordinates(lambda state, y, u: function(state, rows, y, u), u.ndim - 1)
            return own(state, y, u)

        ways = (functools.partial(each, way) for way in (at_once, by_rows))
        # A batch takes one way together, or it would have to take both.
        return lax.cond(unvmap_all(each(is_tame)), *ways)

    state, given = varying_alike((state, jax.tree.map(lambda a: in_blocks(a, length), given)))
    state, outputs = lax.scan(stretch, state, given)
    return state, jax.tree.map(lambda a: from_blocks(a, rounds), outputs)


def random_walk(
    start: Posterior, x: Float[Array, "T d"], y: Array, u: Array, noise: Float[Array, "T #d"]
) -> tuple[Posterior, Array, Float[Array, " T"]]:
    """`filter_blocks` with no decay, resets or queries. Gives the end, and each x'w and x'P x."""
    never, size = jnp.zeros_like(u), 8 if x.shape[1] <= _WIDEST_KERNEL else 32
    end, (means, spreads, _) = filter_blocks(
        start, Rows(x, y, x, u, noise, never, never != 0), size
    )
    return end, means, spreads
