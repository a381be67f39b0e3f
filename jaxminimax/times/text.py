"""From text to times.

A text is a day or a period, then perhaps a time of day and a zone. A long column has few distinct
ones of each, and each is read once. A way to read the days is taken only if it fits every row,
and no other such way disagrees with it.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from datetime import date, timedelta
from functools import partial
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from jaxminimax.times.stamps import DATETIME, OFFSET, BadTime, Times
from jaxminimax.times.zones import fixed_offset, locate

ORDERS = {"day-first": "dmy", "month-first": "mdy", "year-first": "ymd"}
_NAMES = "january february march april may june july august september october november december"
MONTHS = {name[:n]: i for i, name in enumerate(_NAMES.split(), 1) for n in (3, 4, 9)}

_YEAR, _GAP = r"(?P<year>[1-9]\d{3})", r"[-/. :_]?"
_PART = r"(?P<unit>[mqtsha])[- ]?(?P<part>\d\d?)"  # Months, quarters, half-years or a year.
_MONTHS_IN = {"m": 1, "q": 3, "t": 3, "s": 6, "h": 6, "a": 12}
_PERIODS = [
    re.compile(pattern)
    for pattern in (
        r"(?P<year>\d{4})-(?P<month>\d\d)-(?P<day>\d\d)(/\d{4}-\d\d-\d\d)?",
        r"(?P<year>[12]\d{3})(?P<month>\d\d)(?P<day>\d\d)?",
        rf"(fy ?)?{_YEAR}( \[yr\d{{4}}\])?",
        rf"{_YEAR}-?(?P<ordinal>\d{{3}})",
        rf"{_YEAR}{_GAP}w(?P<week>\d\d?)(-?(?P<weekday>\d))?",
        rf"{_YEAR}{_GAP}{_PART}",
        rf"{_PART}{_GAP}{_YEAR}",
        rf"(?P<part>[1-4])(?P<unit>[qh]){_GAP}{_YEAR}",
        rf"{_YEAR}([-/ ]|\.(?=\d\d)|(?=[a-z]))(?P<month>\d\d?|[a-z]+)",
        rf"(?P<month>\d\d?|[a-z]+)([-/., ]+|(?<=[a-z])){_YEAR}",
    )
]
# Only after an ISO date may a time of day lack its colon.
_ISO_DAY = re.compile(r"(?i)\d{4}(-\d\d-\d\d|\d{3,4}|-\d{3}|-?W\d\d-?\d)(?=[T_ ]\d)|\d{8}(?=\d\d)")
_CLOCK_START = re.compile(r"(?:\b|(?<=[Tt_]))\d\d?:\d")
_SIXTIETHS = r"(?::?([0-5]\d|(?<=:)\d(?!\d)))?"
_CLOCK = re.compile(
    rf"(?i)[T_ ]?(\d\d?){_SIXTIETHS}{_SIXTIETHS}(?:[.,](\d+))?\s*(?:([ap])\.?m\b\.?)?\s*(.*)"
)
_ZONE = re.compile(
    r"((?:UTC|GMT)?[-+−][\d:]+|[Zz](?![A-Za-z]))? ?[\[(]?([A-Za-z]{2}[-+\w/]*)?[\])]?"
)
_AROUND_DAY = re.compile(r"\A(mon|tue|wed|thu|fri|sat|sun)[a-z]*\W+|(?<=\d)[,t_ ]+\Z")
_THREE = re.compile(r"([a-z]+|\d+)(?:st|nd|rd|th)?\W+([a-z]+|\d+)(?:st|nd|rd|th)?\W+(\d+)\.?")
_MONTH_AND_NUMBER = re.compile(r"([a-z]+)[-/.' ]*(\d\d)|(\d\d)[-/. ]([a-z]+)")


def read_text(
    chunks: Iterable[Sequence[str]],
    order: str | None = None,
    zone: str | None = None,
    series: NDArray | None = None,
) -> Times:
    """Reads a column of text, which comes in chunks so that memory stays bounded.

    Args:
        chunks: The rows.
        order: One of `ORDERS`, if the user has given it.
        zone: As for `locate`, like `series`.

    Raises:
        BadTime: For the first row that is no time, or that reads two ways.

    Example:
        >>> read_text([["2024-W05", "2024Q2"]]).values.astype("M8[D]").tolist()
        [datetime.date(2024, 1, 29), datetime.date(2024, 4, 1)]
    """
    days: dict[str, int] = {}
    labels: dict[str, int] = {}
    parts = []
    for chunk in chunks:
        texts, rows = _coded(chunk, {})
        cuts = [_clock_start(text) for text in texts]
        _, day = _coded([text[:cut] for text, cut in zip(texts, cuts, strict=True)], days)
        clocks, clock = _coded([text[cut:] for text, cut in zip(texts, cuts, strict=True)], {})
        spans, zones = zip(*map(_time_of_day, clocks), strict=True)
        _, label = _coded(zones, labels)
        parts.append((day[rows], np.array(spans, OFFSET)[clock[rows]], label[clock[rows]]))
    day, spans, label = map(np.concatenate, zip(*parts, strict=True))
    del parts
    local = _read_days([*days], day, order, np.isnat(spans))[day] + spans
    return locate(local, [*labels], label, zone, series)


def are_times(texts: Sequence[str]) -> bool:
    """Whether there are texts and all are dates, even if a setting must say how to read them."""
    try:
        return bool(texts) and read_text([texts]) is not None
    except BadTime as error:
        return bool(error.setting)


def _coded(texts: Sequence[str], known: dict[str, int]) -> tuple[list[str], NDArray[np.int32]]:
    """The distinct texts, which are added to those `known`, and each row's number among these."""
    for text in (distinct := [*dict.fromkeys(texts)]):
        known.setdefault(text, len(known))
    return distinct, np.fromiter(map(known.__getitem__, texts), np.int32, len(texts))


