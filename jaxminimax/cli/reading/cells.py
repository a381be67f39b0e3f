"""From a column of text in the SQL table `cells` to numbers, times or names.

A column can be read in several ways, each an SQL expression that is NULL where it does not
apply. A way is taken only if it fits every row and no other such way disagrees with it.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from jaxminimax.cli.database import Connection, literal
from jaxminimax.cli.options import FileOptions
from jaxminimax.cli.reading.roles import fold
from jaxminimax.cli.reading.sheet import HEAD_ROWS, SPACES, missing_spellings

MAX_NAMES = 1_000_000

# With every mark between the day, month and year turned into a space.
DATE_ORDERS = {
    "day-first": ["%d %m %Y", "%d %b %Y", "%d %B %Y"],
    "month-first": ["%m %d %Y", "%b %d %Y", "%B %d %Y"],
    "year-first": ["%Y %m %d"],
}
CLOCKS = ["", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p"]
MONTHS = ["%Y-%m", "%Y/%m", "%m/%Y", "%m.%Y", "%b %Y", "%B %Y", "%b-%Y", "%Y-%b", "%Y %b"]
# 20240131, 31012024 and 01.2024, the last two of which would sort wrongly as numbers.
DATE_LIKE_NUMBER = r"[12]\d{3}[01]\d[0-3]\d|\d{3,4}(19|20)\d\d|\d\d?\.(19|20)\d\d"
WITH_OFFSET = "with a UTC offset"


@dataclass(frozen=True)
class Column:
    """One column of `cells`, with the name that messages call it by."""

    db: Connection
    sql: str
    name: str

    def cell(self, row: int) -> str:
        """Says which cell is in a row, counted from 0, for a message."""
        [(text,)] = self.db.execute(f"SELECT {self.sql} FROM cells WHERE rowid = {row}").fetchall()
        return f"row {row + 1} has {repr(text[:40]) if text else 'nothing'} in column {self.name!r}"

    def numbers(self, options: FileOptions, separator: str | None) -> NDArray[np.float64]:
        """Finite numbers, and NaN for the missing ones."""
        missing = ", ".join(map(literal, missing_spellings(options)))
        _, values = self._read(
            self._number_ways(options, separator),
            present=f"lower({self.sql}) NOT IN ({missing})",
            unfit="which is not a finite number; correct it, give it to --missing, or choose other"
            " columns with --column",
        )
        return np.ma.filled(values, np.nan)

    def times(self, options: FileOptions, separator: str | None) -> tuple[NDArray, bool]:
        """Instants or plain numbers, and whether they came with UTC offsets."""
        ways = self._date_ways(options.dates)
        dated = f"bool_and(regexp_full_match({self.sql}, '{DATE_LIKE_NUMBER}'))"
        [(dates,)] = self.db.execute(
            f"SELECT {dated} FROM (FROM cells LIMIT {HEAD_ROWS})"
        ).fetchall()
        if not dates and options.dates is None:
            ways = self._number_ways(options, separator) | ways
        way, times = self._read(
            ways,
            present="true",
            unfit="which is not a time; correct or remove the row, or give --dates or --time none",
        )
        if times.dtype.kind == "f" and np.all((times % 1 == 0) & (np.abs(times) < 2**63)):
            times = times.astype(np.int64)
        return times, way == WITH_OFFSET or "%z" in way

    def names(self, options: FileOptions) -> tuple[list[str], NDArray[np.int64]]:
        """The distinct names in order of appearance, and each row's position among them."""
        name = f"nfc_normalize(coalesce({self.sql}, ''))"
        firsts = f"SELECT {name} AS name, min(rowid) AS first FROM cells GROUP BY name"
        self.db.execute(f"CREATE TABLE names AS {firsts} ORDER BY first")
        seen: dict[str, str] = {}
        names = self.db.execute(f"FROM names LIMIT {MAX_NAMES + 1}").fetchall()
        if len(names) > MAX_NAMES:
            raise ValueError(f"column {self.name!r} has more than the limit of {MAX_NAMES:,} names")
        for text, row in names:
            if not text:
                raise ValueError(f"{self.cell(row)}; every row needs the name of its series")
            other = seen.setdefault(fold(text), text)
            if other != text and not options.exact_ids:
                raise ValueError(
                    f"{self.cell(row)}, and an earlier row has {other!r}; spell them alike, or"
                    " give --exact-ids if they are different series"
                )
        [codes] = self._fetch("names.rowid", joined=f"JOIN names ON {name} = name")
        return [text for text, _ in names], codes

    def _fetch(self, *expressions: str, joined: str = "") -> list[NDArray]:
        """Each expression's value in every row, in file order. NULL is masked.

        Rows can come back in any order, because DuckDB turns even `IN (...)` into a parallel join.
        """
        chosen = ", ".join(f"{sql} AS e{i}" for i, sql in enumerate(expressions))
        query = f"SELECT cells.rowid, {chosen} FROM cells {joined}"
        rows, *columns = self.db.execute(query).fetchnumpy().values()
        order = np.argsort(rows, kind="stable")
        return [np.asanyarray(column)[order] for column in columns]

    def _read(self, ways: dict[str, str], present: str, unfit: str) -> tuple[str, NDArray]:
        """The one way that fits all rows where `present` holds, and what it gives."""
        found, faults = {}, []
        for way in self._likeliest(ways, present) if len(ways) > 1 else ways:
            if "iso" in found:  # Never ambiguous, and far quicker than the other ways.
                break
            value = f"CASE WHEN {present} THEN {ways[way]} END"
            values, expected = self._fetch(value, f"coalesce({present}, false)")
            bad = np.flatnonzero(np.ma.getmaskarray(values) & expected)
            if len(bad):
                faults.append((len(bad), int(bad[0])))
            else:
                found[way] = values
        if not found:
            row = min(faults)[1]
            hint = " (or --header-row, if the data starts lower down)" * (row < 2)
            raise ValueError(f"{self.cell(row)}, {unfit}{hint}")
        (way, values), *others = found.items()
        for other, rival in others:
            differs = np.flatnonzero(np.ma.filled(values != rival, False))
            if len(differs):
                option = "dates" if way in DATE_ORDERS else "decimal"
                choice = f"give --{option} {way} or --{option} {other}"
                raise ValueError(f"{self.cell(int(differs[0]))}, which is ambiguous; {choice}")
        return way, values

    def _likeliest(self, ways: dict[str, str], present: str) -> list[str]:
        """The ways that fit most of the first rows, which rules out the others cheaply."""
        counts = ", ".join(f"count({sql})" for sql in ways.values())
        first = f"SELECT {self.sql} FROM cells WHERE {present} ORDER BY rowid LIMIT {HEAD_ROWS}"
        sample = f"SELECT {counts} FROM ({first})"
        [fits] = self.db.execute(sample).fetchall()
        best = [way for way, fit in zip(ways, fits, strict=True) if fit == max(fits)]
        return best if max(fits) else best[:1]

    def _number_ways(self, options: FileOptions, separator: str | None) -> dict[str, str]:
        def finite(text: str) -> str:
            number = f"try_cast({text} AS DOUBLE)"
            return f"CASE WHEN isfinite({number}) THEN {number} END"

        def way(mark: str, group: str) -> str:
            groups = f"[{group}''’{SPACES}]"
            grouped = rf"[-+]?[1-9]\d{{0,2}}({groups}\d{{3}})+([{mark}]\d*)?"
            typed = f"translate({self.sql}, '−－．，０１２３４５６７８９', '--.,0123456789')"
            # Accounts write -5 as (5) or 5-.
            signed = rf"regexp_replace({typed}, '^\((.+)\)$|^(.+)-$', '-\1\2')"
            text = (
                f"CASE WHEN regexp_full_match({signed}, '{grouped}')"
                f" THEN regexp_replace({signed}, '{groups}', '', 'g')"
                f" WHEN NOT contains({signed}, '{group}') THEN {signed} END"
            )
            # Plain numbers skip the slow patterns. DuckDB would read 1_2 as twelve.
            plain, other = (finite(f"replace({t}, '{mark}', '.')") for t in (self.sql, text))
            quick = f"CASE WHEN NOT contains({self.sql}, '{group}') THEN {plain} END"
            return f"CASE WHEN NOT contains({self.sql}, '_') THEN coalesce({quick}, {other}) END"

        ways = {"point": way(".", ","), "comma": way(",", ".")}
        if options.decimal:
            chosen = {".": "point", ",": "comma"}.get(options.decimal, options.decimal.lower())
            if chosen not in ways:
                raise ValueError(f"--decimal must be point or comma, not {options.decimal!r}")
            return {chosen: ways[chosen]}
        # 1.234 means a thousand and more only where decimal commas are about.
        commas = f"SELECT bool_or(contains({self.sql}, ',')) FROM cells"
        if separator != ";" and not self.db.execute(commas).fetchall()[0][0]:
            del ways["comma"]
        return ways

    def _date_ways(self, dates: str | None) -> dict[str, str]:
        text = self.sql
        if dates and "%" in dates:
            return {dates: f"try_strptime({text}, {literal(dates)})::TIMESTAMP"}
        if dates == "serial":
            seconds = f"round(86400 * try_cast(replace({text}, ',', '.') AS DOUBLE))"
            return {dates: f"try(TIMESTAMP '1899-12-30' + to_seconds({seconds}))"}
        mark = f"[-/.,{SPACES}]+"
        spaced = rf"regexp_replace({text}, '^(\w+){mark}(\w+){mark}(\d+)[,T]? ?', '\1 \2 \3 ')"
        long_year = rf"regexp_matches({text}, '^[^:]*\b\d{{4}}')"

        def in_order(formats: list[str]) -> str:
            long = [date + clock for date in formats for clock in CLOCKS]
            short = f"try_strptime({spaced}, {[f.replace('%Y', '%y') for f in long]})"
            # A two-digit year is at most ten years ahead.
            past = f"{short} - to_years(100 * (year({short}) > year(today()) + 10)::INT)"
            full = f"try_strptime({spaced}, {long})"
            return (
                f"CASE WHEN NOT {long_year} THEN {past} WHEN year({full}) >= 1000 THEN {full} END"
            )

        orders = {order: in_order(formats) for order, formats in DATE_ORDERS.items()}
        iso = rf"regexp_matches({text}, '^\d{{4}}[-/]')"
        offset = rf"regexp_matches({text}, ':[\d.]+ ?[-+a-zA-Z]')"
        quarter = r"'^(\d{4})\W?[qQ]([1-4])$'"
        year, number = (f"try_cast(regexp_extract({text}, {quarter}, {n}) AS INT)" for n in (1, 2))
        instant = f"try_cast({text} AS TIMESTAMPTZ)::TIMESTAMP"
        compact = rf"regexp_full_match({text}, '[12]\d{{7}}')"
        ways = {
            "iso": f"CASE WHEN {iso} AND NOT {offset} THEN try_cast({text} AS TIMESTAMP) END",
            WITH_OFFSET: f"CASE WHEN {iso} AND {offset} THEN {instant} END",
            "yyyymmdd": f"CASE WHEN {compact} THEN try_strptime({text}, '%Y%m%d') END",
            "month": f"CASE WHEN {long_year} THEN try_strptime({text}, {MONTHS}) END",
            "quarter": f"make_date({year}, 3 * {number} - 2, 1)::TIMESTAMP",
        }
        if dates is None:
            return ways | orders
        if dates.lower() not in orders:
            raise ValueError(f"--dates must be {', '.join(orders)}, serial or a format like %d%m%Y")
        return {**ways, dates: orders[dates.lower()]}
