"""A file as a grid of text: its separator, its header, and the rows below.

DuckDB splits the cells. Its own guess at a file's layout is not used: a title with a comma
misleads it, and it skips rows that do not fit without a word.
"""

import glob
import re
import shutil
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from jaxminimax.cli.database import Connection, literal
from jaxminimax.cli.options import FileOptions
from jaxminimax.cli.reading.across import heads_periods

MAX_BYTES = 2 * 10**9
MAX_WORKBOOK_BYTES = 10**8  # It is compressed, and read whole.
MAX_VALUES = 20_000_000
MAX_COLUMNS = 2_000
HEAD_ROWS = 1_000

# In order of preference: a semicolon file may well have a comma in every row.
SEPARATORS = "\t;|,"
SPACES = " \t\r\u00a0\u202f"
MISSING = (
    *("", "na", "n/a", "#n/a", "n.a.", "<na>", "nan", "-nan", "null", "none"),
    *("-", "--", "–", "?", ".", "..", "...", ":"),
)
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
DATUM = re.compile(
    r"(?i)\W{0,3}\d|(jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec)[a-z]*\W+\d"
    r"|([qh]\d\W|fy ?)\d{4}\Z"
)


@dataclass(frozen=True)
class Sheet:
    """A file whose header has been found.

    Attributes:
        names: The header's cells.
        head: The first cells of each column, without the missing ones.
        query: SQL for the rows below the header: text cells `c0`, `c1`, ..., and `fault`.
        lines: The number of rows below the header, or a little more.
        separator: None for Parquet.
        quote_check: SQL that fails, or gives true, if a quote is never closed.
        note: For a workbook, which sheet this is.
    """

    names: list[str]
    head: list[list[str]]
    query: str
    lines: int
    separator: str | None = None
    quote_check: str = ""
    note: str = ""


@contextmanager
def open_sheet(db: Connection, path: Path, options: FileOptions) -> Iterator[Sheet]:
    """Works out a file's layout from its first rows. The sheet can be loaded inside the block."""
    if not path.is_file():
        raise ValueError("not an ordinary file" if path.exists() else "no such file")
    workbook = path.suffix.lower() in WORKBOOKS
    if path.stat().st_size > (most := MAX_WORKBOOK_BYTES if workbook else MAX_BYTES):
        raise ValueError(f"larger than the limit of {most / 1e9:g} GB; split the file")
    if options.sheet and not workbook:
        raise ValueError("not a workbook, so it takes no --sheet")
    if workbook:
        with TemporaryDirectory() as folder:
            note = _copy_sheet(path, options.sheet, copy := Path(folder, "copy.csv"))
            try:
                sheet = _open_text(db, _source(copy), replace(options, separator=","))
                yield replace(sheet, note=note)
            except ValueError as error:
                raise ValueError(f"{note}: {error}") from error
    elif path.suffix.lower() in (".parquet", ".pq"):
        yield _open_parquet(db, f"read_parquet({_source(path)})", options)
    elif options.encoding == "utf-8":
        yield _open_text(db, _source(path), options)
    else:  # DuckDB knows few other encodings, and not the one that Excel uses on Windows.
        with TemporaryDirectory() as folder:
            copy = Path(folder, "copy.csv")
            with (
                path.open(encoding=options.encoding) as text,
                copy.open("w", encoding="utf-8") as to,
            ):
                shutil.copyfileobj(text, to)
            yield _open_text(db, _source(copy), options)


def load(db: Connection, sheet: Sheet, columns: Sequence[int]) -> int:
    """Copies some columns to the SQL table `cells`, in file order, and counts the rows."""
    chosen = ", ".join(f"trim(c{i}, '{SPACES}') AS c{i}" for i in columns)
    db.execute(f"CREATE OR REPLACE TABLE cells AS SELECT {chosen}, fault FROM ({sheet.query})")
    first = "min(rowid + 1) FILTER (fault = '{}')".format
    summary = f"SELECT count(*), {first('wide')}, {first('multiline')} FROM cells"
    [(rows, wide, multiline)] = db.execute(summary).fetchall()
    if wide:
        raise ValueError(
            f"row {wide} has more cells than the header's {len(sheet.names)}; put numbers with"
            " commas in quotes, or give --header-row or --separator (';' for decimal commas)"
        )
    # A line break is legal in quotes, but it is also how a stray quote swallows later rows.
    if multiline and db.execute(sheet.quote_check).fetchall()[0][0]:
        raise ValueError(f"row {multiline} opens a quote that is never closed")
    return rows


def missing_spellings(options: FileOptions) -> tuple[str, ...]:
    return (*MISSING, *(text.strip().lower() for text in options.missing or ()))


