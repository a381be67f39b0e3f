"""The strategy with no horizon: the Kalman filter, pulled towards a hint while it is unsure."""

from collections.abc import Callable
from typing import Any, ClassVar, Literal, NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxminimax.games.algebra import along
from jaxminimax.games.coordinates import for_each_coordinate, over_coordinates
from jaxminimax.games.drift.blocked import filter_rounds
from jaxminimax.games.drift.faults import LOST_DRIFT
from jaxminimax.games.drift.inputs import Inputs, split
from jaxminimax.games.drift.kalman import Covariance, Estimate, Filtered, filter_round
from jaxminimax.games.drift.penalty import Penalty, Sizes
from jaxminimax.games.records import Entry, State
from jaxminimax.games.regression.labels import Round, weighted_loss
from jaxminimax.games.rules import Domain, Rules
from jaxminimax.games.status import first_fault
from jaxminimax.games.stretches import pays
from jaxminimax.scans import Total, scan

Hint = Literal["zero", "last", "fit", "clipped"]


class Labels(NamedTuple):
    """What the hints need of each output's labels. `seen` stops counting after the warm-up."""

    last: Array
    lowest: Array
    highest: Array
    seen: Int[Array, "..."]


class Memory(NamedTuple):
    """If labels may be missing, each output has its own covariance, on the trailing axes."""

    sizes: Any
    covariance: Any
    estimate: Any
    labels: Labels
    correction: Total
    sound: Bool[Array, ""]


class _Signals(NamedTuple):
    """The hint h, the filter's m, f, `1 - f`, and the weight of each label's loss."""

    hint: Array
    fitted: Array
    fit: Array
    keep: Array
    scored: Array

    @property
    def move(self) -> Array:
        return self.fit * (self.fitted - self.hint)


class _Solved(NamedTuple):
    """A round whose filter has run already, in the place of its `x`."""

    filtered: Filtered
    weight: Array | None
    status: Int[Array, ""]


