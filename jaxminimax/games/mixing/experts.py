"""The experts game: combine forecasts, against the best of them in hindsight."""

from typing import Any, ClassVar, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxminimax.games.algebra import along, squared_norm
from jaxminimax.games.arrays import Numbers, as_float, check_count, is_size
from jaxminimax.games.contract import Game, Strategy
from jaxminimax.games.mixing.hedge import (
    Hedge,
    Weights,
    as_prior,
    bound_on_gaps,
    check_prior,
    weighted_mean,
)
from jaxminimax.games.parametrisations import Parametrisation, positive
from jaxminimax.games.records import Entry, State, in_dtype_of
from jaxminimax.games.rollout import first_state, play_rounds
from jaxminimax.games.rules import Domain, Rules
from jaxminimax.games.single_shot import BallDomain, squared_ratio, within_ball
from jaxminimax.games.status import BAD_BOUND, NON_FINITE_OUTCOME, Status, first_fault, poison

BAD_FORECAST = Status.define(
    "BAD_FORECAST",
    81,
    "an expert's forecast is infinite, or too large for its dtype. NaN marks an absent expert",
)

Forecasts = Float[Array, "n ..."]


class Experts(Game):
    """Predict from `n` forecasts of each outcome, against the best forecaster in hindsight.

    The forecasts are passed as `x`, `(T, n)` or `(T, n, d)`. The strategy predicts their weighted
    mean. It has no parameter and no unit, and its regret stays bounded however long it plays, as
    long as the experts' errors do. That is a guarantee, and is not minimax.

    An outcome of NaN is a gap. An expert whose forecast has a NaN is absent, and is charged the
    strategy's own loss. With nobody present the prediction is NaN, and the round is a gap.

    Args:
        n: The number of experts.
        prior: Their positive weights at the start, in any unit. By default equal.
        warmup: How many first rounds go unscored. One huge early error slows all later learning.
        bound: How far from the prediction an adversary may put an outcome. No prediction uses it.

    Example:
        >>> import jaxminimax as jm
        >>> forecasts = [[0.0, 1.0], [0.0, 2.0], [0.0, 3.0]]
        >>> result = jm.play(jm.solve(jm.Experts(2)), [1.0, 2.0, 3.0], forecasts)
        >>> [round(prediction, 2) for prediction in result.predictions.tolist()]
        [0.5, 1.88, 3.0]
    """

    prior: Weights
    bound: Float[Array, ""]
    n: int = eqx.field(static=True)
    warmup: int = eqx.field(static=True)
    horizon: ClassVar[None] = None

    def __init__(
        self,
        n: int,
        prior: Numbers | None = None,
        *,
        warmup: int = 0,
        bound: Numbers = 1.0,
    ) -> None:
        self.n, self.warmup = check_count("n", n, 1), check_count("warmup", warmup, 0)
        self.prior, self.bound = as_prior(prior, self.n), as_float(bound)
        if self.bound.ndim:
            raise ValueError(f"bound must be a scalar, got shape {self.bound.shape}")

    def check(self) -> Int[Array, ""]:
        return first_fault(check_prior(self.prior), (is_size(self.bound), BAD_BOUND))

    def sweep(self, status: Int[Array, ""]) -> Strategy:
        rules = ExpertRules(self.prior / jnp.sum(self.prior), self.bound, self.warmup)
        return Weighing(self, jnp.full_like(self.bound, jnp.inf), status, rules)

    def best_predictions(self, y: Array, x: Any) -> Array:
        ok = first_fault()
        rules = self.sweep(ok).rules
        state, (ours, _) = play_rounds(rules, first_state(rules, y[0], ok), y, x, True)
        best = x[:, jnp.argmin(state.memory.hedge.behind)]
        return jnp.where(along(_present(best), best), best, ours)

    def check_hindsight(self, x: Array | None) -> Int[Array, ""]:
        return first_fault((x is None or _is_usable(x), BAD_FORECAST))

    def check_path(self, path: Array, y: Array) -> Int[Array, ""]:
        return first_fault((~jnp.isinf(y), NON_FINITE_OUTCOME))

    def parametrisation(self, name: str, start: Array) -> Parametrisation:
        return positive


class Weighing(Strategy):
    """A strategy that predicts a weighted mean of experts, or of other strategies."""

    def weights(self, state: State) -> Weights:
        """Each one's share of the next prediction, if all are present."""
        return _weights(self, state)


