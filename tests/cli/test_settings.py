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
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    (tmp_path / "jaxminimax").mkdir()
    (tmp_path / "jaxminimax").chmod(mode)
    settings.keep_programs()
    assert bool(changed) == used
