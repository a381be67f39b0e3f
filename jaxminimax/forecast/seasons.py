"""Seasonal profiles: what each phase of the season usually adds to a series.

A round's departure from the mean of the season centred on it is known half a season later, in
good time for that phase's next turn. A profile is a fading average of those departures. It costs
O(season) a round, where a season inside the members' state would cost O(season^3).
"""

from typing import NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxminimax.scans import dot


class Profile(NamedTuple):
    """A way to average a phase's departures.

    Attributes:
        name: For reports.
        memory: What is left of a departure's weight after one season.
        doubt: How many departures of zero are averaged in.
        blur: How far neighbouring phases are pooled, as a share of the season.
    """

    name: str
    memory: float
    doubt: float
    blur: float


PROFILES = (
    Profile("steady season", 0.95, 2.0, 0.025),
    Profile("drifting season", 0.85, 0.3, 0.008),
    Profile("recent season", 0.5, 0.0, 0.0),
)


def profile_names(length: int) -> list[str]:
    """The names of the rows of `Seasons.offsets`."""
    return ["no season"] + [profile.name for profile in PROFILES] * (length > 1)


class Seasons(NamedTuple):
    """The profiles of one series. Column 0 of `sums` and `weights` is the next round's phase."""

    recent: Float[Array, " length+1"]
    seen: Float[Array, " length+1"]
    sums: Float[Array, "profiles length"]
    weights: Float[Array, "profiles length"]

    @classmethod
    def blank(cls, length: int) -> Self:
        window, table = jnp.zeros(length + 1), jnp.zeros((len(PROFILES) * (length > 1), length))
        return cls(window, window, table, table)

    def offsets(self, steps: int) -> Float[Array, "profiles+1 steps"]:
        """What each profile adds to the next rounds, after a row of zeros for no season."""
        count, length = self.sums.shape
        phases = min(steps, length)
        rows = [jnp.zeros(phases)]
        for profile, sums, weights in zip(PROFILES[:count], self.sums, self.weights, strict=True):
            sums, weights = (_pool(row, phases, profile.blur) for row in (sums, weights))
            rows.append(sums / jnp.maximum(weights + profile.doubt, 1e-9))
        return jnp.tile(jnp.stack(rows), (1, -(-steps // phases)))[:, :steps]

    def update(
        self, value: Float[Array, ""], seen: Bool[Array, ""], t: Int[Array, ""]
    ) -> "Seasons":
        """After round `t`, counted from 0. Where it is not `seen`, `value` is its prediction."""
        count, length = self.sums.shape
        if not count:
            return self
        recent = jnp.append(self.recent[1:], value)
        weight = jnp.append(self.seen[1:], seen.astype(value.dtype))
        # Column j is now the phase of recent[j + 1]. An even season's mean halves its two ends.
        centre, ends = length - 1 - length // 2, (recent[0] - recent[-1]) / 2 * (length % 2 == 0)
        phase, first = jnp.arange(length), t == length - 1
        mean = (jnp.sum(recent[1:]) + jnp.where(first, 0, ends)) / length
        # The first season's own mean serves for its first half, on which no season is centred.
        due = jnp.where(first, phase <= centre, (phase == centre) & (t >= length))
        new = jnp.where(due, weight[1:], 0)[None, :]
        kept = 1 - new * np.array([[1 - profile.memory] for profile in PROFILES])
        sums = kept * jnp.roll(self.sums, -1, axis=1) + new * (recent[None, 1:] - mean)
        return Seasons(recent, weight, sums, kept * jnp.roll(self.weights, -1, axis=1) + new)


def _pool(row: Float[Array, " length"], phases: int, blur: float) -> Float[Array, " phases"]:
    """The first `phases` entries, each with its neighbours around the season added in."""
    if not blur:
        return row[:phases]
    length = len(row)
    apart = jnp.abs(jnp.arange(phases)[:, None] - jnp.arange(length)[None, :]).astype(row.dtype)
    return dot(jnp.exp(-jnp.minimum(apart, length - apart) / (blur * length)), row)
