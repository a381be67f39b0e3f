"""Rivals at their best: each is given the parameter with the least worst-case regret."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import jax
import numpy as np

import jaxminimax as jm


class Tuned(NamedTuple):
    parameter: Any
    worst: jm.Simulation


def best_of(
    strategy: jm.Strategy, rival: Callable[[Any], Any], parameters: Iterable[Any], **search: Any
) -> Tuned:
    """The search is local, so each parameter also meets the series found for the others."""
    learners = {parameter: rival(parameter) for parameter in parameters}
    found = [jm.worst_case(strategy, one, jax.random.key(0), **search) for one in learners.values()]
    series = [jm.replay(np.asarray(game.outcomes)) for game in found]

    def worst(parameter: Any) -> Tuned:
        games = [jm.simulate(strategy, learners[parameter], y) for y in series]
        return Tuned(parameter, max(games, key=lambda game: float(game.regret)))

    return min(map(worst, learners), key=lambda tuned: float(tuned.worst.regret))


def best_smoothing(strategy: jm.Strategy, count: int, **search: Any) -> Tuned:
    """Among `count` rates up to 1, which repeats the last value."""
    rates = np.linspace(0, 1, count + 1)[1:]
    return best_of(
        strategy, lambda rate: jm.rivals.exponential_smoothing(strategy.game, rate), rates, **search
    )


def least_smoothing_loss(y: np.ndarray) -> float:
    """The loss of exponential smoothing from round 2 on, at the rate that is best in hindsight."""
    rates = np.linspace(0, 1, 201).reshape(-1, *[1] * (y.ndim - 1))
    level, losses = y[0] + 0 * rates, 0 * rates
    for outcome in y[1:]:
        level, losses = level + rates * (outcome - level), losses + (outcome - level) ** 2
    return float(losses.reshape(len(rates), -1).sum(axis=1).min())
