"""Playing each coordinate of an outcome as a game of its own, on the trailing axes."""

from collections.abc import Callable
from typing import Any

import jax
from jaxtyping import Array

from jaxminimax.games.algebra import along


def over_coordinates(function: Callable[..., Any], ndim: int) -> Callable[..., Any]:
    """Maps a function over the last `ndim` axes of its arguments and results."""
    for _ in range(ndim):
        function = jax.vmap(function, -1, -1)
    return function


def for_each_coordinate(tree: Any, zero: Array) -> Any:
    """A copy of every array for each coordinate. It varies over devices wherever `zero` does."""

    def copies(part: Array) -> Array:
        blank = zero.astype(part.dtype).reshape((1,) * part.ndim + zero.shape)
        return along(part, blank) + blank

    return jax.tree.map(copies, tree)
