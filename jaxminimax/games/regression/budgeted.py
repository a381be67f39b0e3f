"""Regression with no horizon, as the fixed-design recursion run forwards from a chosen budget."""

from typing import TYPE_CHECKING, Any, NamedTuple, Self

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from jaxminimax.games.contract import Law, cancels
from jaxminimax.games.coordinates import for_each_coordinate, over_coordinates
from jaxminimax.games.matrices import identity_like, inverse_root
from jaxminimax.games.records import Entry, State
from jaxminimax.games.regression.design import rank_tolerance
from jaxminimax.games.regression.rounds import (
    Round,
    at_least_zero,
    check_offset,
    clipping_cost,
    known,
)
from jaxminimax.games.regression.stream import RegressionStream, presence
from jaxminimax.games.status import Status, first_fault, poison
from jaxminimax.scans import Total, along, dot, outer, squared_norm

if TYPE_CHECKING:
    from jaxminimax.games.regression.game import Regression

# The share of the loss that directions too faint for the dtype may be seen to explain.
_MOST_UNRESOLVED = 1e-3


class BudgetCoefficients(NamedTuple):
    """`P` is P_0, the inverse of `budget + ridge I`. Later ones depend on the features."""

    P: Float[Array, "d d"]


class Memory(NamedTuple):
    """One output's rounds so far, in coordinates that move so as to keep P_t the identity.

    Attributes:
        root: The `L` with `P_t = L L'`, which no rounding can make indefinite.
        moment: `L' s_t`.
        gram: `L' (X'X + ridge I) L`. Only the comparator's loss needs it.
        squares: The sum of the squared labels, which that loss is checked by.
    """

    root: Total
    moment: Total
    gram: Total
    squares: Total


class _Best(NamedTuple):
    """The comparator, what it explains beyond P_t, and the least that it misses for rounding."""

    theta: Float[Array, " d"]
    surplus: Float[Array, ""]
    unresolved: Float[Array, ""]


class BudgetedRegressionStrategy(RegressionStream):
    """`P_{t-1} = P_t + g_t g_t'`, solved for P_t.

    With `b = x'P_{t-1}x` that gives `h (1 + h) = b` and `g = P_{t-1} x / (1 + h)`.
    """

    root: Float[Array, "d d"]

    @classmethod
    def of(cls, game: "Regression", status: Array) -> Self:
        root = inverse_root(game.first_precision()).T
        return cls(game, poison(jnp.full((), jnp.inf, root.dtype), status), status, root)

    @property
    def coefficients(self) -> BudgetCoefficients:
        return BudgetCoefficients(dot(self.root, self.root.T))

    def blank_memory(self, zero: Array) -> Memory:
        check_offset(self.game.offset, zero)
        parts = (
            self.root,
            jnp.zeros_like(self.root[0]),
            dot(self.game.ridge * self.root.T, self.root),
            jnp.zeros_like(self.root[0, 0]),
        )
        return Memory(*map(Total.of, for_each_coordinate(parts, zero)))

    def move(self, state: State, x: Any) -> Array:
        return self._preview(state, x).prediction(self.game.clip)

    def advance(self, state: State, y: Array, x: Any) -> tuple[Memory, Entry]:
        def one_output(memory: Memory, label: Array) -> tuple[Memory, Array, Array]:
            root, moment, gram, squares = memory
            z = dot(self.game.features(x), root.value)
            move, h = _move(memory, z)
            weight = presence(label)
            z, h, label = weight * z, weight * h, known(label, weight)

            # Potter's update: L becomes L (I - k z'), which shrinks z by 1 / sqrt(1 + h).
            stretch = jnp.sqrt(1 + h)
            k = z / ((1 + h) * stretch * (1 + stretch))
            shrunk, pull = z / stretch, dot(gram.value, k)
            pull = pull - z * jnp.sum(k * pull) / 2
            after = Memory(
                root.plus(-outer(dot(root.value, k), z)),
                moment.plus(shrunk * label - k * dot(z, moment.value)),
                gram.plus(outer(shrunk, shrunk) - (outer(pull, z) + outer(z, pull))),
                squares.plus(label**2),
            )
            return after, move, h

        memory, move, h = over_coordinates(one_output, y.ndim)(state.memory, y - self.game.offset)
        return memory, self._round(move, h)._replace(weight=presence(y)).entry(y, self.game.clip)

    def maximin_law(self, state: State, x: Any) -> Law:
        return self._preview(state, x).law()

    def legal_outcome(self, state: State, u: Array, x: Any) -> Array:
        return self._preview(state, x).legal(u)

    def comparator_loss(self, state: State) -> Float[Array, ""]:
        return at_least_zero(state.ledger.comparator_loss.value - jnp.sum(_best(state).surplus))

    def refitted_loss(self, state: State, y: Array, x: Any) -> tuple[Array, Array]:
        theta, weights = _best(state).theta, presence(y)
        labels = known(y - along(self.game.offset[None], y), weights)
        loss = jnp.sum(weights * (labels - dot(x, theta)) ** 2)
        return loss + self.game.ridge * squared_norm(theta), jnp.zeros_like(loss)

    def correction(self, state: State, finished: bool) -> Float[Array, ""]:
        return jnp.sum(_best(state).surplus) + clipping_cost(state.ledger, self.game.clip)

    def check_scores(self, state: State) -> Int[Array, ""]:
        slight = jnp.sum(_best(state).unresolved) <= _MOST_UNRESOLVED * state.ledger.loss.value
        return first_fault((slight, Status.ILL_CONDITIONED_DESIGN))

    def check_without_labels(self, state: State) -> Int[Array, ""]:
        _, moment, _, squares = state.memory
        summed, explained = state.ledger.comparator_loss.value, jnp.sum(moment.value**2)
        agree = cancels(summed, explained, -jnp.sum(squares.value))
        return first_fault((agree, Status.BROKEN_IDENTITY))

    def _preview(self, state: State, x: Any) -> Round:
        def one_output(memory: Memory) -> tuple[Array, Array]:
            return _move(memory, dot(self.game.features(x), memory.root.value))

        each = over_coordinates(one_output, state.memory.moment.value.ndim - 1)
        return self._round(*each(state.memory))

    def _round(self, move: Array, h: Array) -> Round:
        centre = self.game.offset + jnp.zeros_like(move)
        return Round(centre, move, h, jnp.ones_like(h), self.game.bound)


def _move(memory: Memory, z: Array) -> tuple[Array, Array]:
    """The move and h, for whitened features."""
    b = squared_norm(z)
    h = 2 * b / (1 + jnp.sqrt(1 + 4 * b))
    return dot(z, memory.moment.value) / (1 + h), h


def _best(state: State) -> _Best:
    def one_output(memory: Memory) -> _Best:
        # The comparator explains s'(pinv(X'X) - P_t) s more than P_t does. That is found through
        # the unspent budget, I - gram, so that no two large numbers cancel.
        root, moment, gram, _ = memory
        unspent = (identity_like(gram.value) - gram.value) + gram.error
        diagonal = lax.stop_gradient(jnp.diagonal(gram.value))
        scale = lax.rsqrt(jnp.where(diagonal > 0, diagonal, 1))
        units, tolerance = outer(scale, scale), rank_tolerance(scale)
        best = dot(units * jnp.linalg.pinv(units * gram.value, tolerance), moment.value)
        missed = scale * (moment.value - dot(gram.value, best))
        surplus = jnp.sum(best * dot(unspent, moment.value))
        return _Best(dot(root.value, best), surplus, squared_norm(missed) / tolerance)

    return over_coordinates(one_output, state.memory.moment.value.ndim - 1)(state.memory)
