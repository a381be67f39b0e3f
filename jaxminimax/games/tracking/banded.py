"""The strategy for a banded K and a banded V, in O(T).

With `I + lam K = L D L'`, the comparator's loss is the sum over rounds of
`y_t (lam K y)_t - w_t^2 / D_t`, where `w = inv(L) lam K y`. Row `t` of `K y` is known `k` rounds
later, so the state holds a window of `2 k` rounds: the outcomes before it, and the z's inside it.
Held as plain outcomes, the window's rounding errors would grow like a power of T.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from jaxminimax.games.algebra import along, dot, outer
from jaxminimax.games.contract import Strategy
from jaxminimax.games.recursions import r_step
from jaxminimax.games.status import first_fault
from jaxminimax.games.tracking.bands import (
    SLACK,
    Bands,
    forget,
    is_well_conditioned,
    keeps_digits,
    lower_triangle,
    mirrored,
    responses,
    scored_rounds,
    settled_product,
)
from jaxminimax.games.tracking.description import Description
from jaxminimax.games.tracking.faults import ILL_CONDITIONED
from jaxminimax.games.tracking.fixed import Filter, FixedRules, Rounds
from jaxminimax.games.tracking.signals import Signals, complete_square
from jaxminimax.scans import linear_scan, sweep


class Weights(NamedTuple):
    """A round's weights. The window is `p` numbers for the past, `2 k` z's, and the round's z.

    Attributes:
        centre: Of the domain's centre, on the window.
        oldest: Of the first outcome inside the window, which leaves it after this round.
        penalty_slope: Of `lam K y` in the window's middle round.
        column: That round's column of L, below the diagonal.
        move: Of the move, on the whole state.
        comparator: The comparator's own, on the whole state.
    """

    centre: Float[Array, "T window-1"]
    oldest: Float[Array, "T p+1"]
    penalty_slope: Float[Array, "T window"]
    column: Float[Array, "T k"]
    move: Any = None
    comparator: Any = None


def _pushed(register: Array, newest: Array) -> Array:
    return jnp.concatenate([register[1:], newest[None]])


def _shifted(rows: Array, before: int, after: int, fill: int = 0) -> Array:
    return jnp.pad(rows, [(before, after)] + [(0, 0)] * (rows.ndim - 1), constant_values=fill)


def _whole_rows(rows: Bands) -> Float[Array, "T width"]:
    k = rows.shape[1] - 1
    upper = [_shifted(rows[:, k - lag], 0, lag)[lag:] for lag in range(1, k + 1)]
    return jnp.column_stack([rows, *upper])


def factor(rows: Bands, shift: Array | float) -> tuple[Float[Array, " T"], Float[Array, "T k"]]:
    """The pivots D and the columns of L in `rows + shift I = L D L'`."""
    k = rows.shape[1] - 1

    def pivot(rest: Array, row: Array) -> tuple[Array, tuple[Array, Array]]:
        block = jnp.vstack([jnp.column_stack([rest, row[:-1]]), row])
        diagonal = block[0, 0] + shift
        column = block[1:, 0] / diagonal
        return block[1:, 1:] - outer(column, block[0, 1:]), (diagonal, column)

    _, (pivots, columns) = sweep(pivot, jnp.zeros_like(rows, shape=(k, k)), _shifted(rows, 0, k))
    return pivots[k:], columns[k:]


def _substitute(column: Array, pending: Array, value: Array) -> tuple[Array, Array]:
    """A round of `w = inv(L) values`. `pending` is what earlier w's take from the next ones."""
    w = value - pending[0]
    return _pushed(pending, jnp.zeros_like(w)) + outer(column, w), w


def bands_are_semidefinite(rows: Bands) -> Bool[Array, ""]:
    """Whether a banded matrix is finite and positive semidefinite, up to rounding."""
    size = jnp.max(jnp.sum(jnp.abs(_whole_rows(rows)), axis=1))
    return jnp.all(factor(rows / jnp.where(size > 0, size, 1), SLACK)[0] > 0)


def is_tame(lam: Array, rows: Bands) -> Bool[Array, ""]:
    """`is_well_conditioned` for a banded matrix."""
    return is_well_conditioned(lam, _whole_rows(rows))


def banded_path(lam: Array, rows: Bands, y: Array) -> Array:
    """`inv(I + lam K) y`, as `y` less its residual, which keeps a large level exact."""
    k, (pivots, columns) = rows.shape[1] - 1, factor(lam * rows, 1.0)
    whole, padded = _whole_rows(rows), _shifted(y, k, k)
    penalty_slope = sum(along(whole[:, j], y) * padded[j : j + len(y)] for j in range(2 * k + 1))

    def backwards(column: Array, later: Array, value: Array) -> tuple[Array, Array]:
        residual = value - dot(column, later)
        return jnp.concatenate([residual[None], later[:-1]]), residual

    blank = jnp.zeros_like(padded[:k])
    w = linear_scan(_substitute, blank, columns, lam * penalty_slope)[1]
    return y - linear_scan(backwards, blank, columns, w / along(pivots, y), reverse=True)[1]


def _past_basis(p: int, dtype: np.dtype) -> Any:
    """Maps the past's `p` numbers to its outcomes. The first two numbers are a level and a slope,
    which are what penalties usually ignore."""
    basis = np.eye(p, dtype=dtype)
    basis[:, :2] = np.vander(-np.arange(p), 2, increasing=True)[:, :p]
    return basis[::-1]


