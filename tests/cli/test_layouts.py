"""Times in several columns or across them, workbooks, exports, and following the advice."""

import datetime as dt
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from jaxminimax.cli import main
from jaxminimax.cli.options import FileOptions
from jaxminimax.cli.reading import dates, read_table

MONTHS = pd.date_range("2022-01-01", periods=26, freq="MS")
QUARTERS = pd.date_range("2022-01-01", periods=9, freq="QS")
WEEKS = pd.date_range("2020-11-02", periods=20, freq="W-MON")
HOURS = pd.date_range("2024-01-30 01:00", periods=50, freq="h")
LONDON = pd.date_range("2024-10-26 20:00", periods=12, freq="h", tz="Europe/London")


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(dates, "CHUNK_ROWS", 16)


@pytest.fixture
def read(tmp_path):
    def read(content=None, name="in.csv", **options):
        if content:
            (tmp_path / name).write_text(content)
        return read_table(tmp_path / name, FileOptions(**options))

    return read


def rows(header, times, cells):
    text = cells if callable(cells) else lambda time: time.strftime(cells)
    return f"{header},v\n" + "".join(f"{text(time)},{i}\n" for i, time in enumerate(times))


def by_series(table):
    return {name: table.values[column][at].tolist() for name, column, at in table.series()}


@pytest.mark.parametrize(
    ("header", "times", "cells"),
    [
        ("Year,Month", MONTHS, lambda t: f"{t.year},{t.month}"),
        ("Year,Month", MONTHS[:9], lambda t: f"{t.year}.0,{t.month}"),
        ("MONTH,YR", MONTHS, "%B,%Y"),
        ("year,period", MONTHS, "%Y,M%m"),
        ("Year,Quarter", QUARTERS, lambda t: f"{t.year},{t.quarter}"),
        ("Year,Qtr", QUARTERS, lambda t: f"{t.year},Q{t.quarter}"),
        ("year,week", WEEKS, "%G,%V"),
        ("day,month,year", WEEKS, "%d,%m,%Y"),
        ("year,month,day,hour", HOURS, "%Y,%m,%d,%H"),
        ("Date,Time", HOURS, "%d/%m/%Y,%H:%M:%S"),
        ("Uhrzeit,Datum", HOURS, "%I:%M %p,%Y-%m-%d"),
        ("date,hour,minute", HOURS + dt.timedelta(minutes=5), lambda t: f"{t:%F},{t.hour},5"),
        ("Date,Hour", HOURS, lambda t: f"{t - dt.timedelta(hours=1):%F},{t.hour or 24}"),
        *(("when", MONTHS, cells) for cells in ("%YM%m", "%b-%y", "%y-%b", "%Y %b")),
        *(("when", WEEKS, cells) for cells in ("%G-W%V", "%GW%V%u", "%Y-%j")),
        ("when", QUARTERS, lambda t: f"Q{t.quarter} {t.year}"),
        ("when", HOURS, "%Y%m%dT%H%M%S"),
        *(("date", MONTHS, cells) for cells in ("%Y%m", "%Y.%m")),
        ("when", HOURS, lambda t: f"{t.year}/{t.month}/{t.day} {t.hour}:00"),
        ("time", HOURS, "%Y%m%d%H"),
    ],
)
def test_the_time_is_put_together_and_read(read, header, times, cells):
    table = read(rows(header, times, cells))
    assert table.times.tolist() == times.to_pydatetime().tolist()
    assert by_series(table) == {"v": list(range(len(times)))}


def test_the_parts_of_a_time_can_be_named(read):
    content = rows("Monat,Jahr", MONTHS, "%m,%Y")
    with pytest.raises(ValueError, match="--time for each part"):
        read(content, time=["Jahr"])
    assert read(content, time=["Jahr", "Monat"]).times.tolist() == MONTHS.to_pydatetime().tolist()
    with pytest.raises(ValueError, match="'Teil' may hold months or quarters"):
        read("Jahr,Teil,v\n2020,4,1\n2021,1,2\n", time=["Jahr", "Teil"])


