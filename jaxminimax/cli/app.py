"""The list of commands, and what they share: JAX's settings and one-line errors."""

import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import jax
import typer

from jaxminimax.cli.console import printable
from jaxminimax.cli.track import track

app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
app.command()(track)


@app.callback()
def _start() -> None:
    """Minimax strategies for online prediction with square loss."""
    keep_compiled_programs()


def run(arguments: Sequence[str]) -> int:
    """Runs a command in float64. A command reports bad input by raising ValueError or OSError."""
    try:
        with jax.enable_x64(True):
            return app(list(arguments) or ["--help"], "jaxminimax", standalone_mode=False) or 0
    except typer.TyperException as error:
        message, status = error.format_message(), error.exit_code
    except (ValueError, OSError) as error:
        message, status = str(error), 1
    print(f"error: {printable(message)}", file=sys.stderr)
    return status


def keep_compiled_programs() -> None:
    """Turns on JAX's disk cache, unless the user has chosen a folder for it already.

    Whoever can write to that folder can run code as the user, so it is used only if private.
    """
    if jax.config.values["jax_compilation_cache_dir"] is not None:
        return
    with suppress(OSError, RuntimeError):  # With no home to write to, runs are only slower.
        root = Path(os.environ.get("XDG_CACHE_HOME", ""))
        folder = (root if root.is_absolute() else Path.home() / ".cache") / "jaxminimax"
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        info = folder.stat()
        if os.name == "nt" or (info.st_uid == os.getuid() and not info.st_mode & 0o022):
            jax.config.update("jax_compilation_cache_dir", str(folder))
            jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
