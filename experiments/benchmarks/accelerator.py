"""The jobs that matter on a GPU, against the best that plain JAX does: `lax.scan`, unrolled."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

import jaxminimax as jm
from experiments.benchmarks.measure import Call, agree, figure, print_table, race

_UNROLLS = (1, 8, 32)


def _plain_solve(lam: jax.Array, rounds: int, unroll: int) -> tuple[jax.Array, jax.Array]:
    """The vanilla game's two sweeps, in scalars."""

    def forwards(h: jax.Array, _: None) -> tuple[jax.Array, tuple[jax.Array, jax.Array]]:
        after = 1 / (1 + 2 * lam - lam**2 * h)
        return after, (after, lam * h)

    def backwards(tail: jax.Array, row: Any) -> tuple[jax.Array, jax.Array]:
        c = row[0] + tail
        return row[1] ** 2 * c * (1 + c), c

    h, decay = lax.scan(forwards, 0 * lam, length=rounds, unroll=unroll)[1]
    return lax.scan(backwards, 0 * lam, (h, decay), reverse=True, unroll=unroll)[1], decay


def _plain_play(plan: Any, y: jax.Array, unroll: int) -> jax.Array:
    """Its predictions, for time-first outcomes."""

    def one_round(w: jax.Array, row: Any) -> tuple[jax.Array, jax.Array]:
        (c, decay), y = row
        return y + decay * w, c * decay * w

    return lax.scan(one_round, jnp.zeros_like(y[0]), (plan, y), unroll=unroll)[1]


def _solve(lam: jax.Array, rounds: int) -> jm.Strategy:
    return jm.solve(jm.Tracking.vanilla(rounds, lam))


def _play(strategy: jm.Strategy, y: jax.Array, axis: int) -> jax.Array:
    return jax.vmap(lambda y: jm.play(strategy, y).predictions, axis, axis)(y)


def _timed(name: str, ours: Call, plain: Callable[[int], Call], y: jax.Array) -> list[str]:
    copy = jax.jit(lambda y: y + 1)
    calls = {"ours": ours, "copy": lambda: copy(y)} | {str(n): plain(n) for n in _UNROLLS}
    timings = race(calls, lambda: agree(name, ours(), calls["1"](), 1e-2))
    mine, copied, *others = (timing.warm for timing in timings.values())
    return [name, figure(1e3 * mine), figure(mine / copied), figure(min(others) / mine)]


def _bound(function: Callable[..., Any], *arguments: Any) -> Call:
    return functools.partial(jax.jit(function), *arguments)


def _playing(series: int, rounds: int) -> Iterator[list[str]]:
    y, lam = jax.random.normal(jax.random.key(0), (rounds, series)), jnp.float32(10)
    size, plan = f"{series:,} x {rounds:,}", _plain_solve(lam, rounds, 1)

    def plain_both(lam: jax.Array, y: jax.Array, unroll: int, axis: int) -> jax.Array:
        plan = _plain_solve(lam, rounds, unroll)
        return jax.vmap(lambda y: _plain_play(plan, y, unroll), axis, axis)(y)

    yield _timed(
        f"play, {size}",
        _bound(functools.partial(_play, axis=1), _solve(lam, rounds), y),
        lambda n: _bound(functools.partial(_plain_play, unroll=n), plan, y),
        y,
    )

    def both(layout: str, axis: int, y: jax.Array) -> list[str]:
        return _timed(
            f"solve and play, {size}, {layout} first",
            _bound(lambda lam, y: _play(_solve(lam, rounds), y, axis), lam, y),
            lambda n: _bound(functools.partial(plain_both, unroll=n, axis=axis), lam, y),
            y,
        )

    yield both("time", 1, y)
    if series > 1:
        yield both("series", 0, y.T)


def _gradients(series: int, rounds: int) -> list[str]:
    y, lams = jax.random.normal(jax.random.key(0), (rounds, series)), jnp.geomspace(1, 30, series)

    def slopes(loss: Callable[..., jax.Array]) -> Call:
        return _bound(jax.vmap(jax.jacfwd(loss), (0, 1)), lams, y)

    def plain(lam: jax.Array, y: jax.Array, unroll: int) -> jax.Array:
        return jnp.sum((_plain_play(_plain_solve(lam, rounds, unroll), y, unroll) - y) ** 2)

    return _timed(
        f"gradient, a λ for each series, {series:,} x {rounds:,}",
        slopes(lambda lam, y: jm.play(_solve(lam, rounds), y).loss),
        lambda n: slopes(functools.partial(plain, unroll=n)),
        y,
    )


def _rows(scale: float) -> Iterator[list[str]]:
    yield from _playing(int(65_536 * scale), 4096)
    yield from _playing(1024, int(65_536 * scale))
    yield from _playing(1, int(10**6 * scale))
    yield _gradients(int(131_072 * scale), 1024)


def report(scale: float) -> None:
    print_table("Against plain JAX", ["Job", "ms", "Times a copy", "Speed-up"], _rows(scale))
