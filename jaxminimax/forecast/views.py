"""The views of one series: its raw and logged values, less each seasonal profile or none.

A lone spike is trimmed before any member sees it. If it lasts, or recurs with a season, it is
believed from its second showing.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxminimax.forecast.profiles import Profiles

MEMORY = 50  # Rounds over which errors fade, or a season if that is more.
# In usual surprises: what makes a spike, and what is left of one.
SPIKE, TRIMMED = 6.0, 1.5
SETTLED = 8  # Values before the first that can be a spike.
_SMOOTHING = 0.5
_DRIFTING = 2  # The profile by which values are expected.


class Season(NamedTuple):
    """The profiles' season, in whole rounds, and how far each pools neighbouring phases."""

    length: Int[Array, ""]
    nearness: Float[Array, "profiles room"]

    @property
    def kept(self) -> Float[Array, ""]:
        """What is left of an error's weight after a round."""
        return 1 - 1 / jnp.maximum(MEMORY, self.length).astype(float)


class Views(NamedTuple):
    """What is remembered. Pairs are raw and logged, and both are measured from `origin`.

    Attributes:
        t: The rounds so far, from the first value on.
        origin: The first value.
        positive: Whether all were positive. Once not, the logged views are zero.
        peak: The highest logged value.
        smooth: A fading mean of the values less their profile, from which gaps are filled.
        profiles: The raw and the logged ones.
        level: The last value less its profile. A *surprise* is a change in that.
        squares: The fading sum of squared surprises.
        terms: The fading count of them.
        zeros: The fading count of values that were zero.
    """

    t: Int[Array, ""]
    origin: Float[Array, ""]
    positive: Bool[Array, ""]
    peak: Float[Array, ""]
    smooth: Float[Array, " 2"]
    profiles: Profiles
    level: Float[Array, ""]
    squares: Float[Array, ""]
    terms: Float[Array, ""]
    zeros: Float[Array, ""]


class Viewed(NamedTuple):
    """A round: what was known before it, and then its value, trimmed, and that value's views."""

    before: Views
    offsets: Float[Array, "2 profiles"]
    value: Float[Array, ""]
    views: Float[Array, "2 profiles"]


def start(season: Season) -> Views:
    zero, pair = jnp.zeros(()), jnp.zeros(2)
    profiles = jax.vmap(lambda: Profiles.blank(season.nearness.shape[1]), axis_size=2)()
    return Views(jnp.zeros((), int), zero, zero == 0, zero, pair, profiles, *[zero] * 4)


def step(season: Season, state: Views, y: Array, nearest: Array) -> tuple[Views, Viewed]:
    """`nearest` is the distance to a value that would account for `y`. The first is not NaN."""
    offsets = jax.vmap(Profiles.offsets, (0, None))(state.profiles, season.nearness)
    seen, begun = ~jnp.isnan(y), state.t > 0
    origin, usual = jnp.where(begun, state.origin, y), offsets[0, _DRIFTING]
    y = _trimmed(state, y, origin + state.level + usual, nearest)

    positive = state.positive & ~(y <= 0)
    both = jnp.stack([y - origin, jnp.where(positive, jnp.log(y) - jnp.log(origin), 0)])
    filled = jnp.where(seen, both, state.smooth + offsets[:, _DRIFTING])
    learn = jax.vmap(Profiles.update, (0, None, 0, None, None))

    def faded(total: Array, term: Array) -> Array:
        return jnp.where(seen & begun, season.kept * total + term, total)

    level = jnp.where(seen, both[0] - usual, state.level)
    after = Views(
        t=state.t + 1,
        origin=origin,
        positive=positive,
        peak=jnp.where(seen, jnp.maximum(state.peak, both[1]), state.peak),
        smooth=state.smooth + _SMOOTHING * (filled - offsets[:, _DRIFTING] - state.smooth),
        profiles=learn(state.profiles, season.length, filled, seen, state.t),
        level=level,
        squares=faded(state.squares, (level - state.level) ** 2),
        terms=faded(state.terms, jnp.ones_like(y)),
        zeros=faded(state.zeros, (y == 0).astype(float)),
    )
    return after, Viewed(state, offsets, y, jnp.where(seen, both[:, None] - offsets, jnp.nan))


def _trimmed(state: Views, y: Array, expected: Array, nearest: Array) -> Array:
    """Among mostly zeros, a value is no spike but the series itself."""
    surprise, size = y - expected, jnp.sqrt(state.squares / jnp.maximum(state.terms, 1))
    familiar = state.profiles.weights[0, -1, 0] > 0  # This phase has had a value before.
    settled = familiar & (state.terms >= SETTLED) & (2 * state.zeros < state.terms)
    known = nearest < jnp.abs(surprise) / 2
    spike = settled & ~known & (jnp.abs(surprise) > SPIKE * size)
    return jnp.where(spike, expected + TRIMMED * size * jnp.sign(surprise), y)
