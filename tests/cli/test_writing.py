import csv
import os

import duckdb
import numpy as np
import pytest

from jaxminimax.cli.reading.ids import Labels
from jaxminimax.cli.writing import PICTURES, TABLES, drafts, write_table
from jaxminimax.times.stamps import Times
from jaxminimax.times.zones import in_zone

NAMES = ["=1+1", "+a", "-a", "@a", "-7", 'a,"b"']


@pytest.mark.parametrize("spelling", ["in.csv", "folder/../in.csv", "soft.csv", "hard.csv"])
def test_the_input_is_never_an_output(tmp_path, spelling):
    source = tmp_path / "in.csv"
    source.write_text("data")
    (tmp_path / "folder").mkdir()
    (tmp_path / "soft.csv").symlink_to(source)
    os.link(source, tmp_path / "hard.csv")
    refused = pytest.raises(ValueError, match="over the input")
    with refused, drafts((tmp_path / spelling, TABLES), source=source):
        pytest.fail("the work began")


def test_outputs_appear_together_or_not_at_all(tmp_path):
    outputs = (tmp_path / "out.csv", TABLES), (tmp_path / "absent" / "out.png", PICTURES)
    with pytest.raises(OSError, match="cannot write"), drafts(*outputs):
        pytest.fail("the work began")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(("suffix", "separator"), [(".csv", ","), (".TSV", "\t")])
def test_text_stays_text_and_numbers_stay_numbers(tmp_path, suffix, separator):
    path, y = tmp_path / f"out{suffix}", np.array([-1 / 3, np.nan, 1e9 + 0.001, 0, 1, 2])
    write_table(path, [("=id", Labels(NAMES, np.arange(6))), ("Y", y)], [("y", y)])
    header, *rows = csv.reader(path.read_text().splitlines(), delimiter=separator)
    assert header == ["'=id", "Y_2", "y"]
    assert [row[0] for row in rows] == ["'=1+1", "'+a", "'-a", "'@a", "-7", 'a,"b"']
    assert [row[2] and float(row[2]) for row in rows] == [-1 / 3, "", 1e9 + 0.001, 0, 1, 2]


def test_parquet_keeps_names_as_they_are(tmp_path):
    path = tmp_path / "out.parquet"
    write_table(path, [("id", Labels(NAMES, np.arange(6)))], [])
    with duckdb.connect() as db:
        assert db.execute(f"FROM '{path}'").fetchall() == [(name,) for name in NAMES]


@pytest.mark.parametrize(
    ("time", "zone", "written"),
    [
        ("2024-01-31T00:00", None, "2024-01-31"),
        ("2024-01-31T01:30", None, "2024-01-31 01:30:00"),
        ("2024-01-31T00:00", "UTC", "2024-01-31 00:00:00+00"),
        ("2024-01-31T00:00", "America/St_Johns", "2024-01-30 20:30:00-03:30"),
    ],
)
def test_times_are_written_in_iso_form(tmp_path, time, zone, written):
    times = np.array([time], "M8[us]")
    write_table(tmp_path / "out.csv", [("t", in_zone(times, zone) if zone else Times(times))], [])
    assert (tmp_path / "out.csv").read_text() == f"t\n{written}\n"
