"""A file's rows, grouped into series and sorted by time."""

import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from jaxminimax.cli.database import Connection, database
from jaxminimax.cli.options import FileOptions
from jaxminimax.cli.reading.cells import Column
from jaxminimax.cli.reading.roles import Roles, assign_roles
from jaxminimax.cli.reading.sheet import Sheet, check_size, load, open_sheet

ENCODINGS = "save the file as UTF-8, or give an --encoding such as latin-1, cp1252 or utf-16"


@dataclass(frozen=True)
class Table:
    """Rows sorted by series, in order of first appearance, and then by time.

    Attributes:
        values: Float64 columns by name, with NaN where a value is missing.
        time_name: The time column's name, or None if there is none.
        times: `datetime64[us]`, int64 or float64. With no time column, the rows' numbers from 1.
        utc: Whether the times came with UTC offsets, and are now in UTC.
        id_name: The name of the column that names the series, or None if there is none.
        ids: The series' names. With no such column, one empty name.
        codes: For each row, the position of its series in `ids`.
        unused: The names of the file's other columns.
    """

    values: dict[str, NDArray[np.float64]]
    time_name: str | None
    times: NDArray
    utc: bool
    id_name: str | None
    ids: list[str]
    codes: NDArray[np.int64]
    unused: Sequence[str] = ()

    def series(self) -> Iterator[tuple[str, str, slice]]:
        """For each id and column of values: a name to show, the column's name, and the rows."""
        starts = np.searchsorted(self.codes, np.arange(len(self.ids) + 1)).tolist()
        for id_, start, stop in zip(self.ids, starts, starts[1:], strict=False):
            for column in self.values:
                name = id_ if id_ and len(self.values) == 1 else f"{id_} {column}".strip()
                yield name, column, slice(start, stop)

    def summary(self) -> str:
        """Says how the file was understood, so that a wrong guess shows."""
        parts = [f"{len(self.times):,} row" + "s" * (len(self.times) > 1)]
        if self.id_name:
            parts.append(f"{len(self.ids):,} series named by {self.id_name!r}")
        ends = np.array([self.times.min(), self.times.max()])
        first, last = np.datetime_as_string(ends, "auto") if ends.dtype.kind == "M" else ends
        span = f"{self.time_name!r} from {first} to {last}" + " UTC" * self.utc
        parts.append(span if self.time_name else "in file order")
        unused = ", ".join(map(repr, self.unused[:5])) + ", ..." * (len(self.unused) > 5)
        return ", ".join(parts) + f"; not used: {unused}" * bool(unused)


def read_table(path: Path, options: FileOptions) -> Table:
    """Reads a CSV, TSV or Parquet file, wide or long.

    Raises:
        ValueError: With the cause, the first row that shows it, and the option that settles it.
            Rows are counted from the first below the header, without the empty ones.
    """
    try:
        io.TextIOWrapper(io.BytesIO(), options.encoding)
    except LookupError as error:
        raise ValueError(f"--encoding {options.encoding} is not known; {ENCODINGS}") from error
    try:
        with database("cannot be read") as db, open_sheet(db, path, options) as sheet:
            return _read(db, sheet, options)
    except ValueError as error:
        cause = str(error)
        if isinstance(error, UnicodeError) or re.match("cannot be read.*(encod|unicode)", cause):
            cause = f"cannot be read in the encoding {options.encoding}; {ENCODINGS}"
        raise ValueError(f"{path}: {cause}") from error


def _read(db: Connection, sheet: Sheet, options: FileOptions) -> Table:
    roles = assign_roles(sheet, options)
    keys = [i for i in (roles.time, roles.id) if i is not None]
    check_size(sheet.lines * len(roles.values))
    count = load(db, sheet, [*keys, *roles.values])
    columns = [Column(db, f"c{i}", name) for i, name in enumerate(roles.names)]
    time, id_ = (None if i is None else columns[i] for i in (roles.time, roles.id))

    values = {roles.names[i]: columns[i].numbers(options, sheet.separator) for i in roles.values}
    empty = [name for name, column in values.items() if np.isnan(column).all()]
    if empty and (options.column or len(empty) == len(values)):
        raise ValueError(f"column {empty[0]!r} has no values")
    times, utc = time.times(options, sheet.separator) if time else (np.arange(count) + 1, False)
    ids, codes = id_.names(options) if id_ else ([""], np.zeros(count, np.int64))

    order = np.lexsort((codes,) if options.file_order else (times, codes))
    times, codes = times[order], codes[order]
    repeats = np.flatnonzero((times[1:] == times[:-1]) & (codes[1:] == codes[:-1]))
    if time and len(repeats) and not options.file_order:
        first = repeats[np.argmin(order[repeats + 1])]
        repeat = f"{time.cell(int(order[first + 1]))}, the same time as row {order[first] + 1}"
        if id_ is None and 3 * len(repeats) >= count and (name := _guess_id(db, sheet, roles)):
            return _read(db, sheet, replace(options, id=name))
        raise ValueError(
            f"{repeat}; give --file-order to take the rows as they come, or --id if they are"
            " different series"
        )
    values = {name: column[order] for name, column in values.items() if name not in empty}
    unused = [name for i, name in enumerate(roles.names) if i not in keys and name not in values]
    return Table(values, time and time.name, times, utc, id_ and id_.name, ids, codes, unused)


def _guess_id(db: Connection, sheet: Sheet, roles: Roles) -> str | None:
    """The column of words with the fewest names that leave no time repeated, if there is one."""
    found = []
    for i in roles.spare_text:
        count = load(db, sheet, [roles.time or 0, i])
        counts = f"SELECT count(DISTINCT c{i}), count(DISTINCT (c{i}, c{roles.time})) FROM cells"
        [(names, pairs)] = db.execute(counts).fetchall()
        if pairs == count and 2 * names <= count:
            found.append((names, i))
    return roles.names[min(found)[1]] if found else None
