"""What a new process waits for: each game's first call, and the commands."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

import jaxminimax as jm
from experiments.benchmarks.interfaces import GAMES, dense_game
from experiments.benchmarks.measure import ROOT, print_table, seconds

_NILE = str(Path(jm.__file__).parent / "data" / "nile.csv")
_GAMES = GAMES | {"Tracking, dense": (dense_game, GAMES["Tracking"][1])}
_GRU = "Equinox's GRU cell, 16 units"
_COMMANDS = [["track", _NILE], ["forecast", _NILE], ["simulate", "tracking"]]


def first_calls(name: str) -> list[float]:
    """Seconds to make, solve and play a game of 1,000 rounds, once JAX itself has started."""
    make, outcomes = _GAMES[name]
    y, made = outcomes(1, 1000)[0].astype(np.float32), []
    jax.block_until_ready(jax.jit(lambda y: y + 1)(y))
    solving = seconds(lambda: made.append(jm.solve(make(1000))) or made)
    return [solving, seconds(lambda: jm.play(made[0], y))]


def first_gradient(name: str) -> list[float]:
    """Seconds for the first gradient of a model's loss on 1,000 rounds, likewise."""
    make, outcomes = GAMES["Tracking, state space"]
    y = outcomes(1, 1000).T.astype(np.float32)

    def tracking(game: jm.Game, y: jax.Array) -> jax.Array:
        return jm.play(jm.solve(game), y[:, 0]).loss

    def recurrent(cell: eqx.nn.GRUCell, y: jax.Array) -> jax.Array:
        guesses = jax.lax.scan(lambda h, row: (cell(row, h), h[:1]), jnp.zeros(16), y)[1]
        return jnp.sum((guesses - y) ** 2)

    gru = eqx.nn.GRUCell(1, 16, key=jax.random.key(0))
    loss, model = (recurrent, gru) if name == _GRU else (tracking, make(1000))
    return [seconds(lambda: eqx.filter_jit(eqx.filter_grad(loss))(model, y))]


def _in_new_processes(runs: int, function: Callable[[str], list[float]], name: str) -> np.ndarray:
    command = [sys.executable, "-m", __name__, function.__name__, name]
    outputs = [subprocess.check_output(command, cwd=ROOT, text=True) for _ in range(runs)]
    return np.median([list(map(float, text.split())) for text in outputs], 0)


def _gradient_rows(runs: int) -> Iterator[list[str]]:
    for name in "Tracking, state space", _GRU:
        yield [name, f"{_in_new_processes(runs, first_gradient, name)[0]:.2f}"]


def _game_rows(runs: int) -> Iterator[list[str]]:
    for name in _GAMES:
        solving, playing = _in_new_processes(runs, first_calls, name)
        yield [name, f"{solving:.2f}", f"{playing:.2f}", f"{solving + playing:.2f}"]


def _command_rows(runs: int) -> Iterator[list[str]]:
    for arguments in _COMMANDS:
        with tempfile.TemporaryDirectory() as cache:
            first, *later = (_run(arguments, cache) for _ in range(1 + runs))
        name = " ".join(Path(argument).name for argument in arguments)
        yield [f"`jaxminimax {name}`", f"{first:.2f}", f"{statistics.median(later):.2f}"]


def _run(arguments: list[str], cache: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        subprocess.run(
            [sys.executable, "-m", "jaxminimax", *arguments],
            cwd=folder,
            env=os.environ | {"XDG_CACHE_HOME": cache},
            capture_output=True,
            check=True,
        )
        return time.perf_counter() - start


def report(scale: float) -> None:
    runs = 3 if scale >= 1 else 1
    print_table("First calls, in seconds", ["Game", "`solve`", "`play`", "Both"], _game_rows(runs))
    print_table("First gradients", ["Model", "Seconds"], _gradient_rows(runs))
    print_table("Commands, in seconds", ["Command", "First run", "Later runs"], _command_rows(runs))


if __name__ == "__main__":
    print(*globals()[sys.argv[1]](sys.argv[2]))
