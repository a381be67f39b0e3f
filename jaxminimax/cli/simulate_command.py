"""`jaxminimax simulate`: play learners against adversaries, and compare regret with the value."""

import enum
import math
from pathlib import Path
from typing import Annotated, Any

import jax
import numpy as np
from typer import Argument, Option

import jaxminimax as jm
from jaxminimax.cli import simulate_job
from jaxminimax.cli.console import say, say_table
from jaxminimax.cli.reading.ids import Labels
from jaxminimax.cli.simulate_job import ADVERSARIES, RIVALS, SEARCH, STRATEGY, Score
from jaxminimax.cli.writing import (
    PICTURES,
    TABLES,
    drafts,
    load_plots,
    plot_path,
    write_picture,
    write_table,
)
from jaxminimax.host.progress import progress

MAX_ROUNDS, MAX_GAMES, MAX_DIM = 10**6, 10**9, 1000
# On rounds times dim. A search keeps every round's state for each restart, so it takes fewer.
MAX_NUMBERS, MAX_SEARCHED = 10**7, 250_000
BRACKET_GAMES = 1024


class Kind(enum.StrEnum):
    TRACKING = "tracking"
    VANILLA = "vanilla"
    SIMPLEX = "simplex"
    BALL = "ball"
    REGRESSION = "regression"


SETTINGS: dict[Kind, dict[str, Any]] = {
    Kind.TRACKING: {"lam": 10.0, "order": 1, "domain_order": 1, "bound": 1.0},
    Kind.VANILLA: {"lam": 10.0, "bound": 1.0},
    Kind.SIMPLEX: {"dim": 3, "weight": None},
    Kind.BALL: {"dim": 3, "weight": None, "bound": 1.0},
    Kind.REGRESSION: {"dim": 3, "ridge": 0.0, "bound": 1.0},
}
USUAL_RIVALS = {
    Kind.TRACKING: ["kalman-filter", "last-value"],
    Kind.VANILLA: ["kalman-filter", "last-value"],
    Kind.SIMPLEX: ["follow-the-leader", "gradient-descent"],
    Kind.BALL: ["follow-the-leader", "gradient-descent"],
    Kind.REGRESSION: ["online-ridge", "vovk-azoury-warmuth"],
}
LEARNER_HELP = (
    f"{', '.join([STRATEGY, *RIVALS])}; repeatable. NAME=NUMBER sets a rate, step or ridge. "
    "Default: the strategy and two rivals."
)
ADVERSARY_HELP = f"{', '.join(ADVERSARIES)}; repeatable. Default: maximin and random."


def _number(text: str, **limits: Any) -> Any:
    return Option(metavar="NUMBER", help=text, **limits)


