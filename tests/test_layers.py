"""Imports point only downwards, and the core stays light."""

import ast
import graphlib
import subprocess
import sys
from pathlib import Path

import jaxminimax as jm

PACKAGE = Path(jm.__file__).parent
LAYERS = [
    ["compiler", "data", "host", "times"],
    ["scans"],
    ["games"],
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


def test_no_files_import_each_other_in_a_circle():
    """Imports inside functions, and those for types alone, count too."""
    files = {
        ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(
            ".__init__"
        ): path
        for path in PACKAGE.rglob("*.py")
    }

    def file_of(name):
        return name if name in files else name.rpartition(".")[0]

    graph = {
        name: {*map(file_of, imported_modules(path))} & {*files} for name, path in files.items()
    }
    assert sum(map(len, graph.values())) > len(files)
    graphlib.TopologicalSorter(graph).prepare()


def test_the_arena_and_tuning_ask_no_game_for_its_class():
    games = {"Ball", "Regression", "Simplex", "Tracking"}
    for path in [*(PACKAGE / "arena").rglob("*.py"), *(PACKAGE / "tuning").rglob("*.py")]:
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "isinstance":
                assert not games & {getattr(n, "id", "") for n in ast.walk(node)}, path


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
