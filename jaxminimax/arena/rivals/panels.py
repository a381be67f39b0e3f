"""Ader: exponential weights on gradient descents of many step sizes, for comparators that move."""

import math
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int

from jaxminimax.arena.rivals.descent import BAD_STEP, half_loss
from jaxminimax.arena.rivals.setting import expect, parameter
from jaxminimax.arena.rivals.weights import Tally
from jaxminimax.games.comparators import Comparators
from jaxminimax.games.contract import Game, Learner, encoded
from jaxminimax.games.mixing.hedge import Weights, exponential_weights, weighted_mean
from jaxminimax.games.status import Status, is_concrete
from jaxminimax.games.trees import cast

BAD_ROUNDS = Status.define("BAD_ROUNDS", 117, "rounds must be finite and above zero")

# Where only a traced number says how long the game is, there are experts for this many rounds.
_LONGEST = 2**31


def ader(game: Game, step: ArrayLike = 1.0, rounds: ArrayLike | None = None) -> Learner:
    """Zhang, Lu and Zhou's Ader, in the form where each expert follows its own gradient.

    For T rounds it has `ceil(log2(1 + 4T/7) / 2) + 1` experts. Expert `i`, from 1, is a projected
    gradient descent with steps of `min(step 2^(i-1) sqrt(7 / 2T), 1) / L`, where `L` is the largest
    curvature so far. Their prior is `1 / (i (i + 1))`, and their rate `sqrt(8 / T) / c`, where `c`
    is the widest range of one round's losses so far.

    Args:
        rounds: The T that it is tuned for. By default the game's horizon. In a `padded` game,
            pass the shorter one.

    Example:
        >>> import jaxminimax as jm
        >>> game = jm.Tracking(horizon=2, lam=1.0)
        >>> jm.simulate(game, jm.rivals.ader(game), jm.replay([1, 1])).predictions.round(6).tolist()
        [0.0, 1.0]
    """
    expect(game, Game, "ader")
    tuned_for: Any = game.horizon if rounds is None else rounds
    if tuned_for is None:
        raise ValueError("ader tunes itself to a horizon, and this game has none: pass rounds")
    rounds = parameter("rounds", tuned_for, BAD_ROUNDS, positive=True)
    # Spare experts have no prior, so that all the horizons of a sweep share one shape.
    most = (
        max(rounds.item(), game.horizon or 0) if is_concrete(rounds) else game.horizon or _LONGEST
    )
    i = jnp.arange(math.ceil(math.log2(1 + 4 * most / 7) / 2) + 1, dtype=rounds.dtype)
    prior = jnp.where(4 ** (i - 1) < 1 + 4 * rounds / 7, 1 / ((i + 1) * (i + 2)), 0)
    step = parameter("step", step, BAD_STEP).astype(rounds.dtype)
    steps = jnp.minimum(step * 2**i * jnp.sqrt(3.5 / rounds), 1)
    return Ader(game, game.comparators(), steps, prior, jnp.sqrt(rounds / 8))


class Panel(NamedTuple):
    """After `t` rounds: each expert's parameters, their losses, and half the largest curvature."""

    t: Int[Array, ""]
    thetas: Array
    tally: Tally
    curvature: Float[Array, ""]


class Ader(eqx.Module):
    game: Game
    comparators: Comparators
    steps: Weights
    prior: Weights
    warmth: Float[Array, ""]

    def init(self, y: ArrayLike) -> Panel:
        theta = self.comparators.start(jnp.zeros_like(encoded(self.game, y)))
        tally = Tally.start(len(self.prior), theta)
        thetas = jnp.broadcast_to(theta, (len(self.prior), *theta.shape))
        return Panel(jnp.int32(0), thetas, tally, tally.widest)

    def predict(self, state: Panel, x: Any = None) -> Array:
        own, tally = cast(self, state.thetas.dtype), state.tally
        weights = exponential_weights(
            own.prior, tally.behind, own.warmth * tally.widest, own.prior > 0
        )
        return own.comparators.predict(weighted_mean(weights, state.thetas), state.t, x)

    def update(self, state: Panel, y: ArrayLike, x: Any = None) -> Panel:
        own, y = cast((self, encoded(self.game, y)), state.thetas.dtype)
        family = own.comparators
        curvature = jnp.maximum(state.curvature, family.curvature(state.t, x))

        def one_expert(theta: Array, step: Array) -> tuple[Array, Array]:
            loss, slope = jax.value_and_grad(half_loss)(theta, family, state.t, y, x)
            return family.project(
                theta - step / jnp.where(curvature > 0, curvature, 1) * slope
            ), loss

        thetas, losses = jax.vmap(one_expert)(state.thetas, own.steps)
        losses = jnp.where(own.prior > 0, losses, losses[0])
        return Panel(state.t + 1, thetas, state.tally.plus(losses), curvature)
