"""How a tracking game's numbers are tuned: the range of λ, and its matrices' parameters."""

import math

import jax.numpy as jnp
from jaxtyping import Array

from jaxminimax.games.algebra import dot, safe_sqrt
from jaxminimax.games.parametrisations import Parametrisation, positive, semidefinite
from jaxminimax.games.ranges import (
    LARGEST,
    TAIL,
    USUAL_POINTS,
    Range,
    between,
    least_positive,
    or_one,
)
from jaxminimax.games.tracking.banded import factor
from jaxminimax.games.tracking.description import Description
from jaxminimax.games.tracking.forms import Banded, Bounded, Smooth, StateSpace

# The smoother depends on λ through terms λ s / (1 + λ s), each of which takes about 4 units of
# log λ to turn from 0 to 1. So a dip is several grid steps wide. Where c_t can change its sign,
# the loss has kinks, and dips may be narrower.
_SPACING, _SPACING_WITH_KINKS = 0.75, 0.35
_MOST_POINTS = 128
# A stream reaches its stiffest slowly, since its strategy provides for rounds beyond the data.
_STREAM_REACH, _STREAM_TAIL = 1e3, (1.5, 3, 5, 7, 10, 14, 20, 28)
# What makes a singular banded penalty definite enough to factor, as a share of its diagonal.
_SHIFT = 1e-6
_FREQUENCIES = 8192


def lam_range(game: Description, rounds: int, x: Array | None) -> Range:
    """From zero to where the comparator is as stiff as it can be."""
    penalty, tail = game.penalty, _STREAM_TAIL if game.horizon is None else TAIL
    if isinstance(penalty, Smooth):
        return _for_differences(game, max(penalty.order, 1), rounds, x, tail)
    if isinstance(penalty, StateSpace):
        noise = penalty.noise if penalty.noise.ndim == 1 else jnp.diag(penalty.noise)
        reach = or_one(jnp.max(penalty.observation**2))
        low, high = 1e-2 * least_positive(noise), float(rounds) ** 4 * or_one(jnp.max(noise))
        return between(reach * low, reach * high, USUAL_POINTS, tail)
    # A matrix is refused as ill-conditioned well before the end of this range.
    size = or_one(jnp.max(penalty.rows if isinstance(penalty, Banded) else penalty))
    high = min(float(rounds) ** 4, 1e-2 / float(jnp.finfo(size.dtype).eps))
    return between(0.05 / size, high / size, USUAL_POINTS // 2, tail)


def _for_differences(
    game: Description, order: int, rounds: int, x: Array | None, tail: tuple[float, ...]
) -> Range:
    smooth = isinstance(game.domain, Bounded) and game.domain.order <= 1
    low, high = 0.5 * 4.0**-order, math.exp(min(2 * order * math.log(rounds), math.log(LARGEST)))
    if game.horizon is None:
        smooth, high = smooth and order == 1, high * _STREAM_REACH
    steps = math.log(high / low) / (_SPACING if smooth else _SPACING_WITH_KINKS)
    stretch = jnp.ones((), game.lam.dtype)
    if (elapsed := game.elapsed if x is None else x) is not None:
        usual = or_one(jnp.mean(elapsed).astype(stretch.dtype))
        stretch, steps = usual ** (2 * order - 1), 2 * steps
    count = min(math.ceil(steps) + 1, _MOST_POINTS)
    return between(low * jnp.minimum(stretch, 1), high * jnp.maximum(stretch, 1), count, tail)


def parametrisation_of(name: str, start: Array) -> Parametrisation | None:
    """That of a leaf of the penalty or the domain."""
    match name, start.ndim:
        case ("penalty" | "penalty.noise", 2):
            return semidefinite
        case "penalty.rows", 1:
            return constant_bands
        case "penalty.rows", 2:
            return varying_bands
        case "domain", _:
            return lambda values, start: start + jnp.diag(start)[:, None] * jnp.tril(values, -1)
        case "domain.rows", _:
            return lambda values, start: start + start[..., -1:] * values.at[..., -1].set(0)
        case ("elapsed" | "penalty.noise" | "penalty.start" | "domain.scale", _):
            return positive
    return None


def constant_bands(values: Array, start: Array) -> Array:
    """The autocorrelation of a filter. The start's own filter comes from its cepstrum."""
    k, size = len(start) - 1, jnp.where(start[-1] > 0, start[-1], 1)
    lags = start[::-1] / size
    power = 2 * jnp.fft.rfft(lags, _FREQUENCIES).real - lags[0]
    cepstrum = jnp.fft.irfft(jnp.log(jnp.maximum(power, 0) + _SHIFT))
    causal = cepstrum[: k + 1].at[0].multiply(0.5)
    taps = [jnp.exp(causal[0])]
    for n in range(1, k + 1):  # The power series of exp(causal).
        taps.append(jnp.stack([j * causal[j] * taps[n - j] for j in range(1, n + 1)]).mean())
    moved = jnp.stack(taps) + values
    return size * jnp.stack([dot(moved[lag:], moved[: k + 1 - lag]) for lag in range(k, -1, -1)])


def varying_bands(values: Array, start: Array) -> Array:
    """`L L'`, where L is banded. Row `t` of `values` moves its column `t`."""
    (horizon, width), size = start.shape, jnp.max(start[:, -1])
    size = jnp.where(size > 0, size, 1)
    inside = jnp.arange(horizon)[:, None] >= jnp.arange(width)[None, ::-1]
    pivots, below = factor(jnp.where(inside, start / size, 0), 4 * _SHIFT * width)
    columns = safe_sqrt(pivots)[:, None] * jnp.column_stack([jnp.ones_like(pivots), below]) + values
    columns = jnp.pad(columns, ((width - 1, 0), (0, 0)))
    # Row t of L, from the diagonal backwards, and then the same for each of the rows before it.
    rows = jnp.stack([jnp.roll(columns[:, back], back) for back in range(width)], 1)
    bands = [
        jnp.sum(rows[:, lag:] * jnp.roll(rows, lag, 0)[:, : width - lag], 1)
        for lag in range(width - 1, -1, -1)
    ]
    return size * jnp.stack(bands, 1)[width - 1 :]
