"""From a column of text in the SQL table `cells` to numbers or names.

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


class BadCell(ValueError):
    """A cell that cannot be read, in the `row` counted from 0."""

    row: int


@dataclass(frozen=True)
class Column:
    """One column of `cells`, with the name that messages call it by."""

    db: Connection
    sql: str
    name: str
    separator: str | None = None

    def cell(self, row: int) -> str:
        """Says which cell is in a row, counted from 0, for a message."""
        [(text,)] = self.db.execute(f"SELECT {self.sql} FROM cells WHERE rowid = {row}").fetchall()
        return f"row {row + 1} has {repr(text[:40]) if text else 'nothing'} in column {self.name!r}"

    def unfit(self, row: int, complaint: str) -> BadCell:
        """The error for a cell that cannot be read."""
        hint = " (or --header-row, if the data starts lower down)" * (
            row < 2 and " not a" in complaint
        )
        error = BadCell(f"{self.cell(int(row))}, {complaint}{hint}")
        error.row = int(row)
        return error

    def all_match(self, pattern: str, rows: int | None = None) -> bool:
        """Whether every cell is of a pattern, or each of the first `rows`."""
        cells = f"(FROM cells LIMIT {rows})" if rows else "cells"
        fits = f"coalesce(regexp_full_match({self.sql}, '{pattern}'), false)"
        return bool(self.db.execute(f"SELECT bool_and({fits}) FROM {cells}").fetchall()[0][0])

    def mostly_numbers(self, options: FileOptions) -> bool:
        """Whether over half of the first cells are numbers."""
        number = f"coalesce({', '.join(self._number_ways(options).values())})"
        query = f"SELECT 2 * count({number}) > count(*) FROM (FROM cells LIMIT {HEAD_ROWS})"
        return self.db.execute(query).fetchall()[0][0]

    def numbers(self, options: FileOptions) -> NDArray[np.float64]:
        """Finite numbers, and NaN for the missing ones."""
        missing = ", ".join(map(literal, missing_spellings(options)))
        values = self.read_numbers(
            options,
            present=f"lower({self.sql}) NOT IN ({missing})",
            unfit="which is not a finite number; correct it, give it to --missing, or choose other"
            " columns with --column",
        )
        return np.ma.filled(values, np.nan)

    def names(self, options: FileOptions) -> tuple[list[str], NDArray[np.int64]]:
        """The distinct names in order of appearance, and each row's position among them."""
        name = f"nfc_normalize(coalesce({self.sql}, ''))"
        firsts = f"SELECT {name} AS name, min(rowid) AS first FROM cells GROUP BY name"
        self.db.execute(f"CREATE OR REPLACE TABLE names AS {firsts} ORDER BY first")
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
        [codes] = self.fetch("names.rowid", rest=f"JOIN names ON {name} = name")
        return [text for text, _ in names], codes

    def fetch(self, *expressions: str, rest: str = "") -> list[NDArray]:
        """Each expression's value in every row, in file order. NULL is masked.

        Rows can come back in any order, because DuckDB turns even `IN (...)` into a parallel join.
        """
        chosen = ", ".join(f"{sql} AS e{i}" for i, sql in enumerate(expressions))
        query = f"SELECT cells.rowid, {chosen} FROM cells {rest}"
        rows, *columns = self.db.execute(query).fetchnumpy().values()
        order = np.argsort(rows, kind="stable")
        return [np.asanyarray(column)[order] for column in columns]

    def read_numbers(self, options: FileOptions, present: str, unfit: str) -> NDArray:
        """The numbers, read in the one way that fits all rows where `present` holds."""
        ways, found, faults = self._number_ways(options), {}, []
        for way in self._likeliest(ways, present) if len(ways) > 1 else ways:
            value = f"CASE WHEN {present} THEN {ways[way]} END"
            values, expected = self.fetch(value, f"coalesce({present}, false)")
            bad = np.flatnonzero(np.ma.getmaskarray(values) & expected)
            if len(bad):
                faults.append((len(bad), int(bad[0])))
            else:
                found[way] = values
        if not found:
            raise self.unfit(min(faults)[1], unfit)
        (way, values), *others = found.items()
        for other, rival in others:
            differs = np.flatnonzero(np.ma.filled(values != rival, False))
            if len(differs):
                choice = f"give --decimal {way} or --decimal {other}"
                raise ValueError(f"{self.cell(int(differs[0]))}, which is ambiguous; {choice}")
        return values

    def _likeliest(self, ways: dict[str, str], present: str) -> list[str]:
        """The ways that fit most of the first rows, which rules out the others cheaply."""
        counts = ", ".join(f"count({sql})" for sql in ways.values())
        first = f"SELECT {self.sql} FROM cells WHERE {present} ORDER BY rowid LIMIT {HEAD_ROWS}"
        sample = f"SELECT {counts} FROM ({first})"
        [fits] = self.db.execute(sample).fetchall()
        best = [way for way, fit in zip(ways, fits, strict=True) if fit == max(fits)]
        return best if max(fits) else best[:1]

    def _number_ways(self, options: FileOptions) -> dict[str, str]:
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
        if self.separator != ";" and not self.db.execute(commas).fetchall()[0][0]:
            del ways["comma"]
        return ways
