"""CPU kernels among threads, processes and other machines."""

import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import llvmlite.binding
import numpy as np
import pytest
from jax.experimental import serialize_executable

from jaxminimax.compiler import cpu, llvm, runtime
from jaxminimax.scans import Merged, scan

pytestmark = pytest.mark.skipif(jax.default_backend() != "cpu", reason="these kernels need a CPU")

Y = np.random.default_rng(0).normal(size=(333, 700)).astype("f4")


def smooth(y, rate=0.9):
    def step(state, y):
        # The second part fades through the denormal numbers, which XLA's threads flush to zero.
        level, fading = rate * state[0] + y, 0.5 * state[1]
        return (level, fading), (level, fading, Merged(level**2, "sum"))

    return scan(step, (y[0], y[1]), y)


@pytest.mark.parametrize("axis", [0, 1])
def test_results_do_not_depend_on_the_threads(axis, monkeypatch):
    monkeypatch.setattr(cpu, "_WORTH_A_THREAD", 1)
    results = []
    for cores in (1, 2, 7):
        monkeypatch.setattr(cpu, "cores", lambda cores=cores: cores)
        lowered = jax.jit(jax.vmap(lambda y: smooth(y), axis)).lower(Y)
        assert f"tensor<{cores}x" in lowered.as_text()
        results.append(lowered.compile()(Y))
    for other in results[1:]:
        jax.tree.map(np.testing.assert_array_equal, results[0], other)


def test_threads_can_compile_and_call_at_once(monkeypatch):
    monkeypatch.setattr(cpu, "_WORTH_A_THREAD", 1)

    def last_levels(rate):
        run = jax.jit(jax.vmap(lambda y: smooth(y, rate)[0][0]))
        return [np.asarray(run(Y)) for _ in range(20)]

    rates = [0.1, 0.2, 0.3, 0.1, 0.2, 0.3]
    with ThreadPoolExecutor(len(rates)) as pool:
        for rate, levels in zip(rates, pool.map(last_levels, rates), strict=True):
            expected = Y @ rate ** np.arange(700.0)[::-1]
            np.testing.assert_allclose(levels, np.tile(expected, (20, 1)), atol=1e-5)


PROGRAM = """
import jax, jax.numpy as jnp
from jaxminimax.scans import scan
run = jax.jit(jax.vmap(lambda x: scan(lambda x, _: (0.5 * x + 1, None), x, length=20_000)[0]))
x = jnp.zeros(4096)
print(run(x)[-1])
pending = [run(x) for _ in range(20)]  # The process ends while these run.
"""


def test_a_cached_program_finds_its_kernel_and_exit_does_not_wait_on_python(tmp_path):
    settings = {
        "JAX_COMPILATION_CACHE_DIR": str(tmp_path),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }
    kept = []
    for _ in range(2):
        command = [sys.executable, "-c", PROGRAM]
        assert subprocess.check_output(command, env=os.environ | settings, text=True) == "2.0\n"
        kept.append(sorted(tmp_path.iterdir()))
    assert kept[0] == kept[1] != []


def test_a_kernel_of_another_process_is_an_error_and_an_exported_program_has_none(tmp_path):
    run = jax.jit(lambda y: smooth(y, 0.123)[0][0])
    assert "custom_call" not in jax.export.export(run)(Y[0]).mlir_module()
    path = tmp_path / "program"
    path.write_bytes(pickle.dumps(serialize_executable.serialize(run.lower(Y[0]).compile())))
    load = f"""
import pickle, numpy
from jax.experimental.serialize_executable import deserialize_and_load
print(deserialize_and_load(*pickle.load(open({str(path)!r}, "rb")))(numpy.ones(700, "f4")))
"""
    ended = subprocess.run([sys.executable, "-c", PROGRAM + load], capture_output=True, text=True)
    assert ended.returncode == 1 and "compiled in another process" in ended.stderr


def test_a_kernel_compiles_for_arm(monkeypatch):
    llvmlite.binding.initialize_all_targets()
    llvmlite.binding.initialize_all_asmprinters()
    try:
        arm = llvmlite.binding.Target.from_triple("aarch64-linux-gnu").create_target_machine()
    except RuntimeError:
        pytest.skip("this llvmlite has no ARM target")
    texts = []
    monkeypatch.setattr(cpu, "host_vector_bytes", lambda: 16)
    monkeypatch.setattr(
        runtime,
        "machine_code",
        lambda text, *rest, **named: texts.append(text) or llvm.machine_code(text, *rest, **named),
    )
    jax.jit(jax.vmap(lambda y: smooth(y, 0.321))).lower(jnp.asarray(Y))
    assembly = arm.emit_assembly(llvmlite.binding.parse_assembly(texts[-1]))
    assert "fmul" in assembly and ".4s" in assembly
