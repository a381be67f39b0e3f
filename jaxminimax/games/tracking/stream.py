"""The strategy with no horizon: the actual gains of each round, and one fixed Q for all of them."""

from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxminimax.games.arrays import check_count
from jaxminimax.games.contract import Law, Strategy, in_dtype_of
from jaxminimax.games.coordinates import for_each_coordinate, over_coordinates
from jaxminimax.games.levels import from_zero
from jaxminimax.games.records import Entry, State
from jaxminimax.games.single_shot import into_ball
from jaxminimax.games.status import Status, first_fault, poison
from jaxminimax.games.tracking.covariances import Factors, variances_of
from jaxminimax.games.tracking.models import Model
from jaxminimax.games.tracking.recursions import (
    Estimate,
    Knowledge,
    first_estimate,
    first_knowledge,
    follow,
    learn,
    look_back,
    stopping_cost,
)
from jaxminimax.games.tracking.rounds import Signals, entry_of, hardest_law, scored_loss
from jaxminimax.games.tracking.shapes import check_elapsed
from jaxminimax.games.tracking.steady import Steady, steady_state
from jaxminimax.scans import Total, dot, scan

if TYPE_CHECKING:
    from jaxminimax.games.tracking.game import Tracking


class Memory(NamedTuple):
    """If outcomes may be missing, each coordinate has its own knowledge, on the trailing axes."""

    knowledge: Knowledge
    estimate: Estimate
    correction: Total


