"""Weights for one step ahead, from each member's recent errors."""

from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

# A member's weight is its fading absolute error to the power -SHARPNESS * (fading count of rounds).
# At 1 that would be the likelihood of Laplace errors of unknown size.
SHARPNESS = 0.7
_SPARSELY = 1 - 1 / 400  # Among mostly zeros a round says little, so errors fade this slowly.


class Record(NamedTuple):
    """Fading sums of the members' absolute and squared errors, and the fading count of rounds."""

    errors: Float[Array, " n"]
    squares: Float[Array, " n"]
    terms: Float[Array, ""]

    @classmethod
    def blank(cls, count: int) -> Self:
        return cls(np.zeros(count), np.zeros(count), np.zeros(()))  # pyright: ignore

    def step(
        self,
        members: Float[Array, " n"],
        y: Array,
        kept: Array,
        sparse: Bool[Array, ""],
        handicaps: Any = 0.0,
    ) -> tuple["Record", Array, Array, Array]:
        """The record after `y`, and from before it the log weights, the weights and their mean.

        A member of NaN is absent, and is charged the mean's error. Absolute errors favour the
        median, which of `sparse` values is zero, so those are judged by squared errors,
        and `handicaps` come off the log weights.
        """
        present = ~jnp.isnan(members)
        base = jnp.max(jnp.where(present, members, -jnp.inf))
        # Errors that are within rounding of each other, such as a constant series', tie.
        size = jnp.where(sparse, jnp.sqrt(self.squares), self.errors) + (
            1e-15 * jnp.abs(base) + 1e-300
        )
        merits = -SHARPNESS * self.terms * jnp.log(size) - jnp.where(sparse, handicaps, 0)
        merits = jnp.where(present, merits, -jnp.inf)
        weights = jnp.where(present, jax.nn.softmax(merits), 0)
        mean = base + jnp.sum(weights * jnp.where(present, members - base, 0))
        errors = jnp.abs(jnp.where(present, members, mean) - y)
        scored = jnp.isfinite(mean - y)
        terms, kept = (errors, errors**2, 1), jnp.where(sparse, jnp.maximum(kept, _SPARSELY), kept)
        after = (jnp.where(scored, kept * a + b, a) for a, b in zip(self, terms, strict=True))
        return Record(*after), merits, weights, jnp.where(jnp.any(present), mean, jnp.nan)
