"""The jobs that matter on a GPU, against a copy and the best that plain JAX does."""

import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

import jaxminimax as jm
from experiments.benchmarks import plain
from experiments.benchmarks.measure import Call, agree, figure, print_table, race, verdict

_UNROLLS = (1, 8, 32)
_PLAYS = (*_UNROLLS, None)  # None is `associative_scan`.


def _solve(lam: Array, rounds: int) -> jm.Strategy:
    return jm.solve(jm.Tracking.vanilla(rounds, lam))


def _play(strategy: jm.Strategy, y: Array, axis: int) -> Array:
    return jax.vmap(lambda y: jm.play(strategy, y).predictions, axis, axis)(y)


def _plain_play(plan: plain.Plan, y: Array, axis: int, unroll: int | None) -> Array:
    return jax.vmap(lambda y: plain.play(plan, y, unroll), axis, axis)(y)


def _bound(function: Callable[..., Any], *arguments: Any, **static: Any) -> Call:
    return functools.partial(jax.jit(functools.partial(function, **static)), *arguments)


def _rows(
    name: str, ours: Call, rivals: Mapping[str, tuple[list[Call], float]]
) -> Iterator[list[str]]:
    """Races each rival's variants, and reports its best against the speed-up that we aim at."""
    calls = {f"{rival} {i}": c for rival, (cs, _) in rivals.items() for i, c in enumerate(cs)}

    def check() -> None:
        for rival, call in calls.items():
            if not rival.startswith("a copy"):
                agree(f"{name}, {rival}", ours(), call(), 1e-2)

    timings = race({"ours": ours} | calls, check)
    first, warm, _ = timings["ours"]
    cells = [name, figure(1e3 * warm), f"{first:.2f}"]
    for rival, (variants, aim) in rivals.items():
        speedup = min(timings[f"{rival} {i}"].warm for i in range(len(variants))) / warm
        yield [*cells, rival, figure(speedup), verdict(speedup, aim)]
        cells = [""] * len(cells)


def _outcomes(rounds: int, series: int) -> Array:
    return jax.random.normal(jax.random.key(0), (rounds, series))


def _playing(series: int, rounds: int, copies: float, aim: float) -> Iterator[list[str]]:
    y, lam, size = _outcomes(rounds, series), jnp.float32(10), f"{series:,} x {rounds:,}"
    plan = plain.solve(lam, rounds, 1)
    rivals = {
        "a copy": ([_bound(lambda y: y + 1, y)], 1 / copies),
        "plain JAX": ([_bound(_plain_play, plan, y, axis=1, unroll=n) for n in _PLAYS], aim),
    }
    yield from _rows(f"play, {size}", _bound(_play, _solve(lam, rounds), y, axis=1), rivals)

    def ours(lam: Array, y: Array, axis: int) -> Array:
        return _play(_solve(lam, rounds), y, axis)

    def theirs(lam: Array, y: Array, axis: int, unroll: int | None) -> Array:
        return _plain_play(plain.solve(lam, rounds, unroll or _UNROLLS[-1]), y, axis, unroll)

    for layout, axis, data in ("time", 1, y), ("series", 0, y.T):
        rivals = {
            "a copy": (rivals["a copy"][0], 1 / 2.5),
            "plain JAX": ([_bound(theirs, lam, data, axis=axis, unroll=n) for n in _PLAYS], 5.0),
        }
        name = f"solve and play, {size}, {layout} first"
        yield from _rows(name, _bound(ours, lam, data, axis=axis), rivals)


def _gradients(series: int, rounds: int) -> Iterator[list[str]]:
    y, lams = _outcomes(rounds, series), jnp.geomspace(1, 30, series)

    def slopes(loss: Callable[..., Array], **static: Any) -> Call:
        def both(lam: Array, y: Array) -> Array:
            return jnp.stack(jax.jvp(lambda lam: loss(lam, y, **static), (lam,), (1 + 0 * lam,)))

        return _bound(jax.vmap(both, (0, 1)), lams, y)

    def theirs(lam: Array, y: Array, unroll: int) -> Array:
        return jnp.sum((plain.play(plain.solve(lam, rounds, unroll), y, unroll) - y) ** 2)

    return _rows(
        f"loss and gradient, a λ for each series, {series:,} x {rounds:,}",
        slopes(lambda lam, y: jm.play(_solve(lam, rounds), y).loss),
        {"plain JAX": ([slopes(theirs, unroll=n) for n in _UNROLLS], 5.0)},
    )


def _games(count: int, rounds: int) -> Iterator[list[str]]:
    """Against the maximin adversary every game's regret is the value, so the two agree."""
    keys, lam = jax.random.split(jax.random.key(0), count), jnp.float32(10)

    def ours(lam: Array, keys: Array) -> Array:
        strategy = _solve(lam, rounds)
        return jax.vmap(lambda key: jm.simulate(strategy, key=key, keep=()).regret)(keys)

    def theirs(lam: Array, keys: Array, unroll: int) -> Array:
        plan = plain.solve(lam, rounds, unroll)
        return jax.vmap(lambda key: plain.simulate(plan, key, unroll))(keys)

    return _rows(
        f"`simulate`, {count:,} games x {rounds:,}",
        _bound(ours, lam, keys),
        {"plain JAX": ([_bound(theirs, lam, keys, unroll=n) for n in _UNROLLS], 3.0)},
    )


def _long_series(rounds: int) -> Iterator[list[str]]:
    arguments = jnp.float32(10), _outcomes(rounds, 1)

    def on(device: Any) -> Call:
        placed = jax.device_put(arguments, device)
        return _bound(lambda lam, y: _play(_solve(lam, rounds), y, 1), *placed)

    name = f"solve and play, one series of {rounds:,}"
    return _rows(name, on(jax.devices()[0]), {"the CPU": ([on(jax.devices("cpu")[0])], 1.0)})


def _all_rows(scale: float) -> Iterator[list[str]]:
    yield from _playing(int(65_536 * scale), 4096, copies=1.25, aim=4)
    yield from _playing(1024, int(65_536 * scale), copies=1.5, aim=3)
    yield from _gradients(int(131_072 * scale), 1024)
    yield from _games(int(10**6 * scale), 100)
    yield from _long_series(int(10**6 * scale))


def report(scale: float) -> None:
    header = ["Job", "ms", "First call, s", "Against", "Speed-up", "Aim"]
    print_table("On the default device", header, _all_rows(scale))