class DriftRules(Rules[Any]):
    """Predicts `h + f (m - h)`. The domain is centred on the hint h.

    On any labels `regret = sum (1 - f) |y - h|^2 - sum f (1 - f) |m - h|^2`.
    """

    rounds: ClassVar[None] = None

    penalty: Penalty
    bound: Float[Array, ""]
    hint: Hint = eqx.field(static=True)
    warmup: int = eqx.field(static=True)
    gaps: bool = eqx.field(static=True)
    columns: tuple[str, ...] = eqx.field(static=True)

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

    def blank_input(self, zero: Array) -> Array:
        return jnp.ones_like(zero, shape=self.penalty.dim + len(self.columns))

    def check_round(self, row: Any, memory: Memory) -> Int[Array, ""]:
        status = row.status if isinstance(row, _Solved) else self._check(memory.sizes, row)
        return first_fault(status, (memory.sound, LOST_DRIFT))

    def play_many(self, play: Callable[..., Any], state: State, y: Array, x: Any) -> Any:
        """Runs the filter in blocks, and leaves the hints and scores to `play`."""
        if not pays(len(y), self.penalty.dim):
            return play(state, y, x)

        def measure(sizes: Sizes, row: Array) -> tuple[Sizes, Any]:
            features, _, elapsed = self._split(row)
            after, measured = self.penalty.step(sizes, features, elapsed)
            return after, (measured, self._check(sizes, row))

        memory, weight = state.memory, self._split(x, 1).weight
        sizes, (rows, statuses) = scan(measure, memory.sizes, x)
        u = jnp.ones_like(y, shape=len(y)) if weight is None else weight
        u = jnp.where(jnp.isnan(y), 0, along(u, y)) if self.gaps else u
        start, known = (memory.covariance, memory.estimate), jnp.where(self._observed(y), y, 0)
        end, filtered = filter_rounds(start, sizes, (rows, weight), known, u)
        state = state._replace(memory=Memory(None, None, None, *memory[3:]))
        state, outputs = play(state, y, _Solved(filtered, weight, statuses))
        return state._replace(memory=Memory(sizes, *end, *state.memory[3:])), outputs

    def step(self, row: Any, memory: Memory, y: Array) -> tuple[Memory, _Signals]:
        after, filtered = (
            (memory[:3], row.filtered) if isinstance(row, _Solved) else self._filter(row, memory, y)
        )
        (m, fit, keep, sound), labels, weight = filtered, memory.labels, self._weight(row)
        observed = self._observed(y) & (weight > 0)
        hint, scored = self._hint(labels, m), self._scored(row, labels, y)
        signals = _Signals(hint, m, fit, keep, scored)
        correction = memory.correction.plus(-jnp.sum(scored * signals.move * keep * (m - hint)))

        y, first = jnp.where(observed, y, labels.last), labels.seen == 0
        labels = Labels(
            y,
            jnp.where(first, y, jnp.minimum(labels.lowest, y)),
            jnp.where(first, y, jnp.maximum(labels.highest, y)),
            jnp.minimum(labels.seen + observed.astype(jnp.int32), max(self.warmup, 1)),
        )
        return Memory._make((*after, labels, correction, jnp.all(sound))), signals

    def prediction(self, row: Any, signals: _Signals) -> Array:
        return signals.hint + signals.move

    def entry(self, row: Any, signals: _Signals, y: Array) -> Entry:
        y = jnp.where(self._observed(y), y, 0)
        entry, error = self._round(signals).entry(y, clip=False), y - signals.fitted
        return entry._replace(
            # A bad label must show in the warm-up too.
            loss=jnp.where(jnp.all(jnp.isfinite(y * y)), entry.loss, jnp.nan),
            comparator_loss=jnp.sum(signals.scored * (signals.fit * error) * error),
        )

    def loss(self, row: Any, memory: Memory, prediction: Array, y: Array) -> Float[Array, ""]:
        return weighted_loss(self._scored(row, memory.labels, y), prediction, y)

    def correction(self, state: State, finished: bool) -> Float[Array, ""]:
        return state.memory.correction.value

    def check_scores(self, state: State) -> Int[Array, ""]:
        return first_fault((state.memory.sound, LOST_DRIFT))

    def domain(self, row: Any, state: State) -> Domain:
        return self._round(self.preview(row, state.memory)).domain()

    def _filter(self, row: Array, memory: Memory, y: Array) -> tuple[Any, Filtered]:
        features, weight, elapsed = self._split(row)
        sizes, measured = self.penalty.step(memory.sizes, features, elapsed)

        def shared(state: Any, y: Array) -> Any:
            seen = ~jnp.isnan(y) if self.gaps else None
            return filter_round(
                state, measured, y if seen is None else jnp.where(seen, y, 0), weight, seen
            )

        each = over_coordinates(shared, y.ndim if self.gaps else 0)
        after, filtered = each((memory.covariance, memory.estimate), y)
        return (sizes, *after), filtered

    def _split(self, x: Any, leading: int = 0) -> Inputs:
        return split(x, self.penalty.dim, self.columns, leading)

    def _check(self, sizes: Sizes, row: Any) -> Int[Array, ""]:
        inputs = self._split(row)
        return first_fault(self.penalty.check_row(sizes, inputs.features), inputs.check())

    def _weight(self, row: Any) -> Any:
        weight = (row if isinstance(row, _Solved) else self._split(row)).weight
        return 1 if weight is None else weight

    def _observed(self, y: Array) -> Array:
        return ~jnp.isnan(y) if self.gaps else jnp.ones_like(y, bool)

    def _scored(self, row: Any, labels: Labels, y: Array) -> Array:
        scored = self._observed(y) & (labels.seen >= self.warmup)
        return self._weight(row) * scored.astype(y.dtype)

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
