"""From a panel's rows to a table of rounds, in which an absent row is a gap."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from jaxminimax.forecast.clock import Clock, Rule, coded_jumps
from jaxminimax.forecast.frames import Panel
from jaxminimax.forecast.ragged import Ragged
from jaxminimax.forecast.settings import REGRESSORS, STAMP, VALUE

# Rounds with no row, beyond ten for each row: in one series, and in all.
MAX_GAP_ROUNDS, MAX_TOTAL_GAP_ROUNDS = 100_000, 10_000_000
CODED_DATE = (
    "has a time that looks like a date in digits; give it as a date, or set freq to the step or to "
    "'rows'"
)
TOO_SPARSE = (
    "comes after too many steps with no row; correct the time, or give the step as freq, or "
    "freq='rows' to take each row as one step"
)


class Rounds(NamedTuple):
    """The clock after some rows, their table, and each row's place in that; -1 for none."""

    clock: Clock
    table: Ragged
    places: NDArray[np.int64]


def count(panel: Panel, rule: Rule, clock: Clock, begun: NDArray[np.bool_]) -> Rounds:
    """A series that has not `begun` starts at its first value."""
    rows = panel.times
    panel.refuse(coded_jumps(rows, rule), CODED_DATE)
    behind = rows.spread(clock.behind)
    clock, elapsed = clock.advance(panel.stamps, rows.lengths, rule)
    number = rows.running_sum(elapsed) - behind
    sparse = number > rows.spread(11 * rows.lengths + MAX_GAP_ROUNDS)
    if elapsed.sum() > 11 * len(elapsed) + MAX_TOTAL_GAP_ROUNDS:
        sparse |= elapsed == elapsed.max()
    panel.refuse(sparse, TOO_SPARSE)
    lengths = number[rows.starts[1:] - 1] + clock.behind
    table = Ragged.of(
        np.full((lengths.sum(), REGRESSORS.start + panel.x.shape[1]), np.nan), lengths
    )
    # When the clocks go back, a round has had its value by the time that its hour comes again.
    places = rows.spread(table.starts[:-1]) + np.maximum(number, 0)
    new = (np.diff(np.maximum.accumulate(places), prepend=0) > 0) & (number > 0)
    for column, given in ((VALUE, panel.values), (STAMP, rows.values), (REGRESSORS, panel.x)):
        table.values[places[new] - 1, column] = given[new].astype(np.float64)
    table, dropped = from_first_value(table, begun)
    number -= rows.spread(dropped)
    return Rounds(
        clock, table, np.where(number > 0, rows.spread(table.starts[:-1]) + number - 1, -1)
    )


def from_first_value(table: Ragged, begun: NDArray[np.bool_]) -> tuple[Ragged, NDArray[np.int64]]:
    """Drops the gaps at the start of each series that has not `begun`, and counts them."""
    valued = np.append(np.flatnonzero(~np.isnan(table.values[:, VALUE])), len(table.values))
    first = np.minimum(valued[np.searchsorted(valued, table.starts[:-1])], table.starts[1:])
    dropped = np.where(begun, 0, first - table.starts[:-1])
    if dropped.any():
        table = table.select(np.arange(len(begun)), table.lengths - dropped)
    return table, dropped
