"""Imports point only downwards, and the core stays light."""

import ast
import subprocess
import sys
from pathlib import Path

import jaxminimax as jm

PACKAGE = Path(jm.__file__).parent
LAYERS = [
    ["atomic", "codes", "compiler", "extras", "data", "times"],
    ["scans"],
    ["games"],
    ["lbfgs"],
    ["arena", "storage"],
    ["streams"],
    ["tuning"],
    ["nn"],
    ["__init__"],
    ["plot"],
    ["forecast"],
    ["cli"],
    ["__main__"],
]
HEIGHT = {name: height for height, names in enumerate(LAYERS) for name in names}


def imported_modules(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_imports_point_downwards():
    upwards = []
    for path in PACKAGE.rglob("*.py"):
        own = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for module in imported_modules(path):
            assert not module.startswith("jax._src"), path
            package, layer, *_ = [*module.split("."), ""]
            layer = layer if layer in HEIGHT else "__init__"
            if package == "jaxminimax" and layer != own and HEIGHT[layer] >= HEIGHT[own]:
                upwards.append(f"{path.relative_to(PACKAGE)} imports {module}")
    assert upwards == []


def test_importing_loads_no_extra_and_changes_no_setting():
    program = """
import sys, jax, equinox
before = dict(jax.config.values)
import jaxminimax
assert all(jax.config.values[name] == value for name, value in before.items())
extras = {"duckdb", "matplotlib", "narwhals", "pandas", "polars", "rich", "scipy", "typer"}
assert not extras & set(sys.modules), extras & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True)
