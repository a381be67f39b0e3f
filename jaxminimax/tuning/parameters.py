"""Moving a game's leaves by free parameters, each through its own parametrisation."""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array

from jaxminimax.games.contract import Game
from jaxminimax.games.trees import named_arrays, with_leaves


def zero_parameters(game: Game, names: tuple[str, ...]) -> dict[str, Array]:
    """The parameters of the named leaves as they stand."""
    leaves = named_arrays(game)
    return {name: jnp.zeros_like(leaves[name]) for name in names}


def game_at(game: Game, parameters: dict[str, Array]) -> Game:
    """The game whose named leaves have moved by `parameters`."""
    leaves = named_arrays(lax.stop_gradient(game))
    moved = {
        name: game.parametrisation(name, leaves[name])(values, leaves[name])
        for name, values in parameters.items()
    }
    return with_leaves(game, moved)
