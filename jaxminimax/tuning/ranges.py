"""The range over which λ or a ridge can make a difference, whatever the units of the game."""

import math
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxminimax.games.contract import Game
from jaxminimax.games.regression import Regression
from jaxminimax.games.tracking import Banded, Bounded, Smooth, StateSpace, Tracking

SEARCHABLE = ("lam", "ridge")

# The smoother depends on λ through terms λ s / (1 + λ s), each of which takes about 4 units of
# log λ to turn from 0 to 1. So a dip is several grid steps wide. Where c_t can change its sign,
# the loss has kinks, and dips may be narrower.
_SPACING, _SPACING_WITH_KINKS = 0.75, 0.35
_USUAL_POINTS, _MOST_POINTS = 64, 128
_LARGEST = 1e24

# Past the stiffest λ that the data can tell apart, a few long steps of log λ reach the limit. A
# stream gets there slowly, since its strategy provides for rounds beyond the data.
_STREAM_REACH = 1e3
_TAIL, _STREAM_TAIL = (1.5, 4.5), (1.5, 3, 5, 7, 10, 14, 20, 28)


class Range(NamedTuple):
    """Values `unit * (exp(u) - 1)`: evenly spaced near zero, and geometric further up."""

    unit: Float[Array, ""]
    points: Float[Array, " n"]

    def at(self, u: Array) -> Array:
        return self.unit * jnp.expm1(u)


def range_of(game: Game, rounds: int, x: Array | None) -> Range:
    """From zero to where the comparator is as stiff as it can be."""
    if isinstance(game, Regression):
        rows = jnp.asarray(game.design if x is None else x, game.ridge.dtype)
        energy = jnp.mean(rows.reshape(-1, game.dim) ** 2, 0)
        low, high = 1e-3 * _least_positive(energy), 1e2 * rounds * _or_one(jnp.sum(energy))
        return _between(low, high, _USUAL_POINTS // 2, _TAIL)
    assert isinstance(game, Tracking)
    penalty, tail = game.penalty, _STREAM_TAIL if game.horizon is None else _TAIL
    if isinstance(penalty, Smooth):
        return _for_differences(game, max(penalty.order, 1), rounds, x, tail)
    if isinstance(penalty, StateSpace):
        noise = penalty.noise if penalty.noise.ndim == 1 else jnp.diag(penalty.noise)
        reach = _or_one(jnp.max(penalty.observation**2))
        low, high = 1e-2 * _least_positive(noise), float(rounds) ** 4 * _or_one(jnp.max(noise))
        return _between(reach * low, reach * high, _USUAL_POINTS, tail)
    # A matrix is refused as ill-conditioned well before the end of this range.
    size = _or_one(jnp.max(penalty.rows if isinstance(penalty, Banded) else penalty))
    high = min(float(rounds) ** 4, 1e-2 / float(jnp.finfo(size.dtype).eps))
    return _between(0.05 / size, high / size, _USUAL_POINTS // 2, tail)


def _for_differences(
    game: Tracking, order: int, rounds: int, x: Array | None, tail: tuple[float, ...]
) -> Range:
    smooth = isinstance(game.domain, Bounded) and game.domain.order <= 1
    low, high = 0.5 * 4.0**-order, math.exp(min(2 * order * math.log(rounds), math.log(_LARGEST)))
    if game.horizon is None:
        smooth, high = smooth and order == 1, high * _STREAM_REACH
    steps = math.log(high / low) / (_SPACING if smooth else _SPACING_WITH_KINKS)
    stretch = jnp.ones((), game.lam.dtype)
    if (elapsed := game.elapsed if x is None else x) is not None:
        usual = _or_one(jnp.mean(elapsed).astype(stretch.dtype))
        stretch, steps = usual ** (2 * order - 1), 2 * steps
    count = min(math.ceil(steps) + 1, _MOST_POINTS)
    return _between(low * jnp.minimum(stretch, 1), high * jnp.maximum(stretch, 1), count, tail)


def _between(low: Array, high: Array, count: int, tail: tuple[float, ...]) -> Range:
    span, room = (jnp.log(jnp.minimum(top, _LARGEST)) - jnp.log(low) for top in (high, jnp.inf))
    squeeze = jnp.clip((room - span) / tail[-1], 0.1, 1)
    body = span * np.linspace(0, 1, count, dtype=low.dtype)
    return Range(low, jnp.concatenate([body, span + squeeze * np.array(tail, low.dtype)]))


def _or_one(size: Array) -> Array:
    """Bad input must leave the range sound, so that `play` names the fault and not λ."""
    return jnp.where((size > 0) & jnp.isfinite(size), size, 1)


def _least_positive(sizes: Array) -> Array:
    return _or_one(jnp.min(jnp.where(sizes > 0, sizes, jnp.max(sizes))))
