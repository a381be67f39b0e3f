import csv
import os
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxminimax as jm
from jaxminimax.cli import main
from jaxminimax.cli import track_command as command
from jaxminimax.cli.track_job import Tracker
from jaxminimax.data import NILE, nile

FLOW = nile()[1]
GAPPY = np.where(np.isin(np.arange(100), [0, 1, 20, 50, 51, 99]), np.nan, FLOW / 7)


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def track(content, *options):
    Path("in.csv").write_text(content)
    return main(["track", "in.csv", "--no-plot", *options])


def column(name, path="in-tracked.csv"):
    return [row[name] for row in csv.DictReader(Path(path).read_text().splitlines())]


def numbers(name, path="in-tracked.csv"):
    return np.array(column(name, path), float)


def whittaker(y, lam):
    """The hindsight path and its penalised loss, by a dense solve."""
    seen, differences = ~np.isnan(y), np.diff(np.eye(len(y)), axis=0)
    path = np.linalg.solve(np.diag(seen) + lam * differences.T @ differences, np.nan_to_num(y))
    return path, np.nansum((path - y) ** 2) + lam * np.sum(np.diff(path) ** 2)


def test_the_first_command_prints_what_its_files_show(capsys):
    assert main(["track", str(NILE), "--report", "report.csv"]) == 0
    lines = capsys.readouterr().out.splitlines()
    said = {name.strip(): value for name, _, value in (line.rpartition(" ") for line in lines)}
    assert (said["tuned on rows"], said["scored rows"]) == ("1-33", "34-100")
    assert column("scored", "nile-tracked.csv") == ["false"] * 33 + ["true"] * 67
    assert_array_equal(numbers("volume", "nile-tracked.csv"), FLOW)

    errors = numbers("prediction", "nile-tracked.csv") - FLOW
    expected = {
        "error": np.sqrt(np.mean(errors[33:] ** 2)),
        "last-value error": np.sqrt(np.mean(np.diff(FLOW)[32:] ** 2)),
        "regret": np.sum(errors[1:] ** 2) - whittaker(FLOW, *numbers("lambda", "report.csv"))[1],
        "bound": np.abs(np.diff(FLOW)).max(),
    }
    for name, value in expected.items():
        assert_allclose(float(said[name]), value, rtol=1e-5)
        assert_allclose(numbers(name.replace("-", "_").replace(" ", "_"), "report.csv"), value)
    assert expected["error"] < expected["last-value error"]
    assert expected["regret"] < float(said["guarantee"])
    assert Path("nile-tracked.png").read_bytes().startswith(b"\x89PNG")


def test_gaps_are_predicted_but_not_scored():
    result = Tracker().run(GAPPY, hindsight=True)
    path, comparator_loss = whittaker(GAPPY, result.lam)
    assert np.isfinite(result.predictions).all()
    assert np.flatnonzero(result.scored).tolist() == [*range(34, 50), *range(52, 99)]
    assert_allclose(result.hindsight, path)
    loss = np.nansum((result.predictions - GAPPY)[3:] ** 2)
    assert_allclose(result.regret, loss - comparator_loss)


def test_the_tuned_lam_is_the_best_on_the_leading_rows():
    def loss(lam):
        return np.sum((Tracker(lam=lam).run(FLOW).predictions - FLOW)[1:33] ** 2)

    assert loss(Tracker().run(FLOW).lam) <= 1.001 * min(map(loss, np.logspace(-2, 5, 50)))


@pytest.mark.parametrize("row", [34, 35, 52, 98])
@pytest.mark.parametrize("replacement", [-1e6, np.nan])
def test_no_scored_prediction_uses_its_own_row_or_a_later_one(row, replacement):
    changed = np.where(np.arange(100) < row, GAPPY, replacement)
    before, after = (Tracker().run(y).predictions[: row + 1] for y in (GAPPY, changed))
    assert_array_equal(after, before)