@jax.jit
def _weights(strategy: Strategy, state: State) -> Weights:
    (prior,) = in_dtype_of(state, strategy.rules.prior)
    return poison(state.memory.hedge.weights(prior), state.status)


class Memory(NamedTuple):
    """An outcome of zeros, the weights' state, and how much of the warm-up has passed."""

    zero: Array
    hedge: Hedge
    warmed: Int[Array, ""]


class ExpertRules(Rules[Forecasts]):
    """The identity's terms are the gaps of `hedge`."""

    rounds: ClassVar[None] = None

    prior: Weights
    bound: Float[Array, ""]
    warmup: int = eqx.field(static=True)

    def start(self, zero: Array) -> Memory:
        return Memory(zero, Hedge.start(self.prior), jnp.zeros((), jnp.int32))

    def blank_input(self, zero: Array) -> Forecasts:
        return jnp.zeros_like(zero, shape=(len(self.prior), *zero.shape))

    def check_round(self, row: Forecasts | None, memory: Memory) -> Int[Array, ""]:
        shape = self.blank_input(memory.zero).shape
        if row is None or row.shape != shape:
            got = "none" if row is None else f"shape {row.shape}"
            raise ValueError(f"each round needs its forecasts as x, of shape {shape}; got {got}")
        return first_fault((_is_usable(row), BAD_FORECAST))

    def preview(self, row: Forecasts, memory: Memory) -> tuple[Array, Any]:
        return jnp.where(jnp.any(_present(row)), self._mean(row, memory), jnp.nan), None

    def step(self, row: Forecasts, memory: Memory, y: Array) -> tuple[Memory, tuple[Array, Entry]]:
        present, mean, scored = _present(row), self._mean(row, memory), self._scored(row, memory, y)
        forecasts = jnp.where(along(present, row), row, mean[None])
        error = jnp.where(scored, y - mean, 0)
        losses = jax.vmap(lambda a: squared_norm(jnp.where(scored, y - a, 0)))(forecasts)
        loss, squared_scale = squared_norm(error), squared_ratio(error, self.bound)
        hedge, gap, rise = memory.hedge.after(self.prior, loss, losses)
        # An infinite outcome is a fault in an unscored round too.
        loss = jnp.where(jnp.any(jnp.isinf(y)) | ~jnp.isfinite(gap), jnp.nan, loss)
        legal, always = within_ball(squared_scale), jnp.array(True)
        entry = Entry(loss, rise, gap, jnp.zeros_like(loss), squared_scale, legal, always)
        after = Memory(memory.zero, hedge, jnp.minimum(memory.warmed + 1, self.warmup))
        return after, (jnp.where(jnp.any(present), mean, jnp.nan), entry)

    def prediction(self, row: Forecasts, signals: Any) -> Array:
        return signals[0]

    def entry(self, row: Forecasts, signals: Any, y: Array) -> Entry:
        return signals[1]

    def loss(self, row: Forecasts, memory: Memory, prediction: Array, y: Array) -> Float[Array, ""]:
        return squared_norm(jnp.where(self._scored(row, memory, y), y - prediction, 0))

    def correction(self, state: State, finished: bool) -> Float[Array, ""]:
        return jnp.max(state.memory.hedge.corrections(self.prior))

    def guarantee(self, state: State) -> Float[Array, ""]:
        hedge = state.memory.hedge
        allowed = jnp.min(hedge.allowances(self.prior) + hedge.behind)
        return bound_on_gaps(state.ledger, allowed, self.correction(state, False))

    def domain(self, row: Forecasts, state: State) -> Domain:
        return BallDomain(self._mean(row, state.memory), self.bound, state.memory.zero)

    def _mean(self, row: Forecasts, memory: Memory) -> Array:
        present = _present(row)
        weights = memory.hedge.weights(self.prior, present)
        return weighted_mean(weights, jnp.where(along(present, row), row, 0))

    def _scored(self, row: Forecasts, memory: Memory, y: Array) -> Array:
        return ~jnp.isnan(y) & jnp.any(_present(row)) & (memory.warmed >= self.warmup)


def _present(rows: Array) -> Bool[Array, " n"]:
    return ~jnp.any(jnp.isnan(rows).reshape(len(rows), -1), axis=1)


def _is_usable(forecasts: Array) -> Array:
    return ~jnp.isinf(forecasts * forecasts)
