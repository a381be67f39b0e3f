"""How far apart a series' times are. Spans of datetimes are in microseconds."""

import math
import re
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from jaxminimax.times.stamps import Times

MINUTE, HOUR, DAY = 60e6, 3_600e6, 86_400e6
WEEK = 7 * DAY
MONTH = 30.436875 * DAY  # Stands for a calendar month: no fixed spacing is this long.
BLOCK = 32  # So many spacings settle a step.
LATEST = 8  # So many show that the step of the times to come has changed.

# As polars and pandas' Periods spell them.
_SPELLINGS = {
    **{"S": "s", "m": "min", "T": "min", "H": "h", "d": "D", "w": "W", "mo": "MS", "q": "QS"},
    **{"y": "YS", "M": "ME", "Q": "QE", "Y": "YE"},
}


class Frequency(NamedTuple):
    """A step that the user gave.

    Attributes:
        step: The usual spacing, or NaN if none was given.
        offset: pandas' offset, for a step of the calendar.
    """

    step: float = math.nan
    offset: Any = None

    @property
    def on_weekdays(self) -> bool:
        return self.offset is not None and self.offset.rule_code in ("B", "C")

    @property
    def in_office_hours(self) -> bool:
        return self.offset is not None and self.offset.rule_code in ("bh", "cbh")


def read_frequency(freq: Any) -> Frequency | None:
    """A positive number, or the name of any of pandas' frequencies. Anything else gives None."""
    if isinstance(freq, Real):
        return Frequency(float(freq)) if 0 < float(freq) < math.inf else None
    if not isinstance(freq, str):
        return None
    import pandas as pd

    name = re.sub(r"[A-Za-z]+", lambda unit: _SPELLINGS.get(unit[0], unit[0]), freq, count=1)
    try:
        offset: Any = pd.tseries.frequencies.to_offset(name)
        start = offset.rollforward(pd.Timestamp("2001-01-01").as_unit("us"))
        step = (start + 4 * offset - start) / pd.Timedelta(4, "us")
    except ValueError, OverflowError:
        return None
    given = Frequency(step, offset)
    if given.on_weekdays or given.in_office_hours:
        step = offset.n * (DAY if given.on_weekdays else HOUR)
    elif not isinstance(offset, pd.offsets.Tick | pd.offsets.Day | pd.offsets.Week):
        step = round(2 * step / MONTH) * MONTH / 2
    return Frequency(step, offset) if step >= 1 else None


def spacings_of(times: Times) -> NDArray[np.float64]:
    """Along the last axis, and as whole days where the local clock shows that."""
    spans = np.diff(times.values).astype(np.float64)
    if times.values.dtype.kind != "M":
        return spans
    local = spans if times.offsets is None else np.diff(times.local).astype(np.float64)
    days = np.rint(local / DAY)
    # An hour's slack lets through local midnights that were converted to UTC.
    return np.where((days > 0) & (np.abs(local - days * DAY) <= HOUR), days * DAY, spans)


def usual_step(spacings: NDArray, dated: bool) -> NDArray[np.float64]:
    """The step of each row of spacings: their lower quartile, which gaps and strays cannot move.

    It is in months, or half a month, where the spacings vary as those of the calendar do.
    """
    step = np.sort(spacings, axis=1)[:, spacings.shape[1] // 4]
    if dated and (long := np.flatnonzero(step >= 9 * DAY)).size:
        spans, fixed = spacings[long], step[long, None]
        pairs = np.median(spans + np.roll(spans, 1, axis=1), axis=1, keepdims=True)
        half = np.abs(pairs - MONTH) <= 3 * DAY
        unit = np.where(half, 0.5, np.maximum(np.rint(fixed / MONTH), 1)) * MONTH
        slack = 7 * DAY
        near = np.abs(spans - np.rint(spans / unit) * unit) <= slack
        # One slip in four-weekly rows makes no months of them, but one leap year makes years.
        exact = (spans % fixed == 0).sum(axis=1) / np.where(fixed[:, 0] < 360 * DAY, 0.75, 0.999)
        calendar = (near.sum(axis=1) >= exact) & (np.abs(fixed - unit) <= slack)[:, 0]
        step[long[calendar]] = unit[calendar, 0]
    return step


def shortened(steps: NDArray, blocks: NDArray, dated: bool) -> NDArray[np.float64]:
    """The steps, but for those whose block of spacings is plainly at a shorter one."""
    own = usual_step(blocks, dated)
    steady = (np.abs(blocks - own[:, None]) <= 0.2 * own[:, None]).mean(axis=1) >= 0.75
    return np.where(steady & (own < 0.75 * steps), own, steps)


def latest_step(steps: NDArray, spacings: NDArray, dated: bool) -> NDArray[np.float64]:
    """The steps, but for those whose latest spacings are plainly at another."""
    latest = spacings[:, -LATEST:]
    own = usual_step(latest, dated)
    ratios = latest / np.where(own > 0, own, np.nan)[:, None]
    steady = ((ratios <= 1.2).mean(axis=1) >= 0.75) & (ratios >= 0.8).all(axis=1)
    steps = np.where(spacings[:, -BLOCK] > 0, shortened(steps, spacings[:, -BLOCK:], dated), steps)
    return np.where(steady & (np.abs(own - steps) > 0.25 * steps), own, steps)
