"""The strategy with no horizon: the Kalman filter, pulled towards a hint while it is unsure."""

from typing import Any, ClassVar, Literal, NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxminimax.games.algebra import along
from jaxminimax.games.coordinates import for_each_coordinate, over_coordinates
from jaxminimax.games.drift.faults import LOST_DRIFT
from jaxminimax.games.drift.kalman import (
    Covariance,
    Estimate,
    covariance_after,
    estimate_after,
    fitted,
    project,
)
from jaxminimax.games.drift.penalty import Penalty, Row, Sizes
from jaxminimax.games.records import Entry, State
from jaxminimax.games.regression.labels import Round, checked_features
from jaxminimax.games.regression.stream import Features
from jaxminimax.games.rules import Domain, Rules
from jaxminimax.games.status import first_fault
from jaxminimax.games.tracking.signals import scored_loss
from jaxminimax.scans import Total

Hint = Literal["zero", "last", "fit", "clipped"]


class Labels(NamedTuple):
    """What the hints need of each output's labels. `seen` stops counting after the warm-up."""

    last: Array
    lowest: Array
    highest: Array
    seen: Int[Array, "..."]


class Memory(NamedTuple):
    """If labels may be missing, each output has its own covariance, on the trailing axes."""

    sizes: Sizes
    covariance: Any
    estimate: Estimate
    labels: Labels
    correction: Total
    sound: Bool[Array, ""]


class _Signals(NamedTuple):
    """The hint h, the filter's m, f, `1 - f`, and 1 where a label is scored."""

    hint: Array
    fitted: Array
    fit: Array
    keep: Array
    scored: Array

    @property
    def move(self) -> Array:
        return self.fit * (self.fitted - self.hint)


class DriftRules(Rules[Features]):
    """Predicts `h + f (m - h)`. The domain is centred on the hint h.

    On any labels `regret = sum (1 - f) |y - h|^2 - sum f (1 - f) |m - h|^2`.
    """

    rounds: ClassVar[None] = None

    penalty: Penalty
    bound: Float[Array, ""]
    hint: Hint = eqx.field(static=True)
    warmup: int = eqx.field(static=True)
    gaps: bool = eqx.field(static=True)

    def start(self, zero: Array) -> Memory:
        sizes, nothing = self.penalty.first_sizes(), jnp.zeros_like(zero, shape=())
        sizes = Sizes(*(part + nothing for part in sizes))
        covariance, zeros = Covariance.empty(sizes.rounds), for_each_coordinate(sizes.rounds, zero)
        if self.gaps:
            covariance = for_each_coordinate(covariance, zero)
        labels = Labels(zero, zero, zero, zero.astype(jnp.int32))
        estimate = Estimate(zeros, zeros)
        return Memory(sizes, covariance, estimate, labels, Total.of(nothing), nothing == 0)

    def zero_outcome(self, memory: Memory) -> Array:
        return jnp.zeros_like(memory.labels.last)

    def blank_input(self, zero: Array) -> Features:
        return jnp.zeros_like(zero, shape=self.penalty.dim)

    def check_round(self, row: Any, memory: Memory) -> Int[Array, ""]:
        x = checked_features(row, self.penalty.dim)
        return first_fault(self.penalty.check_row(memory.sizes, x), (memory.sound, LOST_DRIFT))

    def step(self, row: Features, memory: Memory, y: Array) -> tuple[Memory, _Signals]:
        sizes, measured = self.penalty.step(memory.sizes, row)
        each = over_coordinates(
            lambda *own: self._filter(measured, *own), y.ndim if self.gaps else 0
        )
        covariance, estimate, m, fit, keep, sound = each(memory.covariance, memory.estimate, y)
        observed, labels = self._observed(y), memory.labels
        hint, scored = self._hint(labels, m), self._scored(labels, y)
        signals = _Signals(hint, m, fit, keep, scored)
        correction = memory.correction.plus(-jnp.sum(scored * signals.move * keep * (m - hint)))

        y, first = jnp.where(observed, y, labels.last), labels.seen == 0
        labels = Labels(
            y,
            jnp.where(first, y, jnp.minimum(labels.lowest, y)),
            jnp.where(first, y, jnp.maximum(labels.highest, y)),
            jnp.minimum(labels.seen + observed.astype(jnp.int32), max(self.warmup, 1)),
        )
        return Memory(sizes, covariance, estimate, labels, correction, jnp.all(sound)), signals

    def prediction(self, row: Features, signals: _Signals) -> Array:
        return signals.hint + signals.move

    def entry(self, row: Features, signals: _Signals, y: Array) -> Entry:
        y = jnp.where(self._observed(y), y, 0)
        entry, error = self._round(signals).entry(y, clip=False), y - signals.fitted
        return entry._replace(
            # A bad label must show in the warm-up too.
            loss=jnp.where(jnp.all(jnp.isfinite(y * y)), entry.loss, jnp.nan),
            comparator_loss=jnp.sum(signals.scored * (signals.fit * error) * error),
        )

    def loss(self, row: Features, memory: Memory, prediction: Array, y: Array) -> Float[Array, ""]:
        return scored_loss(prediction, y, self._scored(memory.labels, y))

    def correction(self, state: State, finished: bool) -> Float[Array, ""]:
        return state.memory.correction.value

    def check_scores(self, state: State) -> Int[Array, ""]:
        return first_fault((state.memory.sound, LOST_DRIFT))

    def domain(self, row: Features, state: State) -> Domain:
        return self._round(self.preview(row, state.memory)).domain()

    def _filter(self, row: Row, covariance: Covariance, estimate: Estimate, y: Array) -> tuple:
        """A round of the outputs that share a covariance. It predicts as if a label will come."""
        prior = covariance.before(row)
        seen, observed = project(prior, row.features), ~jnp.isnan(y) if self.gaps else None
        taught, y = seen.given(observed), y if observed is None else jnp.where(observed, y, 0)
        after = covariance_after(prior, taught), estimate_after(estimate, prior, taught, y)
        return *after, fitted(estimate, seen), seen.fit, seen.keep, seen.sound

    def _observed(self, y: Array) -> Array:
        return ~jnp.isnan(y) if self.gaps else jnp.ones_like(y, bool)

    def _scored(self, labels: Labels, y: Array) -> Array:
        return (self._observed(y) & (labels.seen >= self.warmup)).astype(y.dtype)

    def _hint(self, labels: Labels, m: Array) -> Array:
        if self.hint == "clipped":
            return jnp.clip(m, labels.lowest, labels.highest)
        return {"zero": jnp.zeros_like(m), "last": labels.last, "fit": m}[self.hint]

    def _round(self, signals: _Signals) -> Round:
        hint, _, _, keep, scored = signals
        return Round(hint, signals.move, scored * keep, scored, self.bound)


def coefficients_of(memory: Memory) -> Array:
    """The filter's coefficients, in the features' own units."""
    rows = memory.covariance.rows
    in_units = over_coordinates(Estimate.coefficients, rows.ndim - 2)(memory.estimate, rows)
    return in_units / along(memory.sizes.unit, in_units)