def test_appended_rows_change_nothing_once_the_tuning_rows_are_fixed():
    short, long = (Tracker(tune_rows=30).run(y).predictions for y in (FLOW[:40], FLOW))
    assert_array_equal(short, long[:40])


@pytest.mark.parametrize("seed", range(6))
def test_the_level_changes_neither_lam_nor_regret(seed):
    steps, noise = np.random.default_rng(seed).normal(size=(2, 200))
    y = (0, 0.01, 0.3, 1, 100, 0)[seed] * steps.cumsum() + (seed < 5) * noise + 0.1
    low, high = Tracker().run(y), Tracker().run(y + 1013)
    assert_allclose([high.lam, high.regret], [low.lam, low.regret], rtol=1e-6, atol=1e-9)


def test_each_series_equals_its_solo_run(capsys, monkeypatch):
    monkeypatch.setattr(command, "MAX_LINES", 2)
    series = {"=a": FLOW, "b": FLOW[:40] / 3, "c": FLOW[:1]}
    rows = [f"{name},{t},{y[t]}" for t in range(100) for name, y in series.items() if t < len(y)]
    assert track("\n".join(["shop,t,v", *rows]), "--id", "shop", "--report", "report.tsv") == 0
    assert column("shop") == ["'=a"] * 100 + ["b"] * 40 + ["c"]
    solo = [Tracker().run(y).predictions for y in series.values()]
    assert_array_equal(numbers("prediction"), np.concatenate(solo))
    assert "and 1 more series" in capsys.readouterr().out
    assert Path("report.tsv").read_text().splitlines()[1].startswith("'=a\t")


def test_columns_are_chosen_and_named():
    content = "k,a,b\n3,5,9\n1,5,7\n2,5,8\n"
    assert track(content, "--time", "k", "--lam", "0") == 0
    assert (numbers("prediction_a")[1:].tolist(), numbers("prediction_b")[2]) == ([5, 5], 8)
    assert track(content, "--time", "K", "--column", "B", "--output", "out.csv") == 0
    assert Path("out.csv").read_text().splitlines()[0] == "k,b,prediction,scored"


def test_a_fixed_horizon_is_the_librarys_game_of_that_length():
    times, y = np.cumsum(np.arange(30) % 3 + 1), FLOW[:30]
    rows = (f"{t},{value}" for t, value in zip(times, y, strict=True))
    options = "--lam", "3", "--order", "2", "--fixed-horizon", "--elapsed"
    assert track("\n".join(["t,v", *rows]), *options) == 0
    strategy = jm.solve(jm.Tracking(30, 3.0, jm.Smooth(2), jm.Bounded(2), times=times))
    assert_allclose(numbers("prediction"), jm.play(strategy, y).predictions)


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("v\n1\n", ["--output", "in.csv"], "over the input"),
        ("v\n1\n", ["--output", "out.xlsx"], "must end in .csv"),
        ("v\n1\n", ["--lam", "nan"], "--lam must be"),
        ("v\n1\n", ["--order", "0"], "--order"),
        ("v\n1\n", ["--elapsed"], "needs a column of times"),
        ("v\n1\n2\n3\n", ["--fixed-horizon"], "limit of 2 rows"),
        ("a,b\n1,2\n", [], "limit of 1 series"),
        ("v\n1e200\n-1e200\n", [], "cannot track 'v': its squares overflow"),
        ("v\n1\n\x1b[2J\n", [], r"row 2 has '\x1b[2J'"),
    ],
)
def test_a_failure_is_one_line_and_changes_no_file(capsys, monkeypatch, content, options, message):
    monkeypatch.setattr(command, "MAX_SERIES", 1)
    monkeypatch.setattr(command, "MAX_FIXED_HORIZON", 2)
    Path("in-tracked.csv").write_text("earlier")
    assert track(content, *options) != 0
    [line] = capsys.readouterr().err.splitlines()
    assert message in line
    files = {path.name: path.read_text() for path in Path().iterdir()}
    assert files == {"in.csv": content, "in-tracked.csv": "earlier"}


