"""Writing tables and pictures: atomically, and never over an input."""

import os
import re
import warnings
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from jaxminimax.cli.database import database, literal
from jaxminimax.cli.reading import Table
from jaxminimax.cli.reading.ids import Labels
from jaxminimax.cli.reading.roles import distinct
from jaxminimax.host.atomic import atomic_write
from jaxminimax.times.stamps import Times

if TYPE_CHECKING:
    from matplotlib.figure import Figure

TABLES = {".csv": "FORMAT csv", ".tsv": "FORMAT csv, DELIMITER '\t'", ".parquet": "FORMAT parquet"}
PICTURES = (".png", ".svg", ".pdf")
FORMULA = re.compile(r"(?![-+]?\d+(\.\d+)?\Z)\s*[-=+@]")


def plot_path(plot: Path | None, no_plot: bool, default: Path) -> Path | None:
    """Where `--plot` and `--no-plot` say to draw, if anywhere."""
    if plot and no_plot:
        raise ValueError("give --plot or --no-plot, not both")
    return None if no_plot else plot or default


def load_plots() -> None:
    """Imports matplotlib, so that a missing extra is reported before the work.

    It refuses an unknown MPLBACKEND, such as a notebook passes on, though a file needs no backend.
    """
    backend = os.environ.pop("MPLBACKEND", None)
    try:
        import jaxminimax.plot  # noqa: F401
    finally:
        if backend is not None:
            os.environ["MPLBACKEND"] = backend


@contextmanager
def drafts(
    *outputs: tuple[Path | None, Collection[str]], source: Path | None = None
) -> Iterator[list[Path | None]]:
    """Checks the outputs before any work, and gives a draft to write for each.

    The drafts take the outputs' places only if the whole block succeeds.

    Args:
        outputs: Each a path, or None for no file, and its allowed suffixes: TABLES or PICTURES.
        source: The input, which no output may replace.
    """
    taken = [source] if source else []
    for path, suffixes in outputs:
        if path is None:
            continue
        for other in taken:
            if _same_file(path, other):
                role = "the input" if other is source else "another output"
                raise ValueError(f"will not write {path} over {role}; give another name")
        if path.suffix.lower() not in suffixes:
            raise ValueError(f"cannot write {path}: the name must end in {' or '.join(suffixes)}")
        taken.append(path)
    with ExitStack() as stack:
        yield [path and stack.enter_context(atomic_write(path)) for path, _ in outputs]


def key_columns(table: Table) -> list[tuple[str, Times | Labels]]:
    """The columns that say which row of a table is which: the series' name if any, and the time."""
    return [*table.key_columns(table.codes), (table.time_name or "row", table.stamps)]


def write_table(
    draft: Path,
    given: Sequence[tuple[str, NDArray | Times | Labels]],
    results: Sequence[tuple[str, NDArray]],
) -> None:
    """Writes columns in the format of the draft's suffix. NaN becomes an empty cell.

    Args:
        draft: From `drafts`.
        given: The first columns, from the input. One that has a result's name is numbered.
        results: The last columns.
    """
    suffix = draft.suffix.lower()
    as_text = str if suffix == ".parquet" else _spreadsheet_text
    names = distinct([as_text(name) for name, _ in (*results, *given)])
    names = names[len(results) :] + names[: len(results)]
    arrays, selected = {}, []
    with database("cannot write the table") as db:
        for i, (name, (_, column)) in enumerate(zip(names, (*given, *results), strict=True)):
            sql = f"c{i}"
            if isinstance(column, Labels):
                db.execute(f"SET VARIABLE names{i} = ?", [[as_text(n) for n in column.names]])
                sql, column = f"getvariable('names{i}')[c{i} + 1]", column.codes
            elif isinstance(column, Times):
                if suffix != ".parquet" and column.offsets is not None and column.offsets.any():
                    arrays[f"o{i}"] = column.offsets // np.timedelta64(1, "s")
                    sql = _local_text(sql, f"o{i}")
                elif column.zone:
                    sql += "::TIMESTAMPTZ"
                elif column.values.dtype.kind == "M":
                    sql += "::DATE" * bool(np.all(column.values == column.values.astype("M8[D]")))
                column = column.values
            arrays[f"c{i}"] = np.ascontiguousarray(column)
            selected.append(sql + ' AS "' + name.replace('"', '""') + '"')
        db.register("arrays", arrays)
        rows = f"SELECT {', '.join(selected)} FROM arrays"
        db.execute(f"COPY ({rows}) TO {literal(str(draft))} ({TABLES[suffix]}, USE_TMP_FILE false)")


def write_picture(draft: Path, figure: "Figure") -> None:
    """Writes a figure in the format of the draft's suffix."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")  # A box is drawn instead.
        figure.savefig(draft)


def _local_text(utc: str, seconds: str) -> str:
    """SQL for a time as the local clock shows it, with its offset to the minute."""
    minutes = f"({seconds} // 60)"
    offset = f"printf('%02d:%02d', abs({minutes}) // 60, abs({minutes}) % 60)"
    return f"({utc} + to_minutes({minutes}))::VARCHAR || if({minutes} < 0, '-', '+') || {offset}"


def _same_file(one: Path, other: Path) -> bool:
    if one.exists() and other.exists():
        return one.samefile(other)
    return os.path.realpath(one) == os.path.realpath(other)


def _spreadsheet_text(text: str) -> str:
    """Puts the apostrophe that stops a spreadsheet from running text as a formula."""
    return "'" + text if FORMULA.match(text) else text
