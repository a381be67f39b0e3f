"""The strategy for any K and any v_t, in O(T^3): the R_t recursion on whole matrices.

It runs on `z = V y`. There the domain is a plain ball in each round, and the unbounded directions
of the outcomes stay out of the arithmetic.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.linalg import cho_solve
from jaxtyping import Array, Float, Int

from jaxminimax.games.algebra import dot
from jaxminimax.games.contract import Strategy
from jaxminimax.games.recursions import r_step
from jaxminimax.games.status import first_fault
from jaxminimax.games.tracking.bands import (
    is_well_conditioned,
    responses,
    scored_rounds,
    settled_product,
)
from jaxminimax.games.tracking.description import Description
from jaxminimax.games.tracking.faults import ILL_CONDITIONED
from jaxminimax.games.tracking.fixed import Filter, FixedRules, Rounds
from jaxminimax.games.tracking.signals import Comparator, Signals, complete_square
from jaxminimax.scans import scan

# A form of this many rounds or fewer is not worth another loop's compilation.
_SMALL = 300


class Weights(NamedTuple):
    """A round's index, the centre's weights on the earlier y's, and the others' on the z's."""

    t: Int[Array, " T"]
    centre: Float[Array, "T T"]
    move: Float[Array, "T T"]
    comparator: Comparator


def dense_path(lam: Array, penalty: Array, y: Array) -> Array:
    """`inv(I + lam K) y`, as `y` less its residual, which keeps a large level exact."""
    flat = y.reshape(len(y), -1)
    return y - _smoothed(lam, penalty, lam * dot(penalty, flat)).reshape(y.shape)


def _smoothed(lam: Array, penalty: Array, columns: Array) -> Array:
    factor = jnp.linalg.cholesky(jnp.eye(len(penalty), dtype=lam.dtype) + lam * penalty)
    return cho_solve((factor, True), columns)


def _eliminated(form: Array, cost: Array) -> tuple[Array, Array, Comparator]:
    """Each round's c, move and comparator, from the game's form and the comparator's loss."""
    size = len(form)
    index = jnp.arange(size, dtype=jnp.int32)

    def backwards(forms: tuple[Array, Array], t: Array) -> tuple[tuple[Array, Array], tuple]:
        (b, c), last = ((jnp.where(index < t, form[t], 0), form[t, t]) for form in forms)
        form, g = r_step(forms[0], b, c, jnp.zeros_like(b))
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


class DenseFilter(Filter):
    """It remembers every outcome, so a round costs O(T d)."""

    def sizes(self, rounds: Rounds) -> tuple[int, ...]:
        return (len(rounds.c),) * 2

    def step(
        self, weights: Weights, memory: tuple[Array, Array], y: Array
    ) -> tuple[tuple, Signals]:
        (t, centre, move, comparator), (ys, zs) = weights, memory
        centre = dot(centre, ys)
        z = y - centre
        signals = Signals(centre, dot(move, zs), z, z + dot(comparator.weights, zs))
        return (ys.at[t].set(y), zs.at[t].set(z)), signals


def solve_dense(
    game: Description, status: Array, penalty: Array, domain: Array, depth: int
) -> Strategy:
    """The backward sweep of R_t, on whole matrices."""
    horizon, lam, last = len(penalty), game.lam, jnp.diag(domain)
    domain /= last[:, None]
    identity, outcomes = jnp.eye(horizon, dtype=lam.dtype), responses(domain)
    # The comparator's loss is y'(lam K - lam K R_T lam K)y, with y = outcomes @ z.
    penalty_slope = settled_product(penalty, outcomes)
    explained = dot(lam * penalty_slope.T, _smoothed(lam, penalty, lam * penalty_slope))
    cost = lam * settled_product(outcomes.T, penalty_slope) - explained
    cost = (cost + cost.T) / 2
    index = jnp.arange(horizon, dtype=jnp.int32)

    c, move, comparator = _eliminated(identity - cost, cost)
    scored, counts = scored_rounds(horizon, game.warmup, penalty_slope, depth)
    comparator = comparator._replace(counts=counts)
    weights = Weights(index, identity - jnp.tril(domain), move, comparator)
    status = first_fault(status, (is_well_conditioned(lam, penalty), ILL_CONDITIONED))
    rounds = Rounds(c, scored, None, game.bound / jnp.abs(last), weights)
    return FixedRules(rounds, DenseFilter(), game.bound).strategy(game, status)
