"""The in-memory DuckDB connection through which every table is read and written."""

from collections.abc import Iterator
from contextlib import contextmanager

import duckdb

Connection = duckdb.DuckDBPyConnection

# Nothing is downloaded, and nothing is spilled into the user's folder.
SETTINGS = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}


@contextmanager
def database(failure: str) -> Iterator[Connection]:
    """A fresh connection. DuckDB's errors become a ValueError that begins with `failure`."""
    try:
        with duckdb.connect(config={**SETTINGS, "temp_directory": ""}) as connection:
            connection.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'")
            yield connection
    except duckdb.Error as error:
        lines = str(error).partition("\n\n")[0].splitlines()
        cause = " ".join(line for line in lines if not line.startswith(("Original", "Possible")))
        raise ValueError(f"{failure}: {cause[:300]}") from error
    except RuntimeError as error:
        if str(error) == "Query interrupted":  # How DuckDB passes on a Ctrl-C.
            raise KeyboardInterrupt from error
        raise


def literal(text: str) -> str:
    """Text as an SQL string."""
    return "'" + text.replace("'", "''") + "'"
