"""Least squares a row at a time, by Givens rotations with no square roots (Gentleman, 1973).

It holds a factor of `X'X` itself, so a row that is far larger than those before it costs no digits.
"""

from typing import Any, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Float

from jaxminimax.games.algebra import dot, safe_sqrt, squared_norm
from jaxminimax.games.elimination import over_rows, ratio
from jaxminimax.games.matrices import identity_like
from jaxminimax.games.trees import choose
from jaxminimax.scans import Total

# A feature's coefficient is penalised by this times the square of its first value. That settles
# the directions which the rows leave open, in any units, and is just above float32's rounding.
_PRIOR = 1e-10
# A feature that differs from the others by fewer roundings than this is not known to be itself.
_FAINT = 48


class Projection(NamedTuple):
    """A row, in the coordinates that make the earlier rows' features orthogonal.

    Attributes:
        parts: Its coordinates.
        rests: What is left of the row before each is taken out. The last column is minus the fit.
        prior: The penalties, with those of the features that this row is the first to have.
        pivots: The squared length of each coordinate so far, with those penalties.
        leverages: The row's leverage in each coordinate.
        fitted: The least-squares prediction of its label.
    """

    parts: Float[Array, " d"]
    rests: Float[Array, "d d+1"]
    prior: Float[Array, " d"]
    pivots: Total
    leverages: Float[Array, " d"]
    fitted: Float[Array, ""]


class Triangle(NamedTuple):
    """`X'X + diag(ridge + prior) = R' diag(pivots) R`, for a unit upper-triangular R.

    Attributes:
        rows: R, and then a column with `R theta`.
        pivots: Zero for a feature that has always been zero, if there is no ridge.
        prior: Each coefficient's slight penalty, or zero until its feature is first not zero.
    """

    rows: Total
    pivots: Total
    prior: Float[Array, " d"]

    @classmethod
    def empty(cls, dim: int, ridge: Array) -> Self:
        zeros = jnp.zeros_like(ridge, shape=dim)
        rows = jnp.eye(dim, dim + 1, dtype=ridge.dtype)
        return cls(Total.of(rows), Total.of(zeros + ridge), zeros)

    def project(self, x: Float[Array, " d"]) -> Projection:
        """Forward substitution."""
        rows, info = self.rows.value, jnp.finfo(x.dtype)

        def take_out(rest: Array, j: int) -> tuple[Array, tuple[Array, Array]]:
            return rest - rest[j] * rows[j], (rest[j], rest)

        left, (parts, rests) = over_rows(take_out, jnp.pad(x, (0, 1)), len(x))
        # What cancels to rounding is a feature that repeats others, and nothing to be fitted.
        rounding = 4 * info.eps * dot(jnp.abs(parts), jnp.abs(rows[:, :-1]))
        parts = parts - lax.stop_gradient(jnp.where(jnp.abs(parts) <= rounding, parts, 0))

        new = (self.prior == 0) & (x != 0)
        penalty = jnp.where(new, jnp.maximum(_PRIOR * x**2, info.tiny / info.eps), 0)
        pivots = Total(self.pivots.value + penalty, self.pivots.error)
        leverages = jnp.minimum(_share(parts**2, pivots.value), info.max * info.eps)
        return Projection(parts, rests, self.prior + penalty, pivots, leverages, -left[-1])

    def plus(self, row: Projection, label: Array) -> "Triangle":
        """With one more row."""
        size, last = len(row.parts), np.eye(len(row.parts) + 1, dtype=label.dtype)[-1]
        earlier: Any = np.tri(size, k=-1, dtype=label.dtype)
        weighted = row.parts / (1 + dot(earlier, row.leverages))
        pivots = row.pivots.plus(weighted * row.parts)
        take = _share(weighted, pivots.value)[:, None]
        kept = jnp.where(pivots.value > 0, _share(row.pivots.value, pivots.value), 1)[:, None]
        rests, old = row.rests + (label * last)[None], self.rows.value

        # Each row of R becomes a mean of itself and the new one: by a step, if that is small.
        above = np.triu(np.ones(old.shape, bool), 1)
        stepped = self.rows.plus(jnp.where(above, take * (rests - row.parts[:, None] * old), 0))
        blended = Total.of(jnp.where(above, kept * old + take * rests, old))
        return Triangle(choose(kept > 0.5, stepped, blended), pivots, row.prior)

    def prior_cost(self) -> Float[Array, ""]:
        """How much less the best fit loses without the slight penalties.

        With `u = sqrt(prior) theta` and `M = sqrt(prior) inv(R) / sqrt(pivots)`, that is
        `u' pinv(I - M M') u`.
        """
        rows, pivots, root = self.rows.value, self.pivots.value, safe_sqrt(self.prior)
        lengths = lax.rsqrt(jnp.where(pivots > 0, pivots, 1))
        sides = jnp.column_stack([jnp.diag(lengths), rows[:, -1]])
        solved = root[:, None] * solve_triangular(rows[:, :-1], sides, unit_diagonal=True)
        spread, u = solved[:, :-1], solved[:, -1]
        # Where the rows say nothing, both `u` and the matrix vanish, but for rounding.
        margin = 1 + jnp.finfo(u.dtype).eps ** 0.5
        pull = dot(u, spread)
        information = margin * identity_like(spread) - dot(spread.T, spread)
        return squared_norm(u) + dot(pull, jnp.linalg.solve(information, pull))

    def unresolved(self) -> Float[Array, ""]:
        """What the fit explains by features whose own part is within a few roundings of zero."""
        rows, pivots = self.rows.value, self.pivots.value
        lengths = dot(pivots, rows[:, :-1] ** 2)
        faint = pivots <= (_FAINT * jnp.finfo(rows.dtype).eps) ** 2 * lengths
        return jnp.sum(jnp.where(faint & (pivots > 1.1 * self.prior), pivots * rows[:, -1] ** 2, 0))


def _share(part: Array, whole: Array) -> Array:
    return ratio(part, whole, whole > 0)