@pytest.mark.parametrize(
    ("content", "time"),
    [
        ("date,hour,v\n2024-01-01,17,1\n2024-01-02,9,2\n", "date"),
        ("Time,Day,Month,Year,v\n1,25,12,1996,5\n2,1,1,1997,6\n", "Time"),
        ("year,month,day,v\n2020,1,31,5\n2020,2,32,6\n2020,2,33,6\n", "day"),
    ],
)
def test_a_time_that_suffices_is_left_alone(read, content, time):
    assert read(content).time_name == time


def test_a_day_beside_a_year_alone_is_a_day_of_the_year(read):
    times = read("year,day,v\n2023,365,1\n2024,2,2\n", time=["year", "day"]).times
    assert times.tolist() == [dt.datetime(2023, 12, 31), dt.datetime(2024, 1, 2)]


def test_the_only_values_are_no_part_of_the_time(read):
    with pytest.raises(ValueError, match="the same time as row 1"):
        read("date,hr\n2024-01-01,15\n2024-01-01,16\n")


def test_integer_times_keep_all_their_digits(read):
    times = [1_700_000_000_000_000_001 + 3 * i for i in range(4)]
    assert read(rows("t", times, str)).times.tolist() == times
    assert main(["forecast", "in.csv", "--no-plot", "--horizon", "1"]) == 0
    assert pd.read_csv("in-forecast.csv")["t"].tolist() == [times[-1] + 3]
    with pytest.raises(ValueError, match=r"row 2 .* 64-bit"):
        read(rows("t", [1, 2**63], str))


@pytest.mark.parametrize(
    "pattern", ["%Y-%m-%d %H:%M:%S%z", "%Y-%m-%dT%H:%M%z", "%d.%m.%Y %H:%M %z", "%Y%m%dT%H%M%z"]
)
def test_offsets_give_the_instants_and_the_local_clock(read, pattern):
    stamps = read(rows("when", LONDON, pattern)).stamps
    assert_array_equal(stamps.values, LONDON.tz_convert(None))
    assert_array_equal(stamps.local, LONDON.tz_localize(None))


@pytest.mark.parametrize(
    "pattern", ["%a %b %d %H:%M:%S %Z %Y", "%H.%M %d%m%Y %Z", "%d%m%Y %H:%M%z"]
)
def test_a_format_may_hold_a_zone(read, pattern):
    content = rows("time", LONDON, pattern)
    table = read(content, dates=pattern, timezone="europe/london")
    assert_array_equal(table.times, LONDON.tz_convert(None))
    if "%Z" in pattern:
        with pytest.raises(ValueError, match="letters BST"):
            read(content, dates=pattern)


def test_the_forecast_keeps_the_local_clock_through_a_change(tmp_path):
    times = pd.date_range("2024-03-24", periods=8 * 24, freq="h", tz="Europe/Paris")
    y = 100 + 100 * (times.hour == 8)
    pd.DataFrame({"time": times, "v": y})[:168].to_csv("in.csv", index=False)
    assert main(shlex.split("forecast in.csv --no-plot --horizon 24 --timezone Europe/Paris")) == 0
    found = pd.read_csv("in-forecast.csv")
    assert list(found["time"]) == list(times[168:].astype(str))
    assert_allclose(found["prediction"], y[168:], atol=1)


def test_several_columns_name_a_series(read):
    content = "t,store,item,v\n1,b,1,1\n1,a,2,2\n1,b,2,3\n2,a,2,4\n"
    with pytest.raises(ValueError, match="--id for each column"):
        read(content, id=["store"])
    assert by_series(read(content, id=["store", "item"])) == {"b 1": [1], "a 2": [2, 4], "b 2": [3]}
    assert main(shlex.split("forecast in.csv --no-plot --horizon 1 --id store --id item")) == 0
    found = pd.read_csv("in-forecast.csv")[["store", "item", "t"]]
    assert found.to_numpy().tolist() == [["b", 1, 2], ["a", 2, 3], ["b", 2, 2]]


