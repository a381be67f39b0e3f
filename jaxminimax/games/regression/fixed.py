"""The strategy for a design that is known in advance, with labels in a box."""

from typing import Any, NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxminimax.games.algebra import along, dot, outer, squared_norm
from jaxminimax.games.records import Entry, State
from jaxminimax.games.regression.design import (
    Whitened,
    explained,
    future_weights,
    gains,
    whiten,
)
from jaxminimax.games.regression.labels import (
    Round,
    at_least_zero,
    check_offset,
    clipping_cost,
    known,
    perfect_fit_slack,
    weighted_loss,
)
from jaxminimax.games.regression.warmup import Warmup, warmup_of
from jaxminimax.games.rollout import first_state, play_rounds
from jaxminimax.games.rules import Domain, Rules
from jaxminimax.games.scoring import score
from jaxminimax.games.status import first_fault
from jaxminimax.scans import Total


class Row(NamedTuple):
    """A round's coefficients. `z` is `x` whitened, and `g = P_t z` is in the same coordinates."""

    x: Array
    z: Array
    g: Array
    h: Array
    weight: Array
    bound: Array
    offset: Array
    warmup: Warmup | None


class Memory(NamedTuple):
    """What the labels so far come to.

    Attributes:
        whitened: `s_t`, the weighted sum of features times centred labels, whitened.
        moment: The same sum, unwhitened. The whole design's basis can be a bad one for its first
            rows, so their best comparator is found from this.
        start: The least-squares coefficients of the warm-up, with `mean` for its labels to come,
            or None if there is none.
        mean: The mean label of the warm-up, which is its prediction, or None.
    """

    whitened: Total
    moment: Total
    start: Any
    mean: Any