def simulate(
    game: Annotated[
        Kind,
        Argument(
            metavar="GAME", case_sensitive=False, help="Vanilla is the papers' tracking game."
        ),
    ],
    *,
    learner: Annotated[list[str] | None, Option(metavar="NAME", help=LEARNER_HELP)] = None,
    adversary: Annotated[list[str] | None, Option(metavar="NAME", help=ADVERSARY_HELP)] = None,
    rounds: Annotated[
        int,
        Option("--rounds", "--horizon", metavar="T", min=1, max=MAX_ROUNDS, help="Rounds a game."),
    ] = 1000,
    games: Annotated[int, _number("Games for each pair.", min=1, max=MAX_GAMES)] = 1000,
    seed: Annotated[int, _number("For all randomness.", min=0, max=2**63 - 1)] = 0,
    lam: Annotated[float | None, _number("Tracking: the penalty's weight. Default: 10.")] = None,
    order: Annotated[
        int | None, _number("Tracking: the differences penalised. Default: 1.", min=1, max=3)
    ] = None,
    domain_order: Annotated[
        int | None, _number("Tracking: the differences bounded. Default: 1.", min=0, max=3)
    ] = None,
    dim: Annotated[
        int | None,
        _number("Classes, coordinates or Gaussian features. Default: 3.", min=1, max=MAX_DIM),
    ] = None,
    weight: Annotated[
        str | None, Option(metavar="W1,W2,...", help="Simplex and ball: the diagonal of W.")
    ] = None,
    ridge: Annotated[float | None, _number("Regression: the penalty. Default: 0.")] = None,
    bound: Annotated[float | None, _number("The domain's radius. Default: 1.")] = None,
    output: Annotated[Path | None, Option(metavar="FILE", help="Also save the table.")] = None,
    plot: Annotated[
        Path | None, Option(metavar="FILE", help="For the plot. Default: GAME-regret.png, here.")
    ] = None,
    no_plot: Annotated[bool, Option("--no-plot", help="Draw nothing.")] = False,
) -> None:
    """Plays learners against adversaries, and compares their regret with the game's value."""
    plot = plot_path(plot, no_plot, Path(f"{game}-regret.png"))
    given = {"lam": lam, "order": order, "domain_order": domain_order, "dim": dim}
    settings = _settings(game, given | {"weight": weight, "ridge": ridge, "bound": bound})
    adversaries = simulate_job.listed(adversary or ["maximin", "random"])
    numbers = _size(game, rounds, settings.get("dim", 1), adversaries)

    with drafts((output, TABLES), (plot, PICTURES)) as (table_draft, plot_draft):
        if plot_draft:
            load_plots()
        key = jax.random.key(seed)
        with progress("Solving"):
            played = _game(game, rounds, settings, seed)
            names = simulate_job.listed(learner or [STRATEGY, *USUAL_RIVALS[game]])
            learners = {name: simulate_job.learner_named(name, played) for name in names}
            strategy = jm.solve(played)
            samples = max(2, simulate_job.batch_size(BRACKET_GAMES, numbers))
            bracket = None if jm.is_exact(strategy) else jm.bracket(strategy, key, samples)
        size = simulate_job.batch_size(games, numbers)
        with progress("Playing", len(adversaries) * len(learners) * games) as advance:
            scores = {
                (them, us): simulate_job.play_match(
                    strategy, player, them, key, games, size, advance
                )
                for them in adversaries
                for us, player in learners.items()
            }
        value, value_name = float(strategy.value), "guarantee" if bracket else "value"
        if table_draft:
            _write(table_draft, scores, value, value_name)
        if plot_draft:
            _draw(plot_draft, scores, rounds, value, value_name)

    described = (f", {_flag(name)} {v}" for name, v in settings.items() if v is not None)
    say(f"{game}, {rounds} rounds{''.join(described)}")
    _report(scores, value, value_name, bracket)
    for name, path in (("Table", output), ("Plot", plot)):
        if path:
            say(f"{name}: {path}")


def _flag(name: str) -> str:
    return name.replace("_", "-")


def _settings(kind: Kind, given: dict[str, Any]) -> dict[str, Any]:
    """The game's defaults, with what the user gave in their place."""
    given = {name: value for name, value in given.items() if value is not None}
    for name in given.keys() - SETTINGS[kind].keys():
        own = ", ".join(f"--{_flag(option)}" for option in SETTINGS[kind])
        raise ValueError(f"the {kind} game has no --{_flag(name)}; it takes {own}")
    if "weight" in given:
        try:
            given["weight"] = [float(number) for number in given["weight"].split(",")]
        except ValueError:
            raise ValueError(
                f"--weight takes numbers like 1,2,3, not {given['weight']!r}"
            ) from None
        count = len(given["weight"])
        if given.setdefault("dim", count) != count:
            raise ValueError(f"--weight has {count} numbers, but --dim is {given['dim']}")
    return SETTINGS[kind] | given


