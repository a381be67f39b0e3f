"""Long loops in chunks: each engine's results, its precision, its memory and its steps."""

import functools
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxminimax as jm
from jaxminimax.games.algebra import dot
from jaxminimax.scans import Merged, engines, linear_scan, scan, sweep
from jaxminimax.scans.serial import serial

RNG = np.random.default_rng(0)
SHIFT = np.array([[1.0, 1.0], [0.0, 1.0]])
LONG = 2**18 + 77  # A CPU cuts a loop of this length.


def on(engine, function, *args):
    with jm.engine(engine):
        return jax.device_get(jax.jit(function)(*args))


def for_cuda(function, *args):
    return jax.jit(function).trace(*args).lower(lowering_platforms=("cuda",)).as_text()


@pytest.fixture
def rounds_run(monkeypatch):
    """The length of each loop that runs, once for each time that it does."""
    lengths = []

    def counting(loop, *operands, **options):
        jax.debug.callback(lambda: lengths.append(loop.length))
        return serial(loop, *operands, **options)

    monkeypatch.setattr(engines, "serial", counting)
    return lambda: jax.effects_barrier() or lengths


@pytest.mark.parametrize(
    ("engine", "rounds", "reverse", "axes"),
    [
        ("accelerator", 700, False, (None, 0)),
        ("accelerator", 777, True, (1, 1)),
        ("auto", LONG, True, (0, None)),
        ("auto", LONG, False, (None, 1)),
    ],
)
def test_a_linear_loop(engine, rounds, reverse, axes, rounds_run):
    def step(gain, state, y):
        (trend, shared), error = state, y - state[0][0]
        outputs = trend[0], Merged(error**2, "sum"), Merged(error, "max"), Merged(error < 3, "all")
        return (dot(SHIFT, trend) + gain * (error + shared), 0.5 * shared + y), outputs

    def play(gains, y):
        return linear_scan(step, (jnp.ones(2), jnp.ones(())), gains, y, reverse=reverse)

    args = RNG.uniform(0.2, 0.4, (3, rounds, 2)) * [2, 0.5], RNG.normal(size=(3, rounds))
    args = [x[0] if a is None else np.moveaxis(x, 0, a) for x, a in zip(args, axes, strict=True)]
    ours, plain = (on(name, jax.vmap(play, axes), *args) for name in (engine, "plain"))
    jax.tree.map(functools.partial(assert_allclose, rtol=1e-11, atol=1e-11), ours, plain)
    assert sum(rounds_run()) < rounds / 2


@pytest.mark.parametrize(("engine", "rounds"), [("accelerator", 3000), ("auto", LONG)])
@pytest.mark.parametrize("forgets", [True, False])
def test_guesses_change_no_bit(engine, rounds, forgets, rounds_run):
    def run(y):
        return scan(lambda s, y: (jnp.abs(s / 4 if forgets else s) + y, s), 0.0, y)

    y = RNG.uniform(size=rounds)
    jax.tree.map(assert_array_equal, on(engine, run, y), on("plain", run, y))
    assert (rounds not in rounds_run()) == forgets


@pytest.mark.parametrize("engine", ["accelerator", "auto"])
@pytest.mark.parametrize("reverse", [False, True])
def test_a_sweep_skips_only_what_repeats(engine, reverse):
    def solve(noise, seen):
        def step(carry, seen):
            variance, sign = carry
            variance = jnp.where(seen, variance / (1 + variance), variance) + noise
            return (variance, -sign), (sign * variance, sign > 0)

        return sweep(step, (1.0, 1.0), seen, reverse=reverse)

    seen = jnp.ones(5001, bool).at[jnp.array([3, 2500, 2501, 4999])].set(False)

    def run(noises):
        return [solve(noise, seen) for noise in noises]

    noises = jnp.array([0.5, 1e-9, jnp.nan])
    ours, plain = on(engine, run, noises), on("plain", run, noises)
    jax.tree.map(functools.partial(assert_allclose, rtol=1e-12), ours, plain)


def test_an_accelerator_solves_and_plays_in_few_steps(rounds_run):
    def run(lam, y):
        return jm.play(jm.solve(jm.Tracking(len(y), lam, jm.Smooth(2))), y).loss

    with jax.enable_x64(False):
        on("accelerator", run, 10.0, RNG.normal(size=2**15))
    assert 0 < sum(rounds_run()) < 2**15 / 20


@pytest.mark.parametrize("engine", ["accelerator", "auto"])
def test_float32_chunks_keep_a_series_level(engine):
    @jax.vmap
    def scores(lam, level):
        game = jm.Tracking(5000, lam, jm.Smooth(2), jm.Bounded(2))
        return jm.play(jm.solve(game), (noise + level.astype("f4")).astype(lam.dtype)).loss

    noise = (RNG.normal(size=5000) + 20 * np.arange(5000)).astype("f4")
    lams, levels = (x.ravel() for x in np.meshgrid([1600.0, 1e6, 1e9], [1e3, 1e6]))
    exact = on("plain", scores, lams, levels)
    with jax.enable_x64(False):
        serially, ours = (on(name, scores, lams, levels) for name in ("plain", engine))
    assert np.all(np.abs(ours - exact) <= 2 * np.abs(serially - exact) + 1e-4 * exact)


@pytest.mark.parametrize("coordinates", [4, 32])
def test_chunks_take_little_memory_for_vectors(coordinates):
    def loss(lam, y):
        return jm.play(jm.solve(jm.Tracking(4096, lam)), y).loss

    with jax.enable_x64(False), jm.engine("accelerator"):
        y = jax.ShapeDtypeStruct((256, 4096, coordinates), np.float32)
        compiled = jax.jit(jax.vmap(loss)).lower(jnp.ones(256), y).compile()
    plans = 12 * 256 * 4096  # Each game's coefficients, before and after they are cut.
    assert compiled.memory_analysis().temp_size_in_bytes < 4 * (2.5 * y.size + plans)


def test_a_batch_of_lam_on_one_series_lowers_for_cuda():
    def loss(lam, y):
        return jm.play(jm.solve(jm.Tracking(len(y), lam)), y).loss

    with jax.enable_x64(False), jm.engine("auto"):
        text = for_cuda(jax.vmap(jax.grad(loss), (0, None)), jnp.ones(2), jnp.ones(2100))
    assert "stablehlo.while" in text and "jaxminimax_scan" not in text


def test_no_product_falls_to_tf32():
    def losses(lam, design, y):
        games = jm.Tracking(len(y), lam, jm.Smooth(5)), jm.Regression(design, ridge=lam)
        return sum(jm.play(jm.solve(game), y).loss for game in games)

    with jax.enable_x64(False), jm.engine("accelerator"):
        text = for_cuda(losses, 10.0, jnp.ones((256, 8)), jnp.ones(256))
    products = re.findall(r".*dot_general.*", text)
    assert products and all("precision = [HIGHEST, HIGHEST]" in line for line in products)
