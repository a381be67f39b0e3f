"""What `jaxminimax simulate` prints, saves and draws."""

import math
from pathlib import Path

import numpy as np

from jaxminimax.cli.console import say, say_table
from jaxminimax.cli.reading.ids import Labels
from jaxminimax.cli.simulate_job import Contest, stage_ends
from jaxminimax.cli.writing import write_picture, write_table

_COLUMNS = {
    "games": "games",
    "mean_regret": "mean",
    "standard_error": "error",
    "largest_regret": "largest",
}


def show(contest: Contest) -> None:
    """Prints one horizon's value and table."""

    def number(x: float, digits: int = 6) -> str:
        return "-" if math.isnan(x) else f"{x:.{digits}g}"

    _, value, bracket, scores = contest
    if bracket is None:
        say(f"Value: {value:.6g}. The strategy is minimax: no learner can guarantee less regret.")
    else:
        lower, error = float(bracket.lower), float(bracket.error)
        say(f"Guarantee: {value:.6g}. The strategy is not shown to be minimax.")
        say(f"No learner can guarantee less than {lower:.6g} (standard error {error:.2g}).")
    say()
    head = "games", "mean regret", "standard error", "largest", f"mean / {_value_name([contest])}"
    rows = [["learner", "adversary", *head]]
    for (them, us), score in scores.items():
        # Below the digits shown, what varies from game to game is rounding.
        error = 0 if score.error < 1e-9 * abs(score.mean) else score.error
        ratio = score.mean / value if value else math.nan
        cells = number(score.mean), number(error, 2), number(score.largest), number(ratio, 4)
        rows.append([us, them, str(score.games), *cells])
    say_table(rows)
    say()


def write(draft: Path, contests: list[Contest]) -> None:
    """Saves the tables as one. In a sweep it has a column of horizons."""
    rows = [(one, *pair, score) for one in contests for pair, score in one.scores.items()]
    owners, them, us, scores = zip(*rows, strict=True)
    columns = {"rounds": [one.rounds for one in owners]} if len(contests) > 1 else {}
    columns |= {name: [getattr(s, field) for s in scores] for name, field in _COLUMNS.items()}
    columns[_value_name(contests)] = [one.value for one in owners]
    order = np.arange(len(rows))
    names = [("learner", Labels(us, order)), ("adversary", Labels(them, order))]
    write_table(draft, names, [(name, np.array(column)) for name, column in columns.items()])


def draw(draft: Path, contests: list[Contest]) -> None:
    """A panel for each adversary: mean regret over the rounds, or in a sweep over the horizons."""
    from jaxminimax import plot

    first, sweeps = contests[0], len(contests) > 1
    adversaries = list(dict.fromkeys(them for them, _ in first.scores))
    figure, panels = plot.panels(len(adversaries))
    for axes, adversary in zip(panels, adversaries, strict=True):
        learners = [us for them, us in first.scores if them == adversary]
        own = {us: [one.scores[adversary, us] for one in contests] for us in learners}
        games = own[learners[0]][0].games
        means = f": the mean of {games:,} games, with two standard errors" * (games > 1)
        plot.regret(
            {us: np.concatenate([s.curve for s in scores]) for us, scores in own.items()},
            [one.rounds for one in contests] if sweeps else stage_ends(first.rounds),
            errors={us: np.concatenate([s.errors for s in scores]) for us, scores in own.items()},
            value=[one.value for one in contests] if sweeps else first.value,
            value_name=_value_name(contests),
            title=f"Against {adversary}{means}",
            xlabel="horizon" if sweeps else "round",
            axes=axes,
        )
        if sweeps:
            axes.set_xscale("log")
    write_picture(draft, figure)


def _value_name(contests: list[Contest]) -> str:
    return "guarantee" if any(one.bracket for one in contests) else "value"
