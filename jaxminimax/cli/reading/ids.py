"""Which series each row of the SQL table `cells` is of."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from jaxminimax.cli.database import Connection
from jaxminimax.cli.options import FileOptions
from jaxminimax.cli.reading.cells import MAX_NAMES, Column
from jaxminimax.cli.reading.roles import Roles
from jaxminimax.cli.reading.sheet import Sheet, load
from jaxminimax.times.codes import combine


class Labels(NamedTuple):
    """A column of text, as its distinct names and each row's position among them."""

    names: Sequence[str]
    codes: NDArray[np.integer]


def name_series(
    columns: list[Column], options: FileOptions, count: int
) -> tuple[dict[str, Labels], NDArray[np.int64]]:
    """The columns of ids with one row a series, in order of appearance, and each row's series."""
    parts = {column.name: Labels(*column.names(options)) for column in columns}
    if not parts:
        return {}, np.zeros(count, np.int64)
    if len(parts) == 1:
        [(name, (names, codes))] = parts.items()
        return {name: Labels(names, np.arange(len(names)))}, np.asarray(codes, np.int64)
    firsts, codes = combine([part.codes for part in parts.values()])
    if len(firsts) > MAX_NAMES:
        raise ValueError(f"more than the limit of {MAX_NAMES:,} series")
    each = {name: Labels(part.names, part.codes[np.sort(firsts)]) for name, part in parts.items()}
    return each, np.argsort(np.argsort(firsts))[codes]


def _distinct(db: Connection, columns: list[int]) -> int:
    cells = ", ".join(f"c{i}" for i in columns)
    return db.execute(f"SELECT count(*) FROM (SELECT DISTINCT {cells} FROM cells)").fetchall()[0][0]


def fewest_labels(db: Connection, labels: list[int]) -> list[int]:
    """The first columns that tell all rows apart, less those that add nothing. Or else none."""
    [(count,)] = db.execute("SELECT count(*) FROM cells").fetchall()
    chosen, most = [], 1
    for i in labels:
        [(filled,)] = db.execute(f"SELECT count(*) FILTER (c{i} != '') FROM cells").fetchall()
        if filled == count and _distinct(db, [i]) == count and not chosen:
            return [i]
        if filled == count and (found := _distinct(db, [*chosen, i])) > most:
            chosen, most = [*chosen, i], found
    return chosen if most == count else []


def guess_id(db: Connection, sheet: Sheet, roles: Roles) -> list[int]:
    """The column of words with the fewest names that leave no time repeated, if there is one."""
    found = []
    for i in roles.spare_text:
        count = load(db, sheet, [*roles.time, i])
        if _distinct(db, [*roles.time, i]) == count and 2 * (names := _distinct(db, [i])) <= count:
            found.append((names, i))
    return [min(found)[1]] if found else []
