"""The models that the forecaster mixes: a level and a slope, each played as an endless game."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

import jaxminimax as jm
from jaxminimax.forecast.loops import RUNS_ONCE


class Trend(NamedTuple):
    """A model's slope. Variances are in units of the level's and the observation's together."""

    name: str
    damping: float
    noise: float
    start: float


# A finite start shrinks the first slopes towards zero, which short series need.
NO_TREND = Trend("no trend", 0.0, 0.0, 0.0)
STEADY = Trend("steady trend", 1.0, 1e-6, 0.1)
DRIFTING = Trend("drifting trend", 1.0, 0.003, 0.3)
QUICK = Trend("quick trend", 1.0, 0.03, 1.0)
DAMPED = Trend("damped trend", 0.9, 0.3, 3.0)
FLEETING = Trend("fleeting trend", 0.7, 3.0, 5.0)
REBOUND = Trend("rebound", -0.4, 0.3, 0.3)

# The variance of the level's steps over that of the observation's noise, and the trend.
MODELS = (
    (0.001, NO_TREND),
    (0.001, STEADY),
    (0.03, NO_TREND),
    (0.03, STEADY),
    (0.15, NO_TREND),
    (0.15, REBOUND),
    (0.15, DRIFTING),
    (0.7, NO_TREND),
    (0.7, STEADY),
    (0.7, DAMPED),
    (4.0, STEADY),
    (4.0, QUICK),
    (100.0, NO_TREND),
    (100.0, DRIFTING),
    (100.0, DAMPED),
    (100.0, FLEETING),
)
MODEL_NAMES = tuple(f"level {noise:g}, {trend.name}" for noise, trend in MODELS)


@functools.lru_cache(maxsize=16)
def solve_bank(caution: float) -> jm.Strategy:
    """Every model's strategy, stacked on a leading axis. Call it under float64."""
    table = np.array([(noise, *trend[1:]) for noise, trend in MODELS])
    return _solve(table, caution)


@jax.jit(compiler_options=RUNS_ONCE)
def _solve(table: Array, caution: Array) -> jm.Strategy:
    def solve(row: Array) -> jm.Strategy:
        level, damping, noise, start = row
        model = jm.StateSpace(
            transition=jnp.array([[1.0, 1.0], [0.0, damping]]),
            observation=jnp.array([1.0, 0.0]),
            noise=jnp.array([level, noise * (1 + level)]),
            start=jnp.array([jnp.inf, start * (1 + level)]),
        )
        domain = jm.Innovations(jnp.array([caution, 1.0]))
        return jm.solve(jm.Tracking(None, 1.0, penalty=model, domain=domain))

    return jax.vmap(solve)(table)
