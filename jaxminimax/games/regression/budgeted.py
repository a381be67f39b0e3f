"""Regression with no horizon, as the fixed-design recursion run forwards from a chosen budget."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from jaxminimax.games.algebra import along, dot, outer, squared_norm
from jaxminimax.games.coordinates import for_each_coordinate, over_coordinates
from jaxminimax.games.matrices import identity_like
from jaxminimax.games.records import Entry, State
from jaxminimax.games.regression.design import rank_tolerance
from jaxminimax.games.regression.faults import ILL_CONDITIONED_DESIGN
from jaxminimax.games.regression.labels import (
    Round,
    at_least_zero,
    check_offset,
    clipping_cost,
    known,
)
from jaxminimax.games.regression.stream import Features, StreamRules, presence
from jaxminimax.games.rules import Domain
from jaxminimax.games.scoring import cancels
from jaxminimax.games.status import BROKEN_IDENTITY, first_fault
from jaxminimax.scans import Total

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


class BudgetedRules(StreamRules):
    """`P_{t-1} = P_t + g_t g_t'`, solved for P_t.

    With `b = x'P_{t-1}x` that gives `h (1 + h) = b` and `g = P_{t-1} x / (1 + h)`.
    """

    root: Float[Array, "d d"]

    def start(self, zero: Array) -> Memory:
        check_offset(self.offset, zero)
        parts = (
            self.root,
            jnp.zeros_like(self.root[0]),
            dot(self.ridge * self.root.T, self.root),
            jnp.zeros_like(self.root[0, 0]),
        )
        return Memory(*map(Total.of, for_each_coordinate(parts, zero)))

    def zero_outcome(self, memory: Memory) -> Array:
        return jnp.zeros_like(memory.moment.value[0])

    def step(self, row: Features, memory: Memory, y: Array) -> tuple[Memory, Round]:
        def one_output(memory: Memory, label: Array) -> tuple[Memory, Array, Array]:
            root, moment, gram, squares = memory
            z = dot(row, root.value)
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

        memory, move, h = over_coordinates(one_output, y.ndim)(memory, y - self.offset)
        return memory, self._round(move, h)._replace(weight=presence(y))

    def preview(self, row: Features, memory: Memory) -> Round:
        def one_output(memory: Memory) -> tuple[Array, Array]:
            return _move(memory, dot(row, memory.root.value))

        return self._round(*over_coordinates(one_output, memory.moment.value.ndim - 1)(memory))

    def prediction(self, row: Features, signals: Round) -> Array:
        return signals.prediction(self.clip)

    def entry(self, row: Features, signals: Round, y: Array) -> Entry:
        return signals.entry(y, self.clip)

    def domain(self, row: Features, state: State) -> Domain:
        return self.preview(row, state.memory).domain()

    def comparator_loss(self, state: State) -> Float[Array, ""]:
        return at_least_zero(state.ledger.comparator_loss.value - jnp.sum(_best(state).surplus))

    def refitted_loss(self, state: State, y: Array, x: Any) -> tuple[Array, Array]:
        theta, weights = _best(state).theta, presence(y)
        labels = known(y - along(self.offset[None], y), weights)
        loss = jnp.sum(weights * (labels - dot(x, theta)) ** 2)
        return loss + self.ridge * squared_norm(theta), jnp.zeros_like(loss)

    def correction(self, state: State, finished: bool) -> Float[Array, ""]:
        return jnp.sum(_best(state).surplus) + clipping_cost(state.ledger, self.clip)

    def check_scores(self, state: State) -> Int[Array, ""]:
        slight = jnp.sum(_best(state).unresolved) <= _MOST_UNRESOLVED * state.ledger.loss.value
        return first_fault((slight, ILL_CONDITIONED_DESIGN))

    def check_without_labels(self, state: State) -> Int[Array, ""]:
        _, moment, _, squares = state.memory
        summed, explained = state.ledger.comparator_loss.value, jnp.sum(moment.value**2)
        agree = cancels(summed, explained, -jnp.sum(squares.value))
        return first_fault((agree, BROKEN_IDENTITY))

    def _round(self, move: Array, h: Array) -> Round:
        centre = self.offset + jnp.zeros_like(move)
        return Round(centre, move, h, jnp.ones_like(h), self.bound)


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
