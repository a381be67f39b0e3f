"""Seasonal profiles: what each phase of the season usually adds to a series.

A round's departure from the mean of the season centred on it is known half a season later, in
good time for that phase's next turn. A profile is a fading average of those departures. It costs
O(season) a round, where a season inside the members' state would cost O(season^3).
"""

from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int
from numpy.typing import NDArray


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


PROFILE_NAMES = ("no season", *(profile.name for profile in PROFILES))
_MEMORY, _DOUBT, _BLUR = np.array([profile[1:] for profile in PROFILES]).T[:, :, None]


def room_for(length: int) -> int:
    """The columns kept for a season. All the usual short ones share one compiled program."""
    return 1 << (length - 1).bit_length() if length > 24 else 24


def nearness(length: int, phases: int) -> NDArray:
    """`(profiles, phases, room)`: how much each column counts for each of the first phases."""
    apart = np.abs(np.arange(phases)[:, None] - np.arange(room_for(length))[None, :])
    apart = np.abs(np.minimum(apart, length - apart)) / length
    return np.exp(-np.minimum(apart[None] / np.maximum(_BLUR, 1e-9)[:, :, None], 200))


def offsets_ahead(sums: NDArray, weights: NDArray, length: int, steps: int) -> NDArray:
    """From tables `(..., profiles, room)`, what each profile adds to the next `steps` rounds."""
    near = nearness(length, min(length, steps)).swapaxes(1, 2)
    tables = (t.reshape(-1, *t.shape[-2:]).swapaxes(0, 1) for t in (sums, weights))
    means = _mean(*(table @ near for table in tables), doubt=_DOUBT[:, :, None]).swapaxes(0, 1)
    return means[..., np.arange(steps) % length].reshape(*sums.shape[:-1], steps)


def _mean(sums: Any, weights: Any, doubt: NDArray) -> Any:
    return sums / (weights + doubt).clip(1e-9)


class Profiles(NamedTuple):
    """The profiles of one series. Column 0 is the next round's phase, and spare columns are zero.

    Attributes:
        recent: Each phase's latest value.
        seen: 1 where that was observed, and 0 where it was predicted.
        sums: Each profile's weighted sums of departures.
        weights: The sums of those weights.
    """

    recent: Float[Array, " room"]
    seen: Float[Array, " room"]
    sums: Float[Array, "profiles room"]
    weights: Float[Array, "profiles room"]

    @classmethod
    def blank(cls, room: int) -> Self:
        row, table = jnp.zeros(room), jnp.zeros((len(PROFILES), room))
        return cls(row, row, table, table)

    def offsets(self, nearness: Float[Array, "profiles room"]) -> Float[Array, " profiles+1"]:
        """What each profile adds to the next round, after a zero for no season."""
        pooled = (jnp.sum(nearness * table, axis=1) for table in (self.sums, self.weights))
        return jnp.pad(_mean(*pooled, doubt=_DOUBT[:, 0]), (1, 0))

    def update(
        self,
        length: Int[Array, ""],
        value: Float[Array, ""],
        seen: Bool[Array, ""],
        t: Int[Array, ""],
    ) -> "Profiles":
        """After round `t`, counted from 0. Where it is not `seen`, `value` is its prediction."""
        phase = jnp.arange(len(self.recent))

        def turn(row: Array, newest: Array) -> Array:
            return jnp.where(phase == length - 1, newest, jnp.pad(row[1:], (0, 1)))

        recent, weight = turn(self.recent, value), turn(self.seen, seen.astype(float))
        # The mean over an even season takes half of each end, so that a round is at its centre.
        centre, first = length - 1 - length // 2, t == length - 1
        ends = jnp.where(first | (length % 2 == 1), 0, (self.recent[0] - value) / 2)
        mean = (jnp.sum(recent) + ends) / length.astype(float)
        # The first season's own mean serves for its first half, on which no season is centred.
        due = jnp.where(first, phase <= centre, (phase == centre) & (t >= length))
        new = jnp.where(due, weight, 0)[None, :]
        kept = 1 - new * (1 - _MEMORY)
        sums, weights = (jax.vmap(turn)(table, table[:, 0]) for table in (self.sums, self.weights))
        return Profiles(
            recent, weight, kept * sums + new * (recent - mean)[None, :], kept * weights + new
        )
