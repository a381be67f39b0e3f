"""Random numbers that cost less than the round they are drawn for.

Deriving a key and a draw with `jax.random` costs more than a whole round of tracking does. So
`jax.random` only seeds Chris Doty-Humphrey's sfc32 generator, whose step is nine integer
operations that fuse with the round.
"""

from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray, UInt32

from jaxminimax.games.algebra import squared_norm
from jaxminimax.games.rules import Law

# Up to this many points, choosing by comparisons beats a gather.
_FEW = 8


class Sfc32(NamedTuple):
    """An array of independent generators. Each gives one number a throw."""

    a: UInt32[Array, "..."]
    b: UInt32[Array, "..."]
    c: UInt32[Array, "..."]
    counter: UInt32[Array, ""]

    @classmethod
    def of(cls, key: PRNGKeyArray, shape: tuple[int, ...] = ()) -> Self:
        a, b, c = jax.random.bits(key, (3, *shape), jnp.uint32)
        return cls(a, b, c, jnp.uint32(1))

    def bits(self) -> tuple["Sfc32", UInt32[Array, "..."]]:
        a, b, c, counter = self
        word = a + b + counter
        return Sfc32(b ^ (b >> 9), c + (c << 3), ((c << 21) | (c >> 11)) + word, counter + 1), word

    def uniform(self, dtype: Any) -> tuple["Sfc32", Array]:
        """Numbers strictly between 0 and 1, which are the same in float32 and float64."""
        generator, word = self.bits()
        return generator, ((word >> 9).astype(jnp.int32).astype(dtype) + 0.5) * 2.0**-23

    def sample(self, law: Law) -> tuple["Sfc32", Array]:
        """One of the law's points. One with no probability is never drawn."""
        points, probabilities = law
        generator, uniform = self.uniform(probabilities.dtype)
        if len(points) > _FEW:
            edges = jnp.cumsum(probabilities)
            return generator, points[jnp.sum(edges[:-1] <= uniform * edges[-1])]
        point, rest = points[0], uniform
        for k in range(1, len(points)):
            rest = rest - probabilities[k - 1]
            point = jnp.where((rest >= 0) & (probabilities[k] > 0), points[k], point)
        return generator, point

    def in_ball(self, dtype: Any) -> tuple["Sfc32", Array]:
        """A point of the generators' shape, uniform in the unit ball."""
        generator, uniform = self.uniform(dtype)
        if uniform.size == 1:
            return generator, 2 * uniform - 1
        normal = jax.lax.erf_inv(2 * uniform - 1)
        generator, spare = generator.uniform(dtype)
        radius = spare.reshape(-1)[0] ** (1 / uniform.size)
        return generator, normal * (radius * jax.lax.rsqrt(squared_norm(normal)))
