"""A file's rows, grouped into series and sorted by time."""

import io
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from jaxminimax.cli.database import Connection, database
from jaxminimax.cli.options import FileOptions
from jaxminimax.cli.reading.across import LETTERED, YEAR, period_columns
from jaxminimax.cli.reading.cells import BadCell, Column
from jaxminimax.cli.reading.dates import joined, read_times
from jaxminimax.cli.reading.ids import Labels, fewest_labels, guess_id, name_series
from jaxminimax.cli.reading.roles import Roles, assign_roles
from jaxminimax.cli.reading.sheet import DATUM, Sheet, check_size, load, open_sheet
from jaxminimax.times.stamps import Times

ACROSS = "one series a row"
ENCODINGS = "save the file as UTF-8, or give an --encoding such as latin-1, cp1252 or utf-16"


@dataclass(frozen=True)
class Table:
    """Rows sorted by series, in order of first appearance, and then by time.

    Attributes:
        values: Float64 columns by name, with NaN where a value is missing.
        time_name: The time column's name, or None if there is none.
        stamps: The times. With no time column, the rows' numbers from 1.
        id_columns: By name, the columns that name the series, with one row for each series.
        codes: For each row, the number of its series.
        unused: The names of the file's other columns.
        note: What else there is to say of the layout.
        features: The columns that the values are predicted from. None has a missing value.
    """

    values: dict[str, NDArray[np.float64]]
    time_name: str | None
    stamps: Times
    id_columns: dict[str, Labels]
    codes: NDArray[np.int64]
    unused: Sequence[str] = ()
    note: str = ""
    features: dict[str, NDArray[np.float64]] = field(default_factory=dict)

    @property
    def times(self) -> NDArray:
        """`datetime64[us]`, in UTC if there is a zone, or else int64 or float64."""
        return self.stamps.values

    @property
    def utc(self) -> bool:
        return self.stamps.zone is not None

    @cached_property
    def ids(self) -> list[str]:
        """The series' names. With no column of them, one empty name."""
        parts = [
            [names[code] for code in codes.tolist()] for names, codes in self.id_columns.values()
        ]
        return [" ".join(names) for names in zip(*parts, strict=True)] or [""]

    def key_columns(self, series: NDArray) -> list[tuple[str, Labels]]:
        """The columns of ids, for rows that are of these series."""
        return [
            (name, Labels(names, codes[series])) for name, (names, codes) in self.id_columns.items()
        ]

    def series(self) -> Iterator[tuple[str, str, slice]]:
        """For each id and column of values: a name to show, the column's name, and the rows."""
        starts = np.searchsorted(self.codes, np.arange(len(self.ids) + 1)).tolist()
        for id_, start, stop in zip(self.ids, starts, starts[1:], strict=False):
            for column in self.values:
                name = id_ if id_ and len(self.values) == 1 else f"{id_} {column}".strip()
                yield name, column, slice(start, stop)

    def summary(self) -> str:
        """Says how the file was understood, so that a wrong guess shows."""
        parts = [self.note] * bool(self.note)
        unit = "value" if ACROSS in self.note else "row"
        parts.append(f"{len(self.times):,} {unit}" + "s" * (len(self.times) > 1))
        if self.id_columns:
            columns = " and ".join(map(repr, self.id_columns))
            parts.append(f"{len(self.ids):,} series named by {columns}")
        first, last = (
            self.stamps.show(int(row)) for row in (self.times.argmin(), self.times.argmax())
        )
        span = f"{self.time_name!r} from {first} to {last}"
        parts.append(span if self.time_name else "in file order")
        unused = ", ".join(map(repr, self.unused[:5])) + ", ..." * (len(self.unused) > 5)
        return ", ".join(parts) + f"; not used: {unused}" * bool(unused)


