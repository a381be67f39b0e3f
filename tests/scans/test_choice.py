"""Choosing an engine, and carrying on without one."""

import os
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxminimax as jm
from jaxminimax.scans import binding, choice, scan

PLAY = """
import jaxminimax as jm
for rounds in (2, 3):
    print(jm.play(jm.solve(jm.Simplex(rounds, 2)), [0, 1, 1][:rounds]).loss)
"""


def python(program, **environment):
    command = [sys.executable, "-W", "always", "-c", program]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)


def test_plain_is_lax_scan_and_the_choice_is_part_of_the_cache_key():
    run = jax.jit(lambda y: jm.play(jm.solve(jm.Tracking(9, 2.0)), y).loss)
    programs = {}
    for name in ("auto", "plain", "accelerator"):
        with jm.engine(name):
            traced = run.trace(jnp.ones(9))
            programs[name] = "Loop(" in str(traced.jaxpr), "custom_call" in traced.lower().as_text()
    assert programs == {"auto": (True, True), "plain": (False, False), "accelerator": (True, False)}


def test_a_wrong_name_is_refused():
    with pytest.raises(ValueError, match="auto, plain, accelerator; got 'gpu'"):
        jm.engine("gpu")
    assert "JAXMINIMAX_ENGINE must be one of" in python(PLAY, JAXMINIMAX_ENGINE="fast").stderr


def test_the_environment_can_choose_plain_scans_and_then_no_engine_loads():
    check = "import sys; assert not {'llvmlite', 'jaxminimax.scans.binding'} & set(sys.modules)"
    run = python(PLAY + check, JAXMINIMAX_ENGINE="plain")
    assert (run.returncode, run.stdout.split()[0]) == (0, "1.625")


@pytest.mark.parametrize(
    "damage",
    [
        "import equinox, jax.interpreters.ad as ad; del ad.primitive_transposes",
        "import sys; sys.modules['llvmlite'] = None",
    ],
    ids=["jax", "llvmlite"],
)
def test_a_broken_engine_is_reported_once_and_changes_no_result(damage):
    run = python(damage + PLAY, JAXMINIMAX_ENGINE="auto", JAX_PLATFORMS="cpu")
    assert run.stderr.count("does not work with jax") == 1
    with jm.engine("plain"):
        longer = jm.play(jm.solve(jm.Simplex(3, 2)), [0, 1, 1]).loss
    np.testing.assert_allclose(np.array(run.stdout.split(), float), [1.625, longer], rtol=1e-6)


def test_a_failure_while_tracing_falls_back_too(monkeypatch):
    monkeypatch.setattr(choice, "_reported", set())
    monkeypatch.setattr(binding, "bind_loop", None)
    with pytest.warns(RuntimeWarning, match="TypeError"):
        assert scan(lambda total, x: (total + x, None), 0.0, jnp.arange(4.0))[0] == 6
    with pytest.raises(TypeError):
        binding.rehearse()


def test_the_rehearsal_passes_on_this_release():
    assert binding.rehearse() is None


def test_no_tracer_leaks():
    with jax.check_tracer_leaks():
        assert jm.play(jm.solve(jm.Tracking(11, 3.0)), jnp.ones(11)).loss == 0