def _size(kind: Kind, rounds: int, dim: int, adversaries: list[str]) -> int:
    """How many numbers a game has. Refuses an unknown adversary, and a game too large to hold."""
    for name in adversaries:
        if name not in ADVERSARIES:
            raise ValueError(f"no adversary is called {name!r}; choose {', '.join(ADVERSARIES)}")
    if dim > MAX_DIM or rounds * dim > MAX_NUMBERS:
        raise ValueError(f"--dim may be at most {MAX_DIM}, and times --rounds {MAX_NUMBERS:,}")
    searched = dim**2 if kind == Kind.REGRESSION else dim
    if SEARCH in adversaries and rounds * searched > MAX_SEARCHED:
        most = MAX_SEARCHED // searched
        raise ValueError(f"the {SEARCH} search takes at most {most:,} rounds of this game")
    return rounds * dim


def _game(kind: Kind, rounds: int, settings: Any, seed: int) -> jm.Game:
    lam, dim, weight, bound = map(settings.get, ("lam", "dim", "weight", "bound"))
    match kind:
        case Kind.TRACKING:
            forms = jm.Smooth(settings["order"]), jm.Bounded(settings["domain_order"])
            return jm.Tracking(rounds, lam, *forms, bound)
        case Kind.VANILLA:
            return jm.Tracking.vanilla(rounds, lam, bound)
        case Kind.SIMPLEX:
            return jm.Simplex(rounds, dim, weight)
        case Kind.BALL:
            return jm.Ball(rounds, dim, weight, radius=bound)
        case Kind.REGRESSION:
            design = np.random.default_rng(seed).normal(size=(rounds, dim))
            return jm.Regression(design, bound, settings["ridge"])


def _report(
    scores: dict[tuple[str, str], Score], value: float, value_name: str, bracket: jm.Bracket | None
) -> None:
    def number(x: float, digits: int = 6) -> str:
        return "-" if math.isnan(x) else f"{x:.{digits}g}"

    if bracket is None:
        say(f"Value: {value:.6g}. The strategy is minimax: no learner can guarantee less regret.")
    else:
        lower, error = float(bracket.lower), float(bracket.error)
        say(f"Guarantee: {value:.6g}. The strategy is not shown to be minimax.")
        say(f"No learner can guarantee less than {lower:.6g} (standard error {error:.2g}).")
    say()
    head = "games", "mean regret", "standard error", "largest", f"mean / {value_name}"
    rows = [["learner", "adversary", *head]]
    for (them, us), score in scores.items():
        # Below the digits shown, what varies from game to game is rounding.
        error = 0 if score.error < 1e-9 * abs(score.mean) else score.error
        ratio = score.mean / value if value else math.nan
        cells = number(score.mean), number(error, 2), number(score.largest), number(ratio, 4)
        rows.append([us, them, str(score.games), *cells])
    say_table(rows)
    say()


def _write(draft: Path, scores: dict[tuple[str, str], Score], value: float, name: str) -> None:
    order = np.arange(len(scores))
    them, us = zip(*scores, strict=True)
    fields = {"games": "games", "mean_regret": "mean", "standard_error": "error"}
    results = [
        (column, np.array([getattr(score, field) for score in scores.values()]))
        for column, field in (fields | {"largest_regret": "largest"}).items()
    ]
    names = [("learner", Labels(us, order)), ("adversary", Labels(them, order))]
    write_table(draft, names, [*results, (name, np.full(len(scores), value))])


def _draw(
    draft: Path, scores: dict[tuple[str, str], Score], rounds: int, value: float, value_name: str
) -> None:
    from jaxminimax import plot

    adversaries = list(dict.fromkeys(them for them, _ in scores))
    figure, panels = plot.panels(len(adversaries))
    for axes, adversary in zip(panels, adversaries, strict=True):
        own = {us: score for (them, us), score in scores.items() if them == adversary}
        games = next(iter(own.values())).games
        plot.regret(
            {us: score.curve for us, score in own.items()},
            simulate_job.stage_ends(rounds),
            value=value,
            value_name=value_name,
            title=f"Against {adversary}" + f": the mean of {games:,} games" * (games > 1),
            axes=axes,
        )
    write_picture(draft, figure)
