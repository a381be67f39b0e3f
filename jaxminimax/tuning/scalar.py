"""Tuning λ or a ridge alone, by a search over its whole range."""

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array

from jaxminimax.games.status import Status, first_fault, poison
from jaxminimax.storage.layout import named_arrays
from jaxminimax.tuning.leaves import with_leaves
from jaxminimax.tuning.problem import Problem
from jaxminimax.tuning.ranges import range_of
from jaxminimax.tuning.record import Fit
from jaxminimax.tuning.search import refine


@jax.jit(static_argnames="name")
def search(problem: Problem, name: str) -> Fit:
    """The fit with the best value of the leaf `name`."""
    problem, unit = problem.prepared()
    span = range_of(problem.game, len(problem.y), problem.x)

    def score(u: Array) -> tuple[Array, Array]:
        return problem.score(with_leaves(problem.game, {name: span.at(u)}))

    # Under vmap the grid is the same for every series, so each of its plans is solved only once.
    losses, statuses = lax.map(score, span.points)
    found = refine(lambda u: score(u)[0], span.points, losses)

    # A fault of the data shows at every value. One at some values only rules those out.
    usable = jnp.isfinite(found.objective)
    status = jnp.where(usable, 0, first_fault(statuses[0], (usable, Status.BAD_OBJECTIVE)))
    indifferent = jnp.all(losses == losses[0])
    start = named_arrays(problem.game)[name]
    value = poison(jnp.where(indifferent, start, span.at(found.point)), status)
    loss, losses = poison((found.objective * unit * unit, losses * unit * unit), status)
    steps = len(losses) + found.refinements
    game = with_leaves(problem.game, {name: value})
    return Fit(game, loss, losses, span.at(span.points), steps, found.converged, status)
