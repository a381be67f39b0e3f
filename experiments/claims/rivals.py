"""The usual learners, even at their best settings, regret more than the minimax strategy."""

import functools
import itertools

import jax
import numpy as np

import jaxminimax as jm
from experiments.claims.report import THEORY, Report, label, listed
from experiments.claims.tuned import best_of

NAMES = (
    "minimax",
    "follow the leader",
    "gradient descent, best step",
    "online Newton step, best step and ridge",
    "regularised leader, best ridge",
)


def worst_games(horizon: int, report: Report) -> list[jm.Simulation]:
    """Each learner's own worst game: the maximin law for ours, and a search for the others."""
    # A regression on a constant is the same game, with the rivals that need features.
    ball, line = jm.Ball(horizon, 1), jm.Regression(np.ones((horizon, 1)))
    strategy, key = jm.solve(ball), jax.random.key(0)
    scales = 2 ** report.size(np.zeros(1), np.linspace(-2, 2, 17))
    pairs = report.size([(1.0, 2.0)], list(itertools.product(scales[4:11], (1, 2, 4, 8, 16))))
    return [
        jm.simulate(strategy, key=key),
        jm.worst_case(strategy, jm.rivals.follow_the_leader(ball), key),
        best_of(strategy, functools.partial(jm.rivals.gradient_descent, ball), scales / 4).worst,
        best_of(
            jm.solve(line),
            lambda pair: jm.rivals.online_newton_step(line, pair[0], pair[1], 1.0),
            pairs,
        ).worst,
        best_of(jm.solve(line), functools.partial(jm.rivals.online_ridge, line), 2 * scales).worst,
    ]


def running_regret(played: jm.Simulation) -> np.ndarray:
    a, y = np.ravel(np.asarray(played.predictions)), np.ravel(np.asarray(played.outcomes))
    return np.cumsum((a - y) ** 2 - y**2) + np.cumsum(y) ** 2 / np.arange(1, len(y) + 1)


def run(report: Report) -> None:
    horizons, regrets = report.size((100,), (10, 100, 1000)), []
    left, right = report.panels(2, "Each learner against its own worst adversary, on [−1, 1]")
    for horizon in horizons:
        strategy = jm.solve(jm.Ball(horizon, 1))
        games, value = worst_games(horizon, report), float(strategy.value)
        regrets.append(np.array([running_regret(played)[-1] for played in games]))
        report.check([played.certificate.in_domain for played in games], "all outcomes are legal")
        report.check_equal(regrets[-1][0], value, f"T = {horizon}: minimax regrets {value:.3f}")
        report.check(regrets[-1][1:] > value, f"the rivals regret {listed(regrets[-1][1:], '.3f')}")
        ours = np.array([played.strategy_regret for played in games[1:]])
        report.check(ours <= value * (1 + 1e-9), "on their worst games, ours keeps to the value")
        if horizon == 100:
            for name, played in zip(NAMES, games, strict=True):
                left.plot(np.arange(1, horizon + 1), running_regret(played), label=name)
            left.axhline(value, **THEORY, label="value")
    label(left, "One game of 100 rounds", "round", "regret so far", None)
    for name, curve in zip(NAMES, np.transpose(regrets), strict=True):
        right.semilogx(horizons, curve, "o-", label=name)
    right.set_ylim(0, 1.5 * np.max(regrets))
    label(right, "The rivals' true worst cases are at least these", "horizon T", "final regret")
