"""From one or more columns of the SQL table `cells` to times.

`jaxminimax.times` reads the text. SQL only joins the columns, applies a format that the user gave,
and spares Python the rows that are plain numbers, or year, month and day in that order.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from jaxminimax.cli.database import literal
from jaxminimax.cli.options import FileOptions
from jaxminimax.cli.reading.cells import Column
from jaxminimax.cli.reading.roles import part_of_time, quoted
from jaxminimax.cli.reading.sheet import HEAD_ROWS
from jaxminimax.times.columns import CHUNK_ROWS
from jaxminimax.times.stamps import DATETIME, BadTime, Times
from jaxminimax.times.text import ORDERS, read_text
from jaxminimax.times.zones import checked_zone, in_zone, locate

# 20240131, 31012024 and 01.2024, the last two of which would sort wrongly as numbers.
DATE_LIKE = r"[12]\d{3}[01]\d[0-3]\d|\d{3,4}(19|20)\d\d|\d\d?\.(19|20)\d\d"
# 202401, 2024.01, 2024031 and 202401311200 are dates only if every row is one.
MAYBE_DATE = r"(19|20)\d\d(\.?(0[1-9]|1[0-2])|[0-3]\d\d|[01]\d[0-3]\d([0-5]\d){1,3})"
COUNTS = re.compile(r"(?i)t|step|index|frame|.*(week|wk).*")  # Under these names they never are.
YEAR_FIRST = r"\d{4}[-/]\d\d?[-/]\d\d?"
NO_ZONE = YEAR_FIRST + r"([T ]\d\d?:\d\d(:\d\d(\.\d+)?)?)?"
WITH_OFFSET = YEAR_FIRST + r"[T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z| UTC|[-+][01]\d(:?[0-5]\d)?)"
ZONES = {"%z": r"Z|[-+]\d\d:?\d*", "%Z": r"[A-Z]{3,5}|[A-Za-z]+/\S+"}
NO_TIME = "correct or remove the row, or give --dates with its format or serial, or --time none"


def joined(parts: Sequence[Column], dates: str | None = None) -> Column:
    """One column of text, from a date and a time of day, or a year and what divides it.

    The date is rewritten in ISO 8601 if `dates` is its format.
    """
    if len(parts) == 1:
        return _formatted(parts[0], dates)
    # Named parts may be given in any order.
    parts = sorted(parts, key=lambda part: part_of_time(part.name) not in ("year", "date"))
    roles = [part_of_time(part.name) for part in parts]
    yearly = parts[0].all_match(r"\d{4}(\.0)?")
    unnamed = [
        r for r in ("month", "day", "hour", "minute")[0 if yearly else 2 :] if r not in roles
    ]
    sql = {}
    for part, role in zip(parts[1:], roles[1:], strict=True):
        if role is None and yearly and len(parts) == 2 and part.all_match("[1-4]"):
            raise ValueError(f"column {part.name!r} may hold months or quarters; name it for one")
        role = role or next(iter(unnamed), None)
        unnamed = [other for other in unnamed if other != role]
        if role in (*sql, None, "year", "date"):
            raise ValueError(f"column {part.name!r} adds nothing to the time; give --time others")
        sql[role] = rf"regexp_replace({part.sql}, '^(\d+)\.0$', '\1')"

    whole = yearly or re.search("%-?[HI]", dates or "")  # Whether a format is for all the parts.
    parts[0] = parts[0] if whole else _formatted(parts[0], dates)
    # A workbook's dates come with a midnight.
    text = rf"regexp_replace({parts[0].sql}, '^(\d{{4}})\.0$|[ T]00:00(:00)?$', '\1')"
    if "day" in sql and not {"month", "week"} & {*sql} and yearly:  # A day of the year.
        sql["day"] = f"lpad({sql['day']}, 3, '0')"
    for role, letter in (("quarter", "Q"), ("week", "W"), ("month", ""), ("day", "")):
        if role in sql:
            text += rf" || '-' || regexp_replace({sql[role]}, '^(\d+)$', '{letter}\1')"
    if "hour" in sql:
        minute = f"lpad({sql['minute']}, 2, '0')" if "minute" in sql else "'00'"
        clock = (
            rf"regexp_replace({sql['hour']}, '^(\d\d?)(\s*[aApP]|$)', '\1:' || {minute} || '\2')"
        )
        text += f" || ' ' || {clock}"
        text += f" || ':' || lpad({sql['second']}, 2, '0')" if "second" in sql else ""
    column = replace(parts[0], sql=f"({text})", name="_".join(part.name for part in parts))
    return _formatted(column, dates) if whole else column


def read_times(
    parts: Sequence[Column], options: FileOptions, series: NDArray | None = None
) -> Times:
    """Datetimes or plain numbers. `series` says which series each row is of."""
    try:
        zone = options.timezone and checked_zone(options.timezone)
    except ValueError as error:
        raise ValueError(f"--timezone {error}") from None
    column, text = joined(parts), joined(parts, options.dates)
    order = options.dates.lower() if options.dates and options.dates.lower() in ORDERS else None
    numeric = options.dates is None and not column.all_match(DATE_LIKE, HEAD_ROWS)
    if numeric and column.mostly_numbers(options):
        counts = COUNTS.fullmatch(column.name)
        digits = (
            not counts and column.all_match(MAYBE_DATE, HEAD_ROWS) and column.all_match(MAYBE_DATE)
        )
        try:
            return _dates(text, None, zone, series) if digits else _numbers(column, options)
        except BadTime:
            return _numbers(column, options)
    try:
        return _dates(text, order, zone, series)
    except BadTime as error:
        if column.all_match(r"\d{6}") and options.dates is None:  # 201999 is no date, but counts.
            return _numbers(column, options)
        advice = " or ".join(f"--{error.setting} {quoted(choice)}" for choice in error.choices)
        if error.setting == "timezone":
            advice = "--timezone with its name" + f", such as {advice}" * bool(advice)
        advice = f"give {advice}" if error.setting else NO_TIME
        raise column.unfit(error.row, f"which {error.complaint}; {advice}") from None


def _numbers(column: Column, options: FileOptions) -> Times:
    if options.timezone:
        raise ValueError(f"--timezone needs dates, and column {column.name!r} has plain numbers")
    if column.all_match(r"[-+]?\d+(\.0)?"):  # A float would not hold all their digits.
        [times] = column.fetch(f"try_cast({column.sql} AS BIGINT)")
        if len(large := np.flatnonzero(np.ma.getmaskarray(times))):
            raise column.unfit(int(large[0]), "which is past the range of 64-bit integers")
        return Times(np.asarray(times))
    times = column.read_numbers(options, "true", f"which is not a time; {NO_TIME}")
    whole = np.all((times % 1 == 0) & (np.abs(times) < 2**63))
    return Times(times.astype(np.int64) if whole else times)


def _dates(column: Column, order: str | None, zone: str | None, series: NDArray | None) -> Times:
    for pattern, types in ((NO_ZONE, ()), (WITH_OFFSET, ("TIMESTAMPTZ",))):
        if not column.all_match(pattern, HEAD_ROWS):
            continue
        text = f"CASE WHEN regexp_full_match({column.sql}, '{pattern}') THEN {column.sql} END"
        casts = (f"epoch_us(try_cast({text} AS {type_}))" for type_ in ("TIMESTAMP", *types))
        columns = column.fetch(*casts)
        if not any(map(np.ma.is_masked, columns)):
            local, *instants = (np.asarray(times).view(DATETIME) for times in columns)
            if not instants:
                return locate(local, [""], np.zeros(len(local), np.int8), zone, series)
            utc = instants[0]
            return in_zone(utc, zone) if zone else Times(utc, "UTC", local - utc)
    return read_text(_chunks(column), order, zone, series)


def _chunks(column: Column) -> Iterator[list[str]]:
    [(count,)] = column.db.execute("SELECT count(*) FROM cells").fetchall()
    for start in range(0, count, CHUNK_ROWS):
        rows = f"WHERE rowid >= {start} AND rowid < {start + CHUNK_ROWS}"
        yield column.fetch(f"coalesce({column.sql}, '')", rest=rows)[0].tolist()


def _formatted(column: Column, dates: str | None) -> Column:
    """The text to read, rewritten in ISO 8601 if `--dates` is a format."""
    text, zone = column.sql, "''"
    if dates is None or dates.lower() in ORDERS:
        return column
    if dates == "serial":
        seconds = f"round(86400 * try_cast(replace({text}, ',', '.') AS DOUBLE))"
        time = f"try(TIMESTAMP '1899-12-30' + to_seconds({seconds}))"
    elif "%" in dates:
        if directive := re.search(" ?(%[zZ])", dates):  # DuckDB would guess at a zone's letters.
            parts = rf"'^(.*\d.*?) ?({ZONES[directive[1]]})( .*|)$'"
            zone = f"regexp_extract({text}, {parts}, 2)"
            text, dates = (
                rf"regexp_replace({text}, {parts}, '\1\3')",
                dates.replace(directive[0], ""),
            )
        time = f"try_strptime({text}, {literal(dates)})::TIMESTAMP"
    else:
        raise ValueError(f"--dates must be {', '.join(ORDERS)}, serial or a format like %d%m%Y")
    return replace(column, sql=f"({time}::VARCHAR || {zone})")
