"""Tuning any leaves of a game by gradient."""

from typing import Any

import jax
import jax.core
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxminimax.games.contract import Game
from jaxminimax.games.status import Status, first_fault, is_concrete, poison
from jaxminimax.games.tracking import Tracking
from jaxminimax.games.verbs import solve
from jaxminimax.scans import while_loop
from jaxminimax.storage.layout import named_arrays
from jaxminimax.tuning import charts
from jaxminimax.tuning.descent import Run, begin, descend
from jaxminimax.tuning.leaves import with_leaves
from jaxminimax.tuning.problem import Problem
from jaxminimax.tuning.progress import Progress
from jaxminimax.tuning.ranges import SEARCHABLE, range_of
from jaxminimax.tuning.record import Fit

_STEPS_BETWEEN_REPORTS = 10
# The objective is flat in the logarithm of a variance that is far too small or too large. So the
# default optimiser first tries λ across its range, and each state's noise at these log factors.
_LAM_PROBES = 20
_NOISE_PROBES = (-8, -4, 3, 6, 9, 12)


def optimise(
    problem: Problem, names: tuple[str, ...], optimizer: Any, steps: int, progress: Progress
) -> Fit:
    """The fit that `optimizer` reaches in the leaves `names`."""
    problem = problem.starting_from(_with_fixed_warmup(problem.game, names))
    problem, unit, run = _begin(problem, names, optimizer, steps)

    def advance(run: Run) -> Run:
        run = _descend(problem, optimizer, run, run.steps + _STEPS_BETWEEN_REPORTS)
        progress.tell(run.steps, steps, run.losses, unit)
        return run

    while progress.wanted and is_concrete((run, problem)) and not run.stopped:
        run = advance(run)
    if not is_concrete((run, problem)) and progress.asked_for:
        run = while_loop(lambda run: ~run.stopped, advance, run)
    else:
        run = _descend(problem, optimizer, run, jnp.int32(steps))
    return _conclude(problem.game, run, unit)


def _with_fixed_warmup(game: Game, names: tuple[str, ...]) -> Game:
    """The default warm-up depends on a matrix's values, and all its values must be scored alike."""
    matrices = {"penalty", "penalty.rows", "domain", "domain.rows"}
    if not isinstance(game, Tracking) or game.warmup is not None or matrices.isdisjoint(names):
        return game
    if not is_concrete(game):
        raise ValueError("to tune a traced game's matrix, give the game a warmup, such as 1")
    with jax.core.eval_context():
        warmup = int(jnp.sum(solve(game).rounds.scored == 0))  # pyright: ignore
    return Tracking(game.horizon, game.lam, game.penalty, game.domain, game.bound, warmup=warmup)


@jax.jit(static_argnames=("names", "optimizer", "steps"))
def _begin(
    problem: Problem, names: tuple[str, ...], optimizer: Any, steps: int
) -> tuple[Problem, Array, Run]:
    problem, unit = problem.prepared()
    origin, probes = charts.origin(problem.game, names), []
    for name in set(names) & set(SEARCHABLE):
        # A descent moves it by factors, so it could never leave zero.
        span = range_of(problem.game, len(problem.y), problem.x)
        start = named_arrays(problem.game)[name]
        start = jnp.where(start == 0, span.at(span.points[1]), start)
        problem = problem.starting_from(with_leaves(problem.game, {name: start}))
        values = span.at(span.points[1 : -2 : -(-len(span.points) // _LAM_PROBES)])
        probes.append({name: jnp.log(values / start)})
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


@jax.jit(static_argnames="optimizer")
def _descend(problem: Problem, optimizer: Any, run: Run, until: Array) -> Run:
    def score(parameters: dict[str, Array]) -> tuple[Array, Array]:
        return problem.score(charts.game_at(problem.game, parameters))

    return descend(score, optimizer, run, until)


@jax.jit
def _conclude(start: Game, run: Run, unit: Array) -> Fit:
    taken = jnp.minimum(jnp.arange(len(run.losses), dtype=run.steps.dtype), run.steps - 1)
    losses = run.losses[taken] * unit * unit
    status = first_fault(run.status, (jnp.isfinite(jnp.min(losses)), Status.BAD_OBJECTIVE))
    best, losses = poison((run.best, losses), status)
    game, converged = charts.game_at(start, best), run.converged & (status == 0)
    return Fit(game, jnp.min(losses), losses, None, run.steps, converged, status)
