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


def slope(y):
    return jax.grad(lambda lam: play(y, lam))(3.0)


def check(job, data, mesh, manual=None):
    """Compares a sharded sum with one device's, and allows only scalars to be exchanged."""

    def total(data):
        return jnp.sum(jax.vmap(job)(data))

    def local_total(data):
        return jax.lax.psum(total(data), "series")

    sharded = jax.make_array_from_callback(
        data.shape, NamedSharding(mesh, P("series")), lambda index: data[index]
    )
    function = total
    if manual is not None:
        function = jax.shard_map(
            local_total, mesh=mesh, in_specs=P("series"), out_specs=P(), check_vma=manual
        )
    with jax.set_mesh(mesh):
        compiled = jax.jit(function).lower(sharded).compile()
    expected = np.sum(ON_ONE_DEVICE.setdefault(job, jax.jit(jax.vmap(job)))(data))
    np.testing.assert_allclose(compiled(sharded).addressable_data(0), expected, rtol=1e-4)
    traffic = TRAFFIC.findall(compiled.as_text())
    # Under jit, a search also agrees in each of its steps on whether any series is unfinished.
    flags = [kind for shape, kind in traffic if shape == "pred[]" and job is tune]
    assert len(traffic) == 1 + len(flags) and ("f32[]", "all-reduce") in traffic, (job, traffic)


ON_ONE_DEVICE = {}


def mesh_of(kind):
    return jax.make_mesh((jax.device_count(),), ("series",), axis_types=(kind,))


def several_devices():
    auto = mesh_of(AxisType.Auto)
    for job, data in [(play, Y), (simulate, SEEDS), (tune, Y)]:
        check(job, data, auto)
    check(play, Y, mesh_of(AxisType.Explicit))
    check(play, Y, auto, manual=True)
    check(tune, Y, auto, manual=False)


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
    for job, data in [(play, Y), (simulate, SEEDS), (tune, Y)]:
        check(job, data, mesh_of(AxisType.Auto))


def run(devices, *commands):
    settings = {
        "JAX_PLATFORMS": "cpu",
        "JAX_NUM_CPU_DEVICES": str(devices),
        "JAX_DISABLE_MOST_OPTIMIZATIONS": "1",
    }
    processes = [
        subprocess.Popen(
            [sys.executable, __file__, *command],
            env=os.environ | settings,
            stderr=subprocess.PIPE,
            text=True,
        )
        for command in commands
    ]
    try:
        for process in processes:
            errors = process.communicate(timeout=300)[1]
            assert process.returncode == 0, errors
    finally:
        for process in processes:
            process.kill()


def test_several_devices():
    run(4, [])


@pytest.mark.skipif(sys.platform != "linux", reason="JAX's CPU collectives need Linux")
def test_two_processes_over_loopback():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{listener.getsockname()[1]}"
    run(2, [address, "0"], [address, "1"])


if __name__ == "__main__":
    several_processes(*sys.argv[1:]) if sys.argv[1:] else several_devices()
