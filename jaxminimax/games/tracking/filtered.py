"""The fixed-horizon strategy in state-space form: two sweeps, then a small linear filter."""

from typing import TYPE_CHECKING, Any, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxminimax.games.records import Entry, State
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
    spread,
    stored_anchor,
)
from jaxminimax.games.tracking.riccati import divide
from jaxminimax.games.tracking.rounds import Signals
from jaxminimax.scans import dot, scan, squared_norm, sweep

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
    covariance = spread(knowledge.covariance, dynamics.transition, dynamics.noise / (1 + model.lam))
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

        def forwards(knowledge: Knowledge, row: Any) -> tuple[Knowledge, Gains]:
            knowledge, gains = learn(model, knowledge, model.dynamics(row[0])).given(row[1])
            return knowledge, gains._replace(anchor=stored_anchor(model, gains.anchor, observed))

        def backwards(future: Array, row: Any) -> tuple[Array, tuple[Array, Array]]:
            gains = row[1]._replace(anchor=restored_anchor(model, row[1].anchor))
            past, c, lean = look_back(future, model.dynamics(row[0]), gains)
            return past, (c, lean)

        start = first_knowledge(model)
        end, gains = sweep(forwards, start, (cues, observed), length=game.horizon)
        closing, rho = closing_form(model, end), model.observation_noise
        self.model, self.closing = model, None if closing is None else rho * closing
        last = jnp.zeros_like(end.covariance) if self.closing is None else -self.closing
        _, (c, lean) = sweep(backwards, last, (cues, gains), reverse=True)

        weights = Weights(gains.kalman, gains.anchor, lean, rho * gains.precision, cues)
        bound = game.bound if game.bound.ndim else None
        super().__init__(
            game, status, Rounds(c, gains.scored.astype(c.dtype), observed, bound, weights)
        )

    def blank_memory(self, zero: Array) -> Estimate:
        return first_estimate(self.model, zero)

    def filter(self, row: Rounds, memory: Estimate, y: Array) -> tuple[Estimate, Signals]:
        kalman, anchor, lean, _, cue = row.weights
        own, anchor = self.model.depth, restored_anchor(self.model, anchor)
        if self.closing is not None and len(kalman) > own:
            # Nothing corrects the Kalman state's copy, so renew it before its rounding can drift.
            copy = (memory.anchor + memory.offset)[: len(kalman) - own]
            memory = Estimate(memory.anchor, jnp.concatenate([memory.offset[:own], copy]))
        return follow(memory, y, self.model.dynamics(cue), kalman, anchor, lean)

    def charge(self, row: Rounds, signals: Signals, entry: Entry) -> Float[Array, ""]:
        assert signals.innovation is not None
        fitted = row.weights.fit * squared_norm(signals.innovation)
        model = self.model
        if not model.warmup and not (isinstance(model, GeneralModel) and model.order):
            return fitted
        # The game begins after the warm-up, so what those rounds settled is the comparator's too:
        # term less loss, written so that it is exactly zero where c = 1 and there is no lean.
        error = signals.z - signals.lean
        leaning = jnp.maximum(row.c, 0) * jnp.sum(signals.lean * (signals.z + error))
        settled = (row.c - 1) * squared_norm(error) + leaning
        warm = row.scored == 0 if row.observed is None else (row.scored == 0) & row.observed
        return fitted + jnp.where(warm, settled, 0)

    def comparator_loss(self, state: State) -> Float[Array, ""]:
        so_far = super().comparator_loss(state)
        if self.closing is None:
            return so_far
        offset = state.memory.offset
        ending = jnp.sum(offset * dot(self.closing, offset))
        return so_far + jnp.where(state.t == self.game.horizon, ending, 0)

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
