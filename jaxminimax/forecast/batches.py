"""Runs many series through programs of fixed shapes, with NumPy arrays in and out.

Series of like length share a batch. Whatever their number and lengths, each program is compiled
at most twice: for a batch, and for a series alone. Everything runs in float64, which is safe to
switch on here because no JAX transformation can reach across NumPy.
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
from jaxminimax.games.trees import choose

WIDTH = 32
FEW = 4  # So many series are quicker one at a time.
BLOCK = 256  # The most rounds in one call.
ROUNDS_PER_COMPILE = 300_000  # Padding that costs as much time as a program for one series.
_STRIDE = 16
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


def repeat(state: Mixture, count: int) -> Mixture:
    """That many read-only views of one series' state."""
    return jax.tree.map(lambda leaf: np.broadcast_to(leaf, (count, *leaf.shape)), state)


def take(tree: Any, which: NDArray) -> Any:
    """Some rows of every array."""
    return jax.tree.map(lambda leaf: leaf[which], tree)


def play(
    settings: Settings,
    states: Mixture,
    y: Ragged,
    progress: Callable[[int], None],
    keep: bool = True,
) -> tuple[NDArray, Any]:
    """Each round's prediction and, if they are to be kept, the last states."""
    predictions, all_lengths = np.empty(len(y.values)), y.lengths
    after = jax.tree.map(lambda leaf: np.empty(leaf.shape, leaf.dtype), states) if keep else None
    for which, real in _batches(all_lengths):
        state, lengths, first = take(states, which), all_lengths[which[:real]], 0
        # A call stops where any series ends, so that its state can be taken. No round then needs
        # a mask: a series that has ended just plays on through gaps.
        for stop in np.union1d(lengths, np.arange(BLOCK, lengths[0], BLOCK)).tolist():
            with _float64(settings) as mixer:
                state, made = _play(mixer, state, y.block(which, first, BLOCK), stop - first)
            rounds = np.arange(first, stop)[:, None]
            live, places = rounds < lengths, rounds + y.starts[which[:real]]
            predictions[places[live]] = np.asarray(made)[: stop - first, :real][live]
            if keep and len(ended := np.flatnonzero(lengths == stop)):
                for whole, part in zip(*map(jax.tree.leaves, (after, state)), strict=True):
                    whole[which[ended]] = np.asarray(part)[ended]
            progress(int(live.sum()))
            first = stop
    return predictions, after


def forecast(settings: Settings, states: Mixture, steps: int) -> NDArray:
    """`(series, steps)`."""

    def peek(batch: Mixture) -> NDArray:
        return _forecasts(settings, batch, np.full((1, len(batch.t)), np.nan), steps)[0]

    return _map(peek, states)


def replay(settings: Settings, y: Ragged, steps: int) -> Iterator[tuple[NDArray, NDArray, NDArray]]:
    """Plays afresh, and forecasts before each round.

    Yields:
        A batch's series, their outcomes `(rounds, series)`, and the forecasts of `steps` steps.
    """
    lengths = y.lengths
    for which, real in _batches(lengths):
        outcomes = y.block(which, 0, lengths[which[0]])
        forecasts = _forecasts(settings, repeat(blank(settings), len(which)), outcomes, steps)
        yield which[:real], outcomes[:, :real], forecasts[:, :real]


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
    # Calls are small and many, so they stay on the CPU unless a device or a platform was chosen.
    chosen = jax.config.values
    device = chosen["jax_default_device"] or (None if chosen["jax_platforms"] else "cpu")
    with jax.enable_x64(True), jax.default_device(device):
        yield Mixer(solve_bank(settings.caution), np.int64(settings.season_length))  # pyright: ignore


def _batches(lengths: NDArray) -> Iterator[tuple[NDArray, int]]:
    """The series in each batch, longest first and padded, and how many there are without that."""
    order, at = np.argsort(-lengths, kind="stable"), 0
    while at < len(order):
        which = order[at : at + WIDTH]
        work, needed = WIDTH * lengths[which[0]], lengths[which].sum()
        if len(order) <= FEW or work > 2 * needed + ROUNDS_PER_COMPILE:
            which = which[:1]
            yield which, 1
        else:
            yield np.pad(which, (0, WIDTH - len(which)), "edge"), len(which)
        at += len(which)


def _map(function: Callable[..., Any], *trees: Any) -> Any:
    """Applies a function of batches to every series."""
    count = len(jax.tree.leaves(trees)[0])
    batches = _batches(np.zeros(count, int))
    parts = [jax.device_get(function(*take(trees, which))) for which, _ in batches]
    return jax.tree.map(lambda *leaves: np.concatenate(leaves)[:count], *parts)


def _forecasts(settings: Settings, state: Mixture, y: NDArray, steps: int) -> NDArray:
    """The forecast before each round of `y`. Its first step is that round's own prediction.

    Two programs are called in turn, since one loop over both would take seconds to compile.
    """
    padded, calls = max(16, 1 << (steps - 1).bit_length()), []
    with _float64(settings) as mixer:
        for outcome in y:
            ahead = _forecast(mixer, state, padded)
            state, made = _play(mixer, state, np.tile(outcome, (BLOCK, 1)), 1)
            calls.append((made, ahead))
    return np.array(
        [np.c_[np.asarray(made)[0], np.asarray(ahead)[:, 1:steps]] for made, ahead in calls]
    ).reshape(*y.shape, steps)


def _play(mixer: Mixer, state: Mixture, y: NDArray, rounds: int) -> tuple[Mixture, Array]:
    """Plays the first `rounds` rows. An accelerator waits for the host only once a stride."""
    platform = jax.config.values["jax_default_device"] or jax.default_backend()
    stride = 1 if getattr(platform, "platform", platform) == "cpu" else _STRIDE
    return _play_in_strides(mixer, state, y, rounds, stride)


@jax.jit(static_argnums=4, compiler_options=_LIGHTLY)
def _play_in_strides(
    mixer: Mixer, state: Mixture, y: Array, rounds: Array, stride: int
) -> tuple[Mixture, Array]:
    """`rounds` is not a shape, so this is a loop rather than a scan."""

    def one_round(t: Array, carry: tuple[Mixture, Array]) -> tuple[Mixture, Array]:
        state, predictions = jax.vmap(mixer.step)(carry[0], y[t])
        return choose(None if stride == 1 else t >= rounds, carry[0], state), carry[1].at[t].set(
            predictions
        )

    def one_stride(i: Array, carry: tuple[Mixture, Array]) -> tuple[Mixture, Array]:
        return lax.fori_loop(0, stride, lambda j, carry: one_round(i * stride + j, carry), carry)

    body = one_round if stride == 1 else one_stride
    return lax.fori_loop(0, -(-rounds // stride), body, (state, jnp.zeros_like(y)))


_start = jax.jit(Mixer.start, static_argnums=1, compiler_options=RUNS_ONCE)
_weights = jax.jit(jax.vmap(Mixer.weights, (None, 0)), compiler_options=_LIGHTLY)
_certificate = jax.jit(jax.vmap(Mixer.certificate, (None, 0, 0)), compiler_options=_LIGHTLY)
_forecast = jax.jit(
    jax.vmap(Mixer.forecast, (None, 0, None)), static_argnums=2, compiler_options=_LIGHTLY
)
