"""`tune`: a global search for λ or the ridge, and gradient descent for anything else."""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from jaxminimax.games.arrays import as_array, as_float, check_count
from jaxminimax.games.contract import Game
from jaxminimax.games.regression import Regression
from jaxminimax.games.status import Status, first_fault, is_concrete, poison, raise_if_known
from jaxminimax.games.tracking import Tracking
from jaxminimax.games.verbs import solve
from jaxminimax.storage.layout import named_arrays
from jaxminimax.storage.registry import register
from jaxminimax.tuning import charts, descent
from jaxminimax.tuning.leaves import Free, free_names, with_leaves
from jaxminimax.tuning.problem import OBJECTIVES, Objective, Problem
from jaxminimax.tuning.progress import ProgressLine
from jaxminimax.tuning.ranges import SEARCHABLE, range_of
from jaxminimax.tuning.search import refine

_STEPS_BETWEEN_REPORTS = 10
# Grid points are tried together while their plans hold fewer rounds than this in all.
_ROUNDS_AT_ONCE = 2**18


@register
class Fit(eqx.Module):
    """What `tune` found.

    Attributes:
        game: The tuned game.
        loss: Its objective.
        losses: The objective at each value of `grid`, or else before each step of the optimiser.
            Entries past `steps` repeat the last one.
        grid: The values of λ or the ridge that a search tried first; None after an optimiser.
        steps: How many values a search tried, or how many steps an optimiser took.
        converged: Whether tuning stopped because nothing more was to be gained.
        status: A `Status`. The tuned numbers are NaN unless it is OK.
    """

    game: Any
    loss: Float[Array, ""]
    losses: Float[Array, " n"]
    grid: Float[Array, " n"] | None
    steps: Int[Array, ""]
    converged: Bool[Array, ""]
    status: Int[Array, ""]


def tune(
    game: Game,
    y: ArrayLike,
    x: ArrayLike | None = None,
    *,
    objective: Objective = "loss",
    free: Free | None = None,
    optimizer: Any = None,
    steps: int = 200,
    batched: bool = False,
    progress: bool | Callable[[int, float], None] | None = None,
) -> Fit:
    """Chooses a game's numbers so that its strategy does best on `y`.

    λ or a ridge alone is searched for over its whole range, whatever its starting value. Anything
    else descends from its start, in coordinates that keep the game valid. It works under `jit`,
    and `jax.vmap` tunes one game for each series. No gradient flows back through it.

    Args:
        game: The game to start from.
        y: The outcomes, as for `play`.
        x: What is revealed before each round, as for `play`.
        objective: "loss", the square loss of the predictions; "bound", the comparator's loss plus
            the guarantee at the data's own bound; "regret"; or a function
            `(strategy, result, y) -> scalar`.
        free: The leaves to tune: a name such as "lam" or "penalty.noise", several names, or a
            function that picks them, as in `equinox.tree_at`. By default λ, the ridge or W.
        optimizer: Any optax optimiser, which then starts from `game` with no search. By default
            L-BFGS, which starts from the best λ or ridge if that is free.
        steps: The most steps that an optimiser may take.
        batched: Whether `y` and `x` have a leading axis of series, which are to share one game.
        progress: By default an optimiser's run of over two seconds shows a line in a terminal or
            a notebook. True always shows it, False never, and a function is called with the step
            and the best objective. Under tracing, only True or a function adds a host callback.

    Raises:
        ValueError: On a bad shape, option or value. Under tracing a bad value gives NaN instead,
            and `fit.status` names the cause.

    Example:
        >>> import jaxminimax as jm
        >>> fit = tune(jm.Tracking(horizon=8, lam=5.0), jnp.arange(8.0))
        >>> fit.game.lam.item(), fit.loss.item(), fit.converged.item()
        (0.0, 7.0, True)
    """
    problem = _pose(game, y, x, objective, batched)
    names = free_names(game, _usual(game) if free is None else free)
    check_count("steps", steps, 1)
    if optimizer is not None and not (hasattr(optimizer, "init") and hasattr(optimizer, "update")):
        raise TypeError(f"optimizer must be from optax, such as optax.adam(0.1); got {optimizer!r}")
    if optimizer is None and len(names) == 1 and names[0] in SEARCHABLE:
        fit = _search(problem, names[0])
    else:
        problem = eqx.tree_at(
            lambda problem: problem.game, problem, _with_fixed_warmup(game, names)
        )
        fit = _optimise(problem, names, optimizer, steps, progress)
    raise_if_known(fit.status)
    return fit


def _pose(game: Game, y: Any, x: Any, objective: Any, batched: bool) -> Problem:
    if not isinstance(game, Game):
        raise TypeError(f"tune takes a game, such as strategy.game; got {type(game).__name__}")
    if not callable(objective) and objective not in OBJECTIVES:
        names = ", ".join(map(repr, OBJECTIVES))
        raise ValueError(f"objective must be one of {names}, or a function; got {objective!r}")
    y, x, axes = as_array(y), None if x is None else as_float(x), 1 + bool(batched)
    if y.ndim < axes or not y.size:
        wanted = "(series, rounds, ...)" if batched else "(rounds, ...)"
        raise ValueError(f"y must have shape {wanted} and not be empty, got {y.shape}")
    if x is not None and x.shape[:axes] != y.shape[:axes]:
        raise ValueError(f"x's shape must begin with {y.shape[:axes]}, as y's does; got {x.shape}")
    problem = Problem(game, y, x, objective, bool(batched))
    if game.horizon not in (None, problem.rounds):
        raise ValueError(
            f"y has {problem.rounds} rounds but the game's horizon is {game.horizon}. For a batch "
            "with one row for each series, pass batched=True or use jax.vmap"
        )
    if isinstance(game, Regression) and game.design is None and x is None:
        raise ValueError("a regression with no horizon needs its features as x")
    return problem


