import os
import subprocess
import sys
import warnings

import jax
import pytest

from jaxminimax.cli import settings


@pytest.mark.parametrize(("asked", "expected"), [(None, {"jax_platforms": "cpu"}), ("cuda", {})])
def test_the_commands_stay_on_the_cpu_unless_asked(monkeypatch, asked, expected):
    changed = {}
    monkeypatch.setattr(jax.config, "update", changed.__setitem__)
    monkeypatch.setattr(type(jax.config), "values", {"jax_platforms": asked})
    settings.stay_on_cpu()
    assert changed == expected


@pytest.mark.parametrize(("mode", "used"), [(0o700, True), (0o777, False)])
def test_only_a_private_folder_is_used(tmp_path, monkeypatch, mode, used):
    changed = {}
    monkeypatch.setattr(jax.config, "update", changed.__setitem__)
    monkeypatch.setattr(warnings, "showwarning", warnings.showwarning)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    (tmp_path / "jaxminimax").mkdir()
    (tmp_path / "jaxminimax").chmod(mode)
    settings.keep_programs()
    assert bool(changed) == used


def test_the_cache_is_bounded_and_mends_an_entry_that_was_cut_short(tmp_path):
    program = """
import jax, sys
from jaxminimax.cli import settings
settings.CACHE_BYTES = int(sys.argv[1])
settings.keep_programs()
for n in range(1, 7):
    assert jax.jit(lambda x: x * n)(2.0) == 2 * n
"""
    environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path), "JAX_PLATFORMS": "cpu"}
    environment.pop("JAX_COMPILATION_CACHE_DIR", None)

    def sizes_after_a_run(limit):
        command = [sys.executable, "-c", program, str(limit)]
        run = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
        assert "cache" not in run.stderr
        return {path: path.stat().st_size for path in tmp_path.glob("jaxminimax/*-cache")}

    whole = sizes_after_a_run(10**6)
    for path in whole:
        path.write_bytes(path.read_bytes()[:50])
    limit = 3 * max(whole.values())
    mended = sizes_after_a_run(limit)
    assert len(whole) >= 6 and min(mended.values()) > 50 and sum(mended.values()) <= limit