BANK = '"Data Source","WDI",\n\n"Last Updated Date","2024-01-25",\n\n'
ACROSS = {
    "years": "country,2019,2020,2021\nA,1,,3\nB,4,5,6\n",
    "names last": "2019,2020,2021,country\n1,,3,A\n4,5,6,B\n",
    "lettered years": "Area Code,Area,Y2019,Y2019F,Y2020,Y2021\n7,A,1,E,,3\n8,B,4,E,5,6\n",
    "newest first": "country,2021,2020,2019,Total\nA,3,,1,4\nB,6,5,4,15\n",
    "dates": "sku,2019-01-01,2020-01-01,2021-01-01\nA,1,,3\nB,4,5,6\n",
    "statistical office": "unit;geo;2019M01;2020M01;2021M01\nt;A;1,0;:;3\nt;B;4;5;6\n",
    "under a title": BANK + "Report,,,\nland,2019,2020,2021\nA,1,,3\nB,4,5,6\n",
    "world bank": BANK
    + "Country Name,Code,Indicator,2019,2020,2021,\nA,AA,GDP,1,,3,\nB,BB,GDP,4,5,6,\n",
    "data bank": "Country,Code,2019 [YR2019],2020 [YR2020],2021 [YR2021]\nA,AA,1,..,3\nB,BB,4,5,6\n"
    ",,,,\nData from database: WDI,,,,\nLast Updated: 01/25/2024,,,,\n",
}


@pytest.mark.parametrize("kind", ACROSS)
def test_periods_across_the_columns_give_one_series_a_row(read, kind):
    table = read(ACROSS[kind])
    np.testing.assert_equal(by_series(table), {"A": [1, np.nan, 3], "B": [4, 5, 6]})
    assert [str(time)[:4] for time in table.times] == ["2019", "2020", "2021"] * 2


@pytest.mark.parametrize(
    ("content", "series"),
    [
        (
            "shop,what,2019,2020\nA,x,1,2\nA,y,3,4\nB,x,5,6\n",
            {"A x": [1, 2], "A y": [3, 4], "B x": [5, 6]},
        ),
        ("sku,Nov,Dec,Jan\n17,1,2,3\n18,4,5,6\n", {"17": [1, 2, 3], "18": [4, 5, 6]}),
        ("2019,2020,2021\n5,6,7\n", {"value": [5, 6, 7]}),
        ("2019,2020,2021\n5,6,1\n7,9,2\n", {"1": [5, 6, 1], "2": [7, 9, 2]}),
        (
            "1990,2040,2071\n1991,2030,2075\n",
            {"column1": [1990, 1991], "column2": [2040, 2030], "column3": [2071, 2075]},
        ),
        ("age,2019,2020\n0-4,1,2\n5-9,3,4\n", {"0-4": [1, 2], "5-9": [3, 4]}),
        ("id,name,2019,2020\n,,-,-\n7,A,1,2\n8,B,,\n", {"A": [1, 2], "B": [np.nan] * 2}),
        (
            "1990,1991,1992\n1991,1993,1992\n",
            {"column1": [1990, 1991], "column2": [1991, 1993], "column3": [1992] * 2},
        ),
        ("month,2019,2020\nJan,1,2\nFeb,3,4\n", {"2019": [1, 3], "2020": [2, 4]}),
    ],
)
def test_the_axis_and_the_names_of_other_tables(read, content, series):
    np.testing.assert_equal(by_series(read(content)), series)


def test_a_row_of_steps_ends_at_its_last_value(read):
    table = read("id,V1,V2,V3,V4\nA,1,,3,\nB,4,5,6,7\nC,,,,\n", across=True)
    np.testing.assert_equal(
        by_series(table), {"A": [1, np.nan, 3], "B": [4, 5, 6, 7], "C": [np.nan]}
    )
    assert table.times.tolist() == [1, 2, 3, 1, 2, 3, 4, 1]


