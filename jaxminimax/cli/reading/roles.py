"""Which column holds the times, which the series' names, and which the values."""

import re
import unicodedata
from dataclasses import dataclass
from itertools import pairwise

from jaxminimax.cli.options import FileOptions
from jaxminimax.cli.reading.sheet import DATUM, Sheet, mostly

DATE = re.compile(
    r"(?i)\d+([-/.])\d+\1\d+(?<!\.\d{3})\b|\d+[-/: ]*[a-z]{3,9}\W+\d|[a-z]{3,9}\W+\d|\d+[-/:]q?\d"
)
NUMBER = re.compile(r"[-+\d.,]+\Z")
TIME_NAME = re.compile(r"(.*[ _])?(date|datetime|timestamp)([ _].*)?|ds|t|time|year|step|period")
ID_NAMES = ("series", "symbol", "ticker")
INDEX_NAME = re.compile(r"|unnamed: 0|__index_level_0__|index")
# These count rows as often as they wrap round, so they are times only where they run one way.
COUNTER_NAME = re.compile(INDEX_NAME.pattern + "|quarter|month|week|weekday|day|hour|frame")


@dataclass(frozen=True)
class Roles:
    """Positions of columns.

    Attributes:
        names: A distinct name for every column of the sheet.
        spare_text: The unused columns of words, one of which may name the series.
    """

    names: list[str]
    values: list[int]
    time: int | None
    id: int | None
    spare_text: list[int]


def fold(name: str) -> str:
    """A name without what people vary by accident: case, width, spaces and a final full stop."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split()).removesuffix(".")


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


def assign_roles(sheet: Sheet, options: FileOptions) -> Roles:
    """Takes the roles that the options give, and guesses the others from the first rows."""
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
    time = find(options.time, "--time") if options.time and fold(options.time) != "none" else None
    id_ = find(options.id, "--id") if options.id else None
    given = [i for i in (*values, time, id_) if i is not None]
    if len(set(given)) < len(given):
        raise ValueError("--column, --time and --id must name different columns")

    free = [i for i in range(len(names)) if i not in given]
    if id_ is None:
        texts = [i for i in free if sheet.head[i] and not mostly(DATUM, sheet.head[i])]
        certain = [i for i in free if keys[i] in ("unique_id", "series_id", "item_id")]
        id_ = next(iter(certain + [i for i in texts if keys[i] in ID_NAMES]), None)
    free = [i for i in free if i != id_]
    data = [i for i in free if mostly(DATUM, sheet.head[i])]
    dates = [i for i in data if mostly(DATE, sheet.head[i])]
    named = [i for i in free if TIME_NAME.fullmatch(keys[i])]
    counters = [i for i in data if COUNTER_NAME.fullmatch(keys[i])]
    if options.time is None and len(names) > 1:
        candidates = {*dates, *named, *(i for i in counters if _one_way(sheet.head[i]))}

        def rank(i: int) -> tuple:
            steady = _one_way(sheet.head[i]) and not INDEX_NAME.fullmatch(keys[i])
            return keys[i] == "ds", i in dates, steady, i in named, len(set(sheet.head[i])), -i

        time = max(candidates, key=rank, default=None)

    if not values:
        numbers = [i for i in free if i != time and i not in dates]
        numbers = [i for i in numbers if i in data or not sheet.head[i]]
        measured = [i for i in numbers if i not in named and i not in counters]
        only_y = [i for i in free if keys[i] == "y" and "ds" in keys]  # Others are features.
        values = only_y or (measured if set(measured) & set(data) else numbers)
    if not values:
        raise ValueError(f"no column of numbers among {listed}; give --column or --separator")
    words = [i for i in free if i != time and i not in values and not mostly(NUMBER, sheet.head[i])]
    # A year's months are parts of its time, not twelve series.
    calendar = {*dates, *named, *(i for i in free if COUNTER_NAME.fullmatch(keys[i]))}
    spare_text = [i for i in words if sheet.head[i] and i not in calendar]
    return Roles(names, values, time, id_, spare_text)


def _one_way(cells: list[str]) -> bool:
    """Whether the cells are numbers that rise, or fall, in every row."""
    try:
        steps = [float(b) - float(a) for a, b in pairwise(c.replace(",", ".") for c in cells)]
    except ValueError:
        return False
    return all(step > 0 for step in steps) or all(step < 0 for step in steps)
