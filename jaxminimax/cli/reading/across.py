"""Tables with one series a row, and their periods across the columns."""

import re
from collections.abc import Sequence

import numpy as np

from jaxminimax.times.text import MONTHS, are_times

YEAR = re.compile(r"(1[5-9]|2[01])\d\d(\.0)?")
LETTERED = re.compile(r"\A[FXY](?=(19|20)\d\d\Z)")  # For programs whose names begin with letters.
NUMBERED = re.compile(r"(\D+)(\d+)")
MANY = 12  # So many numbered columns may as well be periods as series.


def period_columns(cells: Sequence[str], is_datum: re.Pattern[str]) -> list[int]:
    """Where a row names periods, if it does and has no other data. Otherwise nothing."""
    if cells and cells[0] and not LETTERED.match(cells[0]):
        cells = [LETTERED.sub("", cell) for cell in cells]
    periods = [i for i, cell in enumerate(cells) if is_datum.match(cell)]
    names = [cells[i] for i in periods]
    if len(periods) < 2:
        return []
    if all(map(YEAR.fullmatch, names)):
        steps = np.diff([float(name) for name in names])
        steps = steps * np.sign(steps[0])
        labelled = len(periods) > 2 and any(cells[: periods[0]])
        return periods * bool(np.all((steps >= 1) & (steps <= (50 if labelled else 1))))
    if any(re.fullmatch(r"[-+]?(\d{1,5}|\d+[.,]\d*|\d{7})", name) for name in names):
        return []
    return periods * (len(set(names)) == len(names) and are_times(names))


def heads_periods(row: Sequence[str], below: Sequence[str], is_datum: re.Pattern[str]) -> bool:
    """Whether a row is a header of periods, rather than data like the row below it."""
    periods = period_columns(row, is_datum)
    if not periods or period_columns(below, is_datum):
        return False
    return periods[0] > 0 or not all(YEAR.fullmatch(below[i]) for i in periods)


def month_columns(names: Sequence[str]) -> list[int]:
    """Where a header names months in their order, with no year. Otherwise nothing."""
    months = {i: MONTHS[name.lower()] for i, name in enumerate(names) if name.lower() in MONTHS}
    return [*months] * bool(len(months) > 2 and np.all(np.diff([*months.values()]) % 12 == 1))


def are_numbered(names: Sequence[str]) -> bool:
    """Whether there are many names that differ only in a count, like d_1, d_2."""
    matches = [NUMBERED.fullmatch(name) for name in names]
    starts = {match and (match[1], int(match[2]) - i) for i, match in enumerate(matches)}
    return len(names) >= MANY and len(starts) == 1 and None not in starts