def test_years_across_may_be_far_apart(read):
    assert read("town,1950,1980,1990\nA,1,2,3\n").times.tolist() == [1950, 1980, 1990]


@pytest.mark.parametrize(
    ("name", "first"), [("t", 2_000_001), ("step", 200_001), ("week", 202_401)]
)
def test_counts_that_look_like_dates_stay_counts(read, name, first):
    assert read(rows(name, range(first, first + 9), str)).times[0] == first


@pytest.mark.parametrize(("day", "format_"), [("45293", "serial"), ("02012024", "%d%m%Y")])
def test_a_format_serves_a_date_beside_a_time_of_day(read, day, format_):
    content = f"Date,Time,v\n{day},09:00,1\n{day},09:30,2\n"
    with pytest.raises(ValueError, match="give --dates"):
        read(content)
    assert read(content, dates=format_).times[1] == np.datetime64("2024-01-02T09:30")


@pytest.mark.parametrize(
    ("header", "names"),
    [
        ("Price,Close,Volume\nTicker,ABC,ABC", ["Close", "Volume"]),
        ("Price,Close,Close\nTicker,ABC,XYZ", ["ABC", "XYZ"]),
        ("Price,Close,Open\nTicker,ABC,7203.T", ["Close ABC", "Open 7203.T"]),
    ],
)
def test_yfinances_three_header_rows_make_one(read, header, names):
    table = read(f"{header}\nDate,,\n2024-01-02,50.5,7\n2024-01-03,51,8\n")
    assert (table.time_name, by_series(table)) == (
        "Date",
        dict(zip(names, [[50.5, 51], [7, 8]], strict=True)),
    )


def test_a_workbook_is_read_by_sheet(read, tmp_path):
    y = np.r_[1.234, np.nan, 1 / 8, np.arange(47)]
    hourly = pd.DataFrame({"Date": HOURS.normalize(), "Time": HOURS.time, "kW": y})
    with pd.ExcelWriter(tmp_path / "in.xlsx") as book:
        hourly.to_excel(book, sheet_name="Load", index=False, startrow=2, startcol=1)
        book.sheets["Load"]["A1"] = "Load, by the hour"
        pd.DataFrame([["A", 1, 2]], columns=["shop", 2020, 2021]).to_excel(
            book, sheet_name="Years", index=False
        )
    table = read(name="in.xlsx")
    assert_array_equal(table.times, HOURS)
    assert_array_equal(table.values["kW"], y)
    assert table.summary().startswith("sheet 'Load' (--sheet chooses another: 'Years')")
    assert by_series(read(name="in.xlsx", sheet="years")) == {"A": [1, 2]}
    with pytest.raises(ValueError, match=r"no sheet 'x'.*'Load', 'Years'"):
        read(name="in.xlsx", sheet="x")
    with pytest.raises(ValueError, match=r"--sheet chooses another: 'Load'.*no column 'kW'"):
        read(name="in.xlsx", sheet="years", column=["kW"])
    with pytest.raises(ValueError, match="cannot be read as a workbook"):
        read("a,b", name="in.xlsx")


def test_parquet_with_a_negative_nan_and_columns_of_lists(read, tmp_path):
    y = np.array([1, np.copysign(np.nan, -1), 3])
    columns = {"t": [1, 2, 3], "tags": [[1], [2, 3], []], "at": [{"x": 1}] * 3, "y": y}
    pl.DataFrame(columns).write_parquet(tmp_path / "in.parquet")
    np.testing.assert_equal(by_series(read(name="in.parquet")), {"y": y})


