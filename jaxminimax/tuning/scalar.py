"""Tuning λ or a ridge alone, by a search over its whole range."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array

from jaxminimax.games.ranges import Range
from jaxminimax.games.status import first_fault, poison
from jaxminimax.games.trees import named_arrays, with_leaves
from jaxminimax.scans.placement import placed_for
from jaxminimax.tuning.problem import BAD_OBJECTIVE, Problem
from jaxminimax.tuning.record import Fit
from jaxminimax.tuning.reports import Reports
from jaxminimax.tuning.search import MOST_REFINEMENTS, refine


@jax.jit(static_argnames=("name", "reports"))
def search(problem: Problem, name: str, reports: Reports | None) -> Fit:
    """The fit with the best value of the leaf `name`."""
    problem, unit = problem.prepared()
    span = problem.game.search_range(len(problem.y), problem.x)

    def next_point(so_far: tuple[Array, Array], u: Array) -> tuple[Any, tuple[Array, Array]]:
        loss, status = _score(problem, name, span, u)
        count, best = so_far[0] + 1, jnp.fmin(so_far[1], loss)
        if reports:
            reports.tell(count, len(span.points) + MOST_REFINEMENTS, best, unit)
        return (count, best), (loss, status)

    # Under vmap the grid is the same for every series, so each of its plans is solved only once.
    start = placed_for(lambda x: next_point(x, span.points[0])[0], (jnp.int32(0), jnp.nan * unit))
    losses, statuses = lax.scan(next_point, start, span.points)[1]
    found = refine(lambda u: _score(problem, name, span, u)[0], span.points, losses)

    # A fault of the data shows at every value. One at some values only rules those out.
    usable = jnp.isfinite(found.objective)
    status = jnp.where(usable, 0, first_fault(statuses[0], (usable, BAD_OBJECTIVE)))
    # In the outcomes' own units it may still be too large for their dtype.
    status = first_fault(status, (jnp.isfinite(found.objective * unit * unit), BAD_OBJECTIVE))
    indifferent = jnp.all(losses == losses[0])
    start = named_arrays(problem.game)[name]
    value = poison(jnp.where(indifferent, start, span.at(found.point)), status)
    loss, losses = poison((found.objective * unit * unit, losses * unit * unit), status)
    steps = len(losses) + found.refinements
    game = with_leaves(problem.game, {name: value})
    return Fit(
        game, loss, losses, span.at(span.points), steps, found.converged & (status == 0), status
    )


@jax.jit(static_argnames="name")
def _score(problem: Problem, name: str, span: Range, u: Array) -> tuple[Array, Array]:
    return problem.score(with_leaves(problem.game, {name: span.at(u)}))
