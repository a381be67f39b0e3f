"""The strategy with no horizon: the actual gains of each round, and one fixed Q for all of them."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxminimax.games.arrays import check_count
from jaxminimax.games.contract import Law, Strategy, in_dtype_of
from jaxminimax.games.records import Entry, State
from jaxminimax.games.single_shot import into_ball
from jaxminimax.games.status import Status, first_fault, poison
from jaxminimax.games.tracking.models import Model
from jaxminimax.games.tracking.recursions import (
    Estimate,
    Knowledge,
    first_estimate,
    first_knowledge,
    follow,
    learn,
    look_back,
)
from jaxminimax.games.tracking.rounds import Signals, entry_of, hardest_law, scored_loss
from jaxminimax.games.tracking.shapes import check_elapsed
from jaxminimax.games.tracking.steady import Steady, steady_state
from jaxminimax.scans import along, dot, scan

if TYPE_CHECKING:
    from jaxminimax.games.tracking.game import Tracking


class Memory(NamedTuple):
    """If outcomes may be missing, each coordinate has its own knowledge, on the trailing axes."""

    knowledge: Knowledge
    estimate: Estimate


class _Round(NamedTuple):
    memory: Memory
    signals: Signals
    c: Array
    scored: Array
    fit: Array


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
            knowledge = jax.tree.map(lambda part: _for_each(part, zero), knowledge)
        return Memory(knowledge, first_estimate(self.model, zero))

    def check_round(self, x: Any) -> Int[Array, ""]:
        if x is None:
            return first_fault()
        check_elapsed(self.game.penalty, jnp.shape(x))
        return first_fault((jnp.isfinite(x) & (x > 0), Status.BAD_TIMES))

    def move(self, state: State, x: Any) -> Array:
        signals = self._preview(state, x).signals
        return signals.centre + signals.lean

    def advance(self, state: State, y: Array, x: Any) -> tuple[Memory, Entry]:
        memory, signals, c, scored, fit = self._play(state.memory, y, x)
        assert signals.innovation is not None
        fitted = jnp.sum(scored * fit * signals.innovation**2)
        entry = entry_of(signals, c, scored, self.game.bound)
        # Here XLA sees that `scored` is a flag, and its product would hide a bad unscored outcome.
        loss = jnp.where(jnp.all(jnp.isfinite(signals.z)), entry.loss, jnp.nan)
        return memory, entry._replace(loss=loss, comparator_loss=fitted)

    def round_loss(self, state: State, prediction: Array, y: Array, x: Any) -> Float[Array, ""]:
        return scored_loss(prediction, y, self._play(state.memory, y, x).scored)

    def correction(self, state: State, regret: Array) -> Float[Array, ""]:
        return regret - state.ledger.identity.value

    def maximin_law(self, state: State, x: Any) -> Law:
        preview = self._preview(state, x)
        return hardest_law(preview.signals, preview.c, self.game.bound)

    def legal_outcome(self, state: State, u: Array, x: Any) -> Array:
        return self._preview(state, x).signals.centre + self.game.bound * into_ball(u)

    def _preview(self, state: State, x: Any) -> _Round:
        return self._play(state.memory, jnp.zeros_like(state.memory.estimate.anchor[0]), x)

    def _play(self, memory: Memory, y: Array, x: Any) -> _Round:
        model = self.model
        cue = None if x is None else jnp.asarray(x, y.dtype)
        dynamics = model.dynamics(cue)

        def one_game(memory: Memory, y: Array) -> _Round:
            lesson = learn(model, memory.knowledge, dynamics)
            # Without the barrier, XLA works out gains that a batch shares once for each series.
            lesson = lesson._replace(gains=jax.lax.optimization_barrier(lesson.gains))
            # The prediction comes first, so it is made as if the outcome will be observed.
            _, c, lean = look_back(self.steady.Q, dynamics, lesson.gains)
            observed = ~jnp.isnan(y) if self.game.gaps else None
            knowledge, gains = lesson.given(observed)
            y = y if observed is None else jnp.where(observed, y, 0)
            estimate, signals = follow(
                memory.estimate, y, dynamics, gains.kalman, gains.anchor, lean
            )
            fit = model.observation_noise * gains.precision
            return _Round(
                Memory(knowledge, estimate), signals, c, gains.scored.astype(c.dtype), fit
            )

        return over_coordinates(one_game, y.ndim if self.game.gaps else 0)(memory, y)


def over_coordinates(function: Callable[..., Any], ndim: int) -> Callable[..., Any]:
    """Maps a function over the last `ndim` axes of its arguments and results."""
    for _ in range(ndim):
        function = jax.vmap(function, -1, -1)
    return function


def _for_each(part: Array, zero: Array) -> Array:
    blank = zero.astype(part.dtype).reshape((1,) * part.ndim + zero.shape)
    return along(part, blank) + blank


@jax.jit(static_argnames="steps")
def _forecast(strategy: StreamStrategy, state: State, steps: int) -> Array:
    (model,) = in_dtype_of(state, strategy.model)
    transition, observation, *_ = model.dynamics(None)

    def ahead(x: Array, _: None) -> tuple[Array, Array]:
        x = dot(transition, x)
        return x, dot(observation, x)

    anchor, offset = state.memory.estimate
    return poison(scan(ahead, anchor + offset, length=steps)[1], state.status)
