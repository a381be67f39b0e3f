"""`tune`: a global search for λ or the ridge, and gradient descent for anything else."""

import contextlib
from collections.abc import Callable
from typing import Any

import jax

from jaxminimax.games.arrays import Numbers, as_argument, check_count, optional_float
from jaxminimax.games.contract import Game
from jaxminimax.games.levels import as_outcomes, check_bends, less_level
from jaxminimax.games.status import is_concrete, raise_if_known
from jaxminimax.games.tunable import SEARCHABLE
from jaxminimax.host.progress import LINE
from jaxminimax.tuning.leaves import Free, free_names
from jaxminimax.tuning.problem import OBJECTIVES, Objective, Problem
from jaxminimax.tuning.record import Fit
from jaxminimax.tuning.reports import reports_for
from jaxminimax.tuning.scalar import search


def tune(
    game: Game,
    y: Numbers,
    x: Numbers | None = None,
    *,
    objective: Objective = "loss",
    free: Free | None = None,
    optimizer: Any = None,
    steps: int = 500,
    batched: bool = False,
    progress: bool | Callable[[int, float], None] | None = None,
) -> Fit:
    """Chooses a game's numbers so that its strategy does best on `y`.

    A single λ or ridge is searched for over its whole range, whatever its starting value. Anything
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
            function that picks them, as in `equinox.tree_at`. By default λ, the ridge, W or
            the prior.
        optimizer: Any optax optimiser, which then starts from `game` with no search. By default
            L-BFGS, which first tries λ and each noise variance at several magnitudes.
        steps: The most steps that an optimiser may take.
        batched: Whether `y` and `x` have a leading axis of series, which are to share one game.
        progress: By default a run of over two seconds shows a line in a terminal or
            a notebook. True always shows it, False never, and a function is called with the step
            and the best objective. Under tracing, only True or a function adds a host callback.

    Raises:
        ValueError: On a bad shape, option or value. Under tracing a bad value gives NaN instead,
            and `fit.status` names the cause.

    Example:
        >>> import jaxminimax as jm
        >>> fit = tune(jm.Tracking(horizon=8, lam=5.0), [0, 1, 2, 3, 4, 5, 6, 7])
        >>> fit.game.lam.item(), fit.loss.item(), fit.converged.item()
        (0.0, 7.0, True)
    """
    problem = _pose(game, y, x, objective, batched)
    names = free_names(problem.game, game.usual_leaf() if free is None else free)
    check_count("steps", steps, 1)
    if optimizer is not None and not (hasattr(optimizer, "init") and hasattr(optimizer, "update")):
        raise TypeError(f"optimizer must be from optax, such as optax.adam(0.1); got {optimizer!r}")
    searching = optimizer is None and len(names) == 1 and names[0] in SEARCHABLE
    searching = searching and not getattr(problem.game, names[0]).ndim
    reports = reports_for(progress, problem, searching)
    with LINE.run() if reports else contextlib.nullcontext():
        if searching:
            fit = search(problem, names[0], reports)
        else:
            # optax is slow to import, and a search does without it.
            from jaxminimax.tuning.gradient import optimise

            fit = optimise(problem, names, optimizer, steps, reports)
        if reports and is_concrete(fit):
            jax.effects_barrier()
    raise_if_known(fit.status)
    return fit


def _pose(game: Game, y: Any, x: Any, objective: Any, batched: bool) -> Problem:
    if not isinstance(game, Game):
        raise TypeError(f"tune takes a game, such as strategy.game; got {type(game).__name__}")
    if not callable(objective) and objective not in OBJECTIVES:
        names = ", ".join(map(repr, OBJECTIVES))
        raise ValueError(f"objective must be one of {names}, or a function; got {objective!r}")
    # A user's objective is given the outcomes themselves.
    y = as_argument(y) if callable(objective) else less_level(game, y, int(batched))[0]
    x, axes = optional_float(x), 1 + bool(batched)
    if y.ndim < axes or not y.size:
        wanted = "(series, rounds, ...)" if batched else "(rounds, ...)"
        raise ValueError(f"y must have shape {wanted} and not be empty, got {y.shape}")
    if x is not None and x.shape[:axes] != y.shape[:axes]:
        raise ValueError(f"x's shape must begin with {y.shape[:axes]}, as y's does; got {x.shape}")
    if batched:
        y, x = jax.tree.map(lambda rows: rows.swapaxes(0, 1), (y, x))
    check_bends(game, y)
    y = as_outcomes(y)
    if game.horizon not in (None, len(y)):
        raise ValueError(
            f"y has {len(y)} rounds but the game's horizon is {game.horizon}. For a batch "
            "with one row for each series, pass batched=True or use jax.vmap"
        )
    return Problem(game.spelled_out(), y, x, objective, bool(batched))
