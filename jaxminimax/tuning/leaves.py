"""Naming the leaves of a game that are free to change."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp

from jaxminimax.games.contract import Game
from jaxminimax.games.trees import filled, named_arrays

Free = str | Sequence[str] | Callable[[Any], Any]


def free_names(game: Game, free: Free) -> tuple[str, ...]:
    """The dotted names of the leaves that `free` selects. A part stands for all of its leaves."""
    arrays = named_arrays(game)
    names = [name for name, a in arrays.items() if jnp.issubdtype(a.dtype, jnp.floating)]
    if callable(free):
        wanted = jax.tree.leaves(free(filled(game, {name: name for name in arrays})))
    else:
        wanted = [free] if isinstance(free, str) else list(free)
    chosen = set()
    for part in wanted or [None]:
        leaves = {name for name in names if f"{name}.".startswith(f"{part}.")}
        if not leaves:
            raise ValueError(
                f"free selects {'nothing' if part is None else repr(part)}, but the numbers of "
                f"this game are {', '.join(names)}. To learn a penalty or a domain, start the game "
                "from one that holds numbers, such as StateSpace, Banded or Innovations"
            )
        chosen |= leaves
    return tuple(name for name in names if name in chosen)
