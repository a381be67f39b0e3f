"""Runs many series through programs of a few fixed shapes, with NumPy arrays in and out.

Series of like length share a batch. Whatever their number and lengths, a season needs each program
in at most three widths. Everything runs in float64, which is safe to switch on here because no
JAX transformation can reach across NumPy.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array
from numpy.typing import NDArray

from jaxminimax.forecast.bank import RUNS_ONCE, solve_bank
from jaxminimax.forecast.mixture import Mixer, Mixture
from jaxminimax.forecast.ragged import Ragged
from jaxminimax.forecast.seasons import room_for

WIDTHS = (1, 8, 32)
BLOCK = 256  # The most rounds in one call.
REPLAY_CELLS = 2**22  # How many replayed forecasts are held at once, if one batch has no more.
_LIGHTLY = {"xla_backend_optimization_level": 1}  # Compiles a fifth sooner, and runs as fast.


class Settings(NamedTuple):
    """What the members depend on."""

    season_length: int
    caution: float


@functools.lru_cache(maxsize=16)
def blank(settings: Settings) -> Mixture:
    """One series' state before its first round."""
    with _float64(settings) as mixer:
        return jax.device_get(_start(mixer, room_for(settings.season_length)))


def play(
    settings: Settings,
    states: Mixture | None,
    y: Ragged,
    progress: Callable[[int], None],
    keep: bool = True,
) -> tuple[NDArray, Any]:
    """Each round's prediction and, if they are to be kept, the last states. None starts afresh."""
    count, predictions = len(y.lengths), np.empty(len(y.values))
    states = _repeat(blank(settings), count) if states is None else states
    after = jax.tree.map(lambda leaf: np.empty(leaf.shape, leaf.dtype), states) if keep else None
    for which, real in _batches(y.lengths):
        lengths = y.lengths[which[:real]]
        batch = jax.tree.map(lambda leaf: leaf[which], states)  # noqa: B023
        for first, stop, state, made in _run(settings, batch, y, which, 0):
            rounds = np.arange(first, stop)[:, None]
            live = rounds < lengths[None, :]
            places = y.starts[None, which[:real]] + rounds
            predictions[places[live]] = made[:, :real][live]
            if keep and len(ended := np.flatnonzero(lengths == stop)):
                for whole, part in zip(*map(jax.tree.leaves, (after, state)), strict=True):
                    whole[which[ended]] = np.asarray(part)[ended]
            progress(int(live.sum()))
    return predictions, after


