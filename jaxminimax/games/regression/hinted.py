"""The default regression with no horizon: least squares, pulled towards a hint while unsure."""

from typing import TYPE_CHECKING, Any, NamedTuple, Self

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxminimax.games.arrays import choose
from jaxminimax.games.contract import Law
from jaxminimax.games.coordinates import for_each_coordinate, over_coordinates
from jaxminimax.games.records import Entry, State
from jaxminimax.games.regression.rounds import (
    Round,
    at_least_zero,
    check_offset,
    clipped,
    known,
    weighted_loss,
)
from jaxminimax.games.regression.stream import RegressionStream, presence
from jaxminimax.games.regression.triangular import Projection, Triangle
from jaxminimax.games.status import Status, first_fault, poison
from jaxminimax.scans import Total

if TYPE_CHECKING:
    from jaxminimax.games.regression.game import Regression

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


class HintedRegressionStrategy(RegressionStream):
    """Predicts `h + f (m - h)`, where the hint h is the fit m, clipped to the labels' range so far.

    On any labels `regret = sum (1 - f) |y - h|^2 - sum f (1 - f) |m - h|^2`. The domain is centred
    on the hint.
    """

    @classmethod
    def of(cls, game: "Regression", status: Array) -> Self:
        return cls(game, poison(jnp.full_like(game.ridge, jnp.inf), status), status)

    @property
    def coefficients(self) -> None:
        """Nothing is known before the features."""
        return None

    def blank_memory(self, zero: Array) -> Memory:
        check_offset(self.game.offset, zero)
        one = jnp.ones_like(self.game.ridge)
        fit = Fit(Triangle.empty(self.game.dim, self.game.ridge), one, -one)
        return Memory(for_each_coordinate(fit, zero), Total.of(jnp.zeros_like(zero, shape=())))

    def move(self, state: State, x: Any) -> Array:
        return self._prediction(self._preview(state, x))

    def advance(self, state: State, y: Array, x: Any) -> tuple[Memory, Entry]:
        def one_output(fit: Fit, label: Array) -> tuple[Fit, _Signals, Array]:
            row, weight = fit.triangle.project(self.game.features(x)), presence(label)
            label, first = known(label, weight), fit.lowest > fit.highest
            after = Fit(
                fit.triangle.plus(row, label),
                jnp.where(first, label, jnp.minimum(fit.lowest, label)),
                jnp.where(first, label, jnp.maximum(fit.highest, label)),
            )
            signals = _signals(fit, row)
            error = label - row.fitted
            return choose(weight > 0, after, fit), signals, weight * (signals.trust * error) * error

        each = over_coordinates(one_output, y.ndim)
        fit, signals, fitted = each(state.memory.fit, y - self.game.offset)
        weights, this = presence(y), self._round(signals)
        entry = this._replace(h=weights * this.h, weight=weights).entry(y, clip=False)
        added = -jnp.sum(weights * (this.move * signals.doubt) * signals.lead)
        if self.game.clip:
            loss = weighted_loss(weights, self._prediction(signals), y)
            added, entry = added + (loss - entry.loss), entry._replace(loss=loss)
        memory = Memory(fit, state.memory.correction.plus(added))
        return memory, entry._replace(comparator_loss=jnp.sum(fitted))

    def maximin_law(self, state: State, x: Any) -> Law:
        return self._round(self._preview(state, x)).law()

    def legal_outcome(self, state: State, u: Array, x: Any) -> Array:
        return self._round(self._preview(state, x)).legal(u)

    def comparator_loss(self, state: State) -> Float[Array, ""]:
        return at_least_zero(state.ledger.comparator_loss.value - _prior_cost(state.memory.fit))

    def correction(self, state: State, finished: bool) -> Float[Array, ""]:
        return state.memory.correction.value + _prior_cost(state.memory.fit)

    def check_scores(self, state: State) -> Int[Array, ""]:
        fit, residual = state.memory.fit, self.comparator_loss(state)
        unresolved = over_coordinates(Triangle.unresolved, fit.lowest.ndim)(fit.triangle)
        # A feature of pure rounding explains about one round's share of the residual, by chance.
        chance = _BEYOND_CHANCE * residual / jnp.maximum(state.t, 1).astype(residual.dtype)
        return first_fault((jnp.sum(unresolved) <= chance, Status.ILL_CONDITIONED_DESIGN))

    def _preview(self, state: State, x: Any) -> _Signals:
        def one_output(fit: Fit) -> _Signals:
            return _signals(fit, fit.triangle.project(self.game.features(x)))

        return over_coordinates(one_output, state.memory.fit.lowest.ndim)(state.memory.fit)

    def _round(self, signals: _Signals) -> Round:
        hint, lead, trust, doubt = signals
        centre = self.game.offset + hint
        return Round(centre, trust * lead, doubt, jnp.ones_like(doubt), self.game.bound)

    def _prediction(self, signals: _Signals) -> Array:
        move = signals.hint + signals.trust * signals.lead
        return self.game.offset + (clipped(move, self.game.bound) if self.game.clip else move)


def _signals(fit: Fit, row: Projection) -> _Signals:
    hint = jnp.where(fit.lowest > fit.highest, 0, jnp.clip(row.fitted, fit.lowest, fit.highest))
    leverage = jnp.sum(row.leverages)
    trust = 1 / (1 + leverage)
    return _Signals(hint, row.fitted - hint, trust, leverage * trust)


def _prior_cost(fit: Fit) -> Float[Array, ""]:
    return jnp.sum(over_coordinates(Triangle.prior_cost, fit.lowest.ndim)(fit.triangle))
