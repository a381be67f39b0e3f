import datetime as dt

import duckdb
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from jaxminimax.cli import database
from jaxminimax.cli.options import FileOptions
from jaxminimax.cli.reading import cells, read_table, sheet
from jaxminimax.cli.reading.ids import Labels
from jaxminimax.cli.writing import write_table

DAYS = [dt.datetime(2024, 1, 30), dt.datetime(2024, 1, 31), dt.datetime(2024, 2, 1)]
SALES = [1200.5, np.nan, -3.25]
ROWS = "2024-01-30,1200.5\n2024-01-31,\n2024-02-01,-3.25\n"
CLEAN = "date,sales\n" + ROWS


@pytest.fixture
def read(tmp_path):
    def read(content, name="in.csv", **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path, FileOptions(**options))

    return read


def dated(pattern):
    rows = (f'"{day.strftime(pattern)}",{sale}\n' for day, sale in zip(DAYS, SALES, strict=True))
    return "date,sales\n" + "".join(rows)


SAME_AS_CLEAN = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "windows": CLEAN.replace("\n", "\r\n"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "thousands commas": CLEAN.replace("1200.5", '"1,200.5"'),
    "thousands points": CLEAN.replace(",", ";").replace(".", ",").replace("1200", "1.200"),
    "thousands spaces": CLEAN.replace("1200", "1\u00a0200"),
    "minus sign": CLEAN.replace("-3.25", "\u22123.25"),
    "brackets": CLEAN.replace("-3.25", "(3.25)"),
    "trailing minus": CLEAN.replace("-3.25", "3.25-"),
    "full-width digits": CLEAN.replace("1200.5", "１２００．５"),
    "spaces": CLEAN.replace(",", " , "),
    "title": "Sales, by day, 2024\n\n" + CLEAN,
    "title over semicolons": "Sales, by day\n" + CLEAN.replace(",", ";").replace(".", ","),
    "padded title": "Sales,\n,\n" + CLEAN,
    "export details": "Exported,2024-07-06\nShop,12\n\n" + CLEAN,
    "comments": "# one, 2, three\n#\n# 4, 5\n" + CLEAN,
    "empty rows": CLEAN.replace("\n2024-01-31", "\n\n,\n  \n2024-01-31") + ",\n\n",
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "short row": CLEAN.replace("31,", "31"),
    "unsorted": "date,sales\n" + "".join(reversed(ROWS.splitlines(keepends=True))),
    "pandas index": ",date,sales\n" + "".join(f"{i},{r}\n" for i, r in enumerate(ROWS.split())),
    "note over two lines": "date,sales,note\n" + ROWS.replace(".5", '.5,"a\nb, c, d"'),
    **{na: CLEAN.replace("31,", f"31,{na}") for na in ["NA", "#N/A", "NaN", "null", "-"]},
    **{
        pattern: dated(pattern)
        for pattern in [
            *("%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y %H:%M", "%m/%d/%y %I:%M %p", "%Y%m%d", "%Y.%m.%d"),
            *("%b %d %Y", "%B %d, %Y", "%d-%b-%y", "%Y/%m/%d", "%Y-%m-%dT%H:%M:%S"),
        ]
    },
}


@pytest.mark.parametrize("quirk", SAME_AS_CLEAN)
def test_files_as_people_save_them_read_like_the_clean_one(read, quirk):
    table = read(SAME_AS_CLEAN[quirk])
    assert (table.time_name, table.times.tolist(), list(table.values)) == ("date", DAYS, ["sales"])
    assert_array_equal(table.values["sales"], SALES)


