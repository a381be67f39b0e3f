"""A game's comparators as a family with parameters, for rivals that learn one as they go."""

from typing import Any

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxminimax.games.algebra import squared_norm
from jaxminimax.games.matrices import gram_spectrum, times


class Comparators(eqx.Module):
    """By default the constants, under the plain square loss. `theta` is one's parameters."""

    def centre(self, zero: Array) -> Array:
        """The prediction to make before any outcome."""
        return zero

    def start(self, zero: Array) -> Array:
        """The parameters to start from."""
        return self.centre(zero)

    def predict(self, theta: Array, t: Array, x: Any) -> Array:
        """The prediction in the round after `t` others."""
        return theta

    def loss(self, error: Array, t: Array, x: Any) -> Float[Array, ""]:
        """What an error costs in that round."""
        return squared_norm(error)

    def curvature(self, t: Array, x: Any) -> Any:
        """Half the largest curvature of that loss in `theta`."""
        return 1.0

    def project(self, theta: Array) -> Array:
        """The nearest parameters that are allowed."""
        return theta


class WeightedComparators(Comparators):
    """Comparators under a weighted loss.

    Attributes:
        root: The matrix that makes the loss Euclidean, or None.
        top: The `curvature`.
    """

    root: Array | None
    top: Float[Array, ""]

    def loss(self, error: Array, t: Array, x: Any) -> Float[Array, ""]:
        return squared_norm(times(self.root, error))

    def curvature(self, t: Array, x: Any) -> Any:
        return self.top


def largest_stretch(matrix: Array | None) -> Array:
    """The most that the matrix multiplies a squared length by. None is the identity."""
    return jnp.asarray(1.0 if matrix is None else jnp.max(gram_spectrum(matrix)[0]))