def read_table(
    path: Path, options: FileOptions, features: Sequence[str] = (), flag: str = "--feature"
) -> Table:
    """Reads a CSV, TSV or Parquet file or a workbook: wide, long or one series a row.

    `flag` is the option that named the `features`.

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
            roles = assign_roles(sheet, options, features, flag)
            check_size(sheet.lines * (len(roles.values) + len(roles.features)))
            return (_read_across if roles.across else _read)(db, sheet, roles, options)
    except ValueError as error:
        cause = str(error)
        if isinstance(error, UnicodeError) or re.match("cannot be read.*(encod|unicode)", cause):
            cause = f"cannot be read in the encoding {options.encoding}; {ENCODINGS}"
        raise ValueError(f"{path}: {cause}") from error


def _read(db: Connection, sheet: Sheet, roles: Roles, options: FileOptions) -> Table:
    keys = [*roles.time, *roles.ids]
    count, columns = _load(db, sheet, roles, [*keys, *roles.values, *roles.features])
    values = {roles.names[i]: columns[i].numbers(options) for i in roles.values}
    empty = [name for name, column in values.items() if np.isnan(column).all()]
    if empty and (options.column or len(empty) == len(values)):
        raise ValueError(f"column {empty[0]!r} has no values")
    id_columns, codes = name_series([columns[i] for i in roles.ids], options, count)
    parts = [columns[i] for i in roles.time]
    time = joined(parts) if parts else None
    stamps = read_times(parts, options, codes) if time else Times(np.arange(count) + 1)

    def place(row: int) -> str:
        series = " ".join(names[int(own[codes[row]])] for names, own in id_columns.values())
        return f", for series {series!r}" * bool(series) + f", at {stamps.show(row)}" * bool(time)

    features = {roles.names[i]: _feature(columns[i], options, place) for i in roles.features}
    order = np.lexsort((codes,) if options.file_order else (stamps.values, codes))
    stamps, codes = stamps.take(order), codes[order]
    times = stamps.values
    repeats = np.flatnonzero((times[1:] == times[:-1]) & (codes[1:] == codes[:-1]))
    if time and len(repeats) and not options.file_order:
        first = repeats[np.argmin(order[repeats + 1])]
        repeat = f"{time.cell(int(order[first + 1]))}, the same time as row {order[first] + 1}"
        if not roles.ids and 3 * len(repeats) >= count and (ids := guess_id(db, sheet, roles)):
            return _read(db, sheet, replace(roles, ids=ids), options)
        whole = [*roles.time, *roles.finer_time]
        if roles.finer_time and (left := [i for i in roles.values if i not in whole]):
            return _read(db, sheet, replace(roles, time=whole, finer_time=[], values=left), options)
        raise ValueError(
            f"{repeat}; give --file-order to take the rows as they come, or --id for each column"
            " that tells the series apart, or --time for each part of the time"
        )
    values = {name: column[order] for name, column in values.items() if name not in empty}
    features = {name: column[order] for name, column in features.items()}
    used = values | features
    unused = [name for i, name in enumerate(roles.names) if i not in keys and name not in used]
    time_name = time and time.name
    return Table(values, time_name, stamps, id_columns, codes, unused, sheet.note, features)


def _feature(column: Column, options: FileOptions, place: Callable[[int], str]) -> NDArray:
    try:
        numbers = column.numbers(options)
        if not len(missing := np.flatnonzero(np.isnan(numbers))):
            return numbers
        row = int(missing[0])
    except BadCell as error:
        row = error.row
    raise ValueError(f"{column.cell(row)}{place(row)}; that column needs a number in every row")


def _read_across(db: Connection, sheet: Sheet, roles: Roles, options: FileOptions) -> Table:
    header = [LETTERED.sub("", sheet.names[i]) for i in roles.values]
    stamps, time_name = Times(np.arange(len(header)) + 1), "step"
    if options.dates or period_columns(header, DATUM) or all(map(YEAR.fullmatch, header)):
        db.execute("CREATE OR REPLACE TABLE cells AS SELECT unnest(?) AS period", [header])
        stamps, time_name = read_times([Header(db, "period", "period")], options), "period"
    order = np.arange(len(header)) if options.file_order else np.argsort(stamps.values)
    if len(np.unique(stamps.values)) < len(header) and not options.file_order:
        raise ValueError(
            "a period repeats in the header; give --file-order to take them as they come"
        )

    labels = [*roles.ids, *roles.spare_text]
    _, columns = _load(db, sheet, roles, [*labels, *roles.values])
    values = np.stack([columns[roles.values[i]].numbers(options) for i in order], axis=1)
    empty = np.isnan(values).all(axis=1)
    if empty.all():
        raise ValueError("the rows have no values")
    # A row with no value is a note if it has no label, or only the first of several.
    rest = "".join(f", c{i}" for i in sorted(labels)[len(labels) > 1 :])
    notes = empty & columns[0].fetch(f"concat(''{rest}) = ''")[0]
    db.execute(f"DELETE FROM cells WHERE rowid IN {np.flatnonzero(notes).tolist()}::BIGINT[]")
    values, rows = values[~notes], np.flatnonzero(~notes)
    ids = roles.ids if options.id else fewest_labels(db, labels)
    id_columns, codes = name_series([columns[i] for i in ids], options, len(values))
    if not ids and len(values) > 1:
        codes = np.arange(len(values))
        id_columns = {"row": Labels([str(row + 1) for row in rows.tolist()], codes)}
    if len(repeats := np.flatnonzero(codes != np.arange(len(codes)))):
        raise ValueError(
            f"{columns[ids[0]].cell(int(rows[repeats[0]]))}, like an earlier row; give --id for"
            " each column that tells the series apart"
        )
    used = {*ids, *roles.values}
    unused = [name for i, name in enumerate(roles.names) if i not in used and sheet.head[i]]
    kept = np.ones(values.shape, bool)
    if time_name == "step":  # With no periods, empty cells at the end only pad a shorter series.
        kept[:, 1:] = np.logical_or.accumulate(~np.isnan(values[:, :0:-1]), axis=1)[:, ::-1]
    series, steps = np.nonzero(kept)
    stamps, codes = stamps.take(order[steps]), codes[series]
    note = ", ".join(filter(None, [sheet.note, ACROSS]))
    return Table({"value": values[kept]}, time_name, stamps, id_columns, codes, unused, note)


class Header(Column):
    """The header's periods, in the place of a column."""

    def cell(self, row: int) -> str:
        return f"the header has {self.fetch(self.sql)[0][row]!r}"


def _load(db: Connection, sheet: Sheet, roles: Roles, used: list[int]) -> tuple[int, list[Column]]:
    columns = [Column(db, f"c{i}", name, sheet.separator) for i, name in enumerate(roles.names)]
    return load(db, sheet, [*dict.fromkeys(used)]), columns