@pytest.mark.parametrize(
    ("content", "message", "options"),
    [
        (CLEAN.replace("sales", "é").encode("latin-1"), "--encoding", {"encoding": "latin-1"}),
        (CLEAN.replace("sales", "€").encode("cp1252"), "--encoding", {"encoding": "Windows-1252"}),
        (CLEAN.encode("utf-16"), "--encoding", {"encoding": "utf-16"}),
        (
            CLEAN.replace("31,", "31,closed"),
            "row 2 has 'closed'.*--missing",
            {"missing": ["Closed"]},
        ),
        (dated("%d%m%Y"), "row 1 has '30012024'.*--dates", {"dates": "%d%m%Y"}),
        (dated("%d/%m/%y"), "row 1 .*ambiguous.*--dates year-first", {"dates": "day-first"}),
        ("Shop,Open\nNorth,Daily,Net\n12,5,1\n" + CLEAN, "--header-row", {"header_row": 4}),
        (CLEAN.replace(",", " "), "--separator", {"separator": " "}),
    ],
)
def test_the_message_names_the_option_that_settles_it(read, content, message, options):
    with pytest.raises(ValueError, match=message):
        read(content)
    table = read(content, **options)
    assert table.times.tolist() == DAYS
    assert_array_equal(*table.values.values(), SALES)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("-3.25", "inf"), "row 3 has 'inf' in column 'sales'"),
        (CLEAN.replace("1200.5", "1_2"), "row 1 has '1_2'"),
        (CLEAN.replace("1200.5", "(-1)"), r"row 1 has '\(-1\)'"),
        (CLEAN.replace("1200.5", "oops"), "row 1 has 'oops' in column 'sales'"),
        (CLEAN.replace("1200.5", "1,200.5"), "row 1 has more cells"),
        (CLEAN + "Total,1197.25\n", "row 4 has 'Total' in column 'date'"),
        (CLEAN + ",5\n", "row 4 has nothing in column 'date'"),
        (CLEAN + "2024-02-01,1\n2024-01-30,1\n", "row 4 .* same time as row 3; give --file-order"),
        ("date,sales\n,$\n" + ROWS, "row 1 has '\\$'"),
        ("date,v\n2024-01-01 00:00:00Z,1\n2024-01-02 00:00:00Z,1\n2024-01-03,2\n", "row 3"),
        ("date,sales,note\n" + ROWS.replace(".5", '.5,"a'), "row 1 opens a quote"),
        ("date,sales,note\n" + ROWS.replace("5\n", '5,"a\n'), "quote"),
        ("paw,left,left,right\naxis,x,y,x\n0,1,2,3\n1,2,3,4\n", "several header rows"),
        ("unique_id,y\nab,1\nAB,2\n", "row 2 has 'AB'.*'ab'.*--exact-ids"),
        ("date,sales\n2024-01-01,\n", "'sales' has no values"),
        ("date,sales\n", "no rows"),
        ("", "no rows"),
    ],
)
def test_bad_files_get_a_message_with_the_first_row(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content)


def test_ambiguous_dates_and_numbers_are_never_guessed(read):
    content = "date;v\n01/02/2024;1,234\n02/01/2024;2,500\n"
    with pytest.raises(ValueError, match=r"row 1 has '1,234'.*--decimal point or --decimal comma"):
        read(content)
    with pytest.raises(ValueError, match=r"row 1 .*--dates day-first or --dates month-first"):
        read(content, decimal="comma")
    assert read(content, decimal="comma", dates="day-first").values["v"].tolist() == [2.5, 1.234]
    assert read(content, decimal="point", dates="month-first").values["v"].tolist() == [1234, 2500]


def test_evidence_and_faults_far_down_a_file_count(read):
    hours = np.datetime64("2024-01-01T00:00") + np.arange(1300) * np.timedelta64(15, "m")
    content = "date,v\n" + "".join(f"{hour:%d/%m/%Y %H:%M},1\n" for hour in hours.tolist())
    assert_array_equal(read(content).times, hours)
    with pytest.raises(ValueError, match="row 1301 has more cells"):
        read(content + "20/01/2024 00:00,1,5,7\n")


@pytest.mark.parametrize(
    ("earlier", "later", "expected"),
    [
        ("2024-10-27T02:30:00+02:00", "2024-10-27T02:15:00+01:00", "2024-10-27T00:30"),
        ("12/31/68", "01/01/69", "1968-12-31"),
        ("12.2023", "01.2024", "2023-12-01"),
        ("Dec 2023", "Jan 2024", "2023-12-01"),
        ("2023-12", "2024-01", "2023-12-01"),
        ("2023 Q4", "2024 Q1", "2023-10-01"),
    ],
)
def test_times_keep_their_instants(read, earlier, later, expected):
    table = read(f"when,v\n{later},2\n{earlier},1\n", time=["when"])
    assert table.values["v"].tolist() == [1, 2]
    assert table.times[0] == np.datetime64(expected)
    assert table.utc == ("+" in earlier)


@pytest.mark.parametrize(
    ("content", "time", "columns"),
    [
        ("1.5\n2.5\n", None, ["column1"]),
        ("x,y\n5,1\n3,2\n", None, ["x", "y"]),
        ("lap time,v\n5,1\n3,2\n4,2\n", None, ["lap time", "v"]),
        ("month,v\n11,1\n12,2\n1,3\n", None, ["v"]),
        ("day,T\n1,5\n2,3\n3,4\n", "day", ["T"]),
        ("year,month,decimal date,v\n1958,3,1958.2,1\n1958,4,1958.3,2\n", "decimal date", ["v"]),
        ("year,2019,2020\n1,5,6\n2,7,8\n", "year", ["2019", "2020"]),
        ("when,name,a,unused,b\n2024-01-01,x,1,,2\n", "when", ["a", "b"]),
        ("unique_id,ds,y,price\na,1,2,3\n", "ds", ["y"]),
    ],
)
def test_roles_are_guessed(read, content, time, columns):
    table = read(content)
    assert (table.time_name, list(table.values)) == (time, columns)


def test_names_match_in_any_letter_case(read):
    table = read(CLEAN.upper(), column=["Sales"], time=["date"])
    assert (table.time_name, list(table.values)) == ("DATE", ["SALES"])
    with pytest.raises(ValueError, match=r"no column 'sale' for --column.*'date', 'sales'"):
        read(CLEAN, column=["sale"])


