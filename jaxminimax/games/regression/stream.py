"""Regression with no horizon: each round's features arrive just before its prediction."""

from typing import TYPE_CHECKING, Any

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxminimax.games.contract import Strategy
from jaxminimax.games.records import State
from jaxminimax.games.regression.rounds import weighted_loss
from jaxminimax.games.status import Status, first_fault

if TYPE_CHECKING:
    from jaxminimax.games.regression.game import Regression


class RegressionStream(Strategy):
    """What the strategies with no horizon share. A round takes O(d^2) for each output.

    A label may be missing in some outputs alone, so each has its own memory, on the trailing axes.
    The value is infinite: `result(state)` holds the guarantee.
    """

    game: "Regression"
    value: Float[Array, ""]
    status: Int[Array, ""]

    def exact(self) -> Bool[Array, ""]:
        return jnp.array(False)

    def check_round(self, x: Any) -> Int[Array, ""]:
        return first_fault((jnp.isfinite(self.game.features(x)), Status.BAD_DESIGN))

    def round_loss(self, state: State, prediction: Array, y: Array, x: Any) -> Float[Array, ""]:
        return weighted_loss(presence(y), prediction, y)


def presence(y: Array) -> Array:
    """0 where a label is missing, and otherwise 1."""
    return (~jnp.isnan(y)).astype(y.dtype)
