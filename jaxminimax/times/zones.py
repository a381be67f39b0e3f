"""Zones: their names, and the way between UTC and the local clock."""

import re
from collections.abc import Sequence
from datetime import datetime, timedelta, timezone, tzinfo
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jaxminimax.times.stamps import DATETIME, OFFSET, BadTime, Times

_OFFSET = re.compile(
    r"(?i)(?:UTC?|GMT|Z)? ?(?:([-+−])([01]?\d|2[0-3])(?::?([0-5]\d))?(?::([0-5]\d))?)?"
)
# Hours ahead of UTC, for the letters that have one meaning. BST, CST, IST and PST have several.
_LETTERS = {
    **{"WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "MSK": 3, "SAST": 2},
    **{"EST": -5, "EDT": -4, "MST": -7, "MDT": -6, "PDT": -7, "AKST": -9, "AKDT": -8, "HST": -10},
    **{"HKT": 8, "JST": 9, "KST": 9, "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13},
}
# Those among them that use a file's letters are suggested.
_EXAMPLES = (
    *("America/Chicago", "America/Los_Angeles", "America/Halifax", "Europe/London"),
    *("Asia/Kolkata", "Europe/Dublin", "Asia/Jerusalem", "Asia/Shanghai", "Asia/Manila"),
)


def fixed_offset(text: str) -> timedelta | None:
    """The offset that Z, UTC, +01:00 or GMT-5 stands for, or None for other text."""
    if not (match := text and _OFFSET.fullmatch(text)):
        return None
    size = timedelta(
        hours=int(match[2] or 0), minutes=int(match[3] or 0), seconds=int(match[4] or 0)
    )
    return size if match[1] == "+" else -size


def checked_zone(text: str) -> str:
    """The name of the zone or offset that a user typed."""
    if (offset := fixed_offset(text)) is not None:
        return str(timezone(offset))
    from zoneinfo import available_timezones

    for name in available_timezones():
        if name.lower() == text.lower():
            return name
    raise ValueError(f"{text!r} is no zone's name, like Europe/London, nor an offset, like +01:00")


def name_of(zone: tzinfo) -> str:
    """A name that can be saved, for a zone of `zoneinfo`, pytz, dateutil or `datetime`."""
    path = getattr(zone, "_filename", "")  # dateutil tells it nowhere else.
    if "zoneinfo/" in path or path.startswith("/"):
        return "dateutil/" + path.rpartition("zoneinfo/")[2]
    if name := getattr(zone, "key", None) or getattr(zone, "zone", None) or path:
        return name
    if (offset := zone.utcoffset(None)) is not None:
        return str(timezone(offset))
    return "tzlocal()" if type(zone).__name__ == "tzlocal" else "UTC"


def in_zone(instants: NDArray, zone: str) -> Times:
    """Times in UTC, with the zone's offsets."""
    if (offset := fixed_offset(zone)) is not None:
        return Times(instants, zone, np.broadcast_to(np.array(offset, OFFSET), instants.shape))
    local = _index(instants, "UTC").tz_convert(zone).tz_localize(None).to_numpy(DATETIME)
    return Times(instants, zone, local.reshape(instants.shape) - instants)


def instants_of(local: NDArray, zone: str) -> tuple[NDArray, NDArray]:
    """When the zone's clocks first and last show these times. One that they skip is an hour on."""
    index, skip = _index(local), timedelta(hours=1)
    zoned = (index.tz_localize(zone, np.full(local.size, dst), skip) for dst in (True, False))
    one, other = (times.tz_convert(None).to_numpy(DATETIME).reshape(local.shape) for times in zoned)
    return np.minimum(one, other), np.maximum(one, other)


def locate(
    local: NDArray,
    labels: Sequence[str],
    codes: NDArray,
    zone: str | None = None,
    series: NDArray | None = None,
) -> Times:
    """The instants that were meant by clock readings, each with the zone written after it.

    Args:
        local: The readings.
        labels: Offsets, names or letters, or an offset and then either. "" is no zone.
        codes: Each row's position among the labels.
        zone: The user's word on the local zone. It settles letters, and readings with no label.
        series: Which series each row is of, to tell a clock that goes back from another series.
    """
    if zone is None and "" in labels:
        if len(labels) == 1:
            return Times(local)
        bare = codes == labels.index("")
        complaint = "mixes times with and without a zone"
        raise BadTime(int(np.argmax(bare != bare[0])), complaint, "timezone", "UTC")
    instants, named = np.empty_like(local), set()
    order = np.argsort(codes, kind="stable")
    for label, rows in zip(labels, np.split(order, np.bincount(codes).cumsum()), strict=False):
        first, _, last = label.partition(" ")
        own = _named(last or first, rows[0])
        named |= {own} - {None}
        offset = timedelta(hours=_LETTERS[label]) if label in _LETTERS else fixed_offset(first)
        if offset is not None:
            instants[rows] = local[rows] - np.timedelta64(offset)
            continue
        letters, own = "" if own else label, own or zone
        if own is None or not _uses(own, letters, local[rows[0]]):
            fits = (name for name in _EXAMPLES if _uses(name, letters, local[rows[0]]))
            cause = f"which {own} does not use" if own else "whose zone is ambiguous"
            raise BadTime(rows[0], f"has the letters {letters}, {cause}", "timezone", *fits)
        instants[rows] = _placed(local, rows, own, letters, series)
    zone = zone or (named.pop() if len(named) == 1 else None)
    return in_zone(instants, zone) if zone else Times(instants, "UTC", local - instants)


def _named(label: str, row: int) -> str | None:
    """The zone that a label names, if it is a name rather than letters or an offset."""
    if not label or label in _LETTERS or fixed_offset(label) is not None:
        return None
    try:
        return checked_zone(label)
    except ValueError:
        if label.isalpha() and len(label) <= 5:
            return None
        raise BadTime(row, "names no known zone") from None


def _uses(zone: str, letters: str, near: Any) -> bool:
    """Whether the letters can be the zone's. The database has only numbers for some zones."""
    year = near.item().year
    seasons = np.array([near, datetime(year, 1, 1), datetime(year, 7, 1)], DATETIME)
    used = [time.tzname() for time in _index(seasons, "UTC").tz_convert(zone)]
    return not letters or letters in used or not all(map(str.isalpha, used))


def _placed(
    local: NDArray, rows: NDArray, zone: str, letters: str, series: NDArray | None
) -> NDArray:
    """The instants of some rows. Letters, or else the rows' order, settle a repeated hour."""
    first, last = instants_of(local[rows], zone)
    if (skipped := in_zone(first, zone).local != local[rows]).any():
        raise BadTime(rows[np.argmax(skipped)], f"the clocks of {zone} skip")
    twice = np.flatnonzero(first != last)
    if letters and letters in (used := _index(last[twice], "UTC").tz_convert(zone).strftime("%Z")):
        second = twice[used == letters]
    else:
        series = np.zeros(len(local), int) if series is None else series
        # Rows mostly run one way, and newest first the later of two like readings comes first.
        steps = np.sign(np.diff(local.view(np.int64)))
        twice = twice[::-1] if steps.sum() < 0 else twice
        keys = np.c_[series[rows[twice]], local[rows[twice]].view(np.int64)]
        second = np.delete(twice, np.unique(keys, axis=0, return_index=True)[1])
    first[second] = last[second]
    return first


def _index(times: NDArray, zone: str | None = None) -> Any:
    import pandas as pd

    return pd.DatetimeIndex(times.ravel(), tz=zone)
