"""How a `StateSpace` model starts: which directions are free, and the variances of the rest."""

from typing import NamedTuple

import jax
import jax.core
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxminimax.games.algebra import dot, outer
from jaxminimax.games.tracking.bands import settled_product
from jaxminimax.games.tracking.forms import StateSpace
from jaxminimax.games.trees import widest

# A state that cannot be left free starts with this many times the variance of a round's noise.
VAGUE = 1e4
# States within this factor of the outcomes' unit are taken to be in it.
_ORDINARY = 16
# A state that shows less than this share of the most visible one does so by rounding alone.
_UNSEEN = 1e-5


class Start(NamedTuple):
    """A model's first state.

    Attributes:
        variances: Of each state, in the units of the noise.
        polynomials: The states of a level, a slope and so on, or zeros for those not free.
        basis: Its columns span the free directions.
        rank: How many there are.
        units: The size of each state that moves an outcome by about 1.
        distinct: Whether the first rounds tell all the states apart, free or not.
    """

    variances: Float[Array, " n"]
    polynomials: Float[Array, "n p"]
    basis: Float[Array, "n n"]
    rank: Int[Array, ""]
    units: Float[Array, " n"]
    distinct: Bool[Array, ""]


def start_of(penalty: StateSpace, lam: Array, chain: Array, held: Array) -> Start:
    """The start that was asked for, unless the first rounds hardly tell its free states apart.

    Fitting those rounds exactly would magnify their noise without limit. Then only the model's
    polynomials stay free, so that it still ignores a level, and the other states start vague.
    """
    size, dtype = len(penalty.transition), lam.dtype
    asked = jnp.full(size, jnp.inf, dtype) if penalty.start is None else penalty.start
    free = jnp.isinf(asked)
    usable = held & jnp.all(free[:, None] | (chain == 0), axis=0)
    usable = jnp.cumsum(~usable) == 0
    polynomials = jnp.where(usable[None], chain, 0)

    sight = lax.stop_gradient(jnp.max(jnp.abs(jnp.atleast_2d(penalty.observation)), axis=0))
    rows = lax.stop_gradient(_first_rows(penalty))
    reach = jnp.max(jnp.abs(rows), axis=0)
    shows = (reach > 0) & ((sight > 0) | (reach > _UNSEEN * jnp.max(sight)))
    rows /= jnp.where(shows, reach, 1)[None]
    apart, distinct = jax.vmap(_tells_apart, (None, 0))(rows, jnp.stack([free & shows, shows]))

    largest = jnp.where(jnp.max(sight) > 0, jnp.max(sight), 1)
    reach = jnp.maximum(jnp.where(shows, reach, 0), sight)
    reach, sight = (jnp.where(sizes > 0, sizes, largest) for sizes in (reach, sight))
    units = jnp.clip(reach, 1 / _ORDINARY, _ORDINARY) / reach
    vague = VAGUE * _round_variance(penalty, lam) / sight**2
    only_polynomials = jnp.pad(polynomials, ((0, 0), (0, size)))[:, :size]
    return Start(
        variances=jnp.where(free, jnp.where(apart, 0, vague), asked),
        polynomials=polynomials,
        basis=jnp.where(apart, jnp.diag(jnp.where(free, units, 0)), only_polynomials),
        rank=jnp.where(apart, jnp.sum(free, dtype=jnp.int32), jnp.sum(usable, dtype=jnp.int32)),
        units=units,
        distinct=distinct,
    )


def has_free_level(penalty: StateSpace) -> bool:
    """Whether a known model, or each of a stack of them, holds a constant at no cost."""
    with jax.core.eval_context():
        return bool(_has_free_level(penalty))


@jax.jit
def _has_free_level(penalty: StateSpace) -> Bool[Array, ""]:
    if penalty.transition.ndim > 2:
        return jnp.all(jax.vmap(_has_free_level)(penalty))
    penalty = widest(penalty)
    chain, _, held = polynomial_chain(penalty, 1)
    return jnp.any(start_of(penalty, jnp.zeros_like(chain[0, 0]), chain, held).polynomials != 0)


