"""What an accelerator would run, lowered for CUDA or run on the CPU."""

import functools
import operator
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.interpreters import mlir

import jaxminimax as jm
from jaxminimax.scans import engines, settling
from jaxminimax.scans.jaxprs import bind, equations, evaluate
from jaxminimax.scans.primitive import loop_p
from jaxminimax.scans.serial import serial

ROUNDS = 65_536


def solve_and_play(lam, y):
    strategy = jm.solve(jm.Tracking(y.shape[1], lam, jm.Smooth(2)))
    return jax.vmap(jm.play, (None, 0))(strategy, y)


def for_cuda(function, *args):
    return jax.jit(function).trace(*args).lower(lowering_platforms=("cuda",)).as_text()


def test_solve_and_play_take_few_sequential_steps():
    with jax.enable_x64(False):
        text = for_cuda(solve_and_play, 10.0, jax.ShapeDtypeStruct((1024, ROUNDS), jnp.float32))
    limits = [int(n) for n in re.findall(r"cond \{\s+%\S+ = stablehlo.constant dense<(\d+)>", text)]
    assert len(limits) == text.count("stablehlo.while")
    # The two sweeps loop over blocks, and the next test counts how many of those they run.
    *short, forwards, backwards = sorted(limits)
    assert forwards == backwards == ROUNDS // 48 and sum(short) <= 40
    assert "xla_cpu_small_call" not in text


def test_a_long_sweep_runs_only_its_ends():
    blocks = []

    def counting(loop, *operands):
        jax.debug.callback(lambda: blocks.append(1))
        return serial(loop, *operands, unroll=1)

    def apply(equation, operands):
        if equation.primitive is loop_p:
            return settling.settled(counting, 48, equation.params["loop"], *operands)
        if equation.primitive.name == "jit":
            return run(equation.params["jaxpr"], *operands)
        return bind(equation, operands)

    def run(closed, *operands):
        return evaluate(closed.jaxpr, [*closed.consts, *operands], apply)

    with jax.enable_x64(False):
        traced = jax.make_jaxpr(lambda lam: jm.solve(jm.Tracking(ROUNDS, lam, jm.Smooth(2))))(10.0)
        assert sum(e.primitive is loop_p for e in equations(traced.jaxpr)) == 2
        jax.jit(functools.partial(run, traced))(10.0)
        jax.effects_barrier()
    assert 4 <= len(blocks) <= 20


def test_no_product_falls_to_tf32():
    def losses(lam, design, y):
        games = jm.Tracking(len(y), lam, jm.Smooth(5)), jm.Regression(design, ridge=lam)
        return sum(jm.play(jm.solve(game), y).loss for game in games)

    with jax.enable_x64(False):
        text = for_cuda(losses, 10.0, jnp.ones((256, 8)), jnp.ones(256))
    products = [line for line in text.splitlines() if "dot_general" in line]
    assert products and all("precision = [HIGHEST, HIGHEST]" in line for line in products)


@pytest.fixture
def as_accelerator(monkeypatch):
    """Lowers for the CPU with the accelerator's engines."""
    monkeypatch.setattr(engines, "_UNROLL", 1)  # Unrolled code is slow to compile for a CPU.

    def switch(alone, sharded):
        mlir.register_lowering(loop_p, functools.partial(engines.lower, alone, sharded), "cpu")

    yield lambda: switch(engines.on_accelerator, engines.on_several_accelerators)
    switch(engines.on_one_cpu, engines.on_several_cpus)


def test_float32_results_match_the_cpus(as_accelerator):
    steps = np.random.default_rng(0).normal(size=(3, 288))
    y = (1013 + np.cumsum(steps, 1)).astype(np.float32)

    def run():
        with jax.enable_x64(False):
            wanted = operator.attrgetter("predictions", "loss")
            return jax.jit(lambda lam: wanted(solve_and_play(lam, jnp.asarray(y))))(1600.0)

    expected = run()
    as_accelerator()
    predictions, loss = run()
    # One unit in the last place of a number near 1013 is 6e-5.
    np.testing.assert_allclose(predictions, expected[0], rtol=0, atol=1e-3)
    np.testing.assert_allclose(loss, expected[1], rtol=1e-4)
