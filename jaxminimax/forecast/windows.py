"""A batch's stored rounds as arrays, and the *origins* in them from which the members forecast."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from jaxminimax.forecast.horizons import FEWEST_STEPS
from jaxminimax.forecast.ragged import Ragged
from jaxminimax.forecast.settings import PREDICTION, REGRESSORS, TRIMMED, VALUE, Settings
from jaxminimax.forecast.trends import SPARSE

ORIGINS = 32, 48  # For short series and for long ones.
_SPAN, _CROWDING = 0.75, 1.4  # Origins span this share of the rounds, and crowd towards the end.
_FIRST_ORIGIN = 3
_ZEROS_BEFORE_LAUNCH, _VALUES_AFTER_LAUNCH = 8, 4


class Request(NamedTuple):
    """What is known of each series beyond its stored rounds.

    Attributes:
        rounds: `(series, steps)`: how many rounds ahead each step is.
        x: `(series, steps, regressors)`.
        first: The mixture's prediction of the next round.
        floors: The least that may be forecast.
    """

    rounds: NDArray
    x: NDArray
    first: NDArray
    floors: NDArray


class Windows(NamedTuple):
    """The rounds that are played again. Each series begins with a value.

    Attributes:
        table: `(series, rounds, columns)`. After the values come the regressors to come.
        lengths: The rounds up to the last value.
        origins: `(series, origins)`, back from that length; -1 where there is none.
        steps: How far from the last value each wanted step is.
        sparse: Whether a series is mostly zeros.
        stored: Each one's table, with its earlier stored rounds too.
        earlier: How many those are.
    """

    table: NDArray
    lengths: NDArray
    origins: NDArray
    steps: NDArray
    sparse: NDArray
    stored: NDArray
    earlier: NDArray

    @property
    def furthest(self) -> NDArray:
        """How many steps each series' members must run."""
        return self.steps.max(axis=1).clip(FEWEST_STEPS)

    def outcomes(self, column: int, count: int) -> NDArray:
        """`(series, past origins, count)`. NaN at the steps that only another series needs."""
        origins, steps = self.origins[:, 1:, None], np.arange(count)[None, None]
        series = np.arange(len(origins))[:, None, None]
        needed = (origins >= 0) & (steps < self.furthest[:, None, None])
        return np.where(needed, self.table[series, origins.clip(0) + steps, column], np.nan)


def of(settings: Settings, tables: list[NDArray], request: Request) -> Windows:
    count, replayed = len(tables), settings.replayed
    stored, (earlier, lengths, waiting) = np.empty(count, object), np.empty((3, count), int)
    for i, table in enumerate(tables):
        coming = np.full((request.rounds[i].max(), table.shape[1]), np.nan)
        coming[request.rounds[i] - 1, REGRESSORS] = request.x[i]
        valued = np.flatnonzero(~np.isnan(table[:, VALUE]))
        if not len(valued):  # All that is left of the values is the mixture's prediction.
            table, valued = np.full((1, table.shape[1]), np.nan), np.zeros(1, int)
            table[0, [VALUE, TRIMMED]] = np.nan_to_num(request.first[i])
        valued = valued[_launch(table[valued, VALUE]) :]
        stored[i], end = np.concatenate([table[valued[0] :], coming]), valued[-1] + 1
        first = valued[np.searchsorted(valued, end - replayed)]
        earlier[i], lengths[i], waiting[i] = first - valued[0], end - first, len(table) - end
    steps = waiting[:, None] + request.rounds
    rounds = lengths.max() + max(steps.max(), FEWEST_STEPS)
    table = Ragged.joined(stored).block(np.arange(count), earlier, rounds)
    table[earlier == 0, 0, PREDICTION] = np.nan  # Nothing foresees a launch.
    values = table[..., VALUE]
    sparse = (values == 0).sum(axis=1) > SPARSE * (~np.isnan(values)).sum(axis=1)
    return Windows(table, lengths, _origins(lengths), steps, sparse, stored, earlier)


def _launch(values: NDArray) -> int:
    """How many zeros come first, if they say nothing of the values that follow; or else 0."""
    zeros = int(np.argmax(values != 0))
    if zeros < _ZEROS_BEFORE_LAUNCH or len(values) - zeros < _VALUES_AFTER_LAUNCH:
        return 0
    return zeros * bool(np.mean(values[zeros:] == 0) < SPARSE / 2)


def _origins(lengths: NDArray) -> NDArray:
    counts = np.minimum(lengths - _FIRST_ORIGIN, np.clip(lengths // 4, *ORIGINS)).clip(0)[:, None]
    number = np.arange(max(counts.max(), 1) + 1)[None]
    spare = (_SPAN * lengths[:, None] - counts).clip(0)
    back = number + (spare * (number / counts.clip(1)) ** _CROWDING).astype(int)
    return np.where(number <= counts, lengths[:, None] - back, -1)
