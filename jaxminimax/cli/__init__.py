"""The `jaxminimax` command."""

import sys
from collections.abc import Sequence

from jaxminimax.extras import install_command

EXTRAS = {"duckdb", "matplotlib", "narwhals", "rich", "typer"}


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs a command, by default the process's own, and returns its exit status."""
    try:
        from jaxminimax.cli.app import run

        return run(sys.argv[1:] if arguments is None else arguments)
    except ModuleNotFoundError as error:
        package = (error.name or "").partition(".")[0]
        if package not in EXTRAS:
            raise
        advice = f"Install it with: {install_command('cli')}"
        print(f"error: this command needs {package}. {advice}", file=sys.stderr)
        return 1
