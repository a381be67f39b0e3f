"""A sharded batch plays, simulates and tunes with no traffic but the final reduction.

The number of devices is fixed when JAX starts, so this file runs itself in other processes.
"""

import os
import re
import socket
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

import jaxminimax as jm
from jaxminimax.scans import scan

SERIES, ROUNDS = 8, 30
Y = np.cumsum(np.random.default_rng(0).normal(size=(SERIES, ROUNDS)), 1).astype(np.float32)
SEEDS = np.arange(SERIES, dtype=np.uint32)
TRAFFIC = re.compile(r"= (\S.*?) (all-\w+?|all-to-all|collective-\w+|reduce-scatter)(?:-start)?\(")


def play(y, lam=3.0):
    return jm.play(jm.solve(jm.Tracking(ROUNDS, lam)), y).regret


def simulate(seed):
    game = jm.Tracking(ROUNDS, 3.0)
    adversary = jm.random_outcomes()
    return jm.simulate(game, adversary=adversary, key=jax.random.key(seed), keep=()).regret


def tune(y):
    return jm.tune(jm.Tracking(ROUNDS, 1.0), y).loss


JOBS = {"play": (play, Y), "simulate": (simulate, SEEDS), "tune": (tune, Y)}


def print_total(name, kind=AxisType.Auto, manual=False):
    """Prints a job's sum over a sharded batch, having checked that nothing else is exchanged."""
    job, data = JOBS[name]
    mesh = jax.make_mesh((jax.device_count(),), ("series",), axis_types=(kind,))

    def total(data):
        return jnp.sum(jax.vmap(job)(data))

    @jax.shard_map(mesh=mesh, in_specs=P("series"), out_specs=P())
    def total_by_hand(data):
        return jax.lax.psum(total(data), "series")

    sharding = NamedSharding(mesh, P("series"))
    sharded = jax.make_array_from_callback(data.shape, sharding, lambda index: data[index])
    with jax.set_mesh(mesh):
        compiled = jax.jit(total_by_hand if manual else total).lower(sharded).compile()
    traffic = TRAFFIC.findall(compiled.as_text())
    if name == "tune" and not manual:
        # One program for all devices: each step of the search asks if any series is unfinished.
        traffic = [(shape, kind) for shape, kind in traffic if shape != "pred[]"]
    assert traffic == [("f32[]", "all-reduce")], (name, traffic)
    print("total", name, float(compiled(sharded).addressable_data(0)))


def check_engines_and_slopes():
    """Where types tell of the sharding, loops still reach the engines and differentiate right."""
    mesh = jax.make_mesh((2, 2), ("series", "spare"), axis_types=(AxisType.Explicit,) * 2)

    @jax.shard_map(in_specs=(P(), P("series")), out_specs=P())
    def by_hand(lam, y):
        def step(carry, y):
            own, shared = carry
            return (0.1 * lam * own + y, 0.2 * lam * shared + 1), None

        own, shared = scan(step, (0.0, 0.0), y[0])[0]
        # `shared` is the same on every device, so its slope must be counted once.
        return jax.lax.psum(own, "series") + shared

    def plain(lam, y):
        decays = (jnp.array([[0.1], [0.2]]) * lam) ** np.arange(ROUNDS)[None, ::-1]
        return jnp.sum(decays[0] * (y[0] + y[SERIES // 2])) + decays[1].sum()

    def losses(lam, y):
        return jax.vmap(play, (0, None))(y, lam).sum()

    for ours, reference in [(losses, losses), (by_hand, plain)]:
        expected = jax.jit(jax.grad(reference, (0, 1)))(3.0, Y)
        with jax.set_mesh(mesh):
            y = jax.device_put(Y, NamedSharding(mesh, P("series")))
            traced = jax.jit(jax.grad(ours, (0, 1))).trace(3.0, y)
            actual = traced.lower().compile()(3.0, y)
        assert "loop[" in str(traced.jaxpr) and " scan[" not in str(traced.jaxpr)
        for a, b in zip(actual, expected, strict=True):
            np.testing.assert_allclose(a, b, rtol=1e-4, atol=1e-4)

    def own_games(y):
        lam, design = 1 + y[0] ** 2, np.vander(np.linspace(0, 1, ROUNDS), 2)
        games = jm.Tracking(None, lam, jm.Smooth(2)), jm.Regression(design, ridge=lam)
        exact = jm.is_exact(jm.solve(jm.Tracking(ROUNDS, lam, jm.Smooth(2))))
        return [jm.solve(game).status for game in games], exact

    each = jax.vmap(own_games)
    with jax.set_mesh(mesh):
        for f in each, jax.shard_map(each, in_specs=P("series"), out_specs=P("series")):
            assert jax.eval_shape(f, y)[1].sharding.spec == P("series")


def several_devices():
    check_engines_and_slopes()
    print_total("play", AxisType.Explicit)
    print_total("simulate", AxisType.Explicit)
    print_total("tune", manual=True)


def several_processes(address, rank):
    jax.distributed.initialize(
        address,
        num_processes=2,
        process_id=int(rank),
        cluster_detection_method="deactivate",
        coordinator_bind_address=address,
        initialization_timeout=120,
    )
    assert (jax.process_count(), jax.device_count()) == (2, 4)
    for name in JOBS:
        print_total(name)


@pytest.fixture(scope="module")
def on_one_device():
    with jax.enable_x64(False):
        return {
            name: float(jax.jit(jax.vmap(job))(data).sum()) for name, (job, data) in JOBS.items()
        }


def check(expected, devices, *commands):
    settings = {
        "JAX_PLATFORMS": "cpu",
        "JAX_NUM_CPU_DEVICES": str(devices),
        "JAX_DISABLE_MOST_OPTIMIZATIONS": "1",
    }
    processes = [
        subprocess.Popen(
            [sys.executable, __file__, *command],
            env=os.environ | settings,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        for command in commands
    ]
    try:
        for process in processes:
            output, errors = process.communicate(timeout=300)
            assert process.returncode == 0, errors
            totals = {name: float(x) for name, x in re.findall(r"total (\w+) (\S+)", output)}
            assert totals == pytest.approx(expected, rel=1e-4)
    finally:
        for process in processes:
            process.kill()


def test_several_devices(on_one_device):
    check(on_one_device, 4, [])


@pytest.mark.skipif(sys.platform != "linux", reason="JAX's CPU collectives need Linux")
def test_two_processes_over_loopback(on_one_device):
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{listener.getsockname()[1]}"
    check(on_one_device, 2, [address, "0"], [address, "1"])


if __name__ == "__main__":
    several_processes(*sys.argv[1:]) if sys.argv[1:] else several_devices()
