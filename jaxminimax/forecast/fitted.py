"""What is remembered of a set of series, and how new rows change it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from numpy.typing import NDArray

from jaxminimax.forecast import batches
from jaxminimax.forecast.batches import Settings
from jaxminimax.forecast.clock import Clock, Rule, coded_jumps
from jaxminimax.forecast.frames import Layout, Panel, in_order
from jaxminimax.forecast.intervals import half_widths
from jaxminimax.forecast.mixture import Mixture
from jaxminimax.forecast.ragged import Ragged

MAX_STATE_BYTES = 8 * 2**30
# Rounds with no row, beyond ten for each row: in one series, and in all.
MAX_GAP_ROUNDS, MAX_TOTAL_GAP_ROUNDS = 100_000, 10_000_000
MAX_CALIBRATED_STEPS = 128
CODED_DATE = (
    "has a time that looks like a date in digits; give it as a date, or set freq to the step or to "
    "'rows'"
)
TOO_SPARSE = (
    "comes after too many steps with no row; correct the time, or give the step as freq, or "
    "freq='rows' to take each row as one step"
)

Progress = Callable[[int], None]


class Fitted(NamedTuple):
    """Arrays have one row for each id, and their size does not grow with the series' lengths.

    Attributes:
        layout: What kind of frame was fitted.
        ids: In order.
        clock: What the times have shown.
        states: The mixtures.
        recent: The last rounds' values, predictions and times. They serve intervals and plots.
        waiting: The rounds since the last value.
    """

    layout: Layout
    ids: list[Any]
    clock: Clock
    states: Mixture
    recent: Ragged
    waiting: NDArray[np.int64]

    @classmethod
    def blank(cls, settings: Settings, layout: Layout, times: np.dtype, ids: list[Any]) -> "Fitted":
        """Before any row. The states are read-only views of one."""
        one = batches.blank(settings)
        size = sum(leaf.nbytes for leaf in jax.tree.leaves(one))
        if size * len(ids) > MAX_STATE_BYTES:
            raise ValueError(
                f"{len(ids):,} series are past the limit of {MAX_STATE_BYTES // size:,} for one "
                "Forecaster with this season; fit them in several groups"
            )
        states = batches.repeat(one, len(ids))
        zeros = np.zeros(len(ids), np.int64)
        recent = Ragged.of(np.empty((0, 3)), zeros)
        return cls(layout, ids, Clock.blank(len(ids), times), states, recent, zeros)


def one_step(settings: Settings, rule: Rule, panel: Panel, progress: Progress) -> NDArray:
    """Each row's prediction from those before it in the panel."""
    blank = Clock.blank(len(panel.ids), panel.times.values.dtype)
    _, y, places = _rounds(panel, rule, blank, np.zeros(len(panel.ids), bool))
    states = batches.repeat(batches.blank(settings), len(panel.ids))
    predictions, _ = batches.play(settings, states, y, _by_rows(progress, panel, y), keep=False)
    return np.append(predictions, np.nan)[places]


def advance(
    settings: Settings, rule: Rule, old: Fitted | None, panel: Panel, progress: Progress
) -> tuple[Fitted, NDArray]:
    """What is remembered after the panel's rows, and their predictions. `old` is left as it is."""
    times = panel.times.values
    if old is None:
        old = Fitted.blank(settings, panel.layout, times.dtype, panel.ids)
    else:
        old = _with_ids(settings, old, panel.ids)
    number = {name: i for i, name in enumerate(old.ids)}
    which = np.array([number[name] for name in panel.ids])
    clock = batches.take(old.clock, which)
    late = panel.times.spread(clock.rows > 0) & (times <= panel.times.spread(clock.last))
    panel.refuse(late, "is not after the series' last row; update takes only new rows")

    begun = np.asarray(old.states.observations)[which] > 0
    clock, y, places = _rounds(panel, rule, clock, begun)
    states = old.states if len(which) == len(old.ids) else batches.take(old.states, which)
    predictions, states = batches.play(settings, states, y, _by_rows(progress, panel, y))

    stamps = np.full(len(predictions) + 1, np.nan)
    stamps[places[::-1]] = times[::-1].astype(np.float64)  # A round's first row is the one played.
    kept = 200 + 3 * settings.season_length
    last = y._replace(values=np.arange(len(predictions))).select(np.arange(len(which)), kept)
    columns = [column[last.values] for column in (y.values, predictions, stamps)]
    recent = old.recent.extend(which, last._replace(values=np.stack(columns, axis=1)))
    recent = recent.select(np.arange(len(old.ids)), kept)

    waiting = old.waiting[which] + y.lengths
    valued = np.flatnonzero(~np.isnan(y.values))
    latest = np.append(-1, valued)[np.searchsorted(valued, y.starts[1:])]
    waiting = np.where(latest >= y.starts[:-1], y.starts[1:] - 1 - latest, waiting)
    clock, states, waiting = _put(
        (old.clock, old.states, old.waiting), which, (clock, states, waiting)
    )
    new = Fitted(old.layout, old.ids, clock, states, recent, waiting)
    return new, np.append(predictions, np.nan)[places]


