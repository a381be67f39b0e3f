"""Lower bounds by play: on a learner's worst regret, and on a game's value."""

import dataclasses
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from jaxminimax.arena.ascent import ascend
from jaxminimax.arena.plans import Plan, check_learner, compiled, plan_of
from jaxminimax.arena.protocol import Turn, required
from jaxminimax.arena.sfc32 import Sfc32
from jaxminimax.arena.simulation import KEPT, Simulation, play_out
from jaxminimax.games.algebra import along, dot
from jaxminimax.games.arrays import check_count, optional_float
from jaxminimax.games.contract import Game, Learner, Strategy
from jaxminimax.games.single_shot import into_ball
from jaxminimax.games.status import is_concrete, raise_if_known
from jaxminimax.games.verbs import as_strategy
from jaxminimax.scans import Total


class Bracket(NamedTuple):
    """`lower <= the game's value <= upper`, where `lower` is a mean with a standard `error`."""

    lower: Float[Array, ""]
    upper: Float[Array, ""]
    error: Float[Array, ""]


def bracket(
    game: Game | Strategy,
    key: PRNGKeyArray,
    samples: int = 1024,
    *,
    shape: tuple[int, ...] | None = None,
) -> Bracket:
    """Bounds on a game's true value, for when `is_exact` is false.

    The upper bound is `strategy.value`. The lower one is the expected regret of the best response
    to the maximin law, which is to predict the law's mean. The two meet if the strategy is exact.
    Where that regret is negative the bound is 0, which outcomes at the domain's centre force.

    Args:
        game: A game with a horizon, or its strategy.
        key: For sampling the law.
        samples: How many games to play. No round of them is stored.
        shape: An outcome's shape, where the game leaves it open. By default a scalar.

    Example:
        >>> import jaxminimax as jm
        >>> game = jm.Tracking(horizon=100, lam=10.0)
        >>> lower, upper, error = jm.bracket(game, jax.random.key(0))
        >>> bool(0.95 * upper < lower - 3 * error < upper)
        True
    """
    strategy = as_strategy(game)
    if strategy.game.horizon is None:
        raise ValueError("a game with no horizon has no value to bracket")
    if is_concrete(strategy.value) and jnp.isinf(strategy.value):
        raise ValueError("this strategy has no value in advance, so there is none to bracket")
    plan = plan_of(strategy, required(key), shape, None, (None, None))
    return _bracket(strategy, key, check_count("samples", samples, 2), plan)


class _Tally(eqx.Module):
    """The maximin law. It adds up what the learner would save, on average, by playing the mean."""

    def init(self, y: Array, key: Any) -> tuple[Sfc32, Total]:
        return Sfc32.of(key), Total.of(jnp.zeros_like(y, shape=()))

    def respond(self, state: tuple[Sfc32, Total], turn: Turn) -> tuple[tuple[Sfc32, Total], Array]:
        law = turn.law
        generator, y = state[0].sample(law)
        first = law.points[0]
        mean = first + dot(law.probabilities, law.points - first[None])
        return (generator, state[1].plus(turn.loss(mean))), y


@eqx.filter_jit
def _bracket(strategy: Strategy, key: PRNGKeyArray, samples: int, plan: Plan) -> Bracket:
    # Both terms vary far less from game to game than the best response's own regret does.
    def shortfall(key: PRNGKeyArray) -> Array:
        played = play_out(strategy, None, _Tally(), key, None, plan)
        regret = played.certificate.identity + played.certificate.correction
        return (strategy.value - regret) + played.adversary_state[1].value

    shortfalls = jax.vmap(shortfall)(jax.random.split(key, samples))
    lower = strategy.value - jnp.maximum(jnp.mean(shortfalls), 0)
    error = jnp.where(lower < 0, 0, jnp.std(shortfalls, ddof=1) / samples**0.5)
    return Bracket(jnp.maximum(lower, 0), strategy.value, error)


def worst_case(
    game: Game | Strategy,
    learner: Learner | None,
    key: PRNGKeyArray,
    *,
    steps: int = 200,
    restarts: int = 8,
    shape: tuple[int, ...] | None = None,
    x: ArrayLike | None = None,
    rounds: int | None = None,
) -> Simulation:
    """Searches for the legal outcomes on which a differentiable learner's regret is largest.

    The search is gradient ascent (L-BFGS), so it finds a local maximum: the learner's true worst
    case is at least the `regret` returned. Time and memory are O(T) for each step and restart.

    Args:
        game: A game, or its strategy.
        learner: As in `simulate`, like `shape`, `x` and `rounds`.
        key: For the starting points.
        steps: How many games each ascent plays.
        restarts: How many ascents run side by side.

    Returns:
        The worst game found. `replay(found.outcomes)` plays it against somebody else.

    Example:
        >>> import jaxminimax as jm
        >>> game = jm.Tracking(horizon=50, lam=10.0)
        >>> found = jm.worst_case(game, jm.rivals.kalman_filter(game), jax.random.key(0))
        >>> bool(found.regret > 10 * jm.solve(game).value), bool(found.certificate.in_domain)
        (True, True)
    """
    strategy, x = as_strategy(game), optional_float(x)
    learner = None if learner is strategy else check_learner(learner)
    plan = plan_of(strategy, required(key), shape, rounds, (x, None))
    sizes = check_count("steps", steps, 1), check_count("restarts", restarts, 1)
    found = compiled(_search, learner)(strategy, learner, key, x, plan, *sizes)
    raise_if_known(found.status)
    return found


class _Steered(eqx.Module):
    """Plays the legal outcome that each row of `script` stands for."""

    script: Array

    def init(self, y: Array, key: Any) -> None:
        return None

    def respond(self, state: None, turn: Turn) -> tuple[None, Array]:
        return None, turn.legal(turn.line)


def _search(
    strategy: Strategy,
    learner: Learner | None,
    key: PRNGKeyArray,
    x: Array | None,
    plan: Plan,
    steps: int,
    restarts: int,
) -> Simulation:
    def regret(u: Array) -> Array:
        return play_out(strategy, learner, _Steered(u), None, x, plan).regret

    # Learners are hurt by runs or by noise, so the starts range from one to the other.
    draws = jax.random.normal(key, (restarts, plan.rounds + 1, *plan.shape), plan.dtype)
    noise = along(jnp.linspace(1, 0, restarts, dtype=plan.dtype) ** 2, draws)
    starts = jax.vmap(jax.vmap(into_ball))(noise * draws[:, 1:] + (1 - noise) * draws[:, :1])
    scripts, records = jax.vmap(lambda start: ascend(regret, start, steps))(starts)
    plan = dataclasses.replace(plan, keep=frozenset(KEPT))
    return play_out(strategy, learner, _Steered(scripts[jnp.argmax(records)]), None, x, plan)