class _Round(NamedTuple):
    knowledge: Knowledge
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

    game: "Tracking"
    value: Float[Array, ""]
    status: Int[Array, ""]
    model: Model
    steady: Steady

    def __init__(self, game: "Tracking", status: Array, model: Model) -> None:
        self.game, self.model = game, model
        steady, follows = steady_state(model)
        finite = jnp.isfinite(steady.Q), Status.OVERFLOW
        self.status = first_fault(status, (follows, Status.RUNAWAY_DOMAIN), finite)
        self.value, self.steady = poison((jnp.full_like(game.lam, jnp.inf), steady), self.status)

    @property
    def rate(self) -> Float[Array, ""]:
        """The regret guaranteed for each round on the game's domain, in the long run."""
        return self.steady.c * self.game.bound**2

    @property
    def coefficients(self) -> Steady:
        return self.steady

    def forecast(self, state: State, steps: int) -> Array:
        """The comparator's model, run `steps` rounds ahead. Only `predict` has a guarantee."""
        return _forecast(self, state, check_count("steps", steps, 1))

    def exact(self) -> Bool[Array, ""]:
        return jnp.array(False)

    def blank_memory(self, zero: Array) -> Memory:
        knowledge = first_knowledge(self.model)
        if self.game.gaps:
            knowledge = for_each_coordinate(knowledge, zero)
        nothing = Total.of(jnp.zeros_like(zero, shape=()))
        return Memory(knowledge, first_estimate(self.model, zero), nothing)

    def has_begun(self, state: State) -> Array:
        knowledge, estimate, _ = state.memory
        return jnp.broadcast_to(knowledge.seen > 0, estimate.anchor.shape[1:])

    def raised(self, memory: Memory, amount: Array) -> Memory:
        return memory._replace(estimate=memory.estimate.raised(self.model, amount))

    def check_round(self, x: Any) -> Int[Array, ""]:
        if x is None:
            return first_fault()
        check_elapsed(self.game.penalty, jnp.shape(x))
        return first_fault((jnp.isfinite(x) & (x > 0), Status.BAD_TIMES))

    def next_status(self, state: State, x: Any) -> Int[Array, ""]:
        status = super().next_status(state, x)
        if not self.model.is_fragile(self.game.gaps or x is not None):
            return status
        covariance = state.memory.knowledge.covariance
        if isinstance(covariance, Factors):  # Such weights put f in [0, 1] by themselves.
            sound = (covariance.weights >= 0) & jnp.isfinite(covariance.weights)
        else:
            sound = self._preview(state, x).sound
        return first_fault(status, (sound, Status.LOST_COVARIANCE))

    def move(self, state: State, x: Any) -> Array:
        signals = self._preview(state, x).signals
        return signals.centre + signals.lean

    def advance(self, state: State, y: Array, x: Any) -> tuple[Memory, Entry]:
        knowledge, estimate, added, signals, c, scored, fit, _ = self._play(state.memory, y, x)
        correction = state.memory.correction.plus(jnp.sum(jnp.where(scored > 0, added, 0)))
        memory = Memory(knowledge, estimate, correction)
        fitted = jnp.sum(scored * fit * signals.innovation**2)
        entry = entry_of(signals, c, scored, self.game.bound)
        # Here XLA sees that `scored` is a flag, and its product would hide a bad unscored outcome.
        loss = jnp.where(jnp.all(jnp.isfinite(signals.z)), entry.loss, jnp.nan)
        return memory, entry._replace(loss=loss, comparator_loss=fitted)

    def round_loss(self, state: State, prediction: Array, y: Array, x: Any) -> Float[Array, ""]:
        return scored_loss(prediction, y, self._play(state.memory, y, x).scored)

    def correction(self, state: State, finished: bool) -> Float[Array, ""]:
        return state.memory.correction.value

    def check_scores(self, state: State) -> Int[Array, ""]:
        variances = variances_of(state.memory.knowledge.covariance)
        slack = jnp.finfo(variances.dtype).eps ** 0.5
        return first_fault((variances >= -slack, Status.LOST_COVARIANCE))

    @property
    def is_robust(self) -> bool:
        return not self.model.is_fragile(False)

    def maximin_law(self, state: State, x: Any) -> Law:
        preview = self._preview(state, x)
        return hardest_law(preview.signals, preview.c, self.game.bound)

    def legal_outcome(self, state: State, u: Array, x: Any) -> Array:
        return self._preview(state, x).signals.centre + self.game.bound * into_ball(u)

    def _preview(self, state: State, x: Any) -> _Round:
        zero = jnp.zeros_like(state.memory.estimate.anchor[0])
        return self._play(state.memory, zero, x, preview=True)

    def _play(self, memory: Memory, y: Array, x: Any, preview: bool = False) -> _Round:
        """A `preview` leaves out the knowledge and correction after it, which are slow to trace."""
        model, future = self.model, self.steady.Q
        cue = None if x is None else jnp.asarray(x, y.dtype)
        dynamics = model.dynamics(cue)

        def one_game(knowledge: Knowledge, before: Estimate, y: Array) -> _Round:
            lesson = learn(model, knowledge, dynamics)
            # Without the barrier, XLA works out gains that a batch shares once for each series.
            lesson = lesson._replace(gains=jax.lax.optimization_barrier(lesson.gains))
            # The prediction comes first, so it is made as if the outcome will be observed.
            _, c, lean = look_back(future, dynamics, lesson.gains)
            observed = ~jnp.isnan(y) if self.game.gaps and not preview else None
            knowledge, gains = (knowledge, lesson.gains) if preview else lesson.given(observed)
            y = y if observed is None else jnp.where(observed, y, 0)
            after, signals = follow(before, y, dynamics, gains.kalman, gains.anchor, lean)
            fit = model.observation_noise * gains.precision
            offsets = before.offset, after.offset
            added = None if preview else stopping_cost(future, dynamics, gains, fit, *offsets)
            scored = gains.scored.astype(c.dtype)
            return _Round(knowledge, after, added, signals, c, scored, fit, lesson.sound)

        each = over_coordinates(one_game, y.ndim if self.game.gaps else 0)
        return each(memory.knowledge, memory.estimate, y)


@jax.jit(static_argnames="steps")
def _forecast(strategy: StreamStrategy, state: State, steps: int) -> Array:
    (model,) = in_dtype_of(state, strategy.model)
    transition, observation, *_ = model.dynamics(None)

    def ahead(x: Array, _: None) -> tuple[Array, Array]:
        x = dot(transition, x)
        return x, dot(observation, x)

    anchor, offset = state.memory.estimate
    return poison(from_zero(scan(ahead, anchor + offset, length=steps)[1], state), state.status)
