"""The default regression with no horizon: least squares, pulled towards a hint while unsure."""

from typing import Any, NamedTuple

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
from jaxminimax.games.regression.triangular import Projection, Triangle
from jaxminimax.games.rules import Domain
from jaxminimax.games.status import first_fault
from jaxminimax.games.trees import choose
from jaxminimax.scans import Total

_BEYOND_CHANCE = 30


class Fit(NamedTuple):
    """One output's least squares, and the range of its labels less the offset: empty at first."""

    triangle: Triangle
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

    def step(self, row: Features, memory: Memory, y: Array) -> tuple[Memory, Any]:
        def one_output(fit: Fit, label: Array) -> tuple[Fit, _Signals, Array]:
            seen, weight = fit.triangle.project(row), presence(label)
            label, first = known(label, weight), fit.lowest > fit.highest
            after = Fit(
                fit.triangle.plus(seen, label),
                jnp.where(first, label, jnp.minimum(fit.lowest, label)),
                jnp.where(first, label, jnp.maximum(fit.highest, label)),
            )
            signals = _signals(fit, seen)
            error = label - seen.fitted
            return choose(weight > 0, after, fit), signals, weight * (signals.trust * error) * error

        each = over_coordinates(one_output, y.ndim)
        fit, signals, fitted = each(memory.fit, y - self.offset)
        weights, this = presence(y), self._round(signals)
        entry = this._replace(h=weights * this.h, weight=weights).entry(y, clip=False)
        added = -jnp.sum(weights * (this.move * signals.doubt) * signals.lead)
        if self.clip:
            loss = weighted_loss(weights, self.prediction(row, (signals, None)), y)
            added, entry = added + (loss - entry.loss), entry._replace(loss=loss)
        entry = entry._replace(comparator_loss=jnp.sum(fitted))
        return Memory(fit, memory.correction.plus(added)), (signals, entry)

    def preview(self, row: Features, memory: Memory) -> tuple[_Signals, None]:
        def one_output(fit: Fit) -> _Signals:
            return _signals(fit, fit.triangle.project(row))

        return over_coordinates(one_output, memory.fit.lowest.ndim)(memory.fit), None

    def prediction(self, row: Features, signals: Any) -> Array:
        hint, lead, trust, _ = signals[0]
        move = hint + trust * lead
        return self.offset + (clipped(move, self.bound) if self.clip else move)

    def entry(self, row: Features, signals: Any, y: Array) -> Entry:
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


def _signals(fit: Fit, row: Projection) -> _Signals:
    hint = jnp.where(fit.lowest > fit.highest, 0, jnp.clip(row.fitted, fit.lowest, fit.highest))
    leverage = jnp.sum(row.leverages)
    trust = 1 / (1 + leverage)
    return _Signals(hint, row.fitted - hint, trust, leverage * trust)


def _prior_cost(fit: Fit) -> Float[Array, ""]:
    return jnp.sum(over_coordinates(Triangle.prior_cost, fit.lowest.ndim)(fit.triangle))
