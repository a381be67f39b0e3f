"""The strategy for a design that is known in advance, with labels in a box."""

from typing import TYPE_CHECKING, Any, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxminimax.games.contract import Law, score
from jaxminimax.games.linear import LinearStrategy
from jaxminimax.games.records import Entry, State
from jaxminimax.games.regression.box import stays_in_box
from jaxminimax.games.regression.coefficients import RegressionCoefficients
from jaxminimax.games.regression.design import (
    Whitened,
    explained,
    future_weights,
    gains,
    whiten,
)
from jaxminimax.games.regression.rounds import (
    Round,
    at_least_zero,
    check_offset,
    clipping_cost,
    known,
    perfect_fit_slack,
    weighted_loss,
)
from jaxminimax.games.regression.warmup import Warmup, warmup_of
from jaxminimax.games.status import Status, first_fault, poison
from jaxminimax.scans import Total, along, dot, outer, squared_norm

if TYPE_CHECKING:
    from jaxminimax.games.regression.game import Regression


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


class RegressionStrategy(LinearStrategy):
    """The solution of a fixed-design `Regression` game: `a_t = x_t' P_t s_{t-1}`.

    Attributes:
        basis: Turns features into the whitened coordinates of `rounds`.
        prior: The ridge penalty in those coordinates.
    """

    game: "Regression"
    value: Float[Array, ""]
    status: Int[Array, ""]
    rounds: Row
    basis: Float[Array, "d d"]
    prior: Float[Array, "d d"]

    @classmethod
    def of(cls, game: "Regression", design: Array, status: Array) -> Self:
        """The backward sweep."""
        weights = game.row_weights(design)
        whitened = whiten(design, weights, game.ridge)
        g, leverage = gains(whitened, weights)
        scored = jnp.where(jnp.arange(len(design)) < game.warmup, 0, weights)
        h = scored**2 * leverage
        bound = jnp.broadcast_to(game.bound, h.shape)
        warmup, resolved = None, whitened.drops_nothing(design, weights)
        if game.warmup:
            warmup, fitted = warmup_of(design, weights, game.ridge, game.warmup)
            resolved &= fitted
        rounds = Row(design, whitened.rows, g, h, scored, bound, game.row_offsets(), warmup)
        resolved &= jnp.isfinite(jnp.sum(h))
        status = first_fault(status, (resolved, Status.ILL_CONDITIONED_DESIGN))
        value = poison(cls.worst_regret(rounds), status)
        return cls(game, value, status, rounds, whitened.basis, whitened.prior)

    @staticmethod
    def worst_regret(rounds: Row) -> Float[Array, ""]:
        """The largest `sum h_t |y_t|^2` on the domain."""
        return jnp.sum(rounds.h * rounds.bound**2)

    @property
    def coefficients(self) -> RegressionCoefficients:
        return RegressionCoefficients(self)

    @property
    def whitened(self) -> Whitened:
        return Whitened(self.rounds.z, self.basis, self.prior)

    def weights(self) -> tuple[Array, Array]:
        """How much each row counts in `inv(P_t)` once it is played, and until then."""
        weights = self.game.row_weights(self.rounds.x)
        return weights, future_weights(weights, jnp.sum(self.rounds.z * self.rounds.g, axis=1))

    def exact(self) -> Bool[Array, ""]:
        return stays_in_box(self.rounds)

    def blank_memory(self, zero: Array) -> Memory:
        check_offset(self.rounds.offset[0], zero)
        empty = outer(jnp.zeros_like(self.basis[0]), zero)
        warm = (empty, zero) if self.game.warmup else (None, None)
        return Memory(Total.of(empty), Total.of(empty), *warm)

    def blank_input(self, memory: Memory) -> Array:
        return jnp.zeros_like(memory.moment.value[0])

    def prepare(self, row: Row, y: Array) -> Array:
        counts = row.weight if row.warmup is None else row.weight + row.warmup.rate
        return known(y - row.offset, counts)

    def filter(self, row: Row, memory: Memory, y: Array) -> tuple[Memory, tuple[Any, Array]]:
        whitened, moment, start, mean = memory
        baseline = None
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

    def next_round(self, state: State) -> Round:
        return self.round(*self.preview(state))

    def prediction(self, row: Row, signals: Any) -> Array:
        return self.round(row, signals).prediction(self.game.clip)

    def audit(self, row: Row, signals: Any, y: Array) -> Entry:
        entry = self.round(row, signals).entry(y, self.game.clip)
        if row.warmup is None:
            return entry
        # A warm-up label is not scored, but the fit needs it.
        usable = jnp.all(jnp.isfinite(self.prepare(row, y)))
        return entry._replace(loss=jnp.where(usable, entry.loss, jnp.nan))

    def row_loss(self, row: Row, prediction: Array, y: Array) -> Float[Array, ""]:
        return weighted_loss(row.weight, prediction, y)

    def maximin_law(self, state: State, x: Any) -> Law:
        return self.next_round(state).law()

    def legal_outcome(self, state: State, u: Array, x: Any) -> Array:
        return self.next_round(state).legal(u)

    def comparator_loss(self, state: State) -> Float[Array, ""]:
        """Before the horizon this refits the rows so far, in O(T d^2)."""
        surplus = super().correction(state, finished=False)
        return at_least_zero(state.ledger.comparator_loss.value - surplus)

    def refitted_loss(self, state: State, y: Array, x: Any) -> tuple[Array, Array]:
        rounds, memory, (z, basis, prior, _) = self.rounds, state.memory, self.whitened
        weights, labels = along(self.game.row_weights(y), y), jax.vmap(self.prepare)(rounds, y)
        sizes, theta = labels, memory.whitened.value
        pull, settled = dot(prior, theta), 0
        penalty = jnp.sum(theta * pull)
        if rounds.warmup is not None:
            # All is measured from the warm-up's fit, whose own loss is taken off.
            labels -= dot(rounds.x, memory.start)
            sizes = dot(jnp.abs(rounds.x), jnp.abs(memory.start))
            shrinking = self.game.ridge * dot(basis.T, memory.start)
            pull, penalty = pull + shrinking, penalty + 2 * jnp.sum(theta * shrinking)
            settled = jnp.where(along(rounds.warmup.active, y), labels**2, 0)
        errors = labels - dot(z, theta)
        # The curvature is nearly the identity, so a squared slope is what refitting would gain.
        slope = dot(z.T, weights * errors) - pull
        loss = jnp.sum(weights * (errors**2 - settled)) + penalty - squared_norm(slope)
        return at_least_zero(loss), perfect_fit_slack(loss, jnp.sum(weights * sizes**2))

    def check_without_labels(self, state: State) -> Int[Array, ""]:
        # The coefficients never see a label, so labels of noise try them as well as any.
        fixed, shape = lax.stop_gradient(self), state.memory.whitened.value.shape[1:]
        offsets = fixed.rounds.offset
        noise = jnp.sin(jnp.arange(len(offsets), dtype=offsets.dtype) ** 2 + 1)
        zeros = jnp.zeros((len(noise), *shape), noise.dtype)
        y = zeros + along(offsets, zeros) + along(noise, zeros)
        end = fixed.rollout(fixed.init(y[0]), y, None, True)[0]
        return score(fixed, end, True, fixed.refitted_loss(end, y, None)).status

    def early_correction(self, state: State) -> Float[Array, ""]:
        # P_t counts rows to come, so until then the comparator explains more than P_t does.
        x, ridge, moment = self.rounds.x, self.game.ridge, state.memory.moment.value
        played = jnp.arange(len(x), dtype=state.t.dtype) < state.t
        past, future = self.weights()
        weights = jnp.stack([jnp.where(played, past, 0), jnp.where(played, past, future)])
        best, ours = lax.map(lambda weight: explained(x, weight, ridge, moment), weights)
        return best - ours

    def correction(self, state: State, finished: bool) -> Float[Array, ""]:
        return super().correction(state, finished) + clipping_cost(state.ledger, self.game.clip)
