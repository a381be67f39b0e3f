"""Text to times, against `datetime` and `zoneinfo`, which write the text."""

from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from jaxminimax.times.stamps import BadTime
from jaxminimax.times.text import read_text

SECONDS = np.random.default_rng(0).integers(50 * 365 * 86_400, size=200).tolist()
MOMENTS = [datetime(1980, 1, 1) + timedelta(seconds=seconds) for seconds in SECONDS]


def read(*texts, **options):
    return read_text([texts[:7], texts[7:]] if len(texts) > 7 else [texts], **options)


@pytest.mark.parametrize(
    "clock", ["", " %H:%M", "T%H:%M:%S", " %I:%M:%S %p", ", %H:%M:%S.%f", "T%H", "T%H%M", "T%H%M%S"]
)
@pytest.mark.parametrize(
    "day",
    [
        *("%Y-%m-%d", "%Y%m%d", "%G-W%V-%u", "%GW%V%u", "%Y-%j", "%Y%j"),
        *("%d/%m/%Y", "%m/%d/%y", "%a, %d %b %Y", "%A %B %d, %Y", "%Y.%m.%d", "%d-%b-%y"),
    ],
)
def test_dates_read_as_strptime_reads_them(day, clock):
    if clock.startswith("T") and ":" not in clock and any(mark in day for mark in "/ .b"):
        clock = "T%H:%M"  # Only ISO 8601 may leave out the colons.
    texts = [moment.strftime(day + clock) for moment in MOMENTS]
    assert read(*texts).values.tolist() == [datetime.strptime(text, day + clock) for text in texts]


@pytest.mark.parametrize(
    ("start", "texts"),
    [
        (date(2021, 4, 1), "2021-04|202104|2021M04|2021-M4|2021 APR|April 2021|4/2021|04.2021"),
        (date(2021, 4, 1), "2021Q2|2021-Q02|2021 q2|Q2 2021|2Q2021|2021T2|2021-04-01/2021-06-30"),
        (date(2021, 7, 1), "2021H2|2021-S2|H2 2021"),
        (date(2021, 1, 1), "2021|2021-A1|FY2021|2021 [YR2021]|2020-12-31T24:00"),
        (date(2021, 1, 1), "2021/22|2021-22|2021/2022"),
        (date(2019, 12, 30), "2020-W01|2020W01|2020 W1"),
        (date(1998, 9, 1), "Sep-98|Sept 98|98-Sep"),
    ],
)
def test_a_period_stands_at_its_start(start, texts):
    assert set(read(*texts.split("|")).values.astype("M8[D]").tolist()) == {start}


@pytest.mark.parametrize(
    "text",
    [
        *(
            "2023-W53",
            "2023-366",
            "2021M13",
            "2021Q5",
            "2021Q0",
            "2023-02-29",
            "12:00",
            "",
            "Total",
        ),
        *(
            "2024-01-01 25:00",
            "2024-01-01 13:00 PM",
            "2024-01-01 10:00+25:00",
            "2024-01-01 1:00 x y",
        ),
    ],
)
def test_what_is_no_time_is_refused(text):
    with pytest.raises(BadTime, match="row 1 is not a time"):
        read("2024-01-01", text, "2024-01-02")


@pytest.mark.parametrize("newest_first", [False, True])
@pytest.mark.parametrize("ending", ["%z", " %Z", " {}", "%z[{}]", " GMT%z (%Z)", ""])
@pytest.mark.parametrize("name", ["Europe/London", "Europe/Dublin", "America/Chicago"])
def test_a_year_of_local_times_keeps_its_instants(name, ending, newest_first):
    hours = [24 * day + hour for day in (69, 90, 180, 300, 307) for hour in range(-3, 10)]
    instants = [datetime(2024, 1, 1, tzinfo=UTC) + timedelta(hours=h) for h in hours]
    local = [t.astimezone(ZoneInfo(name)) for t in instants[:: -1 if newest_first else 1]]
    texts = [t.strftime("%Y-%m-%d %H:%M" + ending.format(name)) for t in local]
    found = read(*texts, zone=name if ending in ("", " %Z") else None)
    assert found.values.tolist() == [t.astimezone(UTC).replace(tzinfo=None) for t in local]
    assert found.local.tolist() == [t.replace(tzinfo=None) for t in local]


@pytest.mark.parametrize("name", ["Japan", "EST5EDT", "Etc/GMT+5", "singapore"])
def test_a_zones_name_needs_no_region(name):
    meant = datetime(2024, 7, 1, 12, tzinfo=ZoneInfo(name[0].upper() + name[1:]))
    assert read(f"2024-07-01 12:00 {name}").offsets.tolist() == [meant.utcoffset()]


def test_fiscal_years_are_not_months():
    assert read("2001-02", "2002-03").values.tolist() == [datetime(y, 1, 1) for y in (2001, 2002)]
    assert read("2001-02").values.tolist() == [datetime(2001, 2, 1)]


def test_short_minutes_and_offsets_to_the_second():
    assert read("2024-01-01 1:2:3").values.tolist() == [datetime(2024, 1, 1, 1, 2, 3)]
    old = datetime(1880, 1, 1, tzinfo=ZoneInfo("Asia/Kolkata"))
    assert read(old.isoformat()).offsets.tolist() == [old.utcoffset()]


def test_each_series_has_its_own_repeated_hour():
    found = read(*["2024-10-27 02:00"] * 4, zone="Europe/Paris", series=np.array([0, 1, 0, 1]))
    assert [time.hour for time in found.values.tolist()] == [0, 0, 1, 1]


@pytest.mark.parametrize(
    "name", ["Europe/Paris", "America/New_York", "Australia/Sydney", "Asia/Tokyo"]
)
def test_letters_with_one_meaning_need_no_zone(name):
    local = [datetime(2024, month, 1, tzinfo=ZoneInfo(name)) for month in (1, 7)]
    found = read(*(f"{time:%Y-%m-%d %H:%M %Z}" for time in local))
    assert found.offsets.tolist() == [time.utcoffset() for time in local]


@pytest.mark.parametrize(
    ("text", "zone", "message"),
    [
        ("2024-07-01 12:00 BST", None, "letters BST, whose zone is ambiguous"),
        ("2024-07-01 12:00 BST", "America/Chicago", "letters BST, which America/Chicago does not"),
        ("2024-03-31 01:30", "Europe/London", "the clocks of Europe/London skip"),
        ("2024-07-01 12:00 Europe/Atlantis", None, "names no known zone"),
    ],
)
def test_a_zone_is_never_guessed(text, zone, message):
    with pytest.raises(BadTime, match=message):
        read(text, zone=zone)


def test_the_same_letters_mean_another_zone_in_dhaka():
    assert read("2024-07-01 12:00 BST", zone="Asia/Dhaka").values.tolist() == [
        datetime(2024, 7, 1, 6)
    ]
