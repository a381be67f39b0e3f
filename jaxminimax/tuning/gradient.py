"""Tuning any leaves of a game by gradient."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxminimax.games.algebra import outer
from jaxminimax.games.contract import Game
from jaxminimax.games.status import first_fault, poison
from jaxminimax.games.trees import named_arrays, with_leaves
from jaxminimax.games.tunable import SEARCHABLE
from jaxminimax.scans import while_loop
from jaxminimax.tuning.descent import Run, begin, descend
from jaxminimax.tuning.parameters import game_at, zero_parameters
from jaxminimax.tuning.problem import BAD_OBJECTIVE, Problem
from jaxminimax.tuning.record import Fit
from jaxminimax.tuning.reports import Reports

_STEPS_BETWEEN_REPORTS = 10
# The objective is flat in the logarithm of a variance that is far too small or too large. So the
# default optimiser first tries λ across its range, and each state's noise at these log factors.
_LAM_PROBES = 20
_NOISE_PROBES = (-8, -4, 3, 6, 9, 12)


def optimise(
    problem: Problem, names: tuple[str, ...], optimizer: Any, steps: int, reports: Reports | None
) -> Fit:
    """The fit that `optimizer` reaches in the leaves `names`."""
    problem = problem.starting_from(problem.game.pinned(names))
    problem, unit, run = _begin(problem, names, optimizer, steps)
    run = _descend(problem, optimizer, reports, run, unit)
    return _conclude(problem.game, run, unit)


@jax.jit(static_argnames=("names", "optimizer", "steps"))
def _begin(
    problem: Problem, names: tuple[str, ...], optimizer: Any, steps: int
) -> tuple[Problem, Array, Run]:
    problem, unit = problem.prepared()
    origin, probes = zero_parameters(problem.game, names), []
    for name in set(names) & set(SEARCHABLE):
        # A descent moves it by factors, so it could never leave zero.
        span = problem.game.search_range(len(problem.y), problem.x)
        start = named_arrays(problem.game)[name]
        start = jnp.where(start == 0, span.at(span.points[1]), start)
        problem = problem.starting_from(with_leaves(problem.game, {name: start}))
        values = span.at(span.points[1 : -2 : -(-len(span.points) // _LAM_PROBES)])
        probes.append({name: jnp.log(outer(values, 1 / start))})
    if (noise := origin.get("penalty.noise")) is not None:
        places = np.eye(len(noise), dtype=bool)
        places = places if noise.ndim == 1 else places[:, None] & places[:, :, None]
        moves = [np.where(place, move, np.nan) for place in places for move in _NOISE_PROBES]
        probes.append({"penalty.noise": jnp.asarray(np.stack(moves), noise.dtype)})
    wanted = probes if optimizer is None else []
    return problem, unit, begin(optimizer, origin, _stacked(wanted, origin, steps // 3), steps)


def _stacked(probes: list[dict[str, Array]], origin: dict[str, Array], most: int) -> Any:
    """One table of at most `most` probes, with NaN for each parameter that a probe leaves alone."""

    def column(name: str, zero: Array) -> Array:
        parts = [jnp.full((0, *zero.shape), jnp.nan, zero.dtype)]
        for probe in probes:
            ((_, moves),) = probe.items()
            parts.append(probe.get(name, jnp.full((len(moves), *zero.shape), jnp.nan, zero.dtype)))
        return jnp.concatenate(parts)[:most]

    return {name: column(name, zero) for name, zero in origin.items()}


@jax.jit(static_argnames=("optimizer", "reports"))
def _descend(
    problem: Problem, optimizer: Any, reports: Reports | None, run: Run, unit: Array
) -> Run:
    def score(parameters: dict[str, Array]) -> tuple[Array, Array]:
        return problem.score(game_at(problem.game, parameters))

    def stretch(run: Run) -> Run:
        run = descend(score, optimizer, run, run.steps + _STEPS_BETWEEN_REPORTS)
        if reports:
            reports.tell(run.steps, len(run.losses), jnp.nanmin(run.losses), unit)
        return run

    return while_loop(lambda run: ~run.stopped, stretch, run)


@jax.jit
def _conclude(start: Game, run: Run, unit: Array) -> Fit:
    taken = jnp.minimum(jnp.arange(len(run.losses), dtype=run.steps.dtype), run.steps - 1)
    losses = run.losses[taken] * unit * unit
    status = first_fault(run.status, (jnp.isfinite(jnp.min(losses)), BAD_OBJECTIVE))
    best, losses = poison((run.best, losses), status)
    game, converged = game_at(start, best), run.converged & (status == 0)
    return Fit(game, jnp.min(losses), losses, None, run.steps, converged, status)
