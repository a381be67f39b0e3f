"""The checks on a rival's arguments."""

import math
from typing import Any, get_args

from jaxtyping import Array, ArrayLike

from jaxminimax.games.arrays import as_float
from jaxminimax.games.contract import Game
from jaxminimax.games.drift import DriftingRegression
from jaxminimax.games.regression import Regression
from jaxminimax.games.status import Status, first_fault, is_concrete, poison

LinearGame = Regression | DriftingRegression


def expect(game: Any, kind: Any, rival: str) -> None:
    """Raises `TypeError` unless the rival can play this game."""
    if not isinstance(game, kind):
        names = " or ".join(one.__name__ for one in get_args(kind) or [kind])
        wanted = "a game" if kind is Game else f"a{'n' * (names[0] in 'AEIOU')} {names} game"
        raise TypeError(f"{rival} takes {wanted}, got {type(game).__name__}")


def parameter(
    name: str, value: ArrayLike, fault: Status, most: float = math.inf, positive: bool = False
) -> Array:
    """A finite scalar from 0, or above it, to `most`. A bad one raises, or is NaN if traced."""
    array = as_float(value)
    if array.ndim:
        raise ValueError(f"{name} must be a scalar, got shape {array.shape}; use jax.vmap")
    number = array.item() if is_concrete(array) else array
    valid = (number > 0 if positive else number >= 0) & (number <= most) & (number < math.inf)
    if valid is False:
        raise ValueError(f"{fault.message}, got {number}")
    return array if valid is True else poison(array, first_fault((valid, fault)))
