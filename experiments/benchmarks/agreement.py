"""Checks every game on this device, in float32, against plain float64 scans on the CPU."""

import functools
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import jaxminimax as jm
from experiments.benchmarks.interfaces import GAMES
from experiments.benchmarks.measure import agree, print_table

_ENGINES = ("auto", "accelerator") if jax.default_backend() == "cpu" else ("auto",)
_SERIES = 37


def _everything(game: jm.Game, y: jax.Array) -> dict[str, Any]:
    strategy, rounds = jm.solve(game), y.shape[1]

    def first_loss(y: jax.Array) -> tuple[jax.Array, jm.Result]:
        played = jax.vmap(jm.play, (None, 0))(strategy, y)
        return played.loss[0], played

    slopes, played = jax.grad(first_loss, has_aux=True)(y)
    replayed = jm.simulate(strategy, None, jm.replay(y[0]), rounds=None if game.horizon else rounds)
    return {
        "predictions": played.predictions,
        "loss": played.loss,
        "gradient": slopes[0],
        "hindsight": jm.hindsight(game, y[0]),
        "simulate": replayed.predictions,
    }


def _results(name: str, rounds: int, engine: str) -> dict[str, Any]:
    make, outcomes = GAMES[name]
    reference = engine == "plain"
    y = outcomes(_SERIES, rounds).astype(np.float32).astype(float)
    with (
        jm.engine(engine),
        jax.enable_x64(reference),
        jax.default_device("cpu" if reference else None),
    ):
        return jax.device_get(jax.jit(_everything)(make(rounds), jnp.asarray(y)))


def _rows(rounds: int) -> Iterator[list[str]]:
    with ThreadPoolExecutor(6) as pool:  # Nearly all of the time is compilation.
        start = functools.partial(pool.submit, _results)
        runs = {name: [start(name, rounds, e) for e in ("plain", *_ENGINES)] for name in GAMES}
        for name, futures in runs.items():
            exact, *others = (future.result() for future in futures)
            errors = (max(agree(f"{name}, {k}", r[k], exact[k]) for k in exact) for r in others)
            yield [name, *(f"{error:.0e}" for error in errors)]


def report(scale: float) -> None:
    header = ["Game", *(f"`{engine}`" for engine in _ENGINES)]
    print_table("The largest relative error", header, _rows(max(int(5003 * scale), 250)))
