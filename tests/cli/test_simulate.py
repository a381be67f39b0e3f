import csv
from pathlib import Path

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

from jaxminimax import plot
from jaxminimax.cli import main, simulate_job


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def table(path):
    return list(csv.DictReader(Path(path).read_text().splitlines()))


def test_the_table_and_the_plot_whatever_the_batch(capsys, monkeypatch):
    command = ["simulate", "simplex", "--dim", "2", "--rounds", "2", "--games", "30"]
    command += ["--adversary", "maximin", "--learner"]
    assert main([*command, "strategy, Last_Value", "--output", "a.csv"]) == 0
    printed = capsys.readouterr().out
    assert "Value: 0.625. The strategy is minimax" in printed
    assert "strategy maximin 30 0.625 0 0.625 1" in " ".join(printed.split())
    assert Path("simplex-regret.png").read_bytes().startswith(b"\x89PNG")

    # The last value's regret is 1.5 if the two labels differ, and otherwise 0.5.
    rival = table("a.csv")[1]
    changes = round(30 * (float(rival["mean_regret"]) - 0.5))
    regrets = np.where(np.arange(30) < changes, 1.5, 0.5)
    expected = regrets.mean(), regrets.std(ddof=1) / 30**0.5, 1.5
    columns = "mean_regret", "standard_error", "largest_regret"
    assert_allclose([float(rival[name]) for name in columns], expected)

    monkeypatch.setattr(simulate_job, "_BATCH", 8)
    assert main([*command, "last-value", "--output", "b.csv", "--no-plot"]) == 0
    assert_allclose([float(table("b.csv")[0][name]) for name in columns], expected)


def test_a_sweep_compiles_once_and_agrees_with_a_single_horizon():
    command = ["simulate", "simplex", "--dim", "2", "--games", "30", "--adversary", "maximin"]
    command += ["--learner", "last-value", "--output"]
    assert main([*command, "one.csv", "--rounds", "2", "--no-plot"]) == 0
    assert main([*command, "two.csv", "--rounds", "9,2"]) == 0
    assert Path("simplex-regret.png").exists()
    [one], (short, long) = table("one.csv"), table("two.csv")
    assert (short.pop("rounds"), long["rounds"]) == ("2", "9") and short == one

    def note(event, duration, **_):
        events.append(event)

    events = []
    jax.monitoring.register_event_duration_secs_listener(note)
    try:
        assert main([*command, "all.csv", "--rounds", "1,3,4", "--rounds", "9", "--no-plot"]) == 0
        assert not [event for event in events if "mlir" in event]
        jax.jit(lambda x: x + 1)(1)
        assert [event for event in events if "mlir" in event]
    finally:
        jax.monitoring.unregister_event_duration_listener(note)


def test_a_strategy_that_is_not_shown_exact_gets_a_lower_bound(capsys):
    command = ["simulate", "tracking", "--rounds", "30", "--learner", "strategy", "--no-plot"]
    assert main([*command, "--adversary", "greedy"]) == 0
    _, guarantee, lower, _, head, row, _ = capsys.readouterr().out.splitlines()
    assert guarantee.endswith("not shown to be minimax.") and head.endswith("mean / guarantee")
    value = float(guarantee.split()[1].rstrip("."))
    assert 0.99 * value < float(lower.split()[6]) < value
    assert row.split()[:5] == ["strategy", "greedy", "1", f"{value:.6g}", "-"]
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("chess", "'tracking', 'vanilla', 'simplex'"),
        ("simplex --lam 3", "the simplex game has no --lam"),
        ("simplex --dim 1", "dim must be at least 2"),
        ("simplex --weight 1,x", "--weight takes numbers"),
        ("simplex --weight 1,2 --dim 3", "--weight has 2 numbers"),
        ("ball --weight 1,-2", "positive definite"),
        ("vanilla --lam nan", "lam must be finite"),
        ("regression --ridge -1", "ridge must be finite"),
        ("simplex --rounds 10,0", "--rounds takes whole numbers from 1"),
        ("simplex --rounds 1e3", "--rounds takes whole numbers from 1"),
        ("simplex --games 0", "--games"),
        ("ball --dim 1000 --rounds 1000000", "times --rounds 10,000,000"),
        ("regression --dim 50 --adversary worst-case", "at most 100 rounds"),
        ("simplex --adversary nobody", "no adversary is called 'nobody'; choose maximin"),
        ("simplex --learner nobody", "no learner is called 'nobody'; choose strategy"),
        ("simplex --learner kalman-filter", "takes a Tracking game"),
        ("simplex --learner last-value=2", "takes no number"),
        ("simplex --learner exponential-smoothing=2", "between 0 and 1"),
        ("simplex --plot a.txt", "must end in .png"),
        ("simplex --plot a.png --no-plot", "not both"),
    ],
)
def test_bad_options_get_one_line_and_leave_no_file(arguments, message, capsys):
    assert main(["simulate", *arguments.split()]) != 0
    [line] = capsys.readouterr().err.splitlines()
    assert message in line
    assert not list(Path().iterdir())


@pytest.mark.parametrize("rounds", [1, 7, 100, 101, 997, 1000, 10**6])
def test_stages_are_few_and_end_with_the_game(rounds):
    ends = simulate_job.stage_ends(rounds)
    assert ends[-1] == rounds and min(rounds, 25) <= len(ends) <= 100
    assert np.all(np.diff(ends)[:-1] == ends[0])


def test_the_plot_turns_logarithmic_only_for_a_rival_far_above_the_value():
    near, far = (plot.regret({"rival": [1, top]}, [5, 10], value=2.0).axes[0] for top in (4, 400))
    assert (near.get_yscale(), far.get_yscale()) == ("linear", "symlog")
    assert far.lines[0].get_xydata().tolist() == [[5, 1], [10, 400]]
    with pytest.raises(ValueError, match="one number for each of 2 rounds"):
        plot.regret({"rival": [1.0]}, [5, 10])
