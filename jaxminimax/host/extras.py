"""How to install an optional extra."""

import json
import os
import shlex
import subprocess
import sys
from importlib import metadata
from pathlib import Path


def install_command(extra: str) -> str:
    """A command that adds an extra to this Python, from where the project was installed.

    It never names the project alone, which would ask PyPI for somebody else's package.
    """
    words = [sys.executable, "-m", "pip", "install", *_requirement(extra)]
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)


def _requirement(extra: str) -> list[str]:
    clone = Path(__file__).parents[2]
    if (clone / "pyproject.toml").is_file():
        return ["-e", f"{clone}[{extra}]"]
    for installed in metadata.distributions(name="jaxminimax"):
        if origin := json.loads(installed.read_text("direct_url.json") or "{}"):
            vcs = origin.get("vcs_info")
            url = f"{vcs['vcs']}+{origin['url']}@{vcs['commit_id']}" if vcs else origin["url"]
            return [f"jaxminimax[{extra}] @ {url}"]
    return [f"PATH/TO/jaxminimax[{extra}]"]
