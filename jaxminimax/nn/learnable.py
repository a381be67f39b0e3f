"""A game as part of a model: some leaves are parameters, and no optimiser sees the others."""

import dataclasses
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxminimax.games.contract import Game
from jaxminimax.games.status import is_concrete
from jaxminimax.games.trees import cast
from jaxminimax.games.tunable import SEARCHABLE
from jaxminimax.tuning.leaves import Free, free_names
from jaxminimax.tuning.parameters import game_at, zero_parameters


@dataclasses.dataclass(frozen=True)
class _Frozen:
    """A pytree of arrays as a hashable value. As leaves, they would suffer weight decay."""

    structure: Any
    leaves: tuple[tuple[bytes, str, tuple[int, ...]], ...] = dataclasses.field(repr=False)

    @classmethod
    def of(cls, tree: Any) -> "_Frozen":
        leaves, structure = jax.tree.flatten(tree)
        arrays = map(np.asarray, leaves)
        return cls(structure, tuple((a.tobytes(), a.dtype.name, a.shape) for a in arrays))

    def thaw(self) -> Any:
        arrays = (np.frombuffer(data, dtype).reshape(shape) for data, dtype, shape in self.leaves)
        return self.structure.unflatten(map(jnp.asarray, arrays))


class LearnableGame(eqx.Module):
    """A game whose `parameters` may take any real values, and leave it valid."""

    parameters: dict[str, Array]
    start: _Frozen = eqx.field(static=True)

    def __init__(self, game: Game, free: Free) -> None:
        if not is_concrete(game):
            raise TypeError("a layer's starting values must be known: do not pass traced ones")
        names = free_names(game, free) if free else ()
        for name in names:
            if name in SEARCHABLE and not np.all(getattr(game, name)):
                raise ValueError(f"{name} is learned by factors, so it cannot start at zero")
        self.parameters, self.start = zero_parameters(game, names), _Frozen.of(game)

    def __call__(self, dtype: Any) -> Game:
        """The game that the parameters stand for now."""
        return game_at(*cast((self.start.thaw(), self.parameters), dtype))
