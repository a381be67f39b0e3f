"""The strategy with no horizon: the actual gains of each round, and one fixed Q for all of them."""

from typing import Any, ClassVar, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxminimax.games.algebra import dot, power
from jaxminimax.games.arrays import check_count, is_positive
from jaxminimax.games.contract import Strategy
from jaxminimax.games.coordinates import for_each_coordinate, over_coordinates
from jaxminimax.games.levels import from_zero
from jaxminimax.games.records import Entry, State, in_dtype_of
from jaxminimax.games.rules import Domain, Rules
from jaxminimax.games.status import first_fault, poison
from jaxminimax.games.tracking.covariances import Factors, variances_of
from jaxminimax.games.tracking.description import Description, check_elapsed
from jaxminimax.games.tracking.faults import BAD_TIMES, LOST_COVARIANCE, OVERFLOW, RUNAWAY_DOMAIN
from jaxminimax.games.tracking.kalman import (
    CovarianceState,
    Estimate,
    backward_step,
    covariance_step,
    filter_step,
    first_covariances,
    first_estimate,
    stopping_cost,
)
from jaxminimax.games.tracking.models import Model
from jaxminimax.games.tracking.signals import Signals, ball_of, entry_of, scored_loss
from jaxminimax.games.tracking.steady import Steady, steady_state
from jaxminimax.scans import Total, scan

Elapsed = Float[Array, ""] | None


class Memory(NamedTuple):
    """If outcomes may be missing, each coordinate has its own covariances, on the trailing axes."""

    covariances: CovarianceState
    estimate: Estimate
    correction: Total


class _Round(NamedTuple):
    covariances: CovarianceState
    estimate: Estimate
    correction: Any
    signals: Signals
    c: Array
    scored: Array
    fit: Array
    sound: Array


class StreamStrategy(Strategy):
    """A tracking strategy for an endless stream, in constant time and memory a round.

    No value is guaranteed in advance, so `value` is infinite. `result(state)` gives the guarantee
    at any moment, and it grows by `rate` a round once the gains have settled.
    """

    @property
    def rate(self) -> Float[Array, ""]:
        """The regret guaranteed for each round on the game's domain, in the long run."""
        return self.rules.steady.c * self.rules.bound**2

    def forecast(self, state: State, steps: int) -> Array:
        """The comparator's model, run `steps` rounds ahead. Only `predict` has a guarantee."""
        return _forecast(self.rules.model, state, check_count("steps", steps, 1))


def solve_stream(game: Description, status: Array, model: Model) -> StreamStrategy:
    """The fixed point of both sweeps."""
    steady, follows = steady_state(model)
    finite = jnp.isfinite(steady.Q), OVERFLOW
    status = first_fault(status, (follows, RUNAWAY_DOMAIN), finite)
    rules = SteadyRules(model, poison(steady, status), game.bound, game.gaps)
    return StreamStrategy(game, jnp.full_like(game.lam, jnp.inf), status, rules)