def _clock_start(text: str) -> int:
    if match := _ISO_DAY.match(text):
        return match.end()
    return match.start() if (match := _CLOCK_START.search(text)) else len(text)


def _time_of_day(text: str) -> tuple[int | None, str]:
    """Microseconds since midnight, or None if the text is no time of day, and the zone's label."""
    clock = _CLOCK.fullmatch(text or "0")
    zone = clock and _ZONE.fullmatch(clock[6])
    if not clock or not zone or (zone[1] and fixed_offset(zone[1]) is None):
        return None, ""
    hour, minute, second = (int(part or 0) for part in clock.groups()[:3])
    if half := clock[5]:
        hour = hour % 12 + 12 * (half in "pP") if 1 <= hour <= 12 else 25
    unit = 10**6 * (1 if clock[3] else 60 if clock[2] else 3_600)  # What a fraction is of.
    digits = (clock[4] or "0")[:12]
    span = ((hour * 60 + minute) * 60 + second) * 10**6 + int(digits) * unit // 10 ** len(digits)
    label = f"{zone[1] or ''} {zone[2] or ''}".strip().upper()
    return span if span <= 24 * 3_600 * 10**6 else None, label


def _read_days(texts: list[str], rows: NDArray, order: str | None, bad: NDArray) -> NDArray:
    """The start of each distinct day. `rows` numbers each row's, and some are `bad` already."""
    texts = [_AROUND_DAY.sub("", " ".join(text.lower().split())) for text in texts]
    orders = [order] if order else ORDERS
    ways: dict[str, Callable[[str], date | None]] = {
        "fiscal": _fiscal_year,
        "period": _period,
        **{name: partial(_in_order, ORDERS[name]) for name in orders},
        "month": _month_of_short_year,
    }
    if len(texts) == 1:  # 2001-02 is a month, unless the likes of 2002-03 follow it.
        ways = {"period": _period} | ways
    # The ways that fit most of the first rows, which rules out the others cheaply.
    fits = {name: np.isfinite(_each(way, texts[:1_000])).sum() for name, way in ways.items()}
    found, faults = {}, []
    for name in [name for name in ways if fits[name] == max(fits.values())]:
        days = _each(ways[name], texts)
        if len(unfit := np.flatnonzero(np.isnat(days)[rows] | bad)):
            faults.append((len(unfit), unfit[0]))
        elif name in ("fiscal", "period"):  # With the year first, they read only one way.
            return days
        else:
            found[name] = days
        if not fits[name]:
            break
    if not found:
        raise BadTime(min(faults, key=lambda fault: fault[0])[1], "is not a time")
    (name, days), *others = found.items()
    for other, rival in others:
        if (differs := (days != rival)[rows]).any():
            raise BadTime(int(np.argmax(differs)), "is ambiguous", "dates", name, other)
    if name == "month":
        _check_years(texts, days)
    return days