def _window_outcomes(domain: Bands) -> Float[Array, "width window"]:
    """The outcomes inside the window, as weights on it, given those rounds' rows of V."""
    p = domain.shape[1] - 1
    units: Any = np.eye(p + len(domain), dtype=domain.dtype)
    outcomes = list(_past_basis(p, domain.dtype) @ units[:p])
    for row, z in zip(domain, units[p:], strict=True):
        outcomes.append(z - dot(row[:-1], jnp.stack(outcomes[-p:])))
    return jnp.stack(outcomes[p:])


def _advance(weights: Weights, memory: tuple[Array, ...], z: Array) -> tuple[tuple, Array]:
    """The next state, and w in the window's middle round."""
    past, inside, pending = memory
    window = jnp.concatenate([past, inside, z[None]])
    pending, w = _substitute(weights.column, pending, dot(weights.penalty_slope, window))
    basis = _past_basis(len(past), past.dtype)
    inverse: Any = np.linalg.inv(basis).round()
    oldest = dot(weights.oldest, window[: len(past) + 1])
    past = dot(inverse[:, :-1] @ basis[1:], past) + outer(inverse[:, -1], oldest)
    return (past, _pushed(inside, z), pending), w


class BandedFilter(Filter):
    """With bandwidths `k` and `p` and `n = 3 k + p`: O(T n^3) once, then O(n d) a round."""

    def sizes(self, rounds: Rounds) -> tuple[int, ...]:
        k, p = rounds.weights.column.shape[-1], rounds.weights.oldest.shape[-1] - 1
        return p, 2 * k, k

    def step(self, weights: Weights, memory: tuple[Array, ...], y: Array) -> tuple[tuple, Signals]:
        centre = dot(weights.centre, jnp.concatenate(memory[:2]))
        whole, z = jnp.concatenate(memory), y - centre
        move, innovation = (
            dot(weights.move, whole),
            z + dot(weights.comparator.weights, whole),
        )
        return _advance(weights, memory, z)[0], Signals(centre, move, z, innovation)


def solve_banded(game: Description, status: Array, penalty: Bands, domain: Bands) -> Strategy:
    """The backward sweep of R_t, on the window."""
    horizon, lam, last = len(penalty), game.lam, domain[:, -1]
    k, p = penalty.shape[1] - 1, domain.shape[1] - 1
    domain /= last[:, None]
    units: Any = np.eye(p + 3 * k + 1, dtype=lam.dtype)
    unit_memory = tuple(np.split(units[:-1], [p, p + 2 * k]))
    unit_window: Any = np.vstack([*unit_memory[:2], units[-1]])

    def backwards(carry: tuple, row: tuple) -> tuple[tuple, tuple[Array, Weights]]:
        (futures, recent, ignored, size), (entering, middle, pivot, column, played) = carry, row
        recent = jnp.vstack([entering, recent[:-1]])
        outcomes = _window_outcomes(recent)
        penalty_slope = lam * settled_product(middle, outcomes)
        weights = Weights(outcomes[-1, :-1], outcomes[0, : p + 1], penalty_slope, column)
        memory, w = _advance(weights, unit_memory, units[-1])
        moved = jnp.vstack(memory)
        cost = outer(dot(outcomes[k], unit_window), dot(penalty_slope, unit_window))
        cost -= outer(w / pivot, w)
        # The game's form, and the comparator's loss alone.
        form, alone = (dot(moved.T, dot(future, moved)) for future in futures)
        form, alone = ((a + a.T) / 2 for a in (form - cost, alone + cost))
        # A number of the past that the penalty ignores from here on has no say in the move.
        ignored = (penalty_slope[:p] == 0) & jnp.all(
            ignored[:, None] | (moved[:p, :p] == 0), axis=0
        )
        unheard = _shifted(ignored, 0, 3 * k)
        b, pull = (played * forget(a[:-1, -1], unheard) for a in (form, alone))
        c = played * (1 + form[-1, -1])
        future, move = r_step(form[:-1, :-1], b, c, jnp.zeros_like(b))
        size = jnp.maximum(size, jnp.max(jnp.abs(form)))
        rest, comparator = complete_square(alone[:-1, :-1], pull, alone[-1, -1])
        weights = weights._replace(move=move, comparator=comparator)
        return ((future, rest), recent, ignored, size), (c, weights)

    # The sweep starts k rounds past the horizon, where the last rows of K y complete.
    pivots, columns = factor(lam * penalty, 1.0)
    padded = _shifted(domain, 2 * k, k + 1)
    rows = (
        padded[: horizon + k],
        _shifted(_whole_rows(penalty), k, 0),
        _shifted(pivots, k, 0, fill=1),
        _shifted(columns, k, 0),
        _shifted(jnp.ones_like(pivots), 0, k),
    )
    start = (0 * units[:-1, :-1],) * 2, padded[horizon + k :], jnp.ones(p, bool), 0 * lam
    (*_, size), (c, weights) = sweep(backwards, start, rows, reverse=True)
    weights = jax.tree.map(lambda column: column[:horizon], weights)

    head = min(horizon, 4 * (k + p))
    corner = mirrored(lower_triangle(penalty[:head]))[: head if head == horizon else head - k]
    penalty_slope = settled_product(corner, responses(lower_triangle(domain[:head])))
    scored, counts = scored_rounds(horizon, game.warmup, penalty_slope, min(k, p))
    weights = weights._replace(comparator=weights.comparator._replace(counts=counts))
    status = first_fault(status, (is_tame(lam, penalty) & keeps_digits(size), ILL_CONDITIONED))
    bound = game.bound / jnp.abs(last)
    rounds = Rounds(c[:horizon], scored, None, bound, weights)
    return FixedRules(rounds, BandedFilter(), game.bound).strategy(game, status)
