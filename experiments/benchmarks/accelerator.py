"""The jobs that matter on a GPU: the engines, beside plain JAX and a copy."""

import functools
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

import jaxminimax as jm
from experiments.benchmarks import plain
from experiments.benchmarks.measure import Call, agree, figure, print_table, race

Function = Callable[..., Array]

_UNROLLS = (8, 32)
_PLAYS = (*_UNROLLS, None)  # None is `associative_scan`.


def _solve(lam: Array, rounds: int | None) -> jm.Strategy:
    return jm.solve(jm.Tracking.vanilla(rounds, lam) if rounds else jm.Tracking(None, lam))


def _play(strategy: jm.Strategy, y: Array, axis: int = 1) -> Array:
    return jax.vmap(lambda y: jm.play(strategy, y).predictions, axis, axis)(y)


def _plain_play(plan: plain.Plan, y: Array, unroll: int | None, axis: int = 1) -> Array:
    return jax.vmap(lambda y: plain.play(plan, y, unroll), axis, axis)(y)


def _compiled(engine: Any, function: Function, arguments: Sequence[Any]) -> Call:
    with jm.engine(engine):
        return functools.partial(jax.jit(function).lower(*arguments).compile(), *arguments)


def _row(
    name: str,
    ours: Function,
    arguments: Sequence[Any],
    rivals: Sequence[Function] = (),
    plan: Any = None,
) -> list[str]:
    """Times a job whose last argument is its data. The rivals may take a `plan` as their first."""
    start = time.perf_counter()
    calls = {"ours": _compiled("auto", ours, arguments)}
    jax.block_until_ready(calls["ours"]())
    first = time.perf_counter() - start
    theirs = arguments if plan is None else (plan, *arguments[1:])
    jobs = {f"plain {i}": ("plain", rival, theirs) for i, rival in enumerate(rivals)}
    with ThreadPoolExecutor() as pool:
        calls |= zip(jobs, pool.map(lambda job: _compiled(*job), jobs.values()), strict=True)

    def check() -> None:
        # A prime stride meets every series and every round, and spares the host most of the data.
        ours, *others = (
            x.ravel()[:: 97 if x.size > 1e7 else 1] for x in (c() for c in calls.values())
        )
        for rival, result in zip(jobs, others, strict=True):
            agree(f"{name}, {rival}", ours, result, 1e-2)

    data = arguments[-1]
    copy = {"copy": _compiled("plain", jnp.negative, [data])} if data.ndim == 2 else {}
    times = {key: 1e3 * timing.warm for key, timing in race(calls | copy, check).items()}
    best = min((t for key, t in times.items() if key.startswith("plain")), default=None)
    cells = times["ours"], best, times.get("copy")
    return [name, *("" if t is None else figure(t) for t in cells), f"{first:.1f}"]


def _outcomes(rounds: int, series: int) -> Array:
    return jax.random.normal(jax.random.key(0), (rounds, series))


def _playing(series: int, rounds: int) -> Iterator[list[str]]:
    y, lam, size = _outcomes(rounds, series), jnp.float32(10), f"{series:,} x {rounds:,}"
    rivals = [functools.partial(_plain_play, unroll=n) for n in _PLAYS]
    yield _row(
        f"play, {size}", _play, (_solve(lam, rounds), y), rivals, plain.solve(lam, rounds, 8)
    )

    def ours(lam: Array, y: Array, axis: int) -> Array:
        return _play(_solve(lam, rounds), y, axis)

    def theirs(lam: Array, y: Array, axis: int, unroll: int | None) -> Array:
        return _plain_play(plain.solve(lam, rounds, unroll or _UNROLLS[-1]), y, unroll, axis)

    for layout, axis, data in ("time", 1, y), ("series", 0, y.T):
        rivals = [functools.partial(theirs, axis=axis, unroll=n) for n in _PLAYS]
        name = f"solve and play, {size}, {layout} first"
        yield _row(name, functools.partial(ours, axis=axis), (lam, data), rivals)


def _gradients(series: int, rounds: int) -> list[str]:
    def slopes(loss: Function) -> Function:
        def both(lam: Array, y: Array) -> Array:
            return jnp.stack(jax.jvp(lambda lam: loss(lam, y), (lam,), (1 + 0 * lam,)))

        return jax.vmap(both, (0, 1))

    def theirs(lam: Array, y: Array, unroll: int) -> Array:
        return jnp.sum((plain.play(plain.solve(lam, rounds, unroll), y, unroll) - y) ** 2)

    return _row(
        f"loss and slope, a λ for each series, {series:,} x {rounds:,}",
        slopes(lambda lam, y: jm.play(_solve(lam, rounds), y).loss),
        (jnp.geomspace(1, 30, series), _outcomes(rounds, series)),
        [slopes(functools.partial(theirs, unroll=n)) for n in _UNROLLS],
    )


def _games(count: int, rounds: int) -> list[str]:
    """Against the maximin adversary every game's regret is the value, so the two agree."""

    def ours(lam: Array, keys: Array) -> Array:
        strategy = _solve(lam, rounds)
        return jax.vmap(lambda key: jm.simulate(strategy, key=key, keep=()).regret)(keys)

    def theirs(lam: Array, keys: Array, unroll: int) -> Array:
        plan = plain.solve(lam, rounds, unroll)
        return jax.vmap(lambda key: plain.simulate(plan, key, unroll))(keys)

    arguments = jnp.float32(10), jax.random.split(jax.random.key(0), count)
    rivals = [functools.partial(theirs, unroll=n) for n in _UNROLLS]
    return _row(f"`simulate`, {count:,} games x {rounds:,}", ours, arguments, rivals)


def _without_rivals(name: str, series: int, rounds: int, horizon: int | None) -> list[str]:
    arguments = jnp.float32(10), _outcomes(rounds, series)
    name = f"{name}, {series:,} x {rounds:,}"
    return _row(name, lambda lam, y: _play(_solve(lam, horizon), y), arguments)


def _rows(scale: float) -> Iterator[list[str]]:
    wide, long = int(65_536 * scale), int(10**6 * scale)
    yield from _playing(wide, 4096)
    yield from _playing(1024, wide)
    yield _gradients(2 * wide, 1024)
    yield _games(long, 100)
    yield _without_rivals("solve and play", 1, long, long)
    yield _without_rivals("no horizon", 1, long, None)
    yield _without_rivals("no horizon", wide, 1024, None)


def report(scale: float) -> None:
    header = ["Job", "Ours", "Plain JAX", "A copy", "First call, s"]
    print_table("On the default device, in ms", header, _rows(scale))
