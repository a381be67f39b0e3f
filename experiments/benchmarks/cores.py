"""A batch that is sharded over a CPU's cores, each of them a device."""

import functools
import os
import subprocess
import sys

import jax
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

import jaxminimax as jm
from experiments.benchmarks.measure import (
    ROOT,
    agree,
    figure,
    print_table,
    race,
    solve_and_play,
    walks,
)


def _row(field: str, scale: float) -> list[str]:
    count, game = jax.device_count(), jm.Tracking(10_000, 10.0)
    mesh = jax.make_mesh((count,), ("series",), axis_types=(AxisType.Auto,))
    y = walks(max(int(1000 * scale) // count, 1) * count, 10_000)
    whole, parts = jax.device_put(y), jax.device_put(y, NamedSharding(mesh, P("series")))
    play = functools.partial(solve_and_play, field=field, axis=0)
    mapped = jax.shard_map(play, mesh=mesh, in_specs=(P(), P("series")), out_specs=P("series"))
    calls = {
        "one device": functools.partial(jax.jit(play), game, whole),
        "shard_map": functools.partial(jax.jit(mapped), game, parts),
        "jit alone": functools.partial(jax.jit(play), game, parts),
    }

    def check() -> None:
        for name, call in calls.items():
            agree(name, call(), calls["one device"]())

    return [field, *(figure(1e9 * timing.warm / y.size) for timing in race(calls, check).values())]


def report(scale: float) -> None:
    """The number of devices is fixed when JAX starts, so this runs in another process."""
    settings = {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(os.cpu_count())}
    command = [sys.executable, "-m", __name__, str(scale)]
    sys.stdout.flush()
    subprocess.run(command, cwd=ROOT, env=os.environ | settings, check=True)


if __name__ == "__main__":
    header = ["Kept", "One device", "`shard_map`", "`jit` alone"]
    rows = (_row(field, float(sys.argv[1])) for field in ("predictions", "regret"))
    print_table("A device for each core, in ns", header, rows)
