"""The `jaxminimax` command."""

import gc
import signal
import sys
from collections.abc import Sequence

from jaxminimax.host.extras import install_command

EXTRAS = {
    "duckdb",
    "filelock",
    "matplotlib",
    "narwhals",
    "pandas",
    "python_calamine",
    "rich",
    "typer",
}


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs a command, by default the process's own, and returns its exit status."""
    try:
        from jaxminimax.cli.app import run
        from jaxminimax.cli.settings import keep_programs, stay_on_cpu

        if arguments is not None:
            return run(arguments)
        # The process is ours, so its settings may change.
        stay_on_cpu()
        keep_programs()
        gc.freeze()  # What was imported lives to the end, and need not be searched for garbage.
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # Drafts are then removed.
        return run(sys.argv[1:])
    except ModuleNotFoundError as error:
        package = (error.name or "").partition(".")[0]
        if package not in EXTRAS:
            raise
        advice = f"Install it with: {install_command('cli')}"
        print(f"error: this command needs {package}. {advice}", file=sys.stderr)
        return 1
