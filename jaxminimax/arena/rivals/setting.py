"""What a rival reads from its game, and the checks on its own arguments."""

import math
from typing import Any, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from jaxminimax.games.arrays import as_array, as_float
from jaxminimax.games.ball import Ball
from jaxminimax.games.contract import Game
from jaxminimax.games.regression import Regression
from jaxminimax.games.simplex import Simplex
from jaxminimax.games.status import Status, first_fault, is_concrete, poison, raise_if_known


class Row(NamedTuple):
    """What is known of a round of regression before its label."""

    features: Float[Array, " d"]
    offset: Array
    weight: Float[Array, ""]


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


def encoded(game: Game, y: ArrayLike) -> Array:
    """An outcome as floats. A class label becomes a vertex."""
    y, status = game.encode(as_array(y))
    raise_if_known(status)
    return y


def centre(game: Game, zero: Array) -> Array:
    """The prediction to make before any outcome."""
    if isinstance(game, Simplex):
        return zero + 1 / game.dim
    if isinstance(game, Ball):
        return zero + game.centre.astype(zero.dtype)
    if isinstance(game, Regression):
        offset = game.offset if game.design is None else game.row_offsets()[0]
        return zero + offset.astype(zero.dtype)
    return zero


def row_of(game: Regression, t: Array, x: Any, dtype: Any) -> Row:
    """Round `t` of the design, or the features `x` where there is none. NaN past the horizon."""
    if game.design is None:
        row = game.features(None if x is None else as_float(x)), game.offset, 1
    else:
        features = game.design.at[t].get(mode="fill", fill_value=jnp.nan)
        row = features, game.row_offsets()[t], 1 if game.weights is None else game.weights[t]
    return Row(*(jnp.asarray(part, dtype) for part in row))
