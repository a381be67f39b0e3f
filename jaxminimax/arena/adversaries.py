"""The adversaries. Each works in every game, through the hooks of the game's strategy."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike

from jaxminimax.arena.protocol import Adversary, Stateless, Turn, domain_of, required
from jaxminimax.arena.sfc32 import Sfc32
from jaxminimax.games.contract import Strategy
from jaxminimax.games.levels import as_outcomes
from jaxminimax.games.records import State, in_dtype_of
from jaxminimax.games.rollout import next_row, play_round
from jaxminimax.games.status import poison

# A point this many times further out maps to the domain's edge: for a simplex, to a vertex.
_FAR = 2.0**40


def maximin(strategy: Strategy | None = None) -> Adversary:
    """Draws each outcome from the hardest law, whatever the learner predicts.

    If `is_exact(strategy)`, the strategy's regret is its value in every game, and no learner's
    expected regret is less.

    Args:
        strategy: Whose law to play. By default that of the game being simulated, which saves
            following the outcomes a second time.

    Example:
        >>> import jaxminimax as jm
        >>> game = jm.Simplex(horizon=2, dim=2)
        >>> jm.simulate(game, adversary=jm.maximin(), key=jax.random.key(0)).regret.item()
        0.625
    """
    if strategy is None:
        return Maximin()
    if not isinstance(strategy, Strategy):
        got = type(strategy).__name__
        raise TypeError(f"maximin takes a strategy: call solve(game) first; got {got}")
    return MaximinOf(strategy)


def random_outcomes(edge: bool = False) -> Adversary:
    """Plays legal outcomes at random: `turn.legal(u)`, with `u` uniform in the unit ball.

    Args:
        edge: Whether to stay on the domain's edge: signs, points of a sphere, or class labels.
    """
    return RandomOutcomes(bool(edge))


def greedy() -> Adversary:
    """Plays whichever point of the maximin law costs the learner most in this round."""
    return Stateless(_costliest)


def replay(y: ArrayLike) -> Adversary:
    """Plays the rows of `y`, legal or not. They set the outcomes' shape and dtype, as in `play`.

    Example:
        >>> import jaxminimax as jm
        >>> game = jm.Simplex(horizon=2, dim=2)
        >>> jm.simulate(game, jm.rivals.last_value(game), jm.replay([0, 1])).loss.item()
        2.5
    """
    y = as_outcomes(y)
    if y.ndim == 0 or len(y) == 0:
        raise ValueError(f"y must have one row for each round, got shape {y.shape}")
    return Replay(y)


class Maximin(eqx.Module):
    def init(self, y: Array, key: Any) -> Sfc32:
        return Sfc32.of(required(key))

    def respond(self, state: Sfc32, turn: Turn) -> tuple[Sfc32, Array]:
        return state.sample(turn.law)


class MaximinOf(eqx.Module):
    """Its strategy may belong to another game than the referee's, so it keeps its own state."""

    strategy: Strategy

    def init(self, y: Array, key: Any) -> tuple[Sfc32, State]:
        ours, theirs = self.strategy.game.outcome_shape, y.shape
        if ours not in (None, theirs):
            raise ValueError(f"the adversary's outcomes have shape {ours}, the game's {theirs}")
        return Sfc32.of(required(key)), self.strategy.init(y)

    def respond(self, state: tuple[Sfc32, State], turn: Turn) -> tuple[tuple[Sfc32, State], Array]:
        generator, own = state
        (strategy,) = in_dtype_of(own, self.strategy)
        generator, y = generator.sample(domain_of(strategy, own, turn.x).law())
        y = poison(y, next_row(strategy.rules, own, turn.x)[1])
        return (generator, play_round(strategy.rules, own, y, turn.x)[0]), y


class RandomOutcomes(eqx.Module):
    edge: bool = eqx.field(static=True)

    def init(self, y: Array, key: Any) -> Sfc32:
        return Sfc32.of(required(key), y.shape)

    def respond(self, state: Sfc32, turn: Turn) -> tuple[Sfc32, Array]:
        state, u = state.in_ball(turn.prediction.dtype)
        return state, turn.legal(u * _FAR if self.edge else u)


class Replay(eqx.Module):
    script: Array

    def init(self, y: Array, key: Any) -> None:
        return None

    def respond(self, state: None, turn: Turn) -> tuple[None, Array]:
        return None, turn.line


def _costliest(turn: Turn) -> Array:
    points = turn.law.points
    return points[jnp.argmax(jax.vmap(turn.loss)(points))]
