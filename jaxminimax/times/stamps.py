"""A column of times, and the complaint about one of them."""

from datetime import timezone
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

DATETIME, OFFSET = np.dtype("M8[us]"), np.dtype("m8[us]")


class BadTime(ValueError):
    """A time that cannot be read.

    Attributes:
        row: Counted from 0.
        complaint: What is wrong, worded to follow "which".
        setting: What would settle it: "dates", "timezone" or nothing.
        choices: Values of that setting which fit.
    """

    def __init__(self, row: int, complaint: str, setting: str = "", *choices: str) -> None:
        super().__init__(row, complaint, setting, *choices)
        self.row, self.complaint, self.setting, self.choices = int(row), complaint, setting, choices

    def __str__(self) -> str:
        return f"the time in row {self.row} {self.complaint}"


class Times(NamedTuple):
    """Times as NumPy arrays.

    Attributes:
        values: int64, float64 or `datetime64[us]`. Zoned times are in UTC.
        zone: A name that pandas knows, "UTC" if there are only offsets, or None for no zone.
        offsets: With a zone, how far the local clock is ahead of UTC at each time.
    """

    values: NDArray
    zone: str | None = None
    offsets: NDArray[np.timedelta64] | None = None

    @property
    def local(self) -> NDArray:
        """What the local clock shows."""
        return self.values if self.offsets is None else self.values + self.offsets

    def take(self, rows: Any) -> "Times":
        offsets = None if self.offsets is None else self.offsets[rows]
        return Times(self.values[rows], self.zone, offsets)

    def show(self, row: int) -> str:
        """One time, for a message."""
        one = self.take([row])
        if one.values.dtype.kind != "M":
            return str(one.values[0])
        zone = "" if one.offsets is None else f" {timezone(one.offsets[0].item())}"
        return str(np.datetime_as_string(one.local[0], "auto")) + zone