def replay(settings: Settings, y: Ragged, steps: int) -> Iterator[tuple[NDArray, NDArray, NDArray]]:
    """Plays afresh, forecasting before each round.

    Yields:
        Some series' numbers, their outcomes `(rounds, series)`, and the forecasts of `steps` steps.
    """
    rounds = int(y.lengths.max())
    batches = list(_batches(y.lengths))
    together = max(1, REPLAY_CELLS // (len(batches[0][0]) * max(rounds, steps) * steps))
    for at in range(0, len(batches), together):
        group = batches[at : at + together]
        series = np.concatenate([which[:real] for which, real in group])
        rounds, filled = int(y.lengths[series].max()), 0
        forecasts = np.full((rounds, len(series), steps), np.nan)
        for which, real in group:
            fresh = _repeat(blank(settings), len(which))
            for first, stop, _, made in _run(settings, fresh, y, which, _bucket(steps), False):
                forecasts[first:stop, filled : filled + real] = made[:, :real, :steps]
            filled += real
        yield series, y.block(series, 0, rounds, np.nan), forecasts


def forecast(settings: Settings, states: Mixture, steps: int) -> NDArray:
    """`(series, steps)`."""
    with _float64(settings) as mixer:
        return _map(lambda batch: _forecast(mixer, batch, _bucket(steps))[:, :steps], states)


def weights(settings: Settings, states: Mixture) -> NDArray:
    """`(series, members)`."""
    with _float64(settings) as mixer:
        return _map(functools.partial(_weights, mixer), states).reshape(len(states.t), -1)


def certificates(settings: Settings, states: Mixture, members: NDArray) -> tuple[NDArray, NDArray]:
    """The regret and guarantee of one member of each series."""
    with _float64(settings) as mixer:
        return _map(functools.partial(_certificate, mixer), states, members)


@contextlib.contextmanager
def _float64(settings: Settings) -> Iterator[Mixer]:
    with jax.enable_x64(True):
        yield Mixer(solve_bank(settings.caution), np.int64(settings.season_length))  # pyright: ignore


def _repeat(state: Mixture, count: int) -> Mixture:
    return jax.tree.map(lambda leaf: np.broadcast_to(leaf, (count, *leaf.shape)), state)


def _bucket(steps: int) -> int:
    """The length that is compiled for."""
    return max(8, 1 << (steps - 1).bit_length())


def _batches(lengths: NDArray) -> Iterator[tuple[NDArray, int]]:
    """The series in each batch, padded with its shortest, and how many there are without that."""
    order = np.argsort(-lengths, kind="stable")
    width = next((width for width in WIDTHS if width >= len(order)), WIDTHS[-1])
    for at in range(0, len(order), width):
        which = order[at : at + width]
        yield np.pad(which, (0, width - len(which)), "edge"), len(which)


def _run(
    settings: Settings, state: Mixture, y: Ragged, which: NDArray, steps: int, pause: bool = True
) -> Iterator[tuple[int, int, Mixture, NDArray]]:
    """Plays a batch. Yields the range of rounds in each call, the state after it, and its output.

    A series that has ended plays on through gaps. With `pause`, a call ends where any series does,
    so that its state can be taken and no round needs a mask.
    """
    lengths, first = y.lengths[which], 0
    ends = lengths if pause else lengths.max(keepdims=True)
    for stop in np.union1d(ends, np.arange(BLOCK, lengths.max(), BLOCK)).tolist():
        block = y.block(which, first, BLOCK, np.nan)
        with _float64(settings) as mixer:
            state, made = _play(mixer, state, block, stop - first, steps)
        yield first, stop, state, np.asarray(made)[: stop - first]
        first = stop


def _map(function: Callable[..., Any], *trees: Any) -> Any:
    """Applies a batched function to every series."""
    count, parts = len(jax.tree.leaves(trees)[0]), []
    for which, _ in _batches(np.zeros(count, int)):
        parts.append(jax.device_get(function(*jax.tree.map(lambda leaf: leaf[which], trees))))  # noqa: B023
    return jax.tree.map(lambda *leaves: np.concatenate(leaves)[:count], *parts)


_start = jax.jit(Mixer.start, static_argnums=1, compiler_options=RUNS_ONCE)
_weights = jax.jit(jax.vmap(Mixer.weights, (None, 0)), compiler_options=_LIGHTLY)
_certificate = jax.jit(jax.vmap(Mixer.certificate, (None, 0, 0)), compiler_options=_LIGHTLY)
_forecast_each = jax.vmap(Mixer.forecast, (None, 0, None))
_forecast = jax.jit(_forecast_each, static_argnums=2, compiler_options=_LIGHTLY)


@jax.jit(static_argnums=4, compiler_options=_LIGHTLY)
def _play(
    mixer: Mixer, state: Mixture, y: Array, rounds: Array, steps: int
) -> tuple[Mixture, Array]:
    """The first `rounds` rows of `y`. Each gives a forecast of `steps` steps, or at 0 a prediction.

    The count is not a shape, so this is a loop rather than a scan.
    """

    def one_round(t: Array, carry: tuple[Mixture, Array]) -> tuple[Mixture, Array]:
        state, made = carry
        after, prediction = jax.vmap(Mixer.step, (None, 0, 0))(mixer, state, y[t])
        return after, made.at[t].set(_forecast_each(mixer, state, steps) if steps else prediction)

    return lax.fori_loop(0, rounds, one_round, (state, jnp.zeros(y.shape + (steps,) * (steps > 0))))
