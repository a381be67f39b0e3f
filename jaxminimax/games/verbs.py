"""The functions that every game is used through."""

from typing import Any

import jax
import jax.core
import numpy as np
from jaxtyping import Array, Bool, Float

from jaxminimax.games.arrays import (
    Numbers,
    as_argument,
    as_array,
    as_float,
    check_rows,
    optional_float,
)
from jaxminimax.games.contract import Game, Strategy, check_fits, status_of
from jaxminimax.games.levels import Origin, as_outcomes, check_bends, is_coarse, less_level
from jaxminimax.games.records import Result, State, in_dtype_of
from jaxminimax.games.rollout import play_rounds, total_loss
from jaxminimax.games.scoring import score, with_rounds
from jaxminimax.games.status import first_fault, is_concrete, poison, raise_if_known
from jaxminimax.games.trees import cast, widest
from jaxminimax.scans.placement import on_auto_axes


def solve(game: Game) -> Strategy:
    """Turns a game into its strategy, by a backward sweep that sees no outcome.

    Raises:
        ValueError: If a number in the game is bad. Under tracing the strategy is NaN instead,
            and `strategy.status` names the cause.
    """
    _expect(game, Game, "solve takes a game, such as Tracking(horizon, lam)")
    strategy = _solve(game, status_of(game))
    raise_if_known(strategy.status)
    return strategy


def play(
    strategy: Strategy | Game, y: Numbers, x: Any = None, *, state: State | None = None
) -> Result:
    """Predicts each outcome from those before it, and scores the game.

    Args:
        strategy: From `solve`, or a game, which is then solved first.
        y: One series, `(T,)` or `(T, d)`. Use `jax.vmap` for a batch. Results take its dtype.
        x: For a game with no horizon, what is revealed before each round, one row a round.
        state: Where to go on from, such as an earlier `result.state`. With it, `y` may stop
            short of the horizon. The scores then cover the earlier rounds too.

    Raises:
        ValueError: On a bad shape or outcome. Under tracing a bad outcome makes the scores NaN
            instead, and `result.status` names the cause.
    """
    strategy = as_strategy(strategy)
    outcomes = as_argument(y)
    if state is None:
        if x is not None:
            strategy.game.check_given(x)
        if is_coarse(outcomes):
            if is_concrete(strategy) and strategy.game.ignores_level():
                strategy.game.check_rounds(outcomes, whole=True)
                with jax.core.eval_context():
                    state = strategy.init(outcomes[0])
            else:
                outcomes = as_outcomes(outcomes)
    if state is None:
        check_bends(strategy.game, outcomes)
        result = _play(strategy, as_array(outcomes), optional_float(x), None)
    else:
        origin = Origin(strategy, state, outcomes, rounds=True)
        result = _play(strategy, as_array(origin.y), optional_float(x), origin.state)
        result = origin.restored_result(result)
    raise_if_known(result.status)
    return result


def hindsight(game: Game | Strategy, y: Numbers, x: Any = None) -> Array:
    """The best comparator's predictions, chosen with all of `y` in view."""
    game = as_game(game)
    game.check_given(x)
    y, level = less_level(game, y)
    path, status = _hindsight(game, as_outcomes(y), optional_float(x))
    raise_if_known(status)
    return path if level is None else path + as_array(level)


def regret(
    game: Game | Strategy, predictions: Numbers, y: Numbers, x: Any = None
) -> Float[Array, ""]:
    """The loss of anybody's predictions, less the best comparator's, over the scored rounds."""
    game = as_game(game)
    game.check_given(x)
    y, level = less_level(game, y)
    if level is not None and np.shape(predictions) == np.shape(y):
        predictions = as_argument(predictions) - level
    check_bends(game, y)
    value, status = _regret(game, as_float(predictions), as_outcomes(y), optional_float(x))
    raise_if_known(status)
    return value


def is_exact(strategy: Strategy) -> Bool[Array, ""]:
    """Whether a test shows that no strategy guarantees less than `strategy.value`.

    False means "not shown": the value is then a guarantee, which the game's true value may be
    below.
    """
    _expect(strategy, Strategy, "is_exact takes a strategy: call solve(game) first")
    return _is_exact(strategy)


def as_game(given: Game | Strategy) -> Game:
    _expect(given, Game | Strategy, "the first argument must be a game or its strategy")
    return given.game if isinstance(given, Strategy) else given


def as_strategy(given: Game | Strategy) -> Strategy:
    return given if isinstance(given, Strategy) else solve(as_game(given))


def _expect(value: Any, kind: Any, advice: str) -> None:
    if not isinstance(value, kind):
        raise TypeError(f"{advice}; got {type(value).__name__}")


@jax.jit
@on_auto_axes
def _solve(game: Game, status: Array) -> Strategy:
    return poison(widest(game), status).sweep(status)


@jax.jit
@on_auto_axes
def _play(strategy: Strategy, y: Array, x: Array | None, state: State | None) -> Result:
    whole = state is None
    y, status = strategy.game.encode_rounds(y, whole)
    check_rows(x, y)
    state = strategy.init(y[0]) if state is None else state
    rules, y, x = in_dtype_of(state, strategy.rules, y, x)
    check_fits(rules, state, y[0])
    state, (predictions, terms) = play_rounds(rules, state, y, x, whole)
    state = state._replace(status=first_fault(strategy.status, status, state.status))
    refitted = rules.refitted_loss(state, y, x) if whole else None
    return with_rounds(score(rules, state, whole, refitted), predictions, terms)


@jax.jit
@on_auto_axes
def _hindsight(game: Game, y: Array, x: Array | None) -> tuple[Array, Array]:
    y, status = game.encode_rounds(y)
    check_rows(x, y)
    checked = status_of(game)
    game, x = cast((game, x), y.dtype)
    status = first_fault(checked, game.check_hindsight(x), status)
    path = poison(game, status).best_predictions(y, x)
    return path, first_fault(status, game.check_path(path, y))


@jax.jit
@on_auto_axes
def _regret(game: Game, predictions: Array, y: Array, x: Array | None) -> tuple[Array, Array]:
    strategy = _solve(game, status_of(game))
    ours = _play(strategy, y, x, None)
    y, _ = game.encode_rounds(y)
    if predictions.shape != y.shape:
        raise ValueError(f"predictions must have shape {y.shape}, got {predictions.shape}")
    rules, predictions, x = cast((strategy.rules, predictions, x), y.dtype)
    return total_loss(rules, predictions, y, x) - ours.comparator_loss, ours.status


@jax.jit
@on_auto_axes
def _is_exact(strategy: Strategy) -> Array:
    return strategy.game.is_exact(strategy.rules) & (strategy.status == 0)
