"""What a new process waits for: each game's first call, and the commands."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import jax
import numpy as np

import jaxminimax as jm
from experiments.benchmarks.interfaces import GAMES, dense_game
from experiments.benchmarks.measure import ROOT, print_table, seconds

_NILE = str(Path(jm.__file__).parent / "data" / "nile.csv")
_GAMES = GAMES | {"Tracking, dense": (dense_game, GAMES["Tracking"][1])}
_COMMANDS = [["track", _NILE], ["forecast", _NILE], ["simulate", "tracking"]]


def first_calls(name: str) -> list[float]:
    """Seconds to make, solve and play a game of 1,000 rounds, once JAX itself has started."""
    make, outcomes = _GAMES[name]
    y, made = outcomes(1, 1000)[0].astype(np.float32), []
    jax.block_until_ready(jax.jit(lambda y: y + 1)(y))
    solving = seconds(lambda: made.append(jm.solve(make(1000))) or made)
    return [solving, seconds(lambda: jm.play(made[0], y))]


def _game_rows(runs: int) -> Iterator[list[str]]:
    for name in _GAMES:
        command = [sys.executable, "-m", __name__, name]
        outputs = [subprocess.check_output(command, cwd=ROOT, text=True) for _ in range(runs)]
        solving, playing = np.median([list(map(float, text.split())) for text in outputs], 0)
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
    print_table("Commands, in seconds", ["Command", "First run", "Later runs"], _command_rows(runs))


if __name__ == "__main__":
    print(*first_calls(sys.argv[1]))
