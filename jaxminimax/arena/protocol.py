"""What an adversary is, and what it is shown."""

import dataclasses
from collections.abc import Callable
from typing import Any, Protocol

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from jaxminimax.games.contract import Strategy
from jaxminimax.games.records import State
from jaxminimax.games.rollout import next_row
from jaxminimax.games.rules import Domain, Law


@dataclasses.dataclass(frozen=True)
class _View:
    """What an adversary sees throughout a round. What it does not use costs nothing.

    Attributes:
        line: This round's row of the adversary's `script` attribute, if it has one.
        strategy: The game's own strategy.
        state: That strategy's state on the outcomes so far.
        game_key: What each round's `key` is derived from.
    """

    line: Any
    strategy: Strategy
    state: State
    game_key: PRNGKeyArray | None

    @property
    def t(self) -> Int[Array, ""]:
        """How many rounds have been played."""
        return self.state.t

    @property
    def key(self) -> PRNGKeyArray:
        """A random key for this round alone."""
        return jax.random.fold_in(required(self.game_key), self.t)


@dataclasses.dataclass(frozen=True)
class Opening(_View):
    """A round before its `x` is chosen, with its `t`, `key`, `line`, `strategy` and `state`.

    Attributes:
        predict: What the learner would predict, given an `x`. A random one draws afresh for this.
    """

    predict: Callable[[ArrayLike], Array]


@dataclasses.dataclass(frozen=True)
class Turn(_View):
    """A round before its outcome is chosen, with its `t`, `key`, `line`, `strategy` and `state`.

    Attributes:
        prediction: The learner's.
        x: What was revealed before the round, if anything.
    """

    prediction: Array
    x: Array | None

    @property
    def law(self) -> Law:
        """The hardest distribution of this round's outcome: legal `points`, and `probabilities`."""
        return domain_of(self.strategy, self.state, self.x).law()

    def legal(self, u: ArrayLike) -> Array:
        """Maps `u` onto the round's domain: zero to its centre, the unit ball onto all of it."""
        u = jnp.broadcast_to(jnp.asarray(u, self.prediction.dtype), self.prediction.shape)
        return domain_of(self.strategy, self.state, self.x).legal(u)

    def loss(self, y: Array) -> Float[Array, ""]:
        """What the outcome `y` would cost the learner."""
        return loss_of(self.strategy, self.state, self.prediction, y, self.x)


class Adversary(Protocol):
    """Anything that answers a prediction with an outcome.

    `init` takes an outcome of zeros and a key, or None if `simulate` was given none. `respond`
    returns the next state and the outcome. With no state to keep, a function from a `Turn` to an
    outcome will do.

    With no horizon it may choose each round's `x` too, by `reveal(state, opening) -> (state, x)`.
    """

    def init(self, y: Array, key: Any, /) -> Any: ...
    def respond(self, state: Any, turn: Turn, /) -> tuple[Any, Any]: ...


class Stateless(eqx.Module):
    """An `Adversary` made of a function."""

    function: Callable[[Turn], Any]

    def init(self, y: Array, key: Any) -> None:
        return None

    def respond(self, state: None, turn: Turn) -> tuple[None, Any]:
        return None, self.function(turn)


def required(key: PRNGKeyArray | None, player: str = "adversary") -> PRNGKeyArray:
    """The key of a game that turns out to need one."""
    if key is None:
        raise ValueError(f"this {player} is random: pass a key, such as jax.random.key(0)")
    return key


def domain_of(strategy: Strategy, state: State, x: Any) -> Domain:
    """The next round's legal outcomes."""
    return strategy.rules.domain(next_row(strategy.rules, state, x)[0], state)


def loss_of(strategy: Strategy, state: State, prediction: Array, y: Array, x: Any) -> Array:
    """What anybody's prediction costs in the next round."""
    return strategy.rules.loss(next_row(strategy.rules, state, x)[0], state.memory, prediction, y)
