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
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from jaxminimax.cli.database import Connection, literal
from jaxminimax.cli.options import FileOptions

MAX_BYTES = 2 * 10**9
MAX_VALUES = 20_000_000
MAX_COLUMNS = 2_000
HEAD_ROWS = 1_000

# In order of preference: a semicolon file may well have a comma in every row.
SEPARATORS = "\t;|,"
SPACES = " \t\r\u00a0\u202f"
MISSING = ("", "na", "n/a", "#n/a", "n.a.", "<na>", "nan", "null", "none", "-", "--", "–", "?", ".")
DATUM = re.compile(r"(?i)\W{0,3}\d|(jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec)[a-z]*\W+\d")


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
    """

    names: list[str]
    head: list[list[str]]
    query: str
    lines: int
    separator: str | None = None
    quote_check: str = ""


@contextmanager
def open_sheet(db: Connection, path: Path, options: FileOptions) -> Iterator[Sheet]:
    """Works out a file's layout from its first rows. The sheet can be loaded inside the block."""
    if not path.is_file():
        raise ValueError("not an ordinary file" if path.exists() else "no such file")
    if path.stat().st_size > MAX_BYTES:
        raise ValueError(f"larger than the limit of {MAX_BYTES / 1e9:g} GB; split the file")
    if path.suffix.lower() in (".xlsx", ".xls", ".ods"):
        raise ValueError("a workbook; save the sheet as CSV")
    if path.suffix.lower() in (".parquet", ".pq"):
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


def _open_parquet(db: Connection, scan: str, options: FileOptions) -> Sheet:
    [(count,)] = db.execute(f"SELECT count(*) FROM {scan}").fetchall()
    if not count:
        raise ValueError("no rows of data")
    names = [row[0] for row in db.execute(f"DESCRIBE FROM {scan}").fetchall()]
    _check_width(len(names))
    aliases = ", ".join(f"c{i}" for i in range(len(names)))
    query = f"SELECT COLUMNS(*)::VARCHAR, '' AS fault FROM {scan} AS file({aliases})"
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
            f" {header + 1} to take these names, numbered like x, x_2"
        )
    return header + 1
