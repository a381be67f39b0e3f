import jax
import numpy as np
import pytest

from jaxminimax.cli import programs


@pytest.fixture
def traces(tmp_path, monkeypatch):
    """Runs a function as a new process would, and says how often it has been traced."""
    monkeypatch.setattr(programs, "_folder", tmp_path)
    traced = []

    def scale(y, *, factor):
        traced.append(factor)
        return factor * y

    def run(length=2, factor=2):
        assert programs.kept(scale)(np.ones(length), factor=factor).tolist() == [factor] * length
        return len(traced)

    return run


def test_a_trace_is_reused_only_for_the_same_program(traces, monkeypatch):
    assert [traces(), traces(), traces(length=3), traces(factor=5), traces()] == [1, 1, 2, 3, 3]
    monkeypatch.setattr(programs, "_fingerprint", lambda: b"another version")
    assert traces() == 4


def test_a_damaged_trace_is_made_again(traces, tmp_path):
    traces()
    [path] = tmp_path.iterdir()
    path.write_bytes(path.read_bytes()[:-9])
    assert [traces(), traces()] == [2, 2]


@pytest.mark.parametrize(("mode", "used"), [(0o700, True), (0o777, False)])
def test_only_a_private_folder_is_used(tmp_path, monkeypatch, mode, used):
    changed = {}
    monkeypatch.setattr(jax.config, "update", changed.__setitem__)
    monkeypatch.setattr(programs, "_folder", None)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    (tmp_path / "jaxminimax").mkdir()
    (tmp_path / "jaxminimax").chmod(mode)
    programs.keep_programs()
    assert (bool(changed), bool(programs._folder)) == (used, used)
