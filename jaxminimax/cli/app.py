"""The list of commands, and what they share: float64 and one-line errors."""

import sys
from collections.abc import Sequence

import jax
import typer

from jaxminimax.cli.console import printable
from jaxminimax.cli.forecast_command import forecast
from jaxminimax.cli.simulate_command import simulate
from jaxminimax.cli.track_command import track

app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
app.command()(track)
app.command()(forecast)
app.command()(simulate)


@app.callback()
def _start() -> None:
    """Minimax strategies for online prediction with square loss."""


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
