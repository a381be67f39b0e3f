"""Exponential weights: on an `Experts` game's forecasts, or on a simplex's classes."""

import math
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from jaxminimax.arena.rivals.setting import expect, parameter
from jaxminimax.games.algebra import along, squared_norm
from jaxminimax.games.arrays import as_float
from jaxminimax.games.comparators import Comparators
from jaxminimax.games.contract import Learner, encoded
from jaxminimax.games.mixing import Experts
from jaxminimax.games.mixing.hedge import Weights, exponential_weights, weighted_mean
from jaxminimax.games.simplex import Simplex
from jaxminimax.games.status import Status
from jaxminimax.games.trees import cast, choose

BAD_LEARNING_RATE = Status.define("BAD_LEARNING_RATE", 115, "rate must be finite and above zero")
BAD_SHARE = Status.define("BAD_SHARE", 116, "share must be between 0 and 1")


def hedge(game: Experts | Simplex, rate: ArrayLike | None = None) -> Learner:
    """Predicts the experts' mean, with weights `prior exp(-rate loss)` by their losses so far.

    An absent expert is charged the learner's own loss. On a simplex the experts are the classes,
    and each is charged its entry of the loss's gradient, which makes this exponentiated gradient.

    Args:
        rate: By default `sqrt(8 log(n) / t) / c` after `t` rounds, where `c` is the widest range of
            one round's losses so far.

    Example:
        >>> import jaxminimax as jm
        >>> game, forecasts = jm.Experts(2), [[0.0, 1.0], [0.0, 1.0]]
        >>> played = jm.simulate(game, jm.rivals.hedge(game, 1.0), jm.replay([1, 1]), x=forecasts)
        >>> played.predictions.round(3).tolist()
        [0.5, 0.731]
    """
    expect(game, Experts | Simplex, "hedge")
    return _weighing(game, None, rate)


def fixed_share(
    game: Experts | Simplex, share: ArrayLike = 0.01, rate: ArrayLike | None = None
) -> Learner:
    """`hedge`, but each round a `share` of all weight goes back to the prior."""
    expect(game, Experts | Simplex, "fixed_share")
    return _weighing(game, parameter("share", share, BAD_SHARE, most=1), rate)


def _weighing(game: Any, share: Array | None, rate: ArrayLike | None) -> Learner:
    rate = None if rate is None else parameter("rate", rate, BAD_LEARNING_RATE, positive=True)
    if isinstance(game, Experts):
        return OnForecasts(game.prior / jnp.sum(game.prior), share, rate)
    return OnClasses(jnp.full(game.dim, 1 / game.dim), share, rate, game, game.comparators())


class Tally(NamedTuple):
    """Weights are `prior exp(-behind / temperature)`, after `t` rounds with an outcome.

    Attributes:
        widest: The widest range of one round's losses.
    """

    t: Int[Array, ""]
    behind: Weights
    widest: Float[Array, ""]

    @classmethod
    def start(cls, count: int, zero: Array) -> "Tally":
        return cls(jnp.int32(0), jnp.zeros_like(zero, shape=count), jnp.zeros_like(zero, shape=()))

    def plus(self, losses: Weights) -> "Tally":
        behind, width = self.behind + losses, jnp.max(losses) - jnp.min(losses)
        return Tally(self.t + 1, behind - jnp.min(behind), jnp.maximum(self.widest, width))


class _Weighing(eqx.Module):
    prior: Weights
    share: Float[Array, ""] | None
    rate: Float[Array, ""] | None

    def temperature(self, tally: Tally) -> Float[Array, ""]:
        if self.rate is not None:
            return 1 / self.rate
        rounds = tally.t.astype(tally.widest.dtype)
        return tally.widest * jnp.sqrt(rounds / (8 * math.log(max(len(self.prior), 2))))

    def weights(self, tally: Tally, present: Bool[Array, " n"] | None = None) -> Weights:
        return exponential_weights(self.prior, tally.behind, self.temperature(tally), present)

    def charged(self, tally: Tally, losses: Weights, counts: Array) -> Tally:
        after = tally.plus(losses)
        if self.share is not None:
            shared = (1 - self.share) * self.weights(after) / self.prior + self.share
            behind = -self.temperature(after) * jnp.log(jnp.where(shared > 0, shared, 1))
            behind = jnp.where(self.share > 0, behind - jnp.min(behind), after.behind)
            after = after._replace(behind=behind)
        return choose(counts, after, tally)


class OnForecasts(_Weighing):
    def init(self, y: ArrayLike) -> Tally:
        return Tally.start(len(self.prior), as_float(y))

    def predict(self, state: Tally, x: Any = None) -> Array:
        mean, present, _ = self._mean(state, x)
        return jnp.where(jnp.any(present), mean, jnp.nan)

    def update(self, state: Tally, y: ArrayLike, x: Any = None) -> Tally:
        own, y = cast((self, as_float(y)), state.widest.dtype)
        _, present, forecasts = self._mean(state, x)
        losses = jax.vmap(lambda a: squared_norm(jnp.where(jnp.isnan(y), 0, a - y)))(forecasts)
        return own.charged(state, losses, jnp.any(present) & ~jnp.all(jnp.isnan(y)))

    def _mean(self, state: Tally, x: Any) -> tuple[Array, Array, Array]:
        """The prediction, who is present, and the forecasts with it in place of the absent."""
        if x is None or jnp.shape(x := as_float(x))[:1] != self.prior.shape:
            raise ValueError(f"each round needs its {len(self.prior)} forecasts as x")
        own, x = cast((self, x), state.widest.dtype)
        present = ~jnp.any(jnp.isnan(x).reshape(len(x), -1), axis=1)
        mean = weighted_mean(own.weights(state, present), jnp.where(along(present, x), x, 0))
        return mean, present, jnp.where(along(present, x), x, mean[None])


class OnClasses(_Weighing):
    game: Simplex
    family: Comparators

    def init(self, y: ArrayLike) -> Tally:
        return Tally.start(len(self.prior), encoded(self.game, y))

    def predict(self, state: Tally, x: Any = None) -> Array:
        return cast(self, state.widest.dtype).weights(state)

    def update(self, state: Tally, y: ArrayLike, x: Any = None) -> Tally:
        own, y = cast((self, encoded(self.game, y)), state.widest.dtype)
        error = jnp.where(jnp.isnan(y), 0, own.weights(state) - y)
        slopes = jax.grad(own.family.loss)(error, state.t, x)
        return own.charged(state, slopes, ~jnp.all(jnp.isnan(y)))
