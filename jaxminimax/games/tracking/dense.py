"""The strategy for any K and any v_t, in O(T^3): the R_t recursion on whole matrices.

It runs on `z = V y`. There the domain is a plain ball in each round, and the unbounded directions
of the outcomes stay out of the arithmetic.
"""

from typing import TYPE_CHECKING, NamedTuple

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
from jaxminimax.games.tracking.rounds import Signals, eliminate
from jaxminimax.scans import dot, scan

if TYPE_CHECKING:
    from jaxminimax.games.tracking.game import Tracking


class Weights(NamedTuple):
    """A round's index, the centre's weights on the earlier y's, and the lean's on the z's."""

    t: Int[Array, " T"]
    centre: Float[Array, "T T"]
    lean: Float[Array, "T T"]


def dense_path(lam: Array, penalty: Array, y: Array) -> Array:
    """`inv(I + lam K) y`, as `y` less its residual, which keeps a large level exact."""
    flat = y.reshape(len(y), -1)
    return y - _smoothed(lam, penalty, lam * dot(penalty, flat)).reshape(y.shape)


def _smoothed(lam: Array, penalty: Array, columns: Array) -> Array:
    factor = jnp.linalg.cholesky(jnp.eye(len(penalty), dtype=lam.dtype) + lam * penalty)
    return cho_solve((factor, True), columns)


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
        form = identity - (lam * settled_product(outcomes.T, strain) - relief)
        index = jnp.arange(horizon, dtype=jnp.int32)

        def backwards(form: Array, t: Array) -> tuple[Array, tuple[Array, Array]]:
            b, c = jnp.where(index < t, form[t], 0), form[t, t]
            form, g = eliminate(form, b, c, jnp.zeros_like(b))
            return form, (c, g)

        _, (c, lean) = scan(backwards, (form + form.T) / 2, index, reverse=True)
        scored = scored_rounds(horizon, game.warmup, strain, depth)
        weights = Weights(index, identity - jnp.tril(domain), lean)
        status = first_fault(status, (is_well_conditioned(lam, penalty), Status.ILL_CONDITIONED))
        super().__init__(game, status, Rounds(c, scored, None, game.bound / jnp.abs(last), weights))

    def blank_memory(self, zero: Array) -> tuple[Array, Array]:
        zeros = jnp.broadcast_to(zero, (len(self.rounds.c), *zero.shape))
        return zeros, zeros

    def filter(self, row: Rounds, memory: tuple[Array, Array], y: Array) -> tuple[tuple, Signals]:
        (t, centre, lean), (ys, zs) = row.weights, memory
        centre = dot(centre, ys)
        z = y - centre
        return (ys.at[t].set(y), zs.at[t].set(z)), Signals(centre, dot(lean, zs), z)