class SteadyRules(Rules[Elapsed]):
    """A stream's round. With `gaps`, an outcome of NaN is missing."""

    rounds: ClassVar[None] = None

    model: Model
    steady: Steady
    bound: Float[Array, ""]
    gaps: bool = eqx.field(static=True)

    def start(self, zero: Array) -> Memory:
        covariances = first_covariances(self.model)
        if self.gaps:
            covariances = for_each_coordinate(covariances, zero)
        nothing = Total.of(jnp.zeros_like(zero, shape=()))
        return Memory(covariances, first_estimate(self.model, zero), nothing)

    def has_begun(self, state: State) -> Array:
        covariances, estimate, _ = state.memory
        return jnp.broadcast_to(covariances.seen > 0, estimate.anchor.shape[1:])

    def raised(self, memory: Memory, amount: Array) -> Memory:
        return memory._replace(estimate=memory.estimate.raised(self.model, amount))

    def zero_outcome(self, memory: Memory) -> Array:
        return jnp.zeros_like(memory.estimate.anchor[0])

    def check_round(self, row: Elapsed, memory: Memory) -> Int[Array, ""]:
        status = first_fault()
        if row is not None:
            check_elapsed(getattr(self.model, "penalty", None), jnp.shape(row))
            status = first_fault((is_positive(row), BAD_TIMES))
        if not self.model.is_fragile(self.gaps or row is not None):
            return status
        covariance = memory.covariances.covariance
        if isinstance(covariance, Factors):  # Such weights put f in [0, 1] by themselves.
            sound = (covariance.weights >= 0) & jnp.isfinite(covariance.weights)
        else:
            sound = self.preview(row, memory).sound
        return first_fault(status, (sound, LOST_COVARIANCE))

    def step(self, row: Elapsed, memory: Memory, y: Array) -> tuple[Memory, _Round]:
        played = self._play(memory, y, row)
        added = jnp.sum(jnp.where(played.scored > 0, played.correction, 0))
        return Memory(played.covariances, played.estimate, memory.correction.plus(added)), played

    def preview(self, row: Elapsed, memory: Memory) -> _Round:
        return self._play(memory, self.zero_outcome(memory), row, preview=True)

    def prediction(self, row: Elapsed, signals: _Round) -> Array:
        return signals.signals.centre + signals.signals.move

    def late_prediction(self, row: Elapsed, memory: Memory, delay: Any, pending: Array) -> Array:
        """The comparator's model, run ahead to this round."""
        elapsed = None if row is None else row + jnp.sum(pending)
        transition, observation, *_ = self.model.dynamics(elapsed)
        ahead = power(transition, delay + 1, len(pending) + 1) if row is None else transition
        return dot(dot(observation, ahead), memory.estimate.anchor + memory.estimate.offset)

    def entry(self, row: Elapsed, signals: _Round, y: Array) -> Entry:
        *_, seen, c, scored, fit, _ = signals
        fitted = jnp.sum(scored * fit * seen.innovation**2)
        entry = entry_of(seen, c, scored, self.bound)
        # Here XLA sees that `scored` is a flag, and its product would hide a bad unscored outcome.
        loss = jnp.where(jnp.all(jnp.isfinite(seen.z)), entry.loss, jnp.nan)
        return entry._replace(loss=loss, comparator_loss=fitted)

    def loss(self, row: Elapsed, memory: Memory, prediction: Array, y: Array) -> Float[Array, ""]:
        return scored_loss(prediction, y, self._play(memory, y, row).scored)

    def correction(self, state: State, finished: bool) -> Float[Array, ""]:
        return state.memory.correction.value

    def check_scores(self, state: State) -> Int[Array, ""]:
        variances = variances_of(state.memory.covariances.covariance)
        slack = jnp.finfo(variances.dtype).eps ** 0.5
        return first_fault((variances >= -slack, LOST_COVARIANCE))

    @property
    def is_robust(self) -> bool:
        return not self.model.is_fragile(False)

    def domain(self, row: Elapsed, state: State) -> Domain:
        preview = self.preview(row, state.memory)
        return ball_of(preview.signals, preview.c, self.bound)

    def _play(self, memory: Memory, y: Array, x: Any, preview: bool = False) -> _Round:
        """A `preview` leaves out the next covariances and correction, which are slow to trace."""
        model, future = self.model, self.steady.Q
        round_input = None if x is None else jnp.asarray(x, y.dtype)
        dynamics = model.dynamics(round_input)

        def one_game(covariances: CovarianceState, before: Estimate, y: Array) -> _Round:
            update = covariance_step(model, covariances, dynamics)
            # Without the barrier, XLA works out gains that a batch shares once for each series.
            update = update._replace(gains=jax.lax.optimization_barrier(update.gains))
            # The prediction comes first, so it is made as if the outcome will be observed.
            _, c, move = backward_step(future, dynamics, update.gains)
            observed = ~jnp.isnan(y) if self.gaps and not preview else None
            covariances, gains = (covariances, update.gains) if preview else update.given(observed)
            y = y if observed is None else jnp.where(observed, y, 0)
            after, signals = filter_step(before, y, dynamics, gains.kalman, gains.anchor, move)
            fit = model.observation_noise * gains.precision
            offsets = before.offset, after.offset
            added = None if preview else stopping_cost(future, dynamics, gains, fit, *offsets)
            scored = gains.scored.astype(c.dtype)
            return _Round(covariances, after, added, signals, c, scored, fit, update.sound)

        each = over_coordinates(one_game, y.ndim if self.gaps else 0)
        return each(memory.covariances, memory.estimate, y)


@jax.jit(static_argnames="steps")
def _forecast(model: Model, state: State, steps: int) -> Array:
    (model,) = in_dtype_of(state, model)
    transition, observation, *_ = model.dynamics(None)

    def ahead(x: Array, _: None) -> tuple[Array, Array]:
        x = dot(transition, x)
        return x, dot(observation, x)

    anchor, offset = state.memory.estimate
    return poison(from_zero(scan(ahead, anchor + offset, length=steps)[1], state), state.status)