NUMBERED = (
    "id,"
    + ",".join(f"d_{i}" for i in range(12))
    + "\n"
    + "".join(f"{n}{',1' * 12}\n" for n in "ab")
)
AMBIGUOUS = {
    "letters": (rows("time", LONDON, "%F %T %Z"), LONDON[-1]),
    "letters of two zones": (rows("time", HOURS[:3], "%F %T CST"), None),
    "some with a zone": ("t,v\n2024-01-01 00:00Z,1\n2024-01-01 01:00,2\n", "2024-01-01 01:00Z"),
    "day or month": (rows("date", MONTHS, "%d/%m/%Y"), MONTHS[-1]),
    "day or year": (rows("date", WEEKS[:4], "%d.%m.%y"), WEEKS[3]),
    "year or day": ("date,v\nJan-21,1\nJan-22,2\nJan-23,3\n", "2023-01-01"),
    "long month": ("date,v\nMarch 21,1\nMarch 22,2\n", "2022-03-01"),
    "weeks in digits": (rows("week", WEEKS, "%G%V"), WEEKS[-1]),
    "dates across": ("sku,01/01/2024,01/02/2024,01/03/2024\nA,1,2,3\n", "2024-03-01"),
    "numbered columns": (NUMBERED, None),
    "periods both ways": ("shop,opened on,2019,2020\na,2001-05-01,1,2\nb,2003-01-07,4,5\n", None),
    "day numbers": ("Date,v\n45292,1\n45323,2\n45352,3\n", "2024-03-01"),
    "repeated time": ("t,v\n1,1\n1,2\n2,3\n", None),
    "decimal mark": ("t;v\n1;1,234\n2;2,500\n", None),
    "header rows": ("paw,left,left,right\naxis,x,y,x\n0,1,2,3\n1,2,3,4\n", None),
    "names in two cases": ("unique_id,y\nab,1\nAB,2\n", None),
    "sparse": ("t,v\n1,1\n2,2\n3,3\n1000000,4\n", None),
}
OPTION = r"""--(?:file-order|across|exact-ids|\w[-\w]* (?!with|for|if)(?:"[^"]+"|[^ ,;]+))"""


@pytest.mark.parametrize("kind", AMBIGUOUS)
def test_every_option_that_a_message_suggests_works(kind, tmp_path, capsys):
    content, last = AMBIGUOUS[kind]
    (tmp_path / "in.csv").write_text(content)
    command = shlex.split("forecast in.csv --no-plot --horizon 1 --level 50 --one-step past.csv")
    assert main(command) == 1
    suggested = re.findall(OPTION, capsys.readouterr().err.strip())
    assert suggested
    for option in reversed(suggested):
        assert main([*command, *shlex.split(option)]) == 0, option
    if last:  # The first suggestion is the right one for these files.
        assert pd.Timestamp(pd.read_csv("past.csv").iloc[-1, -3]) == pd.Timestamp(last)


def test_tracking_draws_under_any_backend_and_loads_no_pandas(tmp_path, monkeypatch):
    monkeypatch.setenv("MPLBACKEND", "no-such-backend")
    (tmp_path / "in.csv").write_text(rows("date", WEEKS, "%d/%m/%Y"))
    program = """
import sys
from jaxminimax.cli import main
assert main(["track", "in.csv", "--lam", "1"]) == 0 and "pandas" not in sys.modules
"""
    root = str(Path(dates.__file__).parents[3])
    subprocess.run(
        [sys.executable, "-c", program], check=True, env=os.environ | {"PYTHONPATH": root}
    )
    assert (tmp_path / "in-tracked.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("command", ["track in.csv", "forecast in.csv", "simulate ball"])
def test_each_command_loads_its_plots_with_the_backend_hidden(command, monkeypatch):
    class Watcher:
        def find_spec(self, name, *_):
            if name == "jaxminimax.plot":
                raise LookupError(os.environ.get("MPLBACKEND", "hidden"))

    monkeypatch.setenv("MPLBACKEND", "no-such-backend")
    monkeypatch.delitem(sys.modules, "jaxminimax.plot", raising=False)
    monkeypatch.setattr(sys, "meta_path", [Watcher(), *sys.meta_path])
    with pytest.raises(LookupError, match="hidden"):
        main(command.split())
    assert os.environ["MPLBACKEND"] == "no-such-backend"
