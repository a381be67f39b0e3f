"""A running sum that does not stall."""

from typing import NamedTuple, Self

import jax.numpy as jnp
from jaxtyping import Array


class Total(NamedTuple):
    """A compensated (Kahan) sum. A plain float32 sum stops growing after 2^24 equal terms."""

    value: Array
    error: Array

    @classmethod
    def of(cls, value: Array) -> Self:
        return cls(value, jnp.zeros_like(value))

    def plus(self, term: Array) -> "Total":
        term = term - self.error
        value = self.value + term
        return Total(value, (value - self.value) - term)
