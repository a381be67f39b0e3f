"""Follow the leader and gradient descent can be made to regret more than the minimax strategy."""

import jax
import numpy as np

import jaxminimax as jm
from experiments.claims.report import THEORY, Report, label, listed

STEPS = np.geomspace(1 / 32, 2, 7)
NAMES = "minimax", "follow the leader", "gradient descent, best of 7 step sizes"


def worst_games(strategy: jm.Strategy) -> list[jm.Simulation]:
    """Each learner's own worst game: the maximin law for ours, and a search for the others."""
    game, key = strategy.game, jax.random.key(0)
    descents = [
        jm.worst_case(strategy, jm.rivals.gradient_descent(game, step), key) for step in STEPS
    ]
    return [
        jm.simulate(strategy, key=key),
        jm.worst_case(strategy, jm.rivals.follow_the_leader(game), key),
        min(descents, key=lambda found: float(found.regret)),
    ]


def running_regret(played: jm.Simulation) -> np.ndarray:
    a, y = np.asarray(played.predictions)[:, 0], np.asarray(played.outcomes)[:, 0]
    return np.cumsum((a - y) ** 2 - y**2) + np.cumsum(y) ** 2 / np.arange(1, len(y) + 1)


def run(report: Report) -> None:
    horizons, regrets = report.size((100,), (10, 100, 1000)), []
    left, right = report.panels(2, "Each learner against its own worst adversary, on [−1, 1]")
    for horizon in horizons:
        strategy = jm.solve(jm.Ball(horizon, 1))
        games, value = worst_games(strategy), float(strategy.value)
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
    label(left, "One game of 100 rounds", "round", "regret so far", "lower right")
    for name, curve in zip(NAMES, np.transpose(regrets), strict=True):
        right.semilogx(horizons, curve, "o-", label=name)
    right.set_ylim(0)
    label(right, "The rivals' true worst cases are at least these", "horizon T", "final regret")
