"""Batches of every shape and layout give the results of `lax.scan`, through the kernels."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxminimax as jm
from jaxminimax.scans import Merged, scan


def drawn_job(seed):
    """A loop under one or two `vmap`s, each of which maps some arguments along some axis."""
    rng = np.random.default_rng(seed)
    rounds, width = rng.choice([1, 5, 16, 83, 200]), rng.choice([1, 2, 3, 4, 9, 40])
    dtype, reverse = rng.choice(["f4", "f8"]), bool(rng.integers(2))

    def run(rate, start, weights, y):
        def step(carry, row):
            (state, count), (weight, y) = carry, row
            state = rate * state + weight * y
            return (state, count + 1), (state, weight > 0, Merged(state[0], "max"))

        return scan(step, (start, 0), (weights, y), reverse=reverse)

    shapes = [(), (width,), (rounds,), (rounds, width)]
    for size in rng.choice([2, 7, 19, 150], rng.integers(1, 3), replace=False):
        axes = [rng.choice([None, *range(len(shape) + 1)]) for shape in shapes]
        axes[3] = rng.integers(2) if axes[:3] == [None] * 3 else axes[3]
        run = jax.vmap(run, [None if axis is None else int(axis) for axis in axes])
        pairs = zip(shapes, axes, strict=True)
        shapes = [s if a is None else (*s[:a], size, *s[a:]) for s, a in pairs]
    # On whole numbers the order of operations cannot matter.
    rate, *rest = (rng.integers(-3, 4, shape).astype(dtype) for shape in shapes)
    return run, [np.sign(rate), *rest]


@pytest.mark.parametrize("seed", range(18))
def test_any_layout(seed, monkeypatch):
    if jax.default_backend() == "cpu":
        monkeypatch.setattr("jaxminimax.compiler.cpu._SMALL_JOB", 0)
        # The vectors of ARM, of AVX2 and of AVX-512. LLVM splits those that the host lacks.
        monkeypatch.setattr("jaxminimax.compiler.cpu.host_vector_bytes", lambda: 16 << seed % 3)
    run, args = drawn_job(seed)
    ours = jax.jit(run)(*map(jnp.asarray, args))
    with jm.engine("plain"):
        jax.tree.map(np.testing.assert_array_equal, ours, jax.jit(run)(*args))
