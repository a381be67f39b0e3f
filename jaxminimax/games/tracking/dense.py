"""The strategy for any K and any v_t, in O(T^3): the R_t recursion on whole matrices.

It runs on `z = V y`. There the domain is a plain ball in each round, and the unbounded directions
of the outcomes stay out of the arithmetic.
"""

from typing import TYPE_CHECKING, NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.linalg import cho_solve
from jaxtyping import Array, Float, Int

from jaxminimax.games.status import Status, first_fault
from jaxminimax.games.tracking.fixed import FixedStrategy, Rounds
from jaxminimax.games.tracking.matrices import (
    is_well_conditioned,
    responses,
    scored_rounds,
    settled_product,
)
from jaxminimax.games.tracking.rounds import Comparator, Signals, complete_square, eliminate
from jaxminimax.scans import dot, scan

if TYPE_CHECKING:
    from jaxminimax.games.tracking.game import Tracking

# A form of this many rounds or fewer is not worth another loop's compilation.
_SMALL = 300


class Weights(NamedTuple):
    """A round's index, the centre's weights on the earlier y's, and the others' on the z's."""

    t: Int[Array, " T"]
    centre: Float[Array, "T T"]
    lean: Float[Array, "T T"]
    comparator: Comparator


def dense_path(lam: Array, penalty: Array, y: Array) -> Array:
    """`inv(I + lam K) y`, as `y` less its residual, which keeps a large level exact."""
    flat = y.reshape(len(y), -1)
    return y - _smoothed(lam, penalty, lam * dot(penalty, flat)).reshape(y.shape)


def _smoothed(lam: Array, penalty: Array, columns: Array) -> Array:
    factor = jnp.linalg.cholesky(jnp.eye(len(penalty), dtype=lam.dtype) + lam * penalty)
    return cho_solve((factor, True), columns)


def _eliminated(form: Array, cost: Array) -> tuple[Array, Array, Comparator]:
    """Each round's c, lean and comparator, from the game's form and the comparator's loss."""
    size = len(form)
    index = jnp.arange(size, dtype=jnp.int32)

    def backwards(forms: tuple[Array, Array], t: Array) -> tuple[tuple[Array, Array], tuple]:
        (b, c), last = ((jnp.where(index < t, form[t], 0), form[t, t]) for form in forms)
        form, g = eliminate(forms[0], b, c, jnp.zeros_like(b))
        cost, comparator = complete_square(forms[1], *last)
        return (form, cost), (c, g, comparator)

    # Earlier rounds need only a corner of each form, so they go on with less.
    kept = 2 * size // 3 if size > _SMALL else 0
    forms, later = scan(backwards, (form, cost), index[kept:], reverse=True)
    if not kept:
        return later

    def joined(first: Array, rest: Array) -> Array:
        widths = [(0, 0)] + [(0, size - kept)] * (first.ndim - 1)
        return jnp.concatenate([jnp.pad(first, widths), rest])

    return jax.tree.map(joined, _eliminated(*(form[:kept, :kept] for form in forms)), later)


class DenseStrategy(FixedStrategy):
    """It remembers every outcome, so a round costs O(T d)."""

    def __init__(
        self, game: "Tracking", status: Array, penalty: Array, domain: Array, depth: int
    ) -> None:
        horizon, lam, last = len(penalty), game.lam, jnp.diag(domain)
        domain /= last[:, None]
        identity, outcomes = jnp.eye(horizon, dtype=lam.dtype), responses(domain)
        # The comparator's loss is y'(lam K - lam K R_T lam K)y, with y = outcomes @ z.
        strain = settled_product(penalty, outcomes)
        relief = dot(lam * strain.T, _smoothed(lam, penalty, lam * strain))
        cost = lam * settled_product(outcomes.T, strain) - relief
        cost = (cost + cost.T) / 2
        index = jnp.arange(horizon, dtype=jnp.int32)

        c, lean, comparator = _eliminated(identity - cost, cost)
        scored, counts = scored_rounds(horizon, game.warmup, strain, depth)
        comparator = comparator._replace(counts=counts)
        weights = Weights(index, identity - jnp.tril(domain), lean, comparator)
        status = first_fault(status, (is_well_conditioned(lam, penalty), Status.ILL_CONDITIONED))
        super().__init__(game, status, Rounds(c, scored, None, game.bound / jnp.abs(last), weights))

    def blank_memory(self, zero: Array) -> tuple[Array, Array]:
        zeros = jnp.broadcast_to(zero, (len(self.rounds.c), *zero.shape))
        return zeros, zeros

    def filter(self, row: Rounds, memory: tuple[Array, Array], y: Array) -> tuple[tuple, Signals]:
        (t, centre, lean, comparator), (ys, zs) = row.weights, memory
        centre = dot(centre, ys)
        z = y - centre
        signals = Signals(centre, dot(lean, zs), z, z + dot(comparator.weights, zs))
        return (ys.at[t].set(y), zs.at[t].set(z)), signals