class BoxRules(Rules[Row]):
    """The solution of a fixed-design `Regression` game: `a_t = x_t' P_t s_{t-1}`.

    Attributes:
        basis: Turns features into the whitened coordinates of `rounds`.
        prior: The ridge penalty in those coordinates.
        row_weights: Each row's weight in the comparator's loss, the warm-up's included.
    """

    is_linear = True

    rounds: Row
    basis: Float[Array, "d d"]
    prior: Float[Array, "d d"]
    row_weights: Float[Array, " T"]
    ridge: Float[Array, ""]
    clip: bool = eqx.field(static=True)

    @classmethod
    def of(
        cls,
        design: Array,
        weights: Array,
        offsets: Array,
        bound: Array,
        ridge: Array,
        unscored: int,
        clip: bool,
    ) -> tuple[Self, Bool[Array, ""]]:
        """The backward sweep, and whether this dtype resolves the design."""
        whitened = whiten(design, weights, ridge)
        g, leverage = gains(whitened, weights)
        scored = jnp.where(jnp.arange(len(design)) < unscored, 0, weights)
        h = scored**2 * leverage
        warmup, resolved = None, whitened.drops_nothing(design, weights)
        if unscored:
            warmup, fitted = warmup_of(design, weights, ridge, unscored)
            resolved &= fitted
        bound = jnp.broadcast_to(bound, h.shape)
        rounds = Row(design, whitened.rows, g, h, scored, bound, offsets, warmup)
        rules = cls(rounds, whitened.basis, whitened.prior, weights, ridge, clip)
        return rules, resolved & jnp.isfinite(jnp.sum(h))

    def worst_regret(self) -> Float[Array, ""]:
        """The largest `sum h_t |y_t|^2` on the domain."""
        return jnp.sum(self.rounds.h * self.rounds.bound**2)

    @property
    def whitened(self) -> Whitened:
        return Whitened(self.rounds.z, self.basis, self.prior)

    def weights(self) -> tuple[Array, Array]:
        """How much each row counts in `inv(P_t)` once it is played, and until then."""
        weights = self.row_weights
        return weights, future_weights(weights, jnp.sum(self.rounds.z * self.rounds.g, axis=1))

    def start(self, zero: Array) -> Memory:
        check_offset(self.rounds.offset[0], zero)
        empty = outer(jnp.zeros_like(self.basis[0]), zero)
        warm = (None, None) if self.rounds.warmup is None else (empty, zero)
        return Memory(Total.of(empty), Total.of(empty), *warm)

    def zero_outcome(self, memory: Memory) -> Array:
        return jnp.zeros_like(memory.moment.value[0])

    def centred(self, row: Row, y: Array) -> Array:
        """The label less its offset, or zero if it is missing from a round that needs none."""
        counts = row.weight if row.warmup is None else row.weight + row.warmup.rate
        return known(y - row.offset, counts)

    def step(self, row: Row, memory: Memory, y: Array) -> tuple[Memory, tuple[Any, Array]]:
        whitened, moment, start, mean = memory
        y, baseline = self.centred(row, y), None
        if row.warmup is not None:
            baseline = jnp.where(row.warmup.active, mean, dot(row.x, start))
            start += outer(row.warmup.gain, y - mean)
            mean += row.warmup.rate * (y - mean)
            y = y - baseline
        label = row.weight * y
        sums = whitened.plus(outer(row.z, label)), moment.plus(outer(row.x, label))
        return Memory(*sums, start, mean), (baseline, dot(row.g, whitened.value))

    def round(self, row: Row, signals: tuple[Any, Array]) -> Round:
        baseline, move = signals
        centre = row.offset + (jnp.zeros_like(move) if baseline is None else baseline)
        return Round(centre, move, row.h, row.weight, row.bound)

    def prediction(self, row: Row, signals: Any) -> Array:
        return self.round(row, signals).prediction(self.clip)

    def entry(self, row: Row, signals: Any, y: Array) -> Entry:
        entry = self.round(row, signals).entry(y, self.clip)
        if row.warmup is None:
            return entry
        # A warm-up label is not scored, but the fit needs it.
        usable = jnp.all(jnp.isfinite(self.centred(row, y)))
        return entry._replace(loss=jnp.where(usable, entry.loss, jnp.nan))

    def loss(self, row: Row, memory: Any, prediction: Array, y: Array) -> Float[Array, ""]:
        return weighted_loss(row.weight, prediction, y)

    def domain(self, row: Row, state: State) -> Domain:
        return self.round(row, self.preview(row, state.memory)).domain()

    def comparator_loss(self, state: State) -> Float[Array, ""]:
        """Before the horizon this refits the rows so far, in O(T d^2)."""
        surplus = self.before_horizon(state, False, lambda: self._surplus(state))
        return at_least_zero(state.ledger.comparator_loss.value - surplus)

    def refitted_loss(self, state: State, y: Array, x: Any) -> tuple[Array, Array]:
        rounds, memory, (z, basis, prior, _) = self.rounds, state.memory, self.whitened
        weights, labels = along(self.row_weights, y), jax.vmap(self.centred)(rounds, y)
        sizes, theta = labels, memory.whitened.value
        pull, settled = dot(prior, theta), 0
        penalty = jnp.sum(theta * pull)
        if rounds.warmup is not None:
            # All is measured from the warm-up's fit, whose own loss is taken off.
            labels -= dot(rounds.x, memory.start)
            sizes = dot(jnp.abs(rounds.x), jnp.abs(memory.start))
            shrinking = self.ridge * dot(basis.T, memory.start)
            pull, penalty = pull + shrinking, penalty + 2 * jnp.sum(theta * shrinking)
            settled = jnp.where(along(rounds.warmup.active, y), labels**2, 0)
        errors = labels - dot(z, theta)
        # The curvature is nearly the identity, so a squared slope is what refitting would gain.
        slope = dot(z.T, weights * errors) - pull
        loss = jnp.sum(weights * (errors**2 - settled)) + penalty - squared_norm(slope)
        return at_least_zero(loss), perfect_fit_slack(loss, jnp.sum(weights * sizes**2))

    def check_without_labels(self, state: State) -> Int[Array, ""]:
        # The coefficients never see a label, so labels of noise try them as well as any.
        fixed, zero = lax.stop_gradient(self), self.zero_outcome(state.memory)
        offsets = fixed.rounds.offset
        noise = jnp.sin(jnp.arange(len(offsets), dtype=offsets.dtype) ** 2 + 1)
        zeros = jnp.zeros((len(noise), *zero.shape), noise.dtype)
        y = zeros + along(offsets, zeros) + along(noise, zeros)
        end = play_rounds(fixed, first_state(fixed, y[0], first_fault()), y, None, True)[0]
        return score(fixed, end, True, fixed.refitted_loss(end, y, None)).status

    def _surplus(self, state: State) -> Float[Array, ""]:
        # P_t counts rows to come, so until then the comparator explains more than P_t does.
        x, ridge, moment = self.rounds.x, self.ridge, state.memory.moment.value
        played = jnp.arange(len(x), dtype=state.t.dtype) < state.t
        past, future = self.weights()
        weights = jnp.stack([jnp.where(played, past, 0), jnp.where(played, past, future)])
        best, ours = lax.map(lambda weight: explained(x, weight, ridge, moment), weights)
        return best - ours

    def correction(self, state: State, finished: bool) -> Float[Array, ""]:
        return self.before_horizon(state, finished, lambda: self._surplus(state)) + clipping_cost(
            state.ledger, self.clip
        )
