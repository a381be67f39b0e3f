"""Regression with no horizon: each round's features arrive just before its prediction."""

from typing import Any, ClassVar

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxminimax.games.regression.faults import BAD_DESIGN
from jaxminimax.games.regression.labels import checked_features, weighted_loss
from jaxminimax.games.rules import Rules
from jaxminimax.games.status import first_fault

Features = Float[Array, " d"]


class StreamRules(Rules[Features]):
    """What the rules with no horizon share. A round takes O(d^2) for each output.

    A label may be missing in some outputs alone, so each has its own memory, on the trailing axes.
    The value is infinite: `result(state)` holds the guarantee.
    """

    rounds: ClassVar[None] = None

    offset: Array
    bound: Float[Array, ""]
    ridge: Float[Array, ""]
    dim: int = eqx.field(static=True)
    clip: bool = eqx.field(static=True)

    def check_round(self, row: Features, memory: Any) -> Int[Array, ""]:
        return first_fault((jnp.isfinite(checked_features(row, self.dim)), BAD_DESIGN))

    def blank_input(self, zero: Array) -> Features:
        return jnp.ones_like(zero, shape=self.dim)

    def loss(self, row: Features, memory: Any, prediction: Array, y: Array) -> Float[Array, ""]:
        return weighted_loss(presence(y), prediction, y)


def presence(y: Array) -> Array:
    """0 where a label is missing, and otherwise 1."""
    return (~jnp.isnan(y)).astype(y.dtype)
