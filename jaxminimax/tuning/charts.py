"""Coordinates in which a game's leaves may move freely and the game stays valid.

A chart takes parameters and the leaf's starting value to its new value. Zero parameters give the
start, so weight decay pulls a leaf back there, and they are all of size 1 whatever its units.
"""

from collections.abc import Callable

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array

from jaxminimax.games.contract import Game
from jaxminimax.games.simplex import Simplex
from jaxminimax.games.tracking import banded
from jaxminimax.scans import dot, outer, safe_sqrt
from jaxminimax.storage.layout import named_arrays
from jaxminimax.tuning.leaves import with_leaves

Chart = Callable[[Array, Array], Array]

# exp of this is far from float32's limits, even when it is squared.
_LARGEST_LOG = 40.0
# What makes a singular banded penalty definite enough to factor, as a share of its diagonal.
_SHIFT = 1e-6
_FREQUENCIES = 8192


def origin(game: Game, names: tuple[str, ...]) -> dict[str, Array]:
    """The parameters of the named leaves as they stand."""
    leaves = named_arrays(game)
    return {name: jnp.zeros_like(leaves[name]) for name in names}


def game_at(game: Game, parameters: dict[str, Array]) -> Game:
    """The game whose named leaves have moved by `parameters`."""
    leaves = named_arrays(lax.stop_gradient(game))
    moved = {
        name: _chart(game, name, leaves[name])(values, leaves[name])
        for name, values in parameters.items()
    }
    return with_leaves(game, moved)


def _chart(game: Game, name: str, start: Array) -> Chart:
    match name, start.ndim:
        case ("penalty" | "penalty.noise" | "budget", 2):
            return _semidefinite
        case "weight", _:
            return _simplex_weight if isinstance(game, Simplex) else _weight
        case "penalty.rows", 1:
            return _constant_bands
        case "penalty.rows", 2:
            return _bands
        case "domain", _:
            return lambda values, start: start + jnp.diag(start)[:, None] * jnp.tril(values, -1)
        case "domain.rows", _:
            return lambda values, start: start + start[..., -1:] * values.at[..., -1].set(0)
        case ("lam" | "ridge" | "bound" | "radius" | "weights" | "elapsed", _):
            return _positive
        case ("penalty.noise" | "penalty.start" | "domain.scale", _):
            return _positive
    return jnp.add


def _factor_of(values: Array) -> Array:
    return jnp.exp(jnp.clip(values, -_LARGEST_LOG, _LARGEST_LOG))


def _positive(values: Array, start: Array) -> Array:
    """Zero and infinity stay as they are: they say which states have no noise, or are free."""
    endless = jnp.isinf(start)
    return jnp.where(endless, start, jnp.where(endless, 0, start) * _factor_of(values))


def _semidefinite(values: Array, start: Array) -> Array:
    """`S G G' S'`, where `S S'` is the start and G is triangular. The null space stays."""
    size = safe_sqrt(jnp.diag(start))
    size = jnp.where(size > 0, size, 1)
    spectrum, vectors = jnp.linalg.eigh(start / outer(size, size))
    resolved = spectrum > 4 * jnp.finfo(start.dtype).eps * spectrum[-1]
    root = size[:, None] * dot(
        vectors * safe_sqrt(jnp.where(resolved, spectrum, 0))[None], vectors.T
    )
    factor = dot(root, jnp.tril(values, -1) + jnp.diag(_factor_of(jnp.diag(values) / 2)))
    product = dot(factor, factor.T)
    return (product + product.T) / 2


def _weight(values: Array, start: Array) -> Array:
    """The determinant stays. Otherwise a huge W would lower the loss, and change no prediction."""
    return _semidefinite(values - jnp.mean(jnp.diag(values)) * _identity(values), start)


def _simplex_weight(values: Array, start: Array) -> Array:
    """Errors sum to zero, and on that plane `det inv(W)` is in proportion to `1'W1 / det W`."""
    weight = _weight(values, start)
    return weight * (jnp.sum(weight) / jnp.sum(start)) ** (1 / (len(start) - 1))


def _identity(like: Array) -> Array:
    return jnp.eye(len(like), dtype=like.dtype)


def _constant_bands(values: Array, start: Array) -> Array:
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


def _bands(values: Array, start: Array) -> Array:
    """`L L'`, where L is banded. Row `t` of `values` moves its column `t`."""
    (horizon, width), size = start.shape, jnp.max(start[:, -1])
    size = jnp.where(size > 0, size, 1)
    inside = jnp.arange(horizon)[:, None] >= jnp.arange(width)[None, ::-1]
    pivots, below = banded.factor(jnp.where(inside, start / size, 0), 4 * _SHIFT * width)
    columns = safe_sqrt(pivots)[:, None] * jnp.column_stack([jnp.ones_like(pivots), below]) + values
    columns = jnp.pad(columns, ((width - 1, 0), (0, 0)))
    # Row t of L, from the diagonal backwards, and then the same for each of the rows before it.
    rows = jnp.stack([jnp.roll(columns[:, back], back) for back in range(width)], 1)
    bands = [
        jnp.sum(rows[:, lag:] * jnp.roll(rows, lag, 0)[:, : width - lag], 1)
        for lag in range(width - 1, -1, -1)
    ]
    return size * jnp.stack(bands, 1)[width - 1 :]
