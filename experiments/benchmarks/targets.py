"""Each job against its peers, in one process and in turns.

The minimax strategy is not the peers' filter. With the domain `Innovations(1)` it is, so agreement
is checked by running the timed function on that game.
"""

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

import jaxminimax as jm
from experiments.benchmarks import peers
from experiments.benchmarks.measure import (
    Call,
    agree,
    figure,
    megabytes,
    print_table,
    race,
    solve_and_play,
    walks,
)

LAM = 10.0
_BURN_IN = 100  # The peers start their filters differently, and have forgotten that by now.


class Job(NamedTuple):
    """A job, and each peer's call."""

    name: str
    count: int
    ours: Call
    rivals: dict[str, Call]
    check: Callable[[], None]


def _games(rounds: int | None, order: int = 1) -> tuple[jm.Tracking, jm.Tracking]:
    """The default game, and the one whose strategy is the Kalman filter."""
    make = functools.partial(jm.Tracking, rounds, LAM, penalty=jm.Smooth(order))
    return make(), make(domain=jm.Innovations(1.0))


def batch(scale: float, order: int, axis: int) -> Job:
    rows = walks(int(1000 * scale), 10_000)
    y = np.ascontiguousarray(np.moveaxis(rows, 0, axis))
    data, (game, kalman), copy = jnp.asarray(y), _games(10_000, order), jax.jit(lambda y: y + 1)
    rivals = {
        "a copy": lambda: copy(data),
        "dynamax": peers.dynamax(y, LAM, order, axis),
    }
    # The smoothers have one order and one layout, so every batch is set beside that job.
    rivals["coreforecast"] = peers.coreforecast(rows, LAM)
    if (order, axis) == (1, 0):
        rivals["lfilter"] = peers.scipy_filter(y, LAM)

    def check() -> None:
        ours = np.moveaxis(solve_and_play(kalman, data, "predictions", axis), axis, 0)
        for name, call in list(rivals.items())[1 : None if (order, axis) == (1, 0) else 2]:
            theirs = np.vstack(call()) if name == "lfilter" else call()
            theirs = np.roll(np.moveaxis(theirs, axis, 0), int(name == "dynamax"), 1)
            agree(name, ours[:, _BURN_IN:], theirs[:, _BURN_IN:])

    name = f"solve and play, {len(rows):,} x 10,000, order {order}, {_LAYOUTS[axis]}"
    return Job(name, y.size, lambda: solve_and_play(game, data, "predictions", axis), rivals, check)


_LAYOUTS = ("series first", "time first")


def regret_only(scale: float, axis: int) -> Job:
    y = walks(int(1000 * scale), 10_000)
    data, (game, _) = jnp.asarray(np.moveaxis(y, 0, axis)), _games(10_000)

    def ours() -> jax.Array:
        return solve_and_play(game, data, "regret", axis)

    def check() -> None:
        predictions, path = jm.play(jm.solve(game), y[-1]).predictions, jm.hindsight(game, y[-1])
        best = np.sum((path - y[-1]) ** 2) + LAM * np.sum(np.diff(path) ** 2)
        agree("the regret", ours()[-1], np.sum((predictions - y[-1])[1:] ** 2) - best)

    rivals = {"coreforecast": peers.coreforecast(y, LAM)}
    return Job(f"the regret alone, order 1, {_LAYOUTS[axis]}", y.size, ours, rivals, check)


def long_series(scale: float, horizon: bool) -> Job:
    y = walks(1, int(1e6 * scale))[0]
    data, (game, kalman) = jnp.asarray(y), _games(len(y) if horizon else None)
    run = jax.jit(lambda game, y: jm.play(jm.solve(game), y).predictions)
    theirs = peers.scipy_filter(y, LAM)

    def check() -> None:
        agree("lfilter", run(kalman, data)[_BURN_IN:], theirs()[_BURN_IN:])

    name = f"solve and play, one series of {len(y):,}{'' if horizon else ', no horizon'}"
    return Job(name, y.size, lambda: run(game, data), {"lfilter": theirs}, check)


def hindsight(scale: float) -> Job:
    y = walks(1, int(1e6 * scale), np.float64)[0]
    with jax.enable_x64(True):
        data, (game, _) = jnp.asarray(y), _games(len(y), 2)

    def ours() -> jax.Array:
        with jax.enable_x64(True):
            return jm.hindsight(game, data)

    theirs = peers.scipy_smoother(y, LAM)
    return Job(
        f"hindsight, order 2, {len(y):,} points, float64",
        y.size,
        ours,
        {"solveh_banded": theirs},
        lambda: agree("solveh_banded", ours(), theirs(), 1e-10),
    )


