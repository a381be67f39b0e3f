"""The fixed-horizon strategy in state-space form: two sweeps, then a small linear filter."""

from typing import TYPE_CHECKING, Any, NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

from jaxminimax.games.contract import cancels
from jaxminimax.games.records import State
from jaxminimax.games.status import Status, first_fault, poison
from jaxminimax.games.tracking.covariances import as_matrix, predict_covariance, scaled
from jaxminimax.games.tracking.exactness import fits, reach_of
from jaxminimax.games.tracking.fixed import FixedStrategy, Rounds
from jaxminimax.games.tracking.models import GeneralModel, Model, SmoothModel
from jaxminimax.games.tracking.recursions import (
    Estimate,
    Gains,
    Knowledge,
    first_estimate,
    first_knowledge,
    follow,
    learn,
    look_back,
    restored_anchor,
    stored_anchor,
)
from jaxminimax.games.tracking.riccati import divide
from jaxminimax.games.tracking.rounds import Signals, settled
from jaxminimax.scans import Merged, dot, scan, squared_norm, sweep

if TYPE_CHECKING:
    from jaxminimax.games.tracking.game import Tracking


class Weights(NamedTuple):
    """A round's gains, the lean's weights on the offset, f_t, and the model's cue."""

    kalman: Float[Array, "T n"]
    anchor: Float[Array, "T n"] | None
    lean: Float[Array, "T n"]
    fit: Float[Array, " T"]
    cue: Array | None


def closing_form(model: Model, knowledge: Knowledge) -> Float[Array, "n n"] | None:
    """With zero ends, the precision on the last offset that ending at zero brings."""
    if not isinstance(model, SmoothModel) or model.waits:
        return None
    k, dynamics = model.penalty.order, model.dynamics(None)
    noise = scaled(dynamics.noise, 1 / (1 + model.lam))
    covariance = as_matrix(predict_covariance(knowledge.covariance, dynamics.transition, noise))
    ahead = jnp.asarray(dynamics.transition[model.own_entries])
    return dot(ahead.T, divide(covariance[:k, :k], ahead))


class FilteredStrategy(FixedStrategy):
    """The strategy for a `Smooth` or `StateSpace` penalty: O(T n^3) once, then O(n^2 d) a round.

    Attributes:
        model: The state-space form of the game.
        closing: What zero ends add to the comparator's loss, as a form on the last offset.
    """

    model: Model
    closing: Float[Array, "n n"] | None

    def __init__(self, game: "Tracking", status: Array, model: Model) -> None:
        cues = model.cues(game.elapsed)
        observed = None if game.missing is None else ~game.missing
        fragile = model.is_fragile(observed is not None or game.elapsed is not None)

        def forwards(knowledge: Knowledge, row: Any) -> tuple[Knowledge, tuple[Gains, Any]]:
            lesson = learn(model, knowledge, model.dynamics(row[0]))
            knowledge, gains = lesson.given(row[1])
            gains = gains._replace(anchor=stored_anchor(model, gains.anchor, observed))
            return knowledge, (gains, Merged(lesson.sound, "all") if fragile else None)

        def backwards(future: Array, row: Any) -> tuple[Array, tuple[Array, Array]]:
            gains = row[1]._replace(anchor=restored_anchor(model, row[1].anchor))
            past, c, lean = look_back(future, model.dynamics(row[0]), gains)
            return past, (c, lean)

        start = first_knowledge(model)
        end, (gains, sound) = sweep(forwards, start, (cues, observed), length=game.horizon)
        status = first_fault(status, (not fragile or sound, Status.LOST_COVARIANCE))
        closing, rho = closing_form(model, end), model.observation_noise
        self.model, self.closing = model, None if closing is None else rho * closing
        last = jnp.zeros_like(as_matrix(end.covariance)) if self.closing is None else -self.closing
        _, (c, lean) = sweep(backwards, last, (cues, gains), reverse=True)

        weights = Weights(gains.kalman, gains.anchor, lean, rho * gains.precision, cues)
        bound = game.bound if game.bound.ndim else None
        super().__init__(
            game, status, Rounds(c, gains.scored.astype(c.dtype), observed, bound, weights)
        )
        if isinstance(model, GeneralModel):
            trial = self._passes_a_trial(), Status.LOST_COVARIANCE
            self.status = first_fault(status, trial, self.status)
            self.value = poison(self.value, self.status)

    def blank_memory(self, zero: Array) -> Estimate:
        return first_estimate(self.model, zero)

    def has_begun(self, state: State) -> Array:
        return jnp.broadcast_to(state.t > 0, state.memory.anchor.shape[1:])

    def raised(self, memory: Estimate, amount: Array) -> Estimate:
        return memory.raised(self.model, amount)

    def filter(self, row: Rounds, memory: Estimate, y: Array) -> tuple[Estimate, Signals]:
        kalman, anchor, lean, _, cue = row.weights
        own, anchor = self.model.depth, restored_anchor(self.model, anchor)
        if self.closing is not None and len(kalman) > own:
            # Nothing corrects the Kalman state's copy, so renew it before its rounding can drift.
            copy = (memory.anchor + memory.offset)[: len(kalman) - own]
            memory = Estimate(memory.anchor, jnp.concatenate([memory.offset[:own], copy]))
        return follow(memory, y, self.model.dynamics(cue), kalman, anchor, lean)

    def charge(self, row: Rounds, signals: Signals) -> Float[Array, ""]:
        fitted = row.weights.fit * squared_norm(signals.innovation)
        model = self.model
        if not model.warmup and not (isinstance(model, GeneralModel) and model.order):
            return fitted
        warm = row.scored == 0 if row.observed is None else (row.scored == 0) & row.observed
        return fitted + jnp.where(warm, settled(signals, row.c), 0)

    def closing_loss(self, memory: Estimate) -> Float[Array, ""] | None:
        if self.closing is None:
            return None
        return jnp.sum(memory.offset * dot(self.closing, memory.offset))

    @property
    def is_robust(self) -> bool:
        return not self.model.is_fragile(False)

    def _passes_a_trial(self) -> Bool[Array, ""]:
        """Whether the identity holds on noise in the first rounds, where huge gains cost digits."""
        fixed = lax.stop_gradient(self)
        count, last = jnp.cumsum(fixed.rounds.scored), 8 * len(self.model.lift)
        z = jnp.where(count <= last, fixed.rounds.scored * jnp.sin(count**2), 0)
        memory = fixed.blank_memory(jnp.zeros_like(fixed.value))
        loss, comparator_loss, identity = fixed.rehearse(memory, jnp.int32(0), z)
        return cancels(loss, -comparator_loss, -identity)

    def exact(self) -> Bool[Array, ""]:
        if len(self.model.lift) > 1:
            return super().exact()

        def one_round(largest: Array, row: Rounds) -> tuple[Array, Array]:
            # The offset is one number, so its largest size obeys a recursion of its own.
            kalman, anchor, lean, _, cue = row.weights
            dynamics = self.model.dynamics(cue)
            decay = dynamics.transition[0, 0] * (1 - kalman[0] * dynamics.observation[0])
            pushed = jnp.abs(kalman - restored_anchor(self.model, anchor))[0] * reach_of(self, row)
            return jnp.abs(decay) * largest + pushed, fits(self, row, jnp.abs(lean[0]) * largest)

        return jnp.all(scan(one_round, jnp.zeros_like(self.value), self.rounds)[1])
