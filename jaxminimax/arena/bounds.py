"""A lower bound on a game's value, from the best response to a hard law."""

import dataclasses
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from jaxminimax.arena.padding import Padded, refereed
from jaxminimax.arena.plans import Plan, plan_of
from jaxminimax.arena.protocol import Turn, domain_of, loss_of, required
from jaxminimax.arena.sfc32 import Sfc32
from jaxminimax.arena.simulation import play_out
from jaxminimax.games.algebra import dot
from jaxminimax.games.arrays import check_count
from jaxminimax.games.contract import Game, Strategy
from jaxminimax.games.elimination import ratio
from jaxminimax.games.rollout import next_prediction, play_round
from jaxminimax.games.rules import Law
from jaxminimax.games.status import is_concrete
from jaxminimax.games.tracking.clipped import on_grid, takes_grid
from jaxminimax.games.trees import choose
from jaxminimax.scans import Total

# Three adversaries, none of which is always the hardest. The first plays the maximin law itself.
_SHARES = (1, 1), (0, 0), (0.5, 0)
# An adversary needs fewer cells than a guarantee does, and a bracket this tight needs none.
_GRID, _TIGHT = 128, 0.99


class Bracket(NamedTuple):
    """`lower <= the game's value <= upper`, where `lower` is a mean with a standard `error`."""

    lower: Float[Array, ""]
    upper: Float[Array, ""]
    error: Float[Array, ""]


def bracket(
    game: Game | Strategy | Padded,
    key: PRNGKeyArray,
    samples: int = 1024,
    *,
    shape: tuple[int, ...] | None = None,
) -> Bracket:
    """Bounds on a game's true value, for when `is_exact` is false.

    The upper bound is `strategy.value`. The lower one is the expected regret of the best response
    to a hard law, which is to predict the law's mean. The laws tried are the maximin one, two
    that narrow it where the next prediction would clip, and in a game that `Clipped` takes, that
    game's. The bounds meet if the strategy is exact. The lower is never below 0, which outcomes at
    the domain's centre force.

    Args:
        game: A game with a horizon, its strategy, or a `padded` game.
        key: For sampling the law.
        samples: How many games to play with each law. No round of them is stored.
        shape: An outcome's shape, where the game leaves it open. By default a scalar.

    Example:
        >>> import jaxminimax as jm
        >>> game = jm.Tracking(horizon=100, lam=10.0)
        >>> lower, upper, error = jm.bracket(game, jax.random.key(0))
        >>> bool(0.95 * upper < lower - 3 * error < upper)
        True
    """
    strategy, stop = refereed(game)
    if strategy.game.horizon is None:
        raise ValueError("a game with no horizon has no value to bracket")
    if is_concrete(strategy.value) and jnp.isinf(strategy.value):
        raise ValueError("this strategy has no value in advance, so there is none to bracket")
    plan = plan_of(strategy, required(key), shape, None, (None, None))
    given = strategy, stop, key, check_count("samples", samples, 2), plan
    found, upper = _by_narrowing(*given), strategy.value
    if takes_grid(strategy.game, _GRID):

        def refined() -> tuple[Array, Array]:
            other = _by_grid(*given)
            return choose(other[0] > found[0], other, found)

        loose = found[0] < _TIGHT * upper
        if not is_concrete(loose):
            found = jax.lax.cond(loose, refined, lambda: found)
        elif loose:
            found = refined()
    lower, error = found
    return Bracket(jnp.clip(lower, 0, upper), upper, jnp.where(lower < 0, 0, error))


class _Wary(eqx.Module):
    """The maximin law, or a narrower one if that does better over two rounds.

    It adds up what the learner would save, on average, by predicting the mean.

    Attributes:
        shares: The narrower laws to try, by how far their less likely point stays from the mean.
    """

    shares: Float[Array, " laws"]

    def init(self, y: Array, key: Any) -> tuple[Sfc32, Total]:
        return Sfc32.of(key), Total.of(jnp.zeros_like(y, shape=()))

    def respond(self, state: tuple[Sfc32, Total], turn: Turn) -> tuple[tuple[Sfc32, Total], Array]:
        strategy, law = turn.strategy, turn.law

        def outlook(y: Array) -> Array:
            after, (_, term) = play_round(strategy.rules, turn.state, y, None)
            prediction = next_prediction(strategy.rules, after, None)[0]
            mean = _mean(domain_of(strategy, after, None).law())
            clipped = loss_of(strategy, after, prediction, mean, None)
            return term - jnp.where(after.t < strategy.rules.horizon, clipped, 0)

        mean = _mean(law)
        # Each point costs a round, and only a simplex has more than two.
        if len(self.shares) and len(law.points) == 2:
            laws = [_narrowed(law, mean, share) for share in (1, *self.shares)]
            likely = outlook(laws[0].points[0])
            best = jnp.full_like(likely, -jnp.inf)
            for other in laws:
                score = likely + other.probabilities[1] * (outlook(other.points[1]) - likely)
                law, best = choose(score > best, (other, score), (law, best))
        generator, y = state[0].sample(law)
        return (generator, state[1].plus(turn.loss(mean))), y


def _narrowed(law: Law, mean: Array, share: ArrayLike) -> Law:
    """A law of two points with the same mean. The less likely comes last, and is drawn in."""
    first = law.probabilities[0] >= law.probabilities[1]
    (likely, rare), (often, seldom) = choose(first, law, Law(*(part[::-1] for part in law)))
    chance = 1 - ratio(share * often, seldom + share * often, jnp.asarray(share) > 0)
    return Law(jnp.stack([likely, mean + share * (rare - mean)]), jnp.stack([1 - chance, chance]))


def _mean(law: Law) -> Array:
    first = law.points[0]
    return first + dot(law.probabilities, law.points - first[None])


@eqx.filter_jit
def _by_narrowing(
    strategy: Strategy, stop: Array | None, key: PRNGKeyArray, samples: int, plan: Plan
) -> tuple[Array, Array]:
    each = jax.vmap(lambda shares: _forced(strategy, stop, key, samples, plan, shares))
    lowers, errors = each(jnp.array(_SHARES, plan.dtype))
    return jnp.max(lowers), errors[jnp.argmax(lowers)]


@eqx.filter_jit
def _by_grid(
    strategy: Strategy, stop: Array | None, key: PRNGKeyArray, samples: int, plan: Plan
) -> tuple[Array, Array]:
    # An adversary may keep a vector's outcomes on one line, so the scalar bound holds for it.
    clipped, plan = on_grid(strategy.game, strategy, _GRID), dataclasses.replace(plan, shape=())
    return _forced(clipped, stop, key, samples, plan, jnp.zeros(0))


def _forced(
    strategy: Strategy,
    stop: Array | None,
    key: PRNGKeyArray,
    samples: int,
    plan: Plan,
    shares: Array,
) -> tuple[Array, Array]:
    """The best response's mean regret, and its standard error."""

    # Both terms vary far less from game to game than the best response's own regret does.
    def shortfall(key: PRNGKeyArray) -> Array:
        played = play_out(strategy, None, _Wary(shares), key, None, plan, stop)
        regret = played.certificate.identity + played.certificate.correction
        return (strategy.value - regret) + played.adversary_state[1].value

    shortfalls = jax.vmap(shortfall)(jax.random.split(key, samples))
    error = jnp.std(shortfalls, ddof=1) / samples**0.5
    return strategy.value - jnp.maximum(jnp.mean(shortfalls), 0), error
