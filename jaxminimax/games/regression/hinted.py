"""The default regression with no horizon: least squares, pulled towards a hint while unsure."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxminimax.games.coordinates import for_each_coordinate, over_coordinates
from jaxminimax.games.records import Entry, State
from jaxminimax.games.regression.faults import ILL_CONDITIONED_DESIGN
from jaxminimax.games.regression.labels import (
    Round,
    at_least_zero,
    check_offset,
    clipped,
    known,
    weighted_loss,
)
from jaxminimax.games.regression.stream import Features, StreamRules, presence
from jaxminimax.games.regression.triangular import Seen, Triangle
from jaxminimax.games.rules import Domain
from jaxminimax.games.status import first_fault
from jaxminimax.games.stretches import in_stretches, pays
from jaxminimax.games.trees import choose
from jaxminimax.scans import Total

_BEYOND_CHANCE = 30


class Fit(NamedTuple):
    """One output's least squares, and the range of its labels less the offset: empty at first."""

    triangle: Any
    lowest: Float[Array, ""]
    highest: Float[Array, ""]


class Memory(NamedTuple):
    """Each output's fit, and what the rounds have added to regret beyond their terms."""

    fit: Fit
    correction: Total


class _Signals(NamedTuple):
    """The hint h, the fit's lead `m - h`, `f = 1 / (1 + leverage)`, and `1 - f`."""

    hint: Array
    lead: Array
    trust: Array
    doubt: Array


class _Solved(NamedTuple):
    """A round whose least squares has been done already, in the place of its features."""

    seen: Seen
    status: Int[Array, ""]


class HintedRules(StreamRules):
    """Predicts `h + f (m - h)`, where the hint h is the fit m, clipped to the labels' range so far.

    On any labels `regret = sum (1 - f) |y - h|^2 - sum f (1 - f) |m - h|^2`. The domain is centred
    on the hint.
    """

    def start(self, zero: Array) -> Memory:
        check_offset(self.offset, zero)
        one = jnp.ones_like(self.ridge)
        fit = Fit(Triangle.empty(self.dim, self.ridge), one, -one)
        return Memory(for_each_coordinate(fit, zero), Total.of(jnp.zeros_like(zero, shape=())))

    def zero_outcome(self, memory: Memory) -> Array:
        return jnp.zeros_like(memory.fit.lowest)

    def check_round(self, row: Any, memory: Any) -> Int[Array, ""]:
        return row.status if isinstance(row, _Solved) else super().check_round(row, memory)

    def play_many(self, play: Callable[..., Any], state: State, y: Array, x: Any) -> Any:
        """Does the least squares in blocks, and leaves the hints and scores to `play`."""
        if x is None or not pays(len(y), self.dim):
            return play(state, y, x)
        statuses, weights = jax.vmap(lambda row: self.check_round(row, None))(x), presence(y)
        given = x, known(y - jnp.broadcast_to(self.offset, y.shape), weights), weights
        ways = Triangle.after, Triangle.after_all, Triangle.is_tame
        triangle, seen = in_stretches(*ways, state.memory.fit.triangle, given)
        state, outputs = play(_holding(state, None), y, _Solved(seen, statuses))
        return _holding(state, triangle), outputs

    def step(self, row: Any, memory: Memory, y: Array) -> tuple[Memory, Any]:
        fit, weights = memory.fit, presence(y)
        label, first = known(y - self.offset, weights), fit.lowest > fit.highest
        if isinstance(row, _Solved):
            triangle, seen = None, row.seen
        else:
            each = over_coordinates(lambda own, *rest: own.after(row, *rest), y.ndim)
            triangle, seen = each(fit.triangle, label, weights)
        signals, error = _signals(fit, seen), label - seen.fitted
        fitted = weights * (signals.trust * error) * error
        lowest = jnp.where(first, label, jnp.minimum(fit.lowest, label))
        highest = jnp.where(first, label, jnp.maximum(fit.highest, label))
        fit = Fit(triangle, *choose(weights > 0, (lowest, highest), fit[1:]))
        this = self._round(signals)
        entry = this._replace(h=weights * this.h, weight=weights).entry(y, clip=False)
        added = -jnp.sum(weights * (this.move * signals.doubt) * signals.lead)
        if self.clip:
            loss = weighted_loss(weights, self.prediction(row, (signals, None)), y)
            added, entry = added + (loss - entry.loss), entry._replace(loss=loss)
        entry = entry._replace(comparator_loss=jnp.sum(fitted))
        return Memory(fit, memory.correction.plus(added)), (signals, entry)

    def preview(self, row: Features, memory: Memory) -> tuple[_Signals, None]:
        def one_output(fit: Fit) -> _Signals:
            return _signals(fit, fit.triangle.project(row).seen())

        return over_coordinates(one_output, memory.fit.lowest.ndim)(memory.fit), None

    def prediction(self, row: Any, signals: Any) -> Array:
        hint, lead, trust, _ = signals[0]
        move = hint + trust * lead
        return self.offset + (clipped(move, self.bound) if self.clip else move)

    def entry(self, row: Any, signals: Any, y: Array) -> Entry:
        return signals[1]  # The memory's correction needed it already.

    def domain(self, row: Features, state: State) -> Domain:
        return self._round(self.preview(row, state.memory)[0]).domain()

    def comparator_loss(self, state: State) -> Float[Array, ""]:
        return at_least_zero(state.ledger.comparator_loss.value - _prior_cost(state.memory.fit))

    def correction(self, state: State, finished: bool) -> Float[Array, ""]:
        return state.memory.correction.value + _prior_cost(state.memory.fit)

    def check_scores(self, state: State) -> Int[Array, ""]:
        fit, residual = state.memory.fit, self.comparator_loss(state)
        unresolved = over_coordinates(Triangle.unresolved, fit.lowest.ndim)(fit.triangle)
        # A feature of pure rounding explains about one round's share of the residual, by chance.
        chance = _BEYOND_CHANCE * residual / jnp.maximum(state.t, 1).astype(residual.dtype)
        return first_fault((jnp.sum(unresolved) <= chance, ILL_CONDITIONED_DESIGN))

    def _round(self, signals: _Signals) -> Round:
        hint, lead, trust, doubt = signals
        centre = self.offset + hint
        return Round(centre, trust * lead, doubt, jnp.ones_like(doubt), self.bound)


def _signals(fit: Fit, row: Seen) -> _Signals:
    hint = jnp.where(fit.lowest > fit.highest, 0, jnp.clip(row.fitted, fit.lowest, fit.highest))
    trust = 1 / (1 + row.leverage)
    return _Signals(hint, row.fitted - hint, trust, row.leverage * trust)


def _holding(state: State, triangle: Triangle | None) -> State:
    memory = state.memory
    return state._replace(memory=memory._replace(fit=memory.fit._replace(triangle=triangle)))


def _prior_cost(fit: Fit) -> Float[Array, ""]:
    return jnp.sum(over_coordinates(Triangle.prior_cost, fit.lowest.ndim)(fit.triangle))
