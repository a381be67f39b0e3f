"""One series, one round at a time: the members' predictions, their weights and their mean.

A *view* of the series is its raw or logged values, less one seasonal profile or none. A *member*
is one model of the bank playing on one view. Arrays over members are `(2, profiles, models)`.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

import jaxminimax as jm
from jaxminimax.forecast.bank import MODEL_NAMES
from jaxminimax.forecast.seasons import PROFILE_NAMES, Seasons
from jaxminimax.games.algebra import dot

# A member's weight is its fading absolute error to the power -SHARPNESS * (fading count of rounds).
# At 1 that would be the likelihood of Laplace errors of unknown size.
SHARPNESS = 0.7
MEMORY = 50  # In rounds, or a season if that is more.
HEADROOM = 1.0  # The most that a logged member predicts above the peak, and adds each step.

_MEMBERS = (2, len(PROFILE_NAMES), len(MODEL_NAMES))
MEMBER_NAMES = tuple(
    f"{model}, {profile}, {scale}"
    for scale in ("raw", "logged")
    for profile in PROFILE_NAMES
    for model in MODEL_NAMES
)


class Mixture(NamedTuple):
    """What is remembered of one series. Raw values are measured from `origin`.

    Attributes:
        t: The rounds so far, from the first value on.
        observations: How many of them had a value.
        origin: The first value.
        last: The latest.
        positive: Whether all were positive. Once not, the logged members have no weight.
        peak: The highest logarithm of a value over the first.
        seasons: The raw and the logged profiles.
        members: The members' states.
        errors: Their fading sums of absolute errors, in the series' units.
        terms: The fading count of the terms in those sums.
        scores: Total squared errors: the mixture's, the last value's and last season's.
    """

    t: Int[Array, ""]
    observations: Int[Array, ""]
    origin: Float[Array, ""]
    last: Float[Array, ""]
    positive: Bool[Array, ""]
    peak: Float[Array, ""]
    seasons: Seasons
    members: jm.State
    errors: Float[Array, "2 profiles models"]
    terms: Float[Array, ""]
    scores: Float[Array, " 3"]


class Mixer(NamedTuple):
    """What all series share: the models' strategies, stacked, and the season's length."""

    bank: jm.Strategy
    season_length: Int[Array, ""]

    def start(self, room: int) -> Mixture:
        """Before the first round, with `room` for a season that long."""
        zero, none, errors = jnp.zeros(()), jnp.zeros((), int), jnp.zeros(_MEMBERS)
        init = _over_views(jax.vmap(jm.Strategy.init, (0, None)), None, 0)
        members = init(self.bank, errors[..., 0])
        return Mixture(
            t=none,
            observations=none,
            origin=zero,
            last=zero,
            positive=zero == 0,
            peak=zero,
            seasons=jax.vmap(lambda: Seasons.blank(room), axis_size=2)(),
            members=_with_covariances(members, _first_view(members)),
            errors=errors,
            terms=zero,
            scores=jnp.zeros(3),
        )

    def weights(self, state: Mixture) -> Float[Array, "2 profiles models"]:
        """Each member's share of the next prediction."""
        # Errors that are within rounding of each other, such as a constant series', tie.
        floor = 1e-15 * jnp.abs(state.origin) + 1e-300
        merit = -SHARPNESS * state.terms * jnp.log(state.errors + floor)
        logged, seasonal = (index > 0 for index in np.indices(_MEMBERS)[:2])
        excluded = (logged & ~state.positive) | (seasonal & (self.season_length == 1))
        return jax.nn.softmax(jnp.where(excluded, -jnp.inf, merit), axis=None)

    def forecast(self, state: Mixture, steps: int) -> Float[Array, " steps"]:
        """The weighted mean of the members' models run ahead; NaN before any value."""
        raw, logs = self._each(lambda strategy, own: strategy.forecast(own, steps), state)
        offsets = self._offsets(state, steps)[:, :, None, :]
        first = jnp.minimum(logs[..., :1], state.peak + HEADROOM - offsets[1, ..., :1])
        # A logged member's growth goes on in a straight line, since compounding would explode.
        growth = jnp.minimum(logs - logs[..., :1], HEADROOM * np.arange(steps)[None, None])
        factor = (1 + jnp.maximum(growth, 0)) / (1 - jnp.minimum(growth, 0))
        logged = state.origin * (jnp.exp(first) * jnp.exp(offsets[1]) * factor - 1)
        members = jnp.stack([raw + offsets[0], jnp.where(state.positive, logged, 0)])
        mean = dot(self.weights(state).ravel(), members.reshape(-1, steps))
        return jnp.where(state.observations > 0, state.origin + mean, jnp.nan)

    def step(self, state: Mixture, y: Float[Array, ""]) -> tuple[Mixture, Float[Array, ""]]:
        """The state after `y`, and the prediction made before it. The first `y` is not NaN."""
        offsets = self._offsets(state, 1)
        raw, logs = self._each(jm.Strategy.predict, state) + offsets
        logged = state.origin * (jnp.exp(jnp.minimum(logs, state.peak + HEADROOM)) - 1)
        members = jnp.stack([raw, jnp.where(state.positive, logged, 0)])
        mean = jnp.sum(self.weights(state) * members)

        seen, begun = ~jnp.isnan(y), state.observations > 0
        origin, positive = jnp.where(begun, state.origin, y), state.positive & ~(y <= 0)
        filled = jnp.where(seen, y, origin + mean)
        loggable = jnp.where(filled > 0, filled, state.last)
        logarithm = jnp.where(positive, jnp.log(loggable) - jnp.log(origin), 0)
        value = filled - origin
        both = jnp.stack([value, logarithm])
        views = jnp.where(seen, both[:, None] - offsets[..., 0], jnp.nan)
        learn = jax.vmap(Seasons.update, (0, None, 0, None, None))

        scored, last = seen & begun, state.last - origin
        season_ago = jnp.where(state.seasons.seen[0, 0] > 0, state.seasons.recent[0, 0], last)
        squares = (jnp.stack([mean, last, season_ago]) - value) ** 2
        kept = 1 - 1 / jnp.maximum(MEMORY, self.season_length).astype(float)
        after = Mixture(
            t=state.t + 1,
            observations=state.observations + seen.astype(int),
            origin=origin,
            last=jnp.where(seen, y, state.last),
            positive=positive,
            peak=jnp.where(seen, jnp.maximum(state.peak, logarithm), state.peak),
            seasons=learn(state.seasons, self.season_length, both, seen, state.t),
            members=self._updated(state, views),
            errors=jnp.where(scored, kept * state.errors + jnp.abs(members - value), state.errors),
            terms=jnp.where(scored, kept * state.terms + 1, state.terms),
            scores=state.scores + jnp.where(scored, squares, 0),
        )
        return after, jnp.where(begun, origin + mean, jnp.nan)

    def certificate(self, state: Mixture, member: Int[Array, ""]) -> tuple[Array, Array]:
        """The regret and guarantee of the member with that number, on its own view."""
        results = self._each(jm.Strategy.result, state)
        return results.regret.ravel()[member], results.certificate.guarantee.ravel()[member]

    def _updated(self, state: Mixture, views: Float[Array, "2 profiles"]) -> jm.State:
        """Covariances depend only on the gaps, so they are worked out for one view alone."""
        update, axes = jax.vmap(jm.Strategy.update, (0, 0, None)), _axes(state)
        members = _over_views(update, None, axes, 0)(self.bank, state.members, views)
        first = _with_covariances(_first_view(members), state.members)
        return _with_covariances(members, update(self.bank, first, views[0, 0]))

    def _offsets(self, state: Mixture, steps: int) -> Float[Array, "2 profiles steps"]:
        return jax.vmap(lambda own: own.offsets(self.season_length, steps))(state.seasons)

    def _each(self, function: Callable[..., Any], state: Mixture) -> Any:
        """Maps `function(strategy, state)` over the members."""
        return _over_views(jax.vmap(function), None, _axes(state))(self.bank, state.members)


def _first_view(members: jm.State) -> jm.State:
    return jax.tree.map(lambda leaf: leaf[0, 0], members)


def _with_covariances(members: jm.State, source: jm.State) -> jm.State:
    """Each model's covariances are kept once, since all views have the same gaps."""
    return members._replace(memory=members.memory._replace(covariances=source.memory.covariances))


def _axes(state: Mixture) -> Any:
    """Which parts of the members' states have axes for the views."""
    axes = jax.tree.map(lambda _: 0, state.members)
    return axes._replace(memory=axes.memory._replace(covariances=None))


def _over_views(function: Callable[..., Any], *axes: Any) -> Callable[..., Any]:
    return jax.vmap(jax.vmap(function, axes), axes)
