"""`jaxminimax simulate`: play learners against adversaries, and compare regret with the value."""

import enum
from pathlib import Path
from typing import Annotated, Any

import jax
import numpy as np
from typer import Argument, Option

import jaxminimax as jm
from jaxminimax.arena.padding import refereed
from jaxminimax.cli import simulate_job, simulate_report
from jaxminimax.cli.console import say
from jaxminimax.cli.simulate_job import ADVERSARIES, RIVALS, SEARCH, STRATEGY, Contest
from jaxminimax.cli.writing import (
    PICTURES,
    TABLES,
    drafts,
    load_plots,
    plot_path,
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
    f"{', '.join([STRATEGY, *RIVALS])}; repeatable. NAME=NUMBER sets its first parameter. "
    "Default: the strategy and two rivals."
)
ROUNDS_HELP = "Rounds a game. Several, such as 10,100,1000, make a sweep. Default: 1000."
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
        list[str] | None, Option("--rounds", "--horizon", metavar="T", help=ROUNDS_HELP)
    ] = None,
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
    horizons = _horizons(rounds or ["1000"])
    numbers = _size(game, horizons[-1], settings.get("dim", 1), adversaries)

    with drafts((output, TABLES), (plot, PICTURES)) as (table_draft, plot_draft):
        if plot_draft:
            load_plots()
        key, size = jax.random.key(seed), simulate_job.batch_size(games, numbers)
        names = simulate_job.listed(learner or [STRATEGY, *USUAL_RIVALS[game]])
        samples = max(2, simulate_job.batch_size(BRACKET_GAMES, numbers))
        longest, contests = _game(game, horizons[-1], settings, seed), []
        sweeps = len(horizons) > 1
        for n in horizons:
            of = f" {n} rounds" * sweeps
            with progress(f"Solving{of}"):
                learners = {name: simulate_job.learner_named(name, longest, n) for name in names}
                solved = jm.padded(longest, n) if sweeps else jm.solve(longest)
                exact = jm.is_exact(refereed(solved)[0])
                bracket = None if exact else jm.bracket(solved, key, samples)
            with progress(f"Playing{of}", len(adversaries) * len(learners) * games) as advance:
                scores = {
                    (them, us): simulate_job.play_match(
                        solved, player, them, key, games, size, advance
                    )
                    for them in adversaries
                    for us, player in learners.items()
                }
            contests.append(Contest(n, float(solved.value), bracket, scores))
        if table_draft:
            simulate_report.write(table_draft, contests)
        if plot_draft:
            simulate_report.draw(plot_draft, contests)

    described = "".join(f", {_flag(name)} {v}" for name, v in settings.items() if v is not None)
    for contest in contests:
        say(f"{game}, {contest.rounds} rounds{described}")
        simulate_report.show(contest)
    for name, path in (("Table", output), ("Plot", plot)):
        if path:
            say(f"{name}: {path}")


def _flag(name: str) -> str:
    return name.replace("_", "-")


def _horizons(given: list[str]) -> list[int]:
    """The distinct horizons in the options, from the shortest."""
    texts = [text for option in given for text in option.split(",")]
    try:
        horizons = sorted({int(text) for text in texts})
    except ValueError:
        horizons = [0]
    if horizons[0] < 1 or horizons[-1] > MAX_ROUNDS:
        got = ",".join(texts)
        raise ValueError(f"--rounds takes whole numbers from 1 to {MAX_ROUNDS:,}, not {got!r}")
    return horizons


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
