"""Which column holds the times, which the series' names, and which the values."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import pairwise, takewhile

from jaxminimax.cli.options import FileOptions
from jaxminimax.cli.reading.across import are_numbered, month_columns, period_columns
from jaxminimax.cli.reading.sheet import DATUM, Sheet, mostly
from jaxminimax.times.text import MONTHS, are_times

DATE = re.compile(
    r"(?i)\d+([-/.])\d+\1\d+(?<!\.\d{3})\b|\d+[-/: ]*[a-z]{3,9}\W+\d|[a-z]{3,9}\W+\d|\d+[-/:]q?\d"
    r"|([qh]\d\W|fy ?)\d{4}|\d{4}\W?[mqwsh][-\d]+\Z|\d{8}t\d"
    rf"|(\d{{4}}|\d\d)\W?({'|'.join(MONTHS)})\Z"
)
CLOCK = re.compile(r"\d\d?:\d\d")
PART_OF_YEAR = re.compile(r"[MQS]\d\d?\Z")
NUMBER = re.compile(r"[-+\d.,]+\Z")
TIME_NAME = re.compile(
    r"(.*[ _])?(date|datetime|timestamp)([ _].*)?|ds|t|time|year|step|(time_)?period|yyyymm(dd)?"
)
ID_NAMES = ("series", "symbol", "ticker")
INDEX_NAME = re.compile(r"|unnamed: 0|__index_level_0__|index")
# These count rows as often as they wrap round, so they are times only where they run one way.
COUNTER_NAME = re.compile(INDEX_NAME.pattern + "|quarter|month|week|weekday|day|hour|frame")
PARTS = {
    "date": "date",
    "year": "year|yr|yyyy",
    "quarter": "quarter|qtr",
    "week": "week|wk",
    "month": "month|mon|mo|mm",
    "day": "day|dd",
    "hour": "hour|hr|hh|hour ending|time of day",
    "minute": "minute",
    "second": "second",
}
LAST_PARTS = {"quarter": 4, "month": 12, "week": 53, "day": 31}


@dataclass(frozen=True)
class Roles:
    """Positions of columns.

    Attributes:
        names: A distinct name for every column of the sheet.
        time: The parts of the time. Mostly there is one.
        finer_time: More parts, which may tell repeated times apart.
        ids: Together they name a row's series.
        across: Whether each row is a series, and the columns of values are its steps.
        spare_text: The unused columns of words, one of which may name the series.
        features: The columns that the values are predicted from.
    """

    names: list[str]
    values: list[int]
    time: list[int]
    finer_time: list[int]
    ids: list[int]
    across: bool
    spare_text: list[int]
    features: Sequence[int] = ()


def fold(name: str) -> str:
    """A name without what people vary by accident: case, width, spaces and a final full stop."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split()).removesuffix(".")


def quoted(value: str) -> str:
    """An option's value, as it is typed in a shell."""
    return f'"{value}"' if re.search(r"[^-\w%/.]", value) else value


def distinct(names: list[str]) -> list[str]:
    """Numbers the repeats, whatever their letter case: x, x_2, x_3."""
    taken: dict[str, str] = {}
    for name in names:
        candidate, count = name, 1
        while candidate.lower() in taken:
            count += 1
            candidate = f"{name}_{count}"
        taken[candidate.lower()] = candidate
    return list(taken.values())


def part_of_time(name: str) -> str | None:
    """Which of `PARTS` a column of that name holds."""
    key = fold(name).replace("_", " ")
    return next((part for part, names in PARTS.items() if re.fullmatch(names, key)), None)