def _each(way: Callable[[str], date | None], texts: list[str]) -> NDArray:
    ordinals = np.zeros(len(texts), np.int64)
    for i, text in enumerate(texts):
        with suppress(ValueError, KeyError, OverflowError):
            ordinals[i] = day.toordinal() if (day := way(text)) else 0
    days = np.datetime64("0000-12-31") + ordinals.astype("m8[D]")
    return np.where(ordinals > 0, days, np.datetime64("NaT", "D")).astype(DATETIME)


def _period(text: str) -> date | None:
    """The first day of a day, week, month, quarter, half-year or year that has its year in full."""
    match = next(filter(None, (pattern.fullmatch(text) for pattern in _PERIODS)), None)
    if not match:
        return None
    get, year = match.groupdict().get, int(match["year"])
    if week := get("week"):
        return date.fromisocalendar(year, int(week), int(get("weekday") or 1))
    if ordinal := get("ordinal"):
        day = date(year, 1, 1) + timedelta(int(ordinal) - 1)
        return day if day.year == year else None
    if unit := get("unit"):
        return date(year, _MONTHS_IN[unit] * (int(match["part"]) - 1) + 1, 1)
    return date(year, _month(get("month") or "1"), int(get("day") or 1))


def _in_order(order: str, text: str) -> date | None:
    if not (match := _THREE.fullmatch(text)):
        return None
    year, month, day = (match[order.index(part) + 1] for part in "ymd")
    if order == "ymd" and len(year) == 2 and month.isalpha():  # 05-Jan-24 is a day in 2024.
        return None
    return date(_year(year), _month(month), int(day)) if len(day) <= 2 else None


def _fiscal_year(text: str) -> date | None:
    """2019/20 stands at the start of 2019."""
    match = re.fullmatch(r"(?:fy ?)?(\d{4})[-/–](?:\d\d)?(\d\d)", text)
    return (
        date(int(match[1]), 1, 1) if match and (int(match[1]) + 1) % 100 == int(match[2]) else None
    )


def _month_of_short_year(text: str) -> date | None:
    match = _MONTH_AND_NUMBER.fullmatch(text)
    return match and date(_year(match[2] or match[3]), MONTHS[match[1] or match[4]], 1)


def _check_years(texts: list[str], days: NDArray) -> None:
    """Jan-21, Feb-21 are months of 2021, but Jan-21, Jan-22 may be days."""
    numbers = [day.year % 100 for day in days.tolist()]
    changes = sum(one != other for one, other in pairwise(numbers))
    if 2 * changes >= len(numbers) - 1 and all(1 <= number <= 31 for number in numbers):
        layout = re.sub(r"\d\d", "%y", re.sub("[a-z]+", "%b", texts[0]))
        layout = layout.replace("%b", "%B") if max(map(len, texts)) > 7 else layout
        raise BadTime(0, "may be a month, or a day with no year", "dates", layout)


def _month(text: str) -> int:
    return int(text) if text.isdigit() else MONTHS[text]


def _year(text: str) -> int:
    """A two-digit year is at most ten years ahead."""
    if len(text) == 2:
        latest = date.today().year + 10
        return latest - (latest - int(text)) % 100
    if len(text) != 4 or int(text) < 1000:
        raise ValueError(text)
    return int(text)
