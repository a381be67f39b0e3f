import os
import stat
import subprocess
import sys

import pytest

from jaxminimax.host import atomic
from jaxminimax.host.atomic import atomic_write


def test_a_failed_write_leaves_the_old_file_and_no_litter(tmp_path):
    path = tmp_path / "out.csv"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic_write(path) as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_links_and_permissions_survive(tmp_path):
    path, link = tmp_path / "out.csv", tmp_path / "link.csv"
    path.write_text("old")
    path.chmod(0o600)
    link.symlink_to(path)
    with atomic_write(link) as draft:
        draft.write_text("new")
        assert path.read_text() == "old"
    assert link.is_symlink() and path.read_text() == "new"
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


@pytest.mark.parametrize("name", ["folder", "pipe", "absent/out.csv"])
def test_what_cannot_be_replaced_is_refused_before_the_work(tmp_path, name):
    (tmp_path / "folder").mkdir()
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(OSError, match=f"cannot write .*{name}"), atomic_write(tmp_path / name):
        pytest.fail("the block ran")


def test_a_killed_writers_draft_goes_with_the_next_write_and_a_live_one_stays(tmp_path):
    script = """
import os, runpy, sys
with runpy.run_path(sys.argv[1])["atomic_write"](sys.argv[2]):
    os._exit(1)
"""
    subprocess.run([sys.executable, "-c", script, atomic.__file__, tmp_path / "out.csv"])
    (abandoned,) = tmp_path.iterdir()
    old, others = (tmp_path / f".jaxminimax-{name}.csv" for name in ("a" * 16, "notes"))
    for path in (old, others):
        path.touch()
        os.utime(path, (0, 0))
    with atomic_write(tmp_path / "out.csv") as live, atomic_write(tmp_path / "more.csv"):
        assert live.exists() and others.exists()
        assert not abandoned.exists() and not old.exists()
