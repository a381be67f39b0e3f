"""How time and memory grow with the horizon and the batch."""

from collections.abc import Iterator

import jax
import jax.numpy as jnp

import jaxminimax as jm
from experiments.benchmarks.measure import figure, megabytes, print_table, race, walks


@jax.jit
def _play(lam: float, y: jax.Array) -> jm.Result:
    strategy = jm.solve(jm.Tracking(y.shape[1], lam, jm.Smooth(2)))
    return jax.vmap(jm.play, (None, 0))(strategy, y)


_gradient = jax.jit(jax.grad(lambda lam, y: jnp.sum(_play(lam, y).loss)))


def _rows(scale: float) -> Iterator[list[str]]:
    jobs = [
        ("solve and play", _play, [(1, 10**5), (1, 10**6), (1, 10**7)]),
        ("solve and play", _play, [(100, 1000), (1000, 1000), (10_000, 1000)]),
        ("gradient in λ", _gradient, [(1, 10**5), (1, 10**6)]),
    ]
    for name, function, shapes in jobs:
        for series, rounds in shapes:
            y = jnp.asarray(walks(series, int(rounds * scale)))
            warm = race({name: lambda function=function, y=y: function(10.0, y)})[name].warm
            sizes = function.lower(10.0, y).compile().memory_analysis()
            memory = sizes.temp_size_in_bytes + sizes.output_size_in_bytes
            yield [name, f"{series:,} x {y.shape[1]:,}", figure(1e3 * warm), megabytes(memory)]


def report(scale: float) -> None:
    print_table("Growth, at order 2", ["Job", "Series x rounds", "ms", "MB"], _rows(scale))