def _usual(game: Game) -> str:
    return next((name for name in (*SEARCHABLE, "weight") if hasattr(game, name)), "lam")


def _with_fixed_warmup(game: Game, names: tuple[str, ...]) -> Game:
    """The default warm-up depends on a matrix's values, and all its values must be scored alike."""
    matrices = {"penalty", "penalty.rows", "domain", "domain.rows"}
    if not isinstance(game, Tracking) or game.warmup is not None or matrices.isdisjoint(names):
        return game
    if not is_concrete(game):
        raise ValueError("to tune a traced game's matrix, give the game a warmup, such as 1")
    with jax.ensure_compile_time_eval():
        warmup = int(jnp.sum(solve(game).rounds.scored == 0))  # pyright: ignore
    return Tracking(game.horizon, game.lam, game.penalty, game.domain, game.bound, warmup=warmup)


@jax.jit(static_argnames="name")
def _search(problem: Problem, name: str) -> Fit:
    problem, unit = problem.prepared()
    span = range_of(problem.game, problem.rounds, problem.x)

    def score(u: Array) -> tuple[Array, Array]:
        return problem.score(with_leaves(problem.game, {name: span.at(u)}))

    # Under vmap the grid is the same for every series, so each of its plans is solved only once.
    size = max(problem.y.size, *(leaf.size for leaf in jax.tree.leaves(problem.game)))
    together = len(span.points) * size <= _ROUNDS_AT_ONCE
    losses, statuses = jax.vmap(score)(span.points) if together else lax.map(score, span.points)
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


def _optimise(
    problem: Problem, names: tuple[str, ...], optimizer: Any, steps: int, progress: Any
) -> Fit:
    for name in set(names) & set(SEARCHABLE):
        problem = _with_positive_start(problem, name, search=optimizer is None)
    problem, unit, size, status, run = _begin(problem, names, optimizer, steps)
    raise_if_known(status)
    report = progress if callable(progress) else ProgressLine(steps, always=bool(progress))

    def advance(run: descent.Run) -> descent.Run:
        return _descend(problem, size, optimizer, run, run.steps + _STEPS_BETWEEN_REPORTS)

    def tell(step: Any, best: Any) -> None:
        report(int(step), float(best))

    def advance_and_tell(run: descent.Run) -> descent.Run:
        run = advance(run)
        jax.debug.callback(tell, run.steps, jnp.min(run.losses) * size * unit * unit)
        return run

    if is_concrete(run) and is_concrete(problem) and progress is not False:
        while not run.stopped:
            run = advance(run)
            tell(run.steps, min(run.losses.tolist()) * float(size) * float(unit) ** 2)
    elif progress:
        run = lax.while_loop(lambda run: ~run.stopped, advance_and_tell, run)
    else:
        run = _descend(problem, size, optimizer, run, jnp.int32(steps))
    if isinstance(report, ProgressLine):
        report.close()
    return _conclude(problem.game, run, size * unit * unit, status)


@jax.jit(static_argnames=("name", "search"))
def _with_positive_start(problem: Problem, name: str, search: bool) -> Problem:
    """A descent moves λ by factors, so it can leave neither zero nor the flat top of the range."""
    span = range_of(problem.game, problem.rounds, problem.x)
    value, least = named_arrays(problem.game)[name], span.at(span.points[1])
    if search:
        fit = _search(problem, name)
        good = fit.losses <= fit.loss + 1e-2 * jnp.abs(fit.loss)
        plateau = span.at(span.points[jnp.argmax(good)])
        found = named_arrays(fit.game)[name].astype(value.dtype)
        value = jnp.where(fit.status == 0, jnp.where(good[-1], plateau, found), value)
    game = with_leaves(problem.game, {name: jnp.where(value == 0, least, value)})
    return eqx.tree_at(lambda problem: problem.game, problem, game)


@jax.jit(static_argnames=("names", "optimizer", "steps"))
def _begin(
    problem: Problem, names: tuple[str, ...], optimizer: Any, steps: int
) -> tuple[Problem, Array, Array, Array, descent.Run]:
    problem, unit = problem.prepared()
    value, status = problem.score(problem.game)
    status = first_fault(status, (jnp.isfinite(value), Status.BAD_OBJECTIVE))
    run = descent.begin(optimizer, charts.origin(problem.game, names), steps)
    return problem, unit, jnp.where(value == 0, 1, jnp.abs(value)), status, run


@jax.jit(static_argnames="optimizer")
def _descend(
    problem: Problem, size: Array, optimizer: Any, run: descent.Run, until: Array
) -> descent.Run:
    def objective(parameters: dict[str, Array]) -> Array:
        return problem.score(charts.game_at(problem.game, parameters))[0] / size

    return descent.descend(objective, optimizer, run, until)


@jax.jit
def _conclude(start: Game, run: descent.Run, scale: Array, status: Array) -> Fit:
    taken = jnp.minimum(jnp.arange(len(run.losses), dtype=run.steps.dtype), run.steps - 1)
    status = first_fault(status, (jnp.isfinite(jnp.min(run.losses)), Status.BAD_OBJECTIVE))
    best, losses = poison((run.best, scale * run.losses[taken]), status)
    game = charts.game_at(start, best)
    return Fit(
        game, jnp.min(losses), losses, None, run.steps, run.converged & (status == 0), status
    )