def _round_variance(penalty: StateSpace, lam: Array) -> Float[Array, ""]:
    """What one round's noise adds to an outcome, counting a hidden state's as if it were seen."""
    noise = penalty.noise if penalty.noise.ndim == 1 else jnp.diagonal(penalty.noise)
    sight = lax.stop_gradient(jnp.max(jnp.atleast_2d(penalty.observation) ** 2, axis=0))
    total = lam + jnp.sum(noise * jnp.where(sight > 0, sight, jnp.max(sight)))
    return jnp.where(total > 0, total, 1)


def polynomial_chain(penalty: StateSpace, p: int) -> tuple[Array, Array, Bool[Array, " p"]]:
    """The states that best play the polynomials `C(t, j)`, `j < p`, their miss, and which are held.

    Column `j` should solve `(A - I) e_j = e_{j-1}` and `H e_j = [j == 0]`. Any chain gives the
    same game; an exact one keeps a large level out of the quadratic forms.
    """
    own, dtype = len(penalty.transition), penalty.transition.dtype
    rows = jnp.atleast_2d(penalty.observation)
    system = jnp.vstack([penalty.transition - jnp.eye(own, dtype=dtype), rows])
    target = jnp.pad(jnp.ones(len(rows), dtype), (own, 0))
    # Scaled by rows and then columns, neither a slow harmonic nor a state's unit costs digits.
    fixed = lax.stop_gradient(system)
    weights = _reciprocal(jnp.max(jnp.abs(fixed), axis=1)).at[own:].set(1 / len(rows) ** 0.5)
    units = _reciprocal(jnp.max(jnp.abs(weights[:, None] * fixed), axis=0))
    inverse = outer(units, weights) * jnp.linalg.pinv(outer(weights, units) * fixed)

    def link(target: Array, _: None) -> tuple[Array, tuple[Array, Array]]:
        column = dot(inverse, target)
        column += dot(inverse, target - dot(fixed, column))
        rounding = 4 * jnp.finfo(dtype).eps * jnp.max(jnp.abs(column / units))
        column = lax.stop_gradient(jnp.where(jnp.abs(column / units) > rounding, column, 0))
        miss = settled_product(jnp.column_stack([target, -system]), jnp.insert(column, 0, 1))
        return jnp.pad(column, (0, len(rows))), (column, miss)

    chain, misfit = lax.scan(link, target, length=p)[1]
    return chain.T, misfit.T, jnp.cumsum(jnp.any(misfit != 0, axis=1)) == 0


def _reciprocal(sizes: Array) -> Array:
    return 1 / jnp.where(sizes > 0, sizes, 1)


def _first_rows(penalty: StateSpace) -> Float[Array, "rounds n"]:
    """How the first state shows in each of the first rounds, one for each state."""
    size = len(penalty.transition)
    observation = penalty.observation
    rows = observation[:size] if observation.ndim == 2 else jnp.tile(observation[None], (size, 1))

    def one_round(power: Array, row: Array) -> tuple[Array, Array]:
        return dot(penalty.transition, power), dot(row, power)

    return lax.scan(one_round, jnp.eye(size, dtype=rows.dtype), rows)[1]


def _tells_apart(rows: Array, which: Bool[Array, " n"]) -> Bool[Array, ""]:
    """Whether a fit of the states `which` to their first rows magnifies noise less than `VAGUE`."""
    count = jnp.sum(which, dtype=jnp.int32)
    rows = jnp.where(
        which[None] & (jnp.arange(len(rows), dtype=jnp.int32) < count)[:, None], rows, 0
    )
    margin = jnp.diag(jnp.where(which, -1 / VAGUE, 1).astype(rows.dtype))
    enough = jnp.all(jnp.isfinite(jnp.linalg.cholesky(dot(rows.T, rows) + margin)))
    return enough | (len(rows) < count)
