"""The one-step mixture of one series: `Experts`, over every member and their blend.

The *blend* weighs the members by their recent errors. It is accurate but has no bound, so it plays
as one more expert, with nearly all the prior.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

import jaxminimax as jm
from jaxminimax.forecast import trends
from jaxminimax.forecast.loops import RUNS_ONCE, scan_live
from jaxminimax.forecast.merit import Record
from jaxminimax.games.rollout import play_round

BLEND_PRIOR = 0.999
MEAN = "the mean so far"


class Mixer(NamedTuple):
    """What all series share. A `floor` of NaN is zero until a value is negative."""

    experts: jm.Strategy
    floor: Float[Array, ""]


class Mixture(NamedTuple):
    """What is remembered.

    Attributes:
        experts: The game's state.
        record: The errors of the trend members' mean, of each lag member and of `mean`.
        observations: How many rounds had a value.
        mean: That of the trimmed values.
        last: The latest value.
        lowest: The least, or zero.
        scores: Total squared errors: the mixture's, the last value's and last season's.
    """

    experts: jm.State
    record: Record
    observations: Int[Array, ""]
    mean: Float[Array, ""]
    last: Float[Array, ""]
    lowest: Float[Array, ""]
    scores: Float[Array, " 3"]


class Row(NamedTuple):
    """A round's value, that of a season before, and what the members made of it."""

    y: Any
    season_ago: Any
    trend: trends.Round
    lagged: Any


@functools.lru_cache(maxsize=16)
def solved(lagged: int) -> tuple[jm.Strategy, Mixture]:
    """The strategy and first state, with so many lag members. Call it under float64."""
    count = len(trends.NAMES) + lagged + 1
    strategy, state = _solve(np.r_[BLEND_PRIOR, np.full(count, (1 - BLEND_PRIOR) / count)])
    zero, record = np.zeros(()), Record.blank(lagged + 2)
    rest: Any = np.zeros((), int), zero, zero, zero, np.zeros(3)
    return strategy, Mixture(jax.device_get(state), record, *rest)


def play(mixer: Mixer, state: Mixture, rows: Row, live: Array) -> Any:
    """For `loops.run`. It gives each round's prediction and floor."""

    def step(state: Mixture, row: Row) -> tuple[Mixture, Any]:
        record, forecasts, floor, _ = _experts(mixer, state, row)
        experts, (prediction, _) = play_round(mixer.experts.rules, state.experts, row.y, forecasts)
        prediction, seen = jnp.maximum(prediction, floor), ~jnp.isnan(row.y)
        season_ago = jnp.where(jnp.isnan(row.season_ago), state.last, row.season_ago)
        squares = (jnp.stack([prediction, state.last, season_ago]) - row.y) ** 2
        after = Mixture(
            experts=experts,
            record=record,
            observations=state.observations + seen.astype(int),
            mean=state.mean
            + jnp.where(seen, row.trend.value - state.mean, 0)
            / (state.observations + 1).astype(float),
            last=jnp.where(seen, row.y, state.last),
            lowest=jnp.where(row.y < state.lowest, row.y, state.lowest),
            scores=state.scores + jnp.where(seen & (state.observations > 0), squares, 0),
        )
        return after, (jnp.stack([prediction, floor]), None)

    return scan_live(step, state, rows, live)


def shares(mixer: Mixer, state: Mixture, row: Row) -> Float[Array, " members"]:
    """Each member's share of the round's prediction, its part in the blend included."""
    _, forecasts, _, blend = _experts(mixer, state, row)
    weights = state.experts.memory.hedge.weights(mixer.experts.rules.prior, ~jnp.isnan(forecasts))
    return weights[1:] + weights[0] * jnp.concatenate([blend[0] * row.trend.weights, blend[1:]])


def certificate(mixer: Mixer, state: Mixture) -> tuple[Array, Array]:
    """The regret against the best expert, and the bound on it."""
    result = mixer.experts.result(state.experts)
    return result.regret, result.certificate.guarantee


def _experts(mixer: Mixer, state: Mixture, row: Row) -> tuple[Record, Array, Array, Array]:
    """The record after the round, the experts' forecasts, their floor and the blend's weights."""
    trend = row.trend
    floor = jnp.where(jnp.isnan(mixer.floor), jnp.where(state.lowest < 0, -jnp.inf, 0), mixer.floor)
    mean = jnp.where(state.observations > 0, state.mean, jnp.nan)
    parts = jnp.maximum(jnp.concatenate([trend.mean[None], row.lagged, mean[None]]), floor)
    record, _, weights, blend = state.record.step(parts, trend.value, trend.kept, trend.sparse)
    forecasts = jnp.concatenate([blend[None], jnp.maximum(trend.members, floor), parts[1:]])
    return record, forecasts, floor, weights


@jax.jit(compiler_options=RUNS_ONCE)
def _solve(prior: Array) -> tuple[jm.Strategy, jm.State]:
    strategy = jm.solve(jm.Experts(len(prior), prior))
    return strategy, strategy.init(0.0)
