"""The search for a learner's worst case."""

import dataclasses
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, PRNGKeyArray

from jaxminimax.arena.ascent import ascend
from jaxminimax.arena.padding import Padded, refereed
from jaxminimax.arena.plans import Plan, check_chooser, check_learner, compiled, plan_of
from jaxminimax.arena.protocol import Opening, Turn, required
from jaxminimax.arena.rivals.setting import parameter
from jaxminimax.arena.simulation import KEPT, Simulation, play_out
from jaxminimax.games.algebra import along
from jaxminimax.games.arrays import check_count, optional_float
from jaxminimax.games.contract import Game, Learner, Strategy
from jaxminimax.games.single_shot import into_ball
from jaxminimax.games.status import Status, raise_if_known
from jaxminimax.games.trees import cast

BAD_X_BOUND = Status.define("BAD_X_BOUND", 111, "x_bound must be finite and not negative")


def worst_case(
    game: Game | Strategy | Padded,
    learner: Learner | None,
    key: PRNGKeyArray,
    *,
    steps: int = 200,
    restarts: int = 8,
    shape: tuple[int, ...] | None = None,
    x: ArrayLike | None = None,
    rounds: int | None = None,
    x_bound: ArrayLike | None = None,
) -> Simulation:
    """Searches for the legal outcomes on which a differentiable learner's regret is largest.

    The search is gradient ascent (L-BFGS), so it finds a local maximum: the learner's true worst
    case is at least the `regret` returned. Time and memory are O(T) for each step and restart.

    Args:
        game: A game, its strategy, or a `padded` game.
        learner: As in `simulate`, like `shape`, `x` and `rounds`.
        key: For the starting points, and for a random learner, whose luck the search then knows.
        steps: How many games each ascent plays.
        restarts: How many ascents run side by side.
        x_bound: With no horizon, search for the features too, among those of at most this length.

    Returns:
        The worst game found. `replay(found.outcomes)` plays it against somebody else.

    Example:
        >>> import jaxminimax as jm
        >>> game = jm.Tracking(horizon=50, lam=10.0)
        >>> found = jm.worst_case(game, jm.rivals.kalman_filter(game), jax.random.key(0))
        >>> bool(found.regret > 10 * jm.solve(game).value), bool(found.certificate.in_domain)
        (True, True)
    """
    (strategy, stop), x = refereed(game), optional_float(x)
    check_chooser(strategy, x is not None, x_bound is not None)
    x_bound = None if x_bound is None else parameter("x_bound", x_bound, BAD_X_BOUND)
    learner = None if learner is strategy else check_learner(learner)
    plan = plan_of(strategy, required(key), shape, rounds, (x, None))
    sizes = check_count("steps", steps, 1), check_count("restarts", restarts, 1)
    found = compiled(_search, learner)(strategy, learner, key, x, x_bound, plan, stop, *sizes)
    raise_if_known(found.status)
    return found


class _Steered(eqx.Module):
    """Plays the legal outcome that each row of `script[0]` stands for."""

    script: list[Array]

    def init(self, y: Array, key: Any) -> None:
        return None

    def respond(self, state: None, turn: Turn) -> tuple[None, Array]:
        return None, turn.legal(turn.line[0])


def _search(
    strategy: Strategy,
    learner: Learner | None,
    key: PRNGKeyArray,
    x: Array | None,
    x_bound: Array | None,
    plan: Plan,
    stop: Array | None,
    steps: int,
    restarts: int,
) -> Simulation:
    def features(opening: Opening) -> Array:
        return cast(x_bound, plan.dtype) * opening.line[1]

    def play(script: list[Array], plan: Plan = plan) -> Simulation:
        luck, chooser = jax.random.fold_in(key, 1), None if x_bound is None else features
        return play_out(strategy, learner, _Steered(script), luck, x, plan, stop, chooser)

    def starts_of(key: PRNGKeyArray, shape: tuple[int, ...]) -> Array:
        # Learners are hurt by runs or by noise, so the starts range from one to the other.
        draws = jax.random.normal(key, (restarts, plan.rounds + 1, *shape), plan.dtype)
        noise = along(jnp.linspace(1, 0, restarts, dtype=plan.dtype) ** 2, draws)
        return jax.vmap(jax.vmap(into_ball))(noise * draws[:, 1:] + (1 - noise) * draws[:, :1])

    starts = [starts_of(key, plan.shape)]
    if x_bound is not None:
        shape = strategy.rules.blank_input(jnp.zeros(plan.shape, plan.dtype)).shape
        starts.append(starts_of(jax.random.fold_in(key, 2), shape))
    climb = jax.vmap(lambda start: ascend(lambda script: play(script).regret, start, steps))
    scripts, records = climb(starts)
    worst = [part[jnp.argmax(records)] for part in scripts]
    return play(worst, dataclasses.replace(plan, keep=frozenset(KEPT)))
