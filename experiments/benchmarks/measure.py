"""How one call is timed and weighed, what the parts share, and how tables are printed."""

import contextlib
import ctypes
import re
import statistics
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

import jaxminimax as jm

Call = Callable[[], Any]

ROOT = Path(__file__).parents[2]

_TURNS = 7
_SHORTEST_TURN = 0.02  # Seconds. A quicker call is repeated until it takes this long.
_LONGEST_CALL = 0.5  # A slower call takes only the first three turns.


class Timing(NamedTuple):
    """Seconds for the first call and for a later one, and the bytes that a later one needs."""

    first: float
    warm: float
    memory: float


def seconds(call: Call, repeats: int = 1) -> float:
    start = time.perf_counter()
    for _ in range(repeats):
        jax.block_until_ready(call())
    return (time.perf_counter() - start) / repeats


def peak_memory(call: Call) -> float:
    """How far a call raises the process's resident memory, in bytes. NaN except with glibc."""

    def kilobytes(field: str) -> int:
        return int(re.findall(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[0])

    with contextlib.suppress(OSError, AttributeError, TypeError):
        time.sleep(0.05)  # JAX frees the last call's buffers in another thread.
        ctypes.CDLL(None).malloc_trim(0)  # Freed memory that stayed resident would hide the need.
        Path("/proc/self/clear_refs").write_text("5")  # Resets this process's high-water mark.
        before = kilobytes("VmRSS")
        seconds(call)
        return 1024.0 * (kilobytes("VmHWM") - before)
    return float("nan")


def race(calls: Mapping[str, Call], check: Callable[[], None] | None = None) -> dict[str, Timing]:
    """Calls each once, checks that they agree, and then takes the median of several turns.

    A turn begins with a call that is not timed. Buffers are freed in another thread, and idle
    threads spin for a while, so the first call after a rival's would pay for those.
    """
    first = {name: seconds(call) for name, call in calls.items()}
    if check is not None:
        check()
    turns = {name: [seconds(call)] for name, call in calls.items()}
    for turn in range(1, _TURNS):
        for name, times in turns.items():
            if times[0] < _LONGEST_CALL:
                seconds(calls[name])
            if turn < 3 or times[0] < _LONGEST_CALL:
                times.append(seconds(calls[name], max(1, int(_SHORTEST_TURN / times[0]))))
    return {
        name: Timing(first[name], statistics.median(turns[name]), peak_memory(call))
        for name, call in calls.items()
    }


def agree(name: str, actual: Any, expected: Any, tolerance: float = 1e-3) -> float:
    """The largest difference over the values' typical size. The run stops unless that is small."""
    actual, expected = np.asarray(actual, float), np.asarray(expected, float)
    error = np.max(np.abs(actual - expected)) / np.sqrt(np.mean(expected**2))
    if actual.shape != expected.shape or not error <= tolerance:
        raise SystemExit(f"{name} disagrees: relative error {error:.2g}, shape {actual.shape}")
    return float(error)


def walks(series: int, rounds: int, dtype: Any = np.float32) -> np.ndarray:
    """Noisy random walks, one a row."""
    steps, noise = np.random.default_rng(0).standard_normal((2, series, rounds), np.float32)
    return (0.3 * np.cumsum(steps, 1) + noise).astype(dtype)


@jax.jit(static_argnames=("field", "axis"))
def solve_and_play(game: jm.Tracking, y: jax.Array, field: str, axis: int) -> jax.Array:
    """One field of the results, for a batch of series along `axis`."""
    strategy = jm.solve(game)
    out_axis = axis if field == "predictions" else 0
    return jax.vmap(lambda y: getattr(jm.play(strategy, y), field), axis, out_axis)(y)


def figure(value: float) -> str:
    """Two or three significant digits."""
    return f"{value:,.0f}" if value >= 99.5 else f"{value:.2f}" if value < 10 else f"{value:.1f}"


def megabytes(count: float) -> str:
    return f"{max(count, 0) / 1e6:,.0f}"


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Prints Markdown, each row as soon as it is measured."""
    print(f"\n## {title}\n\n| {' | '.join(header)} |\n{'|---' * len(header)}|", flush=True)
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)
