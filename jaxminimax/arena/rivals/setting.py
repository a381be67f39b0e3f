"""The checks on a rival's arguments."""

import math
from typing import Any

from jaxtyping import Array, ArrayLike

from jaxminimax.games.arrays import as_float
from jaxminimax.games.contract import Game
from jaxminimax.games.status import Status, first_fault, is_concrete, poison


def expect(game: Any, kind: type[Game], rival: str) -> None:
    """Raises `TypeError` unless the rival can play this game."""
    if not isinstance(game, kind):
        wanted = "a game" if kind is Game else f"a {kind.__name__} game"
        raise TypeError(f"{rival} takes {wanted}, got {type(game).__name__}")


def parameter(name: str, value: ArrayLike, fault: Status, most: float = math.inf) -> Array:
    """A finite scalar from 0 to `most`. A bad one raises, or is NaN under tracing."""
    array = as_float(value)
    if array.ndim:
        raise ValueError(f"{name} must be a scalar, got shape {array.shape}; use jax.vmap")
    number = array.item() if is_concrete(array) else array
    valid = (number >= 0) & (number <= most) & (number < math.inf)
    if valid is False:
        raise ValueError(f"{fault.message}, got {number}")
    return array if valid is True else poison(array, first_fault((valid, fault)))