def intervals(settings: Settings, fitted: Fitted, rounds: NDArray, levels: list[float]) -> NDArray:
    """Half-widths `(levels, series, steps)` so many `rounds` ahead, by replaying recent ones."""
    states = fitted.states
    errors = np.sqrt(states.scores[:, 0] / np.maximum(states.observations - 1, 1))
    guess = np.where(states.observations > 1, errors, np.abs(states.origin))
    y = fitted.recent._replace(values=fitted.recent.values[:, 0])
    y = _from_first_value(y, np.zeros(len(guess), bool))[0]
    # After a gap, the next round is that much further from the last value.
    ahead = fitted.waiting[:, None] + rounds
    known = np.minimum(ahead, MAX_CALIBRATED_STEPS)
    widths = np.empty((len(levels), *rounds.shape))
    for which, outcomes, forecasts in batches.replay(settings, y, int(known.max())):
        found = half_widths(outcomes, forecasts, levels, guess[which])
        widths[:, which] = np.take_along_axis(found, known[None, which] - 1, axis=2)
    return widths * np.sqrt(ahead / known)[None]


def take(fitted: Fitted, which: NDArray) -> Fitted:
    """Only the series numbered `which`."""
    clock, states, waiting = batches.take((fitted.clock, fitted.states, fitted.waiting), which)
    ids = [fitted.ids[i] for i in which]
    return Fitted(fitted.layout, ids, clock, states, fitted.recent.select(which), waiting)


def _rounds(
    panel: Panel, rule: Rule, clock: Clock, begun: NDArray[np.bool_]
) -> tuple[Clock, Ragged, NDArray[np.int64]]:
    """The clock after the rows, each round's outcome, and each row's round (-1 for none)."""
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
    y = Ragged.of(np.full(lengths.sum(), np.nan), lengths)
    # When the clocks go back, a round has had its value by the time that its hour comes again.
    places = rows.spread(y.starts[:-1]) + np.maximum(number, 0)
    new = (np.diff(np.maximum.accumulate(places), prepend=0) > 0) & (number > 0)
    y.values[places[new] - 1] = panel.values[new]
    y, dropped = _from_first_value(y, begun)
    number -= rows.spread(dropped)
    return clock, y, np.where(number > 0, rows.spread(y.starts[:-1]) + number - 1, -1)


def _from_first_value(y: Ragged, begun: NDArray[np.bool_]) -> tuple[Ragged, NDArray[np.int64]]:
    """Drops the gaps at the start of each series that has not `begun`, and counts them."""
    valued = np.append(np.flatnonzero(~np.isnan(y.values)), len(y.values))
    first = np.minimum(valued[np.searchsorted(valued, y.starts[:-1])], y.starts[1:])
    dropped = np.where(begun, 0, first - y.starts[:-1])
    return (y.select(np.arange(len(begun)), y.lengths - dropped) if dropped.any() else y), dropped


def _with_ids(settings: Settings, old: Fitted, ids: list[Any]) -> Fitted:
    """Adds a blank for each id that is new."""
    known = set(old.ids)
    if known.issuperset(ids):
        return old
    new = Fitted.blank(settings, old.layout, old.clock.last.dtype, in_order([*old.ids, *ids]))
    which = np.flatnonzero([name in known for name in new.ids])
    parts = [(fitted.clock, fitted.states, fitted.waiting) for fitted in (new, old)]
    clock, states, waiting = _put(parts[0], which, parts[1])
    return Fitted(old.layout, new.ids, clock, states, new.recent.extend(which, old.recent), waiting)


def _by_rows(progress: Progress, panel: Panel, y: Ragged) -> Progress:
    """Turns reports of rounds played into reports of rows."""
    played = told = 0

    def report(rounds: int) -> None:
        nonlocal played, told
        played += rounds
        rows = played * len(panel.values) // max(len(y.values), 1)
        progress(rows - told)
        told = rows

    return report


def _put(tree: Any, which: NDArray, parts: Any) -> Any:
    """A copy of the tree with the rows `which`, which are in order, replaced."""

    def put(leaf: NDArray, part: NDArray) -> NDArray:
        if len(part) == len(leaf):
            return part
        leaf = leaf.copy()
        leaf[which] = part
        return leaf

    return jax.tree.map(put, tree, parts)