def assign_roles(sheet: Sheet, options: FileOptions, features: Sequence[str], flag: str) -> Roles:
    """Takes the roles that the options give, and guesses the others from the first rows.

    `flag` is the option that named the features.
    """
    names = distinct([name or f"column{i + 1}" for i, name in enumerate(sheet.names)])
    keys = [fold(name) for name in sheet.names]
    folded = [fold(name) for name in names]
    listed = ", ".join(map(repr, names[:20])) + (", ..." if len(names) > 20 else "")

    def find(name: str, option: str) -> int:
        for wanted, known in ((name, sheet.names), (fold(name), folded)):
            if wanted in known:
                return known.index(wanted)
        raise ValueError(f"no column {name!r} for {option}; the columns are {listed}")

    values = list(dict.fromkeys(find(name, "--column") for name in options.column or ()))
    time = [find(name, "--time") for name in options.time or () if fold(name) != "none"]
    ids = [find(name, "--id") for name in options.id or ()]
    inputs = list(dict.fromkeys(find(name, flag) for name in features))
    given = [*values, *time, *ids, *inputs]
    if len(set(given)) < len(given):
        also = f"{flag}, " * bool(inputs)
        raise ValueError(f"--column, {also}--time and --id must name different columns")
    if options.across and inputs:
        raise ValueError(f"--across takes each column as a step, so it takes no {flag}")
    if options.across and options.time:
        raise ValueError("--across takes the times from the header, so it takes no --time")

    free = [i for i in range(len(names)) if i not in given]
    if not ids:
        texts = [i for i in free if sheet.head[i] and not mostly(DATUM, sheet.head[i])]
        certain = [i for i in free if keys[i] in ("unique_id", "series_id", "item_id")]
        ids = (certain + [i for i in texts if keys[i] in ID_NAMES])[:1]
    free = [i for i in free if i not in ids]
    data = [i for i in free if mostly(DATUM, sheet.head[i])]
    dates = [i for i in data if mostly(DATE, sheet.head[i])]
    named = [i for i in free if TIME_NAME.fullmatch(keys[i])]
    counters = [i for i in data if COUNTER_NAME.fullmatch(keys[i])]
    parts = {part_of_time(keys[i]): i for i in reversed(free) if sheet.head[i]}
    parts.pop(None, None)
    finer = []
    if options.time is None and len(names) > 1 and not options.across:
        counting = [i for i in counters if _one_way(sheet.head[i])]
        time, finer = _guess_time(keys, sheet.head, dates, named, counting, parts)

    # A year's months are parts of its time, not twelve series.
    calendar = {*dates, *named, *(i for i in free if COUNTER_NAME.fullmatch(keys[i])), *finer}
    numbers = [i for i in free if i not in time and i not in dates]
    numbers = [i for i in numbers if i in data or not sheet.head[i]]
    words = [i for i in free if i not in time and sheet.head[i] and i not in calendar]
    words = [i for i in words if not mostly(NUMBER, sheet.head[i])]
    # Columns named by years are series where the rows have times of their own.
    own = [i for i in time if i in data and not INDEX_NAME.fullmatch(keys[i])]
    down = parts or any(i not in dates or are_times(sheet.head[i][:10]) for i in own)
    if options.across or not (values or options.time or inputs):
        dated = period_columns(sheet.names, DATUM)
        periods = dated or month_columns(sheet.names)
        steps = values or periods or [i for i in numbers if i not in counters]
        if options.across or (periods and not down):
            labels = [i for i in free if steps and i < steps[0] and sheet.head[i]]
            labels = labels or [i for i in words if i not in steps]
            labels.sort(key=lambda i: mostly(NUMBER, sheet.head[i]))  # Words name a series best.
            return Roles(names, _some(steps, listed), [], [], ids, True, labels)
        naming = [i for i in (*ids, *words) if len({*sheet.head[i]}) == len(sheet.head[i])]
        if (dated and 0 in naming) if down else naming and are_numbered([names[i] for i in steps]):
            times = " ".join(f"--time {quoted(names[i])}" for i in time) or "--time none"
            raise ValueError(
                f"the columns {names[steps[0]]!r} to {names[steps[-1]]!r} may be steps or series;"
                f" give --across if each row is a series, or {times} if each column is"
            )

    if not values:
        measured = [i for i in numbers if i not in named and i not in counters]
        only_y = [i for i in free if keys[i] == "y" and "ds" in keys]  # Others are features.
        values = only_y or (measured if set(measured) & set(data) else numbers)
    spare_text = [i for i in words if i not in values]
    return Roles(names, _some(values, listed), time, finer, ids, False, spare_text, inputs)


def _some(values: list[int], listed: str) -> list[int]:
    if not values:
        raise ValueError(f"no column of numbers among {listed}; give --column or --separator")
    return values


def _guess_time(
    keys: list[str],
    head: list[list[str]],
    dates: list[int],
    named: list[int],
    counting: list[int],
    parts: dict[str | None, int],
) -> tuple[list[int], list[int]]:
    """As `_with_parts`, from the columns that hold dates, are named for times, or count rows."""
    clocks = [i for i in dates if mostly(CLOCK, head[i])]
    coded = [i for i in named if mostly(PART_OF_YEAR, head[i])]
    years = [parts["year"]] if "year" in parts and len(parts) > 1 else []

    def rank(i: int) -> tuple:
        steady = _one_way(head[i]) and not INDEX_NAME.fullmatch(keys[i])
        dated = i not in clocks, i in dates
        return keys[i] == "ds", dated, steady, i in named, len(set(head[i])), -i

    best = max({*dates, *named, *counting, *years} - {*coded}, key=rank, default=None)
    found = {part: own[0] for part, own in (("hour", clocks), ("month", coded)) if own}
    return ([], []) if best is None else _with_parts(best, {**parts, **found}, head)


def _with_parts(
    best: int, parts: dict[str | None, int], head: list[list[str]]
) -> tuple[list[int], list[int]]:
    """The columns of the time, and those to add if it repeats."""

    def run(*wanted: str) -> list[int]:
        return [parts[part] for part in takewhile(parts.__contains__, wanted)]

    clock = ("hour", "minute", "second")
    within = run("month", "day", *clock) or run("quarter")
    within = run("week") if "week" in parts and len(within) < 2 else within
    whole = [parts["year"], *within] if "year" in parts and within else []
    if best == parts.get("year") and whole:
        return [best], within
    # Months alone would run on past 12, but a count of them may.
    most = {parts.get(part): count for part, count in LAST_PARTS.items()}
    if best in whole and all(c.isdecimal() and int(c) <= most.get(best, 59) for c in head[best]):
        return whole, []
    timeless = not any(re.search(r"[1-9]0?:|:0?[1-9]", cell) for cell in head[best])
    return [best], run(*clock) if timeless and best != parts.get("hour") else []


def _one_way(cells: list[str]) -> bool:
    """Whether the cells are numbers that rise, or fall, in every row."""
    try:
        steps = [Decimal(b) - Decimal(a) for a, b in pairwise(c.replace(",", ".") for c in cells)]
        return all(step > 0 for step in steps) or all(step < 0 for step in steps)
    except ArithmeticError:
        return False
