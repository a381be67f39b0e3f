import json
import shlex

import pytest

from jaxminimax.host import extras

GIT = {"url": "https://example.org/j", "vcs_info": {"vcs": "git", "commit_id": "abc"}}


@pytest.mark.parametrize(
    ("origin", "requirement"),
    [
        ({"url": "file:///my%20clone"}, "jaxminimax[plot] @ file:///my%20clone"),
        (GIT, "jaxminimax[plot] @ git+https://example.org/j@abc"),
        ({}, "PATH/TO/jaxminimax[plot]"),
    ],
)
def test_an_installed_copy_names_where_it_came_from(tmp_path, monkeypatch, origin, requirement):
    record = tmp_path / "jaxminimax-0.1.0.dist-info"
    record.mkdir()
    (record / "direct_url.json").write_text(json.dumps(origin))
    monkeypatch.setattr(extras, "__file__", str(tmp_path / "jaxminimax" / "host" / "extras.py"))
    monkeypatch.setattr("sys.path", [str(tmp_path)])
    assert shlex.split(extras.install_command("plot"))[-2:] == ["install", requirement]
