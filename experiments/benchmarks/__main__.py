"""Prints the tables of docs/speed.md.

The CPU's peers come with `pip install -e '.[bench]'`. On a GPU it checks and times the engines
instead, and needs only the `forecast` extra.
"""

import argparse
import contextlib
import importlib
import os
import platform
import re
from importlib import metadata
from pathlib import Path

import jax

PARTS = ("targets", "interfaces", "growth", "cores", "starts")
ON_A_GPU = ("agreement", "accelerator")
_PACKAGES = (
    "jax",
    "llvmlite",
    "scipy",
    "coreforecast",
    "dynamax",
    "statsforecast",
    "statsmodels",
    "river",
)


def _setting() -> str:
    processor, versions = platform.processor(), []
    with contextlib.suppress(OSError, IndexError):
        processor = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[0]
    for package in _PACKAGES:
        with contextlib.suppress(metadata.PackageNotFoundError):
            versions.append(f"{package} {metadata.version(package)}")
    return (
        f"{processor}, {os.cpu_count()} cores; device {jax.devices()[0].device_kind}; "
        f"Python {platform.python_version()}, {', '.join(versions)}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m experiments.benchmarks", description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS + ON_A_GPU)}")
    parser.add_argument("--scale", type=float, default=1.0, help="shrinks the inputs, down to 0.01")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - {*PARTS, *ON_A_GPU}:
        parser.error(f"no part is called {', '.join(sorted(unknown))}")
    if not 0.01 <= arguments.scale <= 1:
        parser.error("--scale must be between 0.01 and 1")
    usual = PARTS if jax.default_backend() == "cpu" else ON_A_GPU
    print(_setting())
    for part in arguments.parts or usual:
        importlib.import_module(f"experiments.benchmarks.{part}").report(arguments.scale)


if __name__ == "__main__":
    main()