def mostly(pattern: re.Pattern[str], cells: Sequence[str]) -> bool:
    """Whether at least half of the cells, and at least one, begin with the pattern."""
    return 2 * sum(bool(pattern.match(cell)) for cell in cells) >= max(len(cells), 1)


def check_size(values: int) -> None:
    """Refuses a file before it is loaded."""
    if values > MAX_VALUES:
        raise ValueError(
            f"more than the limit of {MAX_VALUES:,} values (rows times columns used); split the"
            " file, or name fewer columns with --column"
        )


def _source(path: Path) -> str:
    """An absolute, escaped path is never a URL or a pattern, and its folders add no columns."""
    return f"{literal(glob.escape(str(path.absolute())))}, hive_partitioning = false"


def _check_width(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise ValueError(f"more than the limit of {MAX_COLUMNS:,} columns; use the long format")


def _copy_sheet(path: Path, wanted: str | None, copy: Path) -> str:
    """Saves a workbook's sheet as CSV, and says which it was."""
    import pandas as pd
    from python_calamine import CalamineError

    try:
        with pd.ExcelFile(path, engine="calamine") as book:
            names = [str(name) for name in book.sheet_names]
            name = next((n for n in names if n.lower() == (wanted or n).lower()), None)
            if name is None:
                raise ValueError(f"no sheet {wanted!r} for --sheet; the sheets are {names}")
            cells = pd.read_excel(book, name, header=None, dtype=object, na_filter=False)
    except CalamineError as error:
        raise ValueError(f"cannot be read as a workbook: {error}") from error
    cells.to_csv(copy, header=False, index=False)
    others = ", ".join(repr(other) for other in names if other != name)
    return f"sheet {name!r}" + f" (--sheet chooses another: {others})" * bool(others)


def _open_parquet(db: Connection, scan: str, options: FileOptions) -> Sheet:
    [(count,)] = db.execute(f"SELECT count(*) FROM {scan}").fetchall()
    if not count:
        raise ValueError("no rows of data")
    names, types, *_ = map(list, zip(*db.execute(f"DESCRIBE FROM {scan}").fetchall(), strict=True))
    _check_width(len(names))
    aliases = ", ".join(f"c{i}" for i in range(len(names)))
    # A list or a record is neither a number nor a time, whatever its text begins with.
    nested = [re.search(r"\]$|^(STRUCT|MAP|UNION|BLOB)", type_) for type_ in types]
    cells = (f"{'typeof' * bool(n)}(c{i})::VARCHAR AS c{i}" for i, n in enumerate(nested))
    query = f"SELECT {', '.join(cells)}, '' AS fault FROM {scan} AS file({aliases})"
    rows = db.execute(f"{query} LIMIT {HEAD_ROWS}").fetchall()
    return Sheet(names, _columns(rows, len(names), options), query, count)


def _open_text(db: Connection, source: str, options: FileOptions) -> Sheet:
    def scan(separator: str, width: int, quote: str = '"', strict: bool = False) -> str:
        # No cell is NULL but those that a short row lacks.
        columns = ", ".join(f"c{i}: 'VARCHAR'" for i in range(width))
        return (
            f"read_csv({source}, auto_detect = false,"
            f" header = false, delim = {literal(separator)}, quote = '{quote}', escape = '{quote}',"
            f" columns = {{{columns}}}, nullstr = chr(2), null_padding = true, parallel = false,"
            f" strict_mode = {strict})"
        )

    whole_lines = scan(chr(1), 1, quote="")
    lines = db.execute(f"FROM {whole_lines} LIMIT {HEAD_ROWS}").fetchall()
    lines = [re.sub('"[^"]*"', "", line) for (line,) in lines]
    separator = {"tab": "\t", "\\t": "\t"}.get(options.separator or "", options.separator)
    separator = separator or max(SEPARATORS, key=lambda mark: _agreement(lines, mark))
    widest = 1 + max((line.count(separator) for line in lines), default=0)
    _check_width(widest)

    # A spare column shows the rows that are too long. A lone "" is how pandas writes a gap.
    cells = [f"c{i}" for i in range(widest + 1)]
    filled = _any_text(cells) + (" OR c0 = ''" if widest == 1 else "")
    rows_query = f"FROM {scan(separator, len(cells))} WHERE {filled}"
    rows = db.execute(f"{rows_query} LIMIT {HEAD_ROWS}").fetchall()
    skip = _find_header(rows, options) if options.header_row is None else options.header_row
    if len(rows) <= skip:
        raise ValueError("no rows of data")
    header = [cell.strip() for cell in rows[max(skip - 1, 0)] if cell is not None]
    header = _stacked_names(rows[: skip + 1]) or header
    names = header if skip else [f"column{i + 1}" for i in range(len(header))]
    fault = (
        f"CASE WHEN {_any_text(cells[len(names) :])} THEN 'wide'"
        f" WHEN contains(concat({', '.join(cells)}), chr(10)) THEN 'multiline' END"
    )
    query = f"SELECT *, ({fault})::ENUM('wide', 'multiline') AS fault {rows_query} OFFSET {skip}"
    head = _columns(rows[skip:], len(names), options)
    quote_check = (
        f"""SELECT sum(len(string_split(c0, '"')) - 1) % 2 = 1,"""
        f" (SELECT count(c0) FROM {scan(separator, len(cells), strict=True)}) FROM {whole_lines}"
    )
    counted = f"FROM {whole_lines} WHERE c0 != '' LIMIT {skip + MAX_VALUES + 1}"
    [(count,)] = db.execute(f"SELECT count(*) FROM ({counted})").fetchall()
    return Sheet(names, head, query, count - skip, separator, quote_check)


def _any_text(cells: Sequence[str]) -> str:
    return f"regexp_matches(concat('', {', '.join(cells)}), '[^{SPACES}]')"


def _agreement(lines: list[str], separator: str) -> int:
    """How many lines a separator cuts into the same number of cells, if it cuts most of them."""
    counts = [line.count(separator) for line in lines if line.strip() and line[0] != "#"]
    agreed = max(Counter(filter(None, counts)).values(), default=0)
    return agreed if 2 * agreed >= len(counts) - 10 else 0  # Ten may be titles.


def _columns(rows: list[tuple], width: int, options: FileOptions) -> list[list[str]]:
    missing = set(missing_spellings(options))
    columns = (((row[i] or "").strip() for row in rows) for i in range(width))
    return [[cell for cell in column if cell.lower() not in missing] for column in columns]


def _stacked_names(rows: list[tuple]) -> list[str]:
    """The names in a header of several levels above a row with only the index's name, if any.

    pandas writes it, and so yfinance does. Levels that are alike in every column are left out.
    `rows` end with the first of the data.
    """
    *rows, data = [tuple((cell or "").strip() for cell in row) for row in rows]
    if len(rows) < 3 or not rows[-1][0] or any(rows[-1][1:]):
        return []
    width = max(i for i, cell in enumerate(rows[-2]) if cell or not i) + 1
    levels = [row[1:width] for row in rows[:-1] if width > 1 and all(row[1:width])]
    if len(levels) < 2 or any(data[width:]):
        return []
    levels = [level for level in levels if len(set(level)) > 1] or levels[:1]
    return [rows[-1][0], *map(" ".join, zip(*levels, strict=True))]


def _find_header(rows: list[tuple], options: FileOptions) -> int:
    """The header's row, counted from 1, or 0 if the data starts at once."""
    if not rows:
        return 0
    missing = set(missing_spellings(options))
    rows = [tuple((cell or "").strip() for cell in row) for row in rows]
    body = [row for row in rows if not row[0].startswith("# ")] or rows
    columns = _columns(body[len(body) // 2 :], len(rows[0]), options)
    numeric = [i for i, column in enumerate(columns) if mostly(DATUM, column)]
    used = [i for i, column in enumerate(columns) if column]

    def kinds(row: tuple[str, ...]) -> set[bool]:
        """{True} if the row has only data where the table does, and {False} if only words."""
        if row[0].startswith("# "):
            return {False}
        return {bool(DATUM.match(row[i])) for i in numeric if row[i].lower() not in missing}

    def names(n: int) -> list[str]:
        return [rows[n][i] for i in used if rows[n][i].strip("-")]

    first_data = next((n for n, row in enumerate(rows) if kinds(row) == {True}), 1)
    # A header of periods looks like data, and so do the dates and counts in titles above it.
    wide = (n for n, row in enumerate(rows[:-1]) if not row[0].startswith("# "))
    wide = next(
        (n for n in wide if len(names(n)) >= max(len(used) / 2, 3 - (not rows[n][0]))), None
    )
    if wide is not None and heads_periods(rows[wide], rows[wide + 1], DATUM):
        return wide + 1
    if _stacked_names(rows[: first_data + 1]):
        return first_data
    if first_data == 0:
        return int(rows[0][:2] == ("", "0"))  # How pandas names an unnamed index and column.

    def rank(n: int) -> tuple:
        """A header names every column, bar an index, and in words. A title does not."""
        full = len(names(n)) + (not rows[n][0]) >= len(used)
        return full, not rows[n][0].startswith("# "), True not in kinds(rows[n]), len(names(n)), n

    header = max(range(first_data), key=rank)
    if len(set(names(header))) < len(names(header)):
        cause = "several header rows" if header else "the header"
        raise ValueError(
            f"names repeat in {cause} ({', '.join(names(header))[:60]}); give --header-row"
            f" {first_data} to take the names in that row, with repeats numbered like x, x_2"
        )
    return header + 1
