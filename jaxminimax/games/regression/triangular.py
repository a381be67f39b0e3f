"""Least squares a row at a time, by Givens rotations with no square roots (Gentleman, 1973).

It holds a factor of `X'X` itself, so a row that is far larger than those before it costs no digits.
"""

from typing import Any, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Bool, Float

from jaxminimax.games.algebra import dot, safe_sqrt, squared_norm
from jaxminimax.games.blocks import Posterior
from jaxminimax.games.elimination import over_rows, ratio
from jaxminimax.games.matrices import identity_like
from jaxminimax.games.stretches import random_walk
from jaxminimax.games.trees import choose
from jaxminimax.scans import Total

# A feature's coefficient is penalised by this times the square of its first value. That settles
# the directions which the rows leave open, in any units, and is just above float32's rounding.
_PRIOR = 1e-10
# A feature that differs from the others by fewer roundings than this is not known to be itself.
_FAINT = 48
# For blocks: the least share of its square that is a feature's own, and a row's greatest leverage.
_DISTINCT, _MOST_LEVERAGE = 1e-6, 256


class Seen(NamedTuple):
    """The least-squares prediction of a row's label, and the row's leverage."""

    fitted: Array
    leverage: Array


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

    def seen(self) -> Seen:
        return Seen(self.fitted, jnp.sum(self.leverages))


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

        def take_out(rest: Array, j: int | Array) -> tuple[Array, tuple[Array, Array]]:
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

    def after(self, x: Float[Array, " d"], label: Array, weight: Array) -> tuple["Triangle", Seen]:
        """With one more row, unless its weight is 0 rather than 1."""
        row = self.project(x)
        return choose(weight > 0, self.plus(row, label), self), row.seen()

    def is_tame(self, x: Float[Array, "T d"], labels: Array, weights: Array) -> Bool[Array, ""]:
        """Whether `after_all` keeps its digits: no feature is new, nearly a repeat, or far out."""
        pivots = self.pivots.value
        distinct = pivots >= _DISTINCT * dot(pivots, self.rows.value[:, :-1] ** 2)
        usual = jnp.sum(_share(self._parts(x) ** 2, pivots[None]), 1) <= _MOST_LEVERAGE
        return jnp.all(usual) & jnp.all(jnp.where(self.prior > 0, distinct, jnp.all(x == 0, 0)))

    def after_all(
        self, x: Float[Array, "T d"], labels: Float[Array, " T"], weights: Float[Array, " T"]
    ) -> tuple["Triangle", Seen]:
        """`after` for many rows, by blocks in coordinates where `X'X` so far is the identity."""
        rows, pivots, parts = self.rows.value, self.pivots.value, self._parts(x)
        lengths = jnp.sqrt(jnp.where(pivots > 0, pivots, 1))
        white, fitted, identity = (
            parts / lengths[None],
            dot(parts, rows[:, -1]),
            jnp.eye(len(rows), dtype=x.dtype),
        )
        start, none = Posterior(0 * rows[:, -1:], identity), jnp.zeros_like(x[:, :1])
        end, moves, leverage = random_walk(start, white, (labels - fitted)[:, None], weights, none)

        # With I + W'W = C'C, the factor sqrt(pivots) R is multiplied by C.
        gram = dot(white.T, weights[:, None] * white)
        factor = jnp.linalg.cholesky(identity + gram, upper=True)
        above = jnp.triu(factor, 1)
        turn = above * lengths[None] / (jnp.diagonal(factor) * lengths)[:, None]
        shift = jnp.pad(end.coefficients / lengths[:, None], ((0, 0), (len(rows), 0)))
        growth = pivots * (jnp.diagonal(gram) - jnp.sum(above**2, 0))
        after = Triangle(
            self.rows.plus(shift + dot(turn, rows + shift)), self.pivots.plus(growth), self.prior
        )
        return after, Seen(fitted + moves[:, 0], leverage)

    def _parts(self, x: Float[Array, "T d"]) -> Float[Array, "T d"]:
        return lax.linalg.triangular_solve(self.rows.value[:, :-1], x, unit_diagonal=True)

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