@pytest.mark.parametrize("package", ["typer", "duckdb", "matplotlib"])
def test_a_missing_extra_gives_the_install_command(capsys, monkeypatch, package):
    for name in [*sys.modules, package]:
        if name.startswith(("jaxminimax.cli.", "jaxminimax.plot")):
            monkeypatch.delitem(sys.modules, name)
        elif name.partition(".")[0] == package:
            monkeypatch.setitem(sys.modules, name, None)
    # Importing a module again would also replace its name in the parent package.
    monkeypatch.setitem(sys.modules, "jaxminimax.cli", type(sys)("jaxminimax.cli"))
    sys.modules["jaxminimax.cli"].__path__ = [str(Path(command.__file__).parent)]
    assert main(["track", "--example"]) == 1
    cause, _, advice = capsys.readouterr().err.partition(". Install it with: ")
    clone = Path(jm.__file__).parents[1]
    assert cause.endswith(package)
    assert shlex.split(advice) == [sys.executable, "-m", "pip", "install", "-e", f"{clone}[cli]"]
    assert not any(Path().iterdir())


def test_the_command_runs_kernels_and_a_second_run_finds_its_programs(tmp_path):
    environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path), "JAX_DUMP_IR_TO": "lowered"}
    environment.pop("JAX_COMPILATION_CACHE_DIR", None)
    arguments = [sys.executable, "-m", "jaxminimax", "track", "--example", "--lam=9", "--no-plot"]
    kept = []
    for _ in range(2):
        subprocess.run(arguments, env=environment, capture_output=True, check=True)
        kept.append(sorted(Path("jaxminimax").iterdir()))
        expected = Tracker(lam=9).run(FLOW).predictions
        assert_allclose(numbers("prediction", "nile-tracked.csv"), expected)
    assert kept[0] == kept[1] != []
    assert all("jaxminimax_scan" in p.read_text() for p in sorted(Path("lowered").glob("*_play*")))
    assert any(Path("lowered").glob("*_play*"))


def regression_file(rows=150):
    """A load whose response to temperature drifts, in two towns whose rows alternate."""
    random = np.random.default_rng(0)
    x = random.normal(15, 5, (2, rows))
    y = 5e4 + np.linspace(200, 900, rows) * x + random.normal(0, 50, x.shape)
    lines = [f"{t},{'AB'[i]},{x[i, t]},{y[i, t]}" for t in range(rows) for i in (0, 1)]
    return x, y, "\n".join(["t,series,Temp,load", *lines])


def test_features_give_drifting_regressions_predictions():
    x, y, content = regression_file()
    assert track(content, "--feature", "temp", "--report", "report.csv") == 0
    assert_allclose(numbers("Temp"), x.ravel())
    lam = numbers("lambda", "report.csv")[1]
    expected = jm.play(jm.DriftingRegression(None, lam, dim=2), y[1], np.c_[np.ones(150), x[1]])
    assert_allclose(numbers("prediction")[150:], expected.predictions)
    assert_allclose(numbers("regret", "report.csv")[1], expected.regret)
    errors, naive = (numbers(name, "report.csv") for name in ("error", "last_value_error"))
    assert np.all(errors < naive / 10)


@pytest.mark.parametrize(
    ("row", "options", "message"),
    [
        ("150,A,,1", ["--feature", "Temp"], "needs a number in every row"),
        ("150,A,warm,1", ["--feature", "Temp"], "'warm'"),
        ("", ["--feature", "wind"], "no column 'wind' for --feature"),
        ("", ["--feature", "load", "--column", "load"], "must name different columns"),
        ("", ["--feature", "Temp", "--order", "2"], "takes no --order"),
    ],
)
def test_a_bad_feature_is_named(row, options, message, capsys):
    assert track(f"{regression_file()[2]}\n{row}", *options) == 1
    assert message in capsys.readouterr().err
