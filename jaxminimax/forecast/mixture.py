"""One series, one round at a time: the members' predictions, their weights and their mean.

A *view* of the series is its raw or logged values, less one seasonal profile or none. A *member*
is one model of the bank playing on one view. Arrays over members are `(2, profiles, models)`.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

import jaxminimax as jm
from jaxminimax.forecast.bank import MODEL_NAMES
from jaxminimax.forecast.seasons import Seasons, profile_names

# A member's weight is its fading absolute error to the power -SHARPNESS * (fading count of rounds).
# At 1 that would be the likelihood of Laplace errors of unknown size.
SHARPNESS = 0.7
MEMORY = 50.0  # In rounds, or a season if that is more.
HEADROOM = 1.0  # How far a logged member may predict above the series' highest logarithm.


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
        count: The fading count of the terms in those sums.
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
    count: Float[Array, ""]
    scores: Float[Array, " 3"]


def member_names(season_length: int) -> list[str]:
    """In the order of a flattened array over members."""
    return [
        f"{model}, {profile}, {scale}"
        for scale in ("raw", "logged")
        for profile in profile_names(season_length)
        for model in MODEL_NAMES
    ]


def start(bank: jm.Strategy, season_length: int) -> Mixture:
    """Before the first round."""
    views = jnp.zeros((2, len(profile_names(season_length))))
    members = _over_views(jax.vmap(jm.Strategy.init, (0, None)), None, 0)(bank, views)
    seasons = jax.vmap(lambda: Seasons.blank(season_length), axis_size=2)()
    zero, none, errors = (
        jnp.zeros(()),
        jnp.zeros((), int),
        jnp.zeros((*views.shape, len(MODEL_NAMES))),
    )
    return Mixture(
        none,
        none,
        zero,
        zero,
        zero == 0,
        zero,
        seasons,
        _share(members),
        errors,
        zero,
        jnp.zeros(3),
    )


def weights(state: Mixture) -> Float[Array, "2 profiles models"]:
    """Each member's share of the next prediction."""
    # Errors that are within rounding of each other, such as a constant series', tie.
    floor = 1e-15 * jnp.abs(state.origin) + 1e-300
    merit = -SHARPNESS * state.count * jnp.log(state.errors + floor)
    allowed = jnp.array([True, state.positive])[:, None, None]
    return jax.nn.softmax(jnp.where(allowed, merit, -jnp.inf), axis=None)


def forecast(bank: jm.Strategy, state: Mixture, steps: int) -> Float[Array, " steps"]:
    """The next predictions, or NaN if there has been no value."""
    paths = _each_member(lambda strategy, own: strategy.forecast(own, steps), bank, state.members)
    offsets = jax.vmap(lambda seasons: seasons.offsets(steps))(state.seasons)[:, :, None, :]
    # A logged member's growth goes on in a straight line, since compounding it would explode.
    growth = paths[1] - paths[1, ..., :1]
    factor = jnp.where(growth > 0, 1 + growth, 1 / (1 - jnp.minimum(growth, 0)))
    first = paths[1, ..., :1]
    level = jnp.exp(jnp.minimum(first, state.peak + HEADROOM - offsets[1, ..., :1]))
    logged = state.origin * (level * jnp.exp(offsets[1]) * factor - 1)
    members = jnp.stack([paths[0] + offsets[0], jnp.where(state.positive, logged, 0)])
    mean = jnp.sum(weights(state)[..., None] * members, axis=(0, 1, 2))
    return jnp.where(state.observations > 0, state.origin + mean, jnp.nan)


def step(bank: jm.Strategy, state: Mixture, y: Float[Array, ""]) -> tuple[Mixture, Array]:
    """The state after `y`, and the prediction made before it. Only later rounds may be NaN."""
    offsets = jax.vmap(lambda seasons: seasons.offsets(1))(state.seasons)
    raw, logged = _each_member(jm.Strategy.predict, bank, state.members) + offsets
    logged = state.origin * (jnp.exp(jnp.minimum(logged, state.peak + HEADROOM)) - 1)
    members = jnp.stack([raw, jnp.where(state.positive, logged, 0)])
    mean = jnp.sum(weights(state) * members)

    seen, begun = ~jnp.isnan(y), state.observations > 0
    origin = jnp.where(begun, state.origin, y)
    positive = state.positive & ~(y <= 0)
    filled = jnp.where(seen, y, origin + mean)
    value = filled - origin
    loggable = jnp.where(filled > 0, filled, state.last)
    logarithm = jnp.where(positive, jnp.log(loggable) - jnp.log(origin), 0)
    both = jnp.stack([value, logarithm])
    views = jnp.where(seen, both[:, None] - offsets[..., 0], jnp.nan)

    scored = seen & begun
    last = state.last - origin
    season_ago = jnp.where(state.seasons.seen[0, 1] > 0, state.seasons.recent[0, 1], last)
    squares = (jnp.stack([mean, last, season_ago]) - value) ** 2
    kept = 1 - 1 / max(MEMORY, state.seasons.sums.shape[-1])
    update = _over_views(jax.vmap(jm.Strategy.update, (0, 0, None)), None, _axes(state.members), 0)
    after = Mixture(
        t=state.t + 1,
        observations=state.observations + seen.astype(int),
        origin=origin,
        last=jnp.where(seen, y, state.last),
        positive=positive,
        peak=jnp.where(seen, jnp.maximum(state.peak, logarithm), state.peak),
        seasons=jax.vmap(Seasons.update, (0, 0, None, None))(state.seasons, both, seen, state.t),
        members=_share(update(bank, state.members, views)),
        errors=jnp.where(scored, kept * state.errors + jnp.abs(members - value), state.errors),
        count=jnp.where(scored, kept * state.count + 1, state.count),
        scores=state.scores + jnp.where(scored, squares, 0),
    )
    return after, jnp.where(begun, origin + mean, jnp.nan)


def certificate(bank: jm.Strategy, state: Mixture, member: Int[Array, ""]) -> tuple[Array, Array]:
    """The regret and guarantee of the member with that number, on its own view."""
    results = _each_member(jm.Strategy.result, bank, state.members)
    return results.regret.ravel()[member], results.certificate.guarantee.ravel()[member]


def _share(members: jm.State) -> jm.State:
    """Keeps each model's covariances once: all views have the same gaps, so theirs are equal."""
    knowledge = jax.tree.map(lambda leaf: leaf[0, 0], members.memory.knowledge)
    return members._replace(memory=members.memory._replace(knowledge=knowledge))


def _axes(members: jm.State) -> Any:
    """Which parts of the shared states have axes for the views."""
    axes = jax.tree.map(lambda _: 0, members)
    return axes._replace(memory=axes.memory._replace(knowledge=None))


def _over_views(function: Callable[..., Any], *axes: Any) -> Callable[..., Any]:
    return jax.vmap(jax.vmap(function, axes), axes)


def _each_member(function: Callable[..., Any], bank: jm.Strategy, members: jm.State) -> Any:
    return _over_views(jax.vmap(function), None, _axes(members))(bank, members)
