"""Strategies and states as named arrays, so that a file names none of their classes."""

from typing import Any

import jax
from jaxtyping import Array

from jaxminimax.games.contract import Game, Strategy
from jaxminimax.games.records import State
from jaxminimax.games.trees import filled, named_arrays
from jaxminimax.games.verbs import solve


def own_arrays(strategy: Strategy) -> dict[str, Any]:
    """What `solve` computed: the strategy's leaves, less its game's."""
    return {name: a for name, a in named_arrays(strategy).items() if not name.startswith("game.")}


def one_of(tree: Any, batch_axes: int) -> Any:
    """The shapes of one member of a batch."""
    return jax.tree.map(lambda a: jax.ShapeDtypeStruct(a.shape[batch_axes:], a.dtype), tree)


def solve_batch(game: Game, batch_axes: int) -> Strategy:
    """`solve`, mapped over the game's leading axes."""
    mapped = solve
    for _ in range(batch_axes):
        mapped = jax.vmap(mapped)
    return mapped(game)


def rebuild_strategy(game: Game, arrays: dict[str, Array], batch_axes: int) -> Strategy | None:
    """The game's strategy around saved arrays, or None if it now holds other ones."""
    blank = jax.eval_shape(solve, one_of(game, batch_axes))
    shapes = {name: a.shape[batch_axes:] for name, a in arrays.items()}
    if shapes != {name: a.shape for name, a in own_arrays(blank).items()}:
        return None
    return filled(blank, arrays | {f"game.{name}": a for name, a in named_arrays(game).items()})


def rebuild_state(strategy: Strategy, arrays: dict[str, Array]) -> State | None:
    """A state of the strategy around saved arrays, or None if its states hold other ones."""
    single = one_of(strategy, strategy.status.ndim)
    outcome = jax.ShapeDtypeStruct(single.game.outcome_shape or (), single.value.dtype)
    blank = jax.eval_shape(Strategy.init, single, outcome)._replace(origin=arrays.get("origin"))
    return filled(blank, arrays) if arrays.keys() == named_arrays(blank).keys() else None
