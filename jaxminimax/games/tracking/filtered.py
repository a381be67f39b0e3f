"""The fixed-horizon strategy in state-space form: two sweeps, then a small linear filter."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

from jaxminimax.games.algebra import dot, squared_norm
from jaxminimax.games.contract import Strategy
from jaxminimax.games.scoring import cancels
from jaxminimax.games.status import first_fault
from jaxminimax.games.tracking.covariances import as_matrix, predict_covariance, scaled
from jaxminimax.games.tracking.description import Description
from jaxminimax.games.tracking.faults import LOST_COVARIANCE
from jaxminimax.games.tracking.fixed import Filter, FixedRules, Rounds
from jaxminimax.games.tracking.kalman import (
    CovarianceState,
    Estimate,
    Gains,
    backward_step,
    covariance_step,
    filter_step,
    first_covariances,
    restored_anchor,
    stored_anchor,
)
from jaxminimax.games.tracking.models import GeneralModel, Model, SmoothModel
from jaxminimax.games.tracking.riccati import divide
from jaxminimax.games.tracking.signals import Signals, warmup_surplus
from jaxminimax.scans import Merged, sweep


class Weights(NamedTuple):
    """A round's gains, the move's weights on the offset, f_t, and the model's round_input."""

    kalman: Float[Array, "T n"]
    anchor: Float[Array, "T n"] | None
    move: Float[Array, "T n"]
    fit: Float[Array, " T"]
    round_input: Array | None


def closing_form(model: Model, covariances: CovarianceState) -> Float[Array, "n n"] | None:
    """With zero ends, the precision on the last offset that ending at zero brings."""
    if not isinstance(model, SmoothModel) or model.waits:
        return None
    k, dynamics = model.penalty.order, model.dynamics(None)
    noise = scaled(dynamics.noise, 1 / (1 + model.lam))
    covariance = as_matrix(predict_covariance(covariances.covariance, dynamics.transition, noise))
    ahead = jnp.asarray(dynamics.transition[model.own_entries])
    return dot(ahead.T, divide(covariance[:k, :k], ahead))


class KalmanFilter(Filter):
    """The filter of a `Smooth` or `StateSpace` penalty: O(T n^3) once, then O(n^2 d) a round.

    Attributes:
        model: The state-space form of the game.
        closing: What zero ends add to the comparator's loss, as a form on the last offset.
    """

    model: Model
    closing: Float[Array, "n n"] | None

    def sizes(self, rounds: Rounds) -> tuple[int, ...]:
        return (len(self.model.lift),) * 2

    def as_memory(self, *arrays: Array) -> Estimate:
        return Estimate(*arrays)

    def raised(self, memory: Estimate, amount: Array) -> Estimate:
        return memory.raised(self.model, amount)

    def step(self, weights: Weights, memory: Estimate, y: Array) -> tuple[Estimate, Signals]:
        kalman, anchor, move, _, round_input = weights
        own, anchor = self.model.depth, restored_anchor(self.model, anchor)
        if self.closing is not None and len(kalman) > own:
            # Nothing corrects the Kalman state's copy, so renew it before its rounding can drift.
            copy = (memory.anchor + memory.offset)[: len(kalman) - own]
            memory = Estimate(memory.anchor, jnp.concatenate([memory.offset[:own], copy]))
        return filter_step(memory, y, self.model.dynamics(round_input), kalman, anchor, move)

    def comparator_term(self, row: Rounds, signals: Signals) -> Float[Array, ""]:
        fitted = row.weights.fit * squared_norm(signals.innovation)
        model = self.model
        if not model.warmup and not (isinstance(model, GeneralModel) and model.order):
            return fitted
        warm = row.scored == 0 if row.observed is None else (row.scored == 0) & row.observed
        return fitted + jnp.where(warm, warmup_surplus(signals, row.c), 0)

    def closing_loss(self, memory: Estimate) -> Float[Array, ""] | None:
        if self.closing is None:
            return None
        return jnp.sum(memory.offset * dot(self.closing, memory.offset))

    @property
    def is_robust(self) -> bool:
        return not self.model.is_fragile(False)


def solve_filtered(game: Description, status: Array, model: Model) -> Strategy:
    """Two sweeps: the covariances forwards, and then R_t backwards."""
    round_inputs = model.round_inputs(game.elapsed)
    observed = None if game.missing is None else ~game.missing
    fragile = model.is_fragile(observed is not None or game.elapsed is not None)

    def forwards(
        covariances: CovarianceState, row: Any
    ) -> tuple[CovarianceState, tuple[Gains, Any]]:
        update = covariance_step(model, covariances, model.dynamics(row[0]))
        covariances, gains = update.given(row[1])
        gains = gains._replace(anchor=stored_anchor(model, gains.anchor, observed))
        return covariances, (gains, Merged(update.sound, "all") if fragile else None)

    def backwards(future: Array, row: Any) -> tuple[Array, tuple[Array, Array]]:
        gains = row[1]._replace(anchor=restored_anchor(model, row[1].anchor))
        past, c, move = backward_step(future, model.dynamics(row[0]), gains)
        return past, (c, move)

    start = first_covariances(model)
    end, (gains, sound) = sweep(forwards, start, (round_inputs, observed), length=game.horizon)
    status = first_fault(status, (not fragile or sound, LOST_COVARIANCE))
    closing, rho = closing_form(model, end), model.observation_noise
    closing = None if closing is None else rho * closing
    last = jnp.zeros_like(as_matrix(end.covariance)) if closing is None else -closing
    _, (c, move) = sweep(backwards, last, (round_inputs, gains), reverse=True)

    weights = Weights(gains.kalman, gains.anchor, move, rho * gains.precision, round_inputs)
    bound = game.bound if game.bound.ndim else None
    rounds = Rounds(c, gains.scored.astype(c.dtype), observed, bound, weights)
    rules = FixedRules(rounds, KalmanFilter(model, closing), game.bound)
    if isinstance(model, GeneralModel):
        status = first_fault(status, (_passes_a_trial(rules), LOST_COVARIANCE))
    return rules.strategy(game, status)


def _passes_a_trial(rules: FixedRules) -> Bool[Array, ""]:
    """Whether the identity holds on noise in the first rounds, where huge gains cost digits."""
    fixed = lax.stop_gradient(rules)
    count, last = jnp.cumsum(fixed.rounds.scored), 8 * fixed.filter.sizes(fixed.rounds)[0]
    z = jnp.where(count <= last, fixed.rounds.scored * jnp.sin(count**2), 0)
    memory = fixed.start(jnp.zeros_like(z[0]))
    loss, comparator_loss, identity = fixed.rehearse(memory, jnp.int32(0), z)
    return cancels(loss, -comparator_loss, -identity)