def tuning(scale: float) -> Job:
    y = walks(int(1000 * scale), 1000)
    data, (game, kalman), theirs = jnp.asarray(y), _games(1000), peers.statsforecast(y)
    run = jax.jit(jax.vmap(lambda game, y: jm.tune(game, y).game.lam, (None, 0)))

    def check() -> None:
        # The loss is flat near its minimum, so the losses must agree rather than the weights.
        ours = [1 / (0.5 + np.sqrt(0.25 + lam)) for lam in np.asarray(run(kalman, data))]
        agree("statsforecast", *(_smoothing_losses(y, gains) for gains in (ours, theirs())), 1e-2)

    name = f"tune a λ for each of {len(y):,} series x 1,000"
    return Job(name, y.size, lambda: run(game, data), {"statsforecast": theirs}, check)


def _smoothing_losses(y: np.ndarray, gains: Any) -> np.ndarray:
    level, losses, gains = y[:, 0], 0.0, np.asarray(gains)
    for column in y.T:
        losses, level = losses + (column - level) ** 2, level + gains * (column - level)
    return np.asarray(losses)


def regression(scale: float) -> Job:
    random = np.random.default_rng(0)
    design = random.standard_normal((int(20_000 * scale), 16))
    y = design @ random.standard_normal(16) + random.standard_normal(len(design))
    game, data = jm.Regression(design), jnp.asarray(y)
    run = jax.jit(lambda game, y: jm.play(jm.solve(game), y).predictions)
    theirs = peers.statsmodels(design, y)
    return Job(
        f"regression, solve and play, {len(y):,} x 16",
        len(y),
        lambda: run(game, data),
        {"RecursiveLS": theirs},
        lambda: agree("RecursiveLS", jm.hindsight(game, data), design @ theirs()),
    )


def drifting(scale: float, dim: int) -> Job:
    random = np.random.default_rng(0)
    design = random.standard_normal((max(int(2**20 // dim * scale), 4 * dim), dim))
    y = design @ random.standard_normal(dim) + random.standard_normal(len(design))
    x, data, theirs = jnp.asarray(design), jnp.asarray(y), peers.statsmodels(design, y)
    game, still = (jm.DriftingRegression(None, lam, dim=dim) for lam in (1e4, np.inf))
    run = jax.jit(lambda game, y, x: jm.play(game, y, x))
    return Job(
        f"drifting regression, no horizon, {len(y):,} x {dim}",
        len(y),
        lambda: run(game, data, x).predictions,
        {"RecursiveLS": theirs},
        lambda: agree("RecursiveLS", still.coefficients_now(run(still, data, x).state), theirs()),
    )


def streams(scale: float, at_once: int) -> Job:
    ticks = np.ascontiguousarray(walks(int(10_000 * scale), 2 * _BURN_IN).T)
    fleet, kalman = (jm.Streams.start(jm.solve(game), ticks[0]) for game in _games(None))
    theirs, last = peers.river(len(fleet), LAM), ticks[-1].tolist()

    def ours() -> jax.Array:
        nonlocal fleet
        predictions, fleet = fleet.step(ticks[-1]) if at_once == 1 else fleet.play(ticks[:at_once])
        return predictions

    def check() -> None:
        predictions = [theirs(tick) for tick in ticks.tolist()]
        agree("river", kalman.play(ticks)[0][-1], predictions[-1])

    def loop() -> None:
        for _ in range(at_once):
            theirs(last)

    name = f"{len(fleet):,} streams, {'one tick' if at_once == 1 else f'{at_once} ticks'} a call"
    rivals = {"river": loop}
    return Job(name, at_once * len(fleet), ours, rivals, check)


JOBS = [
    *(functools.partial(batch, order=order, axis=axis) for order in (1, 2) for axis in (0, 1)),
    *(functools.partial(regret_only, axis=axis) for axis in (0, 1)),
    *(functools.partial(long_series, horizon=horizon) for horizon in (True, False)),
    hindsight,
    tuning,
    regression,
    *(functools.partial(drifting, dim=dim) for dim in (16, 64)),
    *(functools.partial(streams, at_once=ticks) for ticks in (1, 100)),
]


def _rows(scale: float) -> Iterator[list[str]]:
    for make in JOBS:
        jax.clear_caches()
        job = make(scale)
        calls = {"ours": job.ours} | job.rivals
        timings = race(calls, job.check)
        first, warm, memory = timings["ours"]
        ours = [job.name, figure(1e9 * warm / job.count), f"{first:.2f}", megabytes(memory)]
        for name in job.rivals:
            speedup = timings[name].warm / warm
            yield [
                *ours,
                name,
                figure(1e9 * timings[name].warm / job.count),
                figure(speedup),
            ]
            ours = [""] * len(ours)


def report(scale: float) -> None:
    header = ["Job", "ns", "First call, s", "MB", "Peer", "Peer's ns", "Speed-up"]
    print_table("Against the peers", header, _rows(scale))
