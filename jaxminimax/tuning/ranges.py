"""The range over which λ or a ridge can make a difference, whatever the units of the game."""

import math
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxminimax.games.contract import Game
from jaxminimax.games.regression import Regression
from jaxminimax.games.tracking import Banded, Smooth, StateSpace, Tracking

SEARCHABLE = ("lam", "ridge")

# The smoother depends on λ through terms λ s / (1 + λ s), each of which takes about 4 units of
# log λ to turn from 0 to 1. So a dip is several grid steps wide, for any penalty.
_SPACING = 1.0
_MOST_POINTS = 48
_LARGEST = 1e30


class Range(NamedTuple):
    """Values `unit * (exp(u) - 1)`: evenly spaced near zero, and geometric further up."""

    unit: Float[Array, ""]
    points: Float[Array, " n"]

    def at(self, u: Array) -> Array:
        return self.unit * jnp.expm1(u)


def range_of(game: Game, rounds: int, x: Array | None) -> Range:
    """From zero to where the comparator is as stiff as it can be over so many rounds."""
    if isinstance(game, Regression):
        rows = game.design if x is None else x
        energy = jnp.mean(jnp.square(jnp.asarray(rows, game.ridge.dtype)).reshape(-1, game.dim), 0)
        return _between(1e-3 * _least_positive(energy), 1e4 * rounds * _or_one(jnp.sum(energy)))
    assert isinstance(game, Tracking)
    penalty, one = game.penalty, jnp.ones((), game.lam.dtype)
    if isinstance(penalty, Smooth):
        k = max(penalty.order, 1)
        low, high = 4.0**-k, 10 ** min(1.5 + 2 * k * math.log10(rounds), math.log10(_LARGEST))
        elapsed = game.elapsed if x is None else x
        if elapsed is None:
            return _between(low * one, high * one, math.ceil(math.log(high / low) / _SPACING) + 1)
        stretch = jnp.mean(elapsed).astype(one.dtype) ** (2 * k - 1)
        return _between(low * jnp.minimum(stretch, 1), high * jnp.maximum(stretch, 1))
    if isinstance(penalty, StateSpace):
        noise = penalty.noise if penalty.noise.ndim == 1 else jnp.diag(penalty.noise)
        reach = _or_one(jnp.max(penalty.observation**2))
        low, high = 1e-2 * _least_positive(noise), 30.0 * rounds**4 * _or_one(jnp.max(noise))
        return _between(reach * low, reach * high)
    size = _or_one(jnp.max(penalty.rows if isinstance(penalty, Banded) else penalty))
    return _between(0.1 / size, min(30.0 * rounds**4, 1 / float(jnp.finfo(one.dtype).eps)) / size)


def _between(low: Array, high: Array, count: int = _MOST_POINTS) -> Range:
    span = jnp.log(jnp.minimum(high, _LARGEST)) - jnp.log(low)
    return Range(low, span * jnp.linspace(0, 1, min(count, _MOST_POINTS), dtype=low.dtype))


def _or_one(size: Array) -> Array:
    return jnp.where(size > 0, size, 1)


def _least_positive(sizes: Array) -> Array:
    return _or_one(jnp.min(jnp.where(sizes > 0, sizes, jnp.max(sizes))))
