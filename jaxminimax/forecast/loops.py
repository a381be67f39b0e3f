"""Runs a loop over a batch of series, through programs of fixed shapes, with NumPy in and out.

Whatever the series' number and lengths, a loop is compiled at most twice: for a batch, and for a
series alone. Everything runs in float64, which is safe to switch on here because no JAX
transformation can reach across NumPy.
"""

import contextlib
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np
from jaxtyping import Array
from numpy.typing import NDArray

from jaxminimax.games.trees import choose
from jaxminimax.scans import choice, scan

WIDTH = 32
FEW = 4  # So many series are quicker one at a time.
ROUNDS_PER_COMPILE = 300_000  # Padding that costs as much time as the programs for one series.
_BLOCKS = {1: 256, WIDTH: 16}  # The rounds in one call.
_MOST_THREADS = 32  # Each holds a batch's temporaries.

# Optimising a small program that runs once would take far longer than it saves.
RUNS_ONCE = {"xla_backend_optimization_level": 0}

_LIGHTLY = {"xla_backend_optimization_level": 1}  # Compiles sooner, and runs as fast.

Play = Callable[[Any, Any, Any, Array], tuple[Any, Any]]


@contextlib.contextmanager
def float64() -> Iterator[None]:
    """Calls are small and many, so they stay on the CPU unless a device or platform was chosen."""
    chosen = jax.config.values
    device = chosen["jax_default_device"] or (None if chosen["jax_platforms"] else "cpu")
    with jax.enable_x64(True), jax.default_device(device):
        yield


def take(tree: Any, which: Any) -> Any:
    """Some rows of every array."""
    return jax.tree.map(lambda leaf: leaf[which], tree)


def repeat(tree: Any, count: int) -> Any:
    """That many read-only views of every array."""
    return jax.tree.map(lambda leaf: np.broadcast_to(leaf, (count, *np.shape(leaf))), tree)


def batches(lengths: NDArray) -> Iterator[NDArray]:
    """The series in each batch, longest first. Series of like length share one."""
    order, at = np.argsort(-lengths, kind="stable"), 0
    while at < len(order):
        which = order[at : at + WIDTH]
        work, needed = WIDTH * lengths[which[0]], lengths[which].sum()
        if len(order) <= FEW or work > 1.2 * needed + ROUNDS_PER_COMPILE:
            which = which[:1]
        yield which
        at += len(which)


def for_each_batch(work: Callable[[NDArray], None], lengths: NDArray) -> None:
    """Does the work on every core. The first batch goes alone, so that it alone compiles."""
    engine, device = choice.chosen(), jax.config.values["jax_default_device"]

    def in_context(which: NDArray) -> None:  # JAX's settings belong to a thread.
        with choice.engine(engine), jax.default_device(device), float64():
            work(which)

    first, *rest = batches(lengths)
    in_context(first)
    with ThreadPoolExecutor(min(os.process_cpu_count() or 1, _MOST_THREADS)) as pool:
        for _ in pool.map(in_context, rest):
            pass


def gathered(work: Callable[[NDArray], Any], count: int) -> Any:
    """The arrays that `work` gives for each batch of so many series, joined."""
    parts = {}
    for_each_batch(lambda which: parts.update({which[0]: work(which)}), np.zeros(count, int))
    return jax.tree.map(lambda *leaves: np.concatenate(leaves), *map(parts.get, sorted(parts)))


def apply(function: Callable[..., Any], constants: Any, *trees: Any) -> Any:
    """`function(constants, ...)` for each series of a batch."""
    count = len(jax.tree.leaves(trees)[0])
    found = _apply(function, constants, *take(trees, _padded(count)))
    return jax.tree.map(lambda leaf: np.asarray(leaf)[:count], found)


def run(
    play: Play, constants: Any, states: Any, rows: Any, lengths: NDArray, at: NDArray | None = None
) -> tuple[Any, Any]:
    """The states after the first `lengths` rows of each series, and the outputs of all rows.

    Args:
        play: From `(constants, state, rows, live)` for a block of one series, the state after it
            and two outputs for each round. Rounds that are not `live` must not change the state.
        constants: What all series share.
        states: With series first.
        rows: `(series, rounds, ...)`.
        lengths: One for each series.
        at: `(series, count)`: the rounds whose second output is wanted, instead of the first.
    """
    count, rounds = jax.tree.leaves(rows)[0].shape[:2]
    padded = _padded(count)
    block = _BLOCKS[len(padded)]
    states, lengths = take(states, padded), lengths[padded]
    kept = None
    for first in range(0, rounds, block):
        live = np.arange(first, first + block)[None, :] < lengths[:, None]
        given = jax.tree.map(_filled_out, take(rows, np.s_[:, first : first + block]))
        states, outputs = _play_block(play, constants, states, given, live)
        outputs = jax.tree.map(np.asarray, outputs[at is not None])
        if kept is None:
            size = rounds if at is None else at.shape[1]
            kept = jax.tree.map(lambda a: np.zeros((count, size, *a.shape[2:]), a.dtype), outputs)  # noqa: B023
        if at is None:
            target, source = np.s_[:, first : first + block], np.s_[:count, : rounds - first]
        else:
            target = np.nonzero((first <= at) & (at < first + block))
            source = target[0], at[target] - first
        for whole, part in zip(*map(jax.tree.leaves, (kept, outputs)), strict=True):
            whole[target] = part[source]
    return jax.tree.map(lambda leaf: np.asarray(leaf)[:count], states), kept


def scan_live(step: Callable[[Any, Any], Any], state: Any, rows: Any, live: Array) -> Any:
    """`scan`, in which a round that is not `live` leaves the state as it is."""

    def one_round(state: Any, given: tuple[Any, Array]) -> tuple[Any, Any]:
        after, outputs = step(state, given[0])
        return choose(given[1], after, state), outputs

    return scan(one_round, state, (rows, live))


def _padded(count: int) -> NDArray:
    return np.minimum(np.arange(1 if count == 1 else WIDTH), count - 1)


def _filled_out(rows: NDArray) -> NDArray:
    """The rows in a block of the usual shape."""
    width = len(_padded(len(rows)))
    if rows.shape[:2] == (shape := (width, _BLOCKS[width])):
        return rows
    block = np.zeros(shape + rows.shape[2:], rows.dtype)
    block[: len(rows), : rows.shape[1]] = rows
    return block


@jax.jit(static_argnums=0, compiler_options=RUNS_ONCE)
def _apply(function: Callable[..., Any], constants: Any, *trees: Any) -> Any:
    return jax.vmap(lambda *own: function(constants, *own))(*trees)


@jax.jit(static_argnums=0, compiler_options=_LIGHTLY)
def _play_block(play: Play, constants: Any, states: Any, rows: Any, live: Array) -> Any:
    return jax.vmap(play, (None, 0, 0, 0))(constants, states, rows, live)
