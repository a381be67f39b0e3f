"""Tuning λ or a ridge alone, by a search over its whole range."""

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array

from jaxminimax.games.status import Status, first_fault, is_concrete, poison
from jaxminimax.storage.layout import named_arrays
from jaxminimax.tuning.leaves import with_leaves
from jaxminimax.tuning.problem import Problem
from jaxminimax.tuning.progress import Progress
from jaxminimax.tuning.ranges import Range, range_of
from jaxminimax.tuning.record import Fit
from jaxminimax.tuning.search import MOST_REFINEMENTS, refine

# With this many outcomes, or entries in a game's matrix, a search may take seconds.
_MANY_OUTCOMES, _MANY_ENTRIES = 2**22, 2**16


def search(problem: Problem, name: str, progress: Progress) -> Fit:
    """The fit with the best value of the leaf `name`."""
    entries = max(leaf.size for leaf in jax.tree.leaves(problem.game))
    long = problem.y.size >= _MANY_OUTCOMES or entries >= _MANY_ENTRIES
    if not (progress.asked_for or (progress.wanted and long and is_concrete(problem))):
        return _search(problem, name)
    problem, unit, span = _prepare(problem)
    scores = []
    for u in span.points:
        scores.append(_score(problem, name, span, u))
        progress.tell(
            len(scores), len(span.points) + MOST_REFINEMENTS, [s[0] for s in scores], unit
        )
    return _finish(problem, name, span, unit, *map(jnp.stack, zip(*scores, strict=True)))


@jax.jit(static_argnames="name")
def _search(problem: Problem, name: str) -> Fit:
    problem, unit, span = _prepare(problem)
    # Under vmap the grid is the same for every series, so each of its plans is solved only once.
    scores = lax.map(lambda u: _score(problem, name, span, u), span.points)
    return _finish(problem, name, span, unit, *scores)


@jax.jit
def _prepare(problem: Problem) -> tuple[Problem, Array, Range]:
    problem, unit = problem.prepared()
    return problem, unit, range_of(problem.game, len(problem.y), problem.x)


@jax.jit(static_argnames="name")
def _score(problem: Problem, name: str, span: Range, u: Array) -> tuple[Array, Array]:
    return problem.score(with_leaves(problem.game, {name: span.at(u)}))


@jax.jit(static_argnames="name")
def _finish(
    problem: Problem, name: str, span: Range, unit: Array, losses: Array, statuses: Array
) -> Fit:
    found = refine(lambda u: _score(problem, name, span, u)[0], span.points, losses)

    # A fault of the data shows at every value. One at some values only rules those out.
    usable = jnp.isfinite(found.objective)
    status = jnp.where(usable, 0, first_fault(statuses[0], (usable, Status.BAD_OBJECTIVE)))
    # In the outcomes' own units it may still be too large for their dtype.
    status = first_fault(
        status, (jnp.isfinite(found.objective * unit * unit), Status.BAD_OBJECTIVE)
    )
    indifferent = jnp.all(losses == losses[0])
    start = named_arrays(problem.game)[name]
    value = poison(jnp.where(indifferent, start, span.at(found.point)), status)
    loss, losses = poison((found.objective * unit * unit, losses * unit * unit), status)
    steps = len(losses) + found.refinements
    game = with_leaves(problem.game, {name: value})
    return Fit(
        game, loss, losses, span.at(span.points), steps, found.converged & (status == 0), status
    )
