"""From an array, a list, or a pandas column or index, to times."""

import sys
from datetime import date, datetime
from numbers import Real
from typing import Any

import numpy as np

from jaxminimax.times.stamps import DATETIME, BadTime, Times
from jaxminimax.times.text import read_text
from jaxminimax.times.zones import in_zone, name_of

CHUNK_ROWS = 250_000


def read_column(column: Any) -> Times:
    """Reads numbers, datetimes with any kind of zone, Periods, dates or text.

    Raises:
        BadTime: For the first row that has no time, or one that cannot be read.
    """
    if isinstance(column, Times):
        return column
    pandas, zone = sys.modules.get("pandas"), None
    if pandas and isinstance(column, pandas.Series | pandas.Index):
        column = pandas.Index(column, dtype=column.dtype)
        column = column.to_timestamp() if isinstance(column, pandas.PeriodIndex) else column
        if getattr(column, "tz", None):
            column, zone = column.tz_convert(None), name_of(column.tz)
    values = np.asarray(column)
    if values.dtype.kind == "O" and all(isinstance(cell, Real | None) for cell in values):
        values = np.array([np.nan if cell is None else cell for cell in values])
    if values.dtype.kind in "OSUT":
        return _read_cells(values.astype(str) if values.dtype.kind == "S" else values)
    if values.dtype.kind not in "iufM":
        raise ValueError(f"times must be datetimes or numbers, not {values.dtype}")
    if not (known := np.isfinite(values)).all():
        raise BadTime(int(np.argmin(known)), "is missing")
    if values.dtype.kind == "u" and (large := values >= 2**63).any():
        raise BadTime(int(np.argmax(large)), "is past the range of 64-bit integers")
    wanted = {"M": DATETIME, "f": np.float64}.get(values.dtype.kind, np.int64)
    values = values.astype(wanted, copy=False)
    return in_zone(values, zone) if zone else Times(values)


def _read_cells(cells: np.ndarray) -> Times:
    def text(cell: Any) -> str:
        cell = cell.to_timestamp() if hasattr(cell, "to_timestamp") else cell
        return cell.isoformat() if isinstance(cell, date) else str(cell).strip()

    starts = range(0, len(cells), CHUNK_ROWS)
    times = read_text([*map(text, cells[at : at + CHUNK_ROWS].tolist())] for at in starts)
    # pytz gives each season a zone of its own, so zones are told apart by name.
    zones = {id(cell.tzinfo): cell.tzinfo for cell in cells if isinstance(cell, datetime)}
    names = {name_of(zone) for zone in zones.values() if zone}
    named = len(names) == 1 and not min(names).startswith("UTC")
    return in_zone(times.values, names.pop()) if named else times
