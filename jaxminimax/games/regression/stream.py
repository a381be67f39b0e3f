"""Regression with no horizon: each round's features arrive just before its prediction."""

from typing import TYPE_CHECKING, Any, NamedTuple, Self

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxminimax.games.contract import Law, Strategy
from jaxminimax.games.matrices import identity_like, inverse_root
from jaxminimax.games.records import Entry, State
from jaxminimax.games.regression.design import rank_tolerance
from jaxminimax.games.regression.rounds import (
    Round,
    at_least_zero,
    check_offset,
    known,
    weighted_loss,
)
from jaxminimax.games.status import Status, first_fault, poison
from jaxminimax.scans import Total, dot, outer, squared_norm

if TYPE_CHECKING:
    from jaxminimax.games.regression.game import Regression


class StreamCoefficients(NamedTuple):
    """`P` is P_0, the inverse of `budget + ridge I`. Later ones depend on the features."""

    P: Float[Array, "d d"]


class StreamMemory(NamedTuple):
    """The rounds so far, in coordinates that move so as to keep P_t the identity.

    Attributes:
        root: The `L` with `P_t = L L'`, which no rounding can make indefinite.
        moment: `L' s_t`.
        gram: `L' (X'X + ridge I) L`. Only the comparator's loss needs it.
    """

    root: Total
    moment: Total
    gram: Total


class StreamingRegressionStrategy(Strategy):
    """The fixed-design recursion run forwards from a chosen P_0, in O(d^2) a round.

    `P_{t-1} = P_t + g_t g_t'` is solved for P_t. With `b = x'P_{t-1}x` that gives `h (1 + h) = b`
    and `g = P_{t-1} x / (1 + h)`. The value is infinite: `result(state)` holds the guarantee.
    """

    game: "Regression"
    value: Float[Array, ""]
    status: Int[Array, ""]
    root: Float[Array, "d d"]

    @classmethod
    def of(cls, game: "Regression", status: Array) -> Self:
        root = inverse_root(game.first_precision()).T
        return cls(game, poison(jnp.full((), jnp.inf, root.dtype), status), status, root)

    @property
    def coefficients(self) -> StreamCoefficients:
        return StreamCoefficients(dot(self.root, self.root.T))

    def exact(self) -> Bool[Array, ""]:
        return jnp.array(False)

    def check_round(self, x: Any) -> Int[Array, ""]:
        return first_fault((jnp.isfinite(self.game.features(x)), Status.BAD_DESIGN))

    def blank_memory(self, zero: Array) -> StreamMemory:
        check_offset(self.game.offset, zero)
        moment = outer(jnp.zeros_like(self.root[0]), zero)
        # Adding a zero of the outcome's makes the memory vary over devices wherever that does.
        root = self.root + jnp.sum(zero)
        gram = dot(self.game.ridge * root.T, root)
        return StreamMemory(Total.of(root), Total.of(moment), Total.of(gram))

    def move(self, state: State, x: Any) -> Array:
        return self._round(state, self._whitened(state, x)).prediction(self.game.clip)

    def advance(self, state: State, y: Array, x: Any) -> tuple[StreamMemory, Entry]:
        root, moment, gram = state.memory
        weight = presence(y)
        z = weight * self._whitened(state, x)
        this = self._round(state, z)._replace(weight=weight)
        label = known(y - self.game.offset, weight)

        # Potter's update: L becomes L (I - k z'), which shrinks z by 1 / sqrt(1 + h).
        stretch = jnp.sqrt(1 + this.h)
        k = z / ((1 + this.h) * stretch * (1 + stretch))
        shrunk, pull = z / stretch, dot(gram.value, k)
        pull = pull - z * jnp.sum(k * pull) / 2
        memory = StreamMemory(
            root.plus(-outer(dot(root.value, k), z)),
            moment.plus(outer(shrunk, label) - outer(k, dot(z, moment.value))),
            gram.plus(outer(shrunk, shrunk) - (outer(pull, z) + outer(z, pull))),
        )
        return memory, this.entry(y, self.game.clip)

    def round_loss(self, state: State, prediction: Array, y: Array, x: Any) -> Float[Array, ""]:
        return weighted_loss(presence(y), prediction, y)

    def maximin_law(self, state: State, x: Any) -> Law:
        return self._round(state, self._whitened(state, x)).law()

    def legal_outcome(self, state: State, u: Array, x: Any) -> Array:
        return self._round(state, self._whitened(state, x)).legal(u)

    def comparator_loss(self, state: State) -> Float[Array, ""]:
        # The comparator explains s'(pinv(X'X) - P_t) s more than P_t does. That is found through
        # the unspent budget, I - gram, so that no two large numbers cancel.
        _, moment, gram = state.memory
        unspent = (identity_like(gram.value) - gram.value) + gram.error
        diagonal = lax.stop_gradient(jnp.diagonal(gram.value))
        scale = lax.rsqrt(jnp.where(diagonal > 0, diagonal, 1))
        units = outer(scale, scale)
        covariance = units * jnp.linalg.pinv(units * gram.value, rank_tolerance(scale))
        best = dot(covariance, moment.value)
        surplus = jnp.sum(best * dot(unspent, moment.value))
        return at_least_zero(state.ledger.comparator_loss.value - surplus)

    def correction(self, state: State, regret: Array) -> Float[Array, ""]:
        return regret - state.ledger.identity.value

    def _whitened(self, state: State, x: Any) -> Array:
        return dot(self.game.features(x), state.memory.root.value)

    def _round(self, state: State, z: Array) -> Round:
        b = squared_norm(z)
        h = 2 * b / (1 + jnp.sqrt(1 + 4 * b))
        move = dot(z, state.memory.moment.value) / (1 + h)
        centre = self.game.offset + jnp.zeros_like(move)
        return Round(centre, move, h, jnp.ones_like(h), self.game.bound)


def presence(y: Array) -> Float[Array, ""]:
    """0 if the label is missing, which is NaN in every output, and otherwise 1."""
    return jnp.any(~jnp.isnan(y)).astype(y.dtype)