def test_one_column_keeps_its_gaps(read):
    assert_array_equal(read('v\n1\n""\nNA\n\n4\n').values["v"], [1, np.nan, np.nan, 4])


@pytest.mark.parametrize(
    ("header", "options"),
    [("unique_id,ds,y", {}), ("shop,date,y", {}), ("a,b,y", {"id": ["a"], "time": ["b"]})],
)
def test_long_files_are_grouped_and_sorted(read, header, options):
    table = read(f"{header}\nNA,2,20\nb,1,1\nNA,1,10\n b,2,2\nb,3,3\n", **options)
    series = {name: table.values[column][rows].tolist() for name, column, rows in table.series()}
    assert list(series.items()) == [("NA", [10, 20]), ("b", [1, 2, 3])]


def test_the_id_is_found_among_other_words(read):
    rows = "x,same,a,1,1\ny,same,a,2,2\nz,same,b,1,3\nw,same,b,2,4\n"
    assert read("note,unit,shop,t,v\n" + rows).id_columns.keys() == {"shop"}


def test_names_may_begin_with_a_digit(read):
    content = "shop,t,v\n1 High St,1,5\n1 High St,2,6\n3M,1,7\n3M,2,8\n"
    with pytest.raises(ValueError, match=r"row 1 has '1 High St'.*--column"):
        read(content)
    assert read(content, column=["v"]).ids == ["1 High St", "3M"]


def test_a_spreadsheets_serial_dates_are_read_on_request(read):
    table = read("date,v\n45300.3958333333,1\n", dates="serial")
    assert table.times.tolist() == [dt.datetime(2024, 1, 9, 9, 30)]


@pytest.mark.parametrize("encoding", ["ansi-ish", "hex", "ascii"])
def test_an_encoding_that_does_not_fit_is_named(read, encoding):
    with pytest.raises(ValueError, match=f"encoding {encoding}"):
        read("é\n1\n", encoding=encoding)


def test_a_ticker_names_the_series_even_where_no_time_repeats(read):
    table = read("Symbol,t,v,note\nA,1,5,x\nB,2,700,y\n")
    assert (
        table.summary() == "2 rows, 2 series named by 'Symbol', 't' from 1 to 2; not used: 'note'"
    )


def test_file_order_keeps_repeated_times(read):
    assert read("t,v\n2,1\n1,2\n1,3\n", file_order=True).values["v"].tolist() == [1, 2, 3]


def test_parquet_keeps_every_bit(tmp_path):
    path, y = tmp_path / "in.PARQUET", np.array([1e9 + 1 / 3, np.nan, 1.234e-300])
    with duckdb.connect() as db:
        db.register("rows", {"ds": np.array(DAYS, "datetime64[us]"), "y": y})
        db.execute(f"COPY (SELECT 7 AS unique_id, * FROM rows) TO '{path}' (FORMAT parquet)")
    table = read_table(path, FileOptions())
    assert (table.ids, table.times.tolist()) == (["7"], DAYS)
    assert_array_equal(table.values["y"], y)


@pytest.mark.parametrize("name", ["a[1].csv", "a?.csv", "*.csv", "it's.csv", "sales=5/a.csv"])
def test_a_file_name_is_only_a_name(read, tmp_path, name):
    (tmp_path / "a1.csv").write_text("date,sales\n2020-01-01,9\n")
    (tmp_path / "sales=5").mkdir()
    assert_array_equal(read(CLEAN, name).values["sales"], SALES)


@pytest.mark.parametrize("limit", ["MAX_VALUES", "MAX_BYTES", "MAX_COLUMNS"])
def test_limits_are_enforced(read, monkeypatch, limit):
    at_limit = {"MAX_VALUES": 3, "MAX_BYTES": len(CLEAN), "MAX_COLUMNS": 2}[limit]
    monkeypatch.setattr(sheet, limit, at_limit)
    assert len(read(CLEAN).times) == 3
    monkeypatch.setattr(sheet, limit, at_limit - 1)
    with pytest.raises(ValueError, match="the limit of"):
        read(CLEAN)


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_rows_stay_whole_when_duckdb_shares_them_among_threads(tmp_path, monkeypatch, suffix):
    monkeypatch.setitem(database.SETTINGS, "threads", 4)
    path, rows = tmp_path / f"in{suffix}", np.arange(300_000)  # Over two of its row groups.
    keys = [("unique_id", Labels(["a", "b", "c"], rows % 3)), ("t", rows)]
    write_table(path, keys, [("v", rows / 2)])
    table = read_table(path, FileOptions(file_order=True))
    assert_array_equal(table.times, rows.reshape(-1, 3).T.ravel())
    assert_array_equal(table.values["v"], table.times / 2)
    assert_array_equal(table.codes, table.times % 3)


def test_too_many_names_are_refused(read, monkeypatch):
    monkeypatch.setattr(cells, "MAX_NAMES", 2)
    assert read("unique_id,y\na,1\nb,2\n").ids == ["a", "b"]
    with pytest.raises(ValueError, match="the limit of 2 names"):
        read("unique_id,y\na,1\nb,2\nc,3\n")
