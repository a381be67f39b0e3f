"""What is remembered of a set of series, and how new rows change it."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import numpy as np
from numpy.typing import NDArray

from jaxminimax.forecast import ahead, loops, rounds, seasons, stream
from jaxminimax.forecast.clock import Clock, Rule
from jaxminimax.forecast.frames import Layout, Panel, in_order
from jaxminimax.forecast.ragged import Ragged
from jaxminimax.forecast.results import Forecasts
from jaxminimax.forecast.seasons import MAX_SEASONS, Seasons
from jaxminimax.forecast.settings import REGRESSORS, Settings
from jaxminimax.forecast.stream import Stream
from jaxminimax.forecast.windows import Request

MAX_STATE_BYTES = 8 * 2**30

Progress = Callable[[int], None]


class Fitted(NamedTuple):
    """Arrays have one row for each id, and their size is bounded whatever the series' lengths.

    Attributes:
        layout: What kind of frame was fitted.
        ids: In order.
        clock: What the times have shown.
        seasons: Each series', and then zeros.
        begun: Whether it has had a value.
        recent: Its table of the last rounds.
        states: By seasons, those of the series that have them.
    """

    layout: Layout
    ids: list[Any]
    clock: Clock
    seasons: NDArray[np.float64]
    begun: NDArray[np.bool_]
    recent: NDArray[np.object_]
    states: dict[Seasons, Stream]

    @classmethod
    def blank(cls, settings: Settings, layout: Layout, times: np.dtype, ids: list[Any]) -> "Fitted":
        """Before any row."""
        count, recent = len(ids), np.empty(len(ids), object)
        recent.fill(np.empty((0, REGRESSORS.start + settings.regressors)))
        table = np.zeros((count, MAX_SEASONS))
        return cls(layout, ids, Clock.blank(count, times), table, np.zeros(count, bool), recent, {})

    def groups(self, settings: Settings) -> Iterator[tuple[Settings, NDArray, Stream]]:
        """For the series that share their seasons: their settings, numbers and states."""
        for own, which in seasons.groups(self.seasons).items():
            yield settings._replace(seasons=own), which, self.states[own]

    def states_of(self, settings: Settings, which: NDArray) -> Stream:
        """Those series' states, which are blank where they had other seasons."""
        holders = seasons.groups(self.seasons).get(settings.seasons, which[:0])
        if np.array_equal(holders, which):
            return self.states[settings.seasons]
        states, held = loops.repeat(stream.blank(settings), len(which)), np.isin(which, holders)
        if not held.any():
            return states
        old = loops.take(self.states[settings.seasons], np.searchsorted(holders, which[held]))
        return _put(states, np.flatnonzero(held), old)

    def past(self, settings: Settings, which: NDArray) -> Ragged:
        """Those series' rounds that are within reach of the next."""
        reach = settings.reach
        return Ragged.joined([table[-reach:] for table in self.recent[which]])

    def take(self, settings: Settings, which: NDArray) -> "Fitted":
        """Only the series numbered `which`."""
        parts = loops.take(self[2:6], which)
        groups = seasons.groups(self.seasons[which]).items()
        states = {
            own: self.states_of(settings._replace(seasons=own), which[i]) for own, i in groups
        }
        return Fitted(self.layout, [self.ids[i] for i in which], *parts, states=states)


class History(NamedTuple):
    """The rounds that some rows made.

    Attributes:
        table: With their predictions.
        floors: Each round's.
        places: Each row's round, or -1.
        seasons: Each series'.
        early: The seasons as of each of its first rows, if those came from the times.
    """

    table: Ragged
    floors: NDArray
    places: NDArray[np.int64]
    seasons: NDArray
    early: Ragged | None


def advance(
    settings: Settings,
    rule: Rule,
    old: Fitted | None,
    panel: Panel,
    progress: Progress,
    keep: bool = True,
) -> tuple[Fitted, History]:
    """What is remembered after the panel's rows, unless it is not to be kept. `old` stays as it is.

    The history is that of the panel's rows if there was no `old`.
    """
    times = panel.times
    old = _with_ids(settings, old, panel)
    number = {name: i for i, name in enumerate(old.ids)}
    which = np.array([number[name] for name in panel.ids])
    before = loops.take(old.clock, which)
    late = times.spread(before.rows > 0) & (times.values <= times.spread(before.last))
    panel.refuse(late, "is not after the series' last row; update takes only new rows")
    clock, table, places = rounds.count(panel, rule, before, old.begun[which])

    found, early = old.seasons[which], None
    if settings.seasons:
        found[:, : len(settings.seasons)] = settings.seasons
    else:
        early = seasons.from_times(panel.stamps, times.lengths, before, clock, rule)
        young = np.flatnonzero(early.lengths)
        found[young, :2] = early.values[early.starts[young + 1] - 1]
    new = old._replace(clock=_put(old.clock, which, clock))
    new, floors = play(settings, new, which, found, table, _by_rows(progress, panel, table), keep)
    return new, History(table, floors, places, found, early)


def play(
    settings: Settings,
    old: Fitted,
    which: NDArray,
    found: NDArray,
    table: Ragged,
    progress: Progress | None = None,
    keep: bool = True,
) -> tuple[Fitted, NDArray]:
    """Plays a table for the series `which`, with the seasons `found`, and gives each round's floor.

    A series whose seasons have changed is young, and plays its stored rounds again first.
    """
    changed = (found != old.seasons[which]).any(axis=1)
    if (again := changed & old.begun[which]).any():
        stored = [
            own[: len(own) * int(flag)] for own, flag in zip(old.recent[which], again, strict=True)
        ]
        table = Ragged.joined(stored).extend(np.arange(len(which)), table)
    new = old._replace(seasons=_put(old.seasons, which, found), recent=old.recent.copy(), states={})
    new = new._replace(begun=_put(old.begun, which, old.begun[which] | (table.lengths > 0)))
    for i in which[again]:
        new.recent[i] = new.recent[i][:0]
    groups = {
        settings._replace(seasons=own): rows for own, rows in seasons.groups(new.seasons).items()
    }
    if keep:
        _check_size(groups)

    floors = np.empty(len(table.values))
    for own, holders in groups.items():
        some = np.flatnonzero(np.isin(which, holders))
        states = old.states_of(own, holders)
        if len(some):
            rows, at = table.rows_of(some), np.searchsorted(holders, which[some])
            part = table if len(some) == len(which) else table.select(some)
            given = states if len(at) == len(holders) else loops.take(states, at)
            after, floors[rows] = stream.play(
                own, given, new.past(own, which[some]), part, progress, keep
            )
            if part is not table:
                table.values[rows] = part.values
            if not keep:
                continue
            states, stored = _put(states, at, after), own.stored
            for i, series in enumerate(which[some]):
                more = part.series(i)[-stored:]
                earlier = new.recent[series]
                new.recent[series] = np.concatenate(
                    [earlier[max(len(earlier) + len(more) - stored, 0) :], more]
                )
        new.states[own.seasons] = states
    return new, floors


def forecast(
    settings: Settings, fitted: Fitted, steps: NDArray, x: NDArray, levels: list[float]
) -> Forecasts:
    """Each series' forecasts so many `steps` ahead, given the regressors at those."""
    found = Forecasts.empty(steps.shape, levels)
    for own, which, states in fitted.groups(settings):
        known = np.where(steps[which, :1] == 1, x[which, 0], np.nan)
        first, floors = stream.next_round(own, states, fitted.past(own, which), known)
        request, tables = Request(steps[which], x[which], first, floors), fitted.recent[which]
        found.points[which], found.limits[which] = ahead.forecast(own, tables, request, levels)
    return found


def _check_size(groups: dict[Settings, NDArray]) -> None:
    sizes = [sum(leaf.nbytes for leaf in jax.tree.leaves(stream.blank(own))) for own in groups]
    counts = [len(holders) for holders in groups.values()]
    if (size := np.dot(sizes, counts)) > MAX_STATE_BYTES:
        most = MAX_STATE_BYTES * sum(counts) // size
        raise ValueError(
            f"{sum(counts):,} series are past the limit of {most:,} for one Forecaster with these "
            "seasons; fit them in several groups"
        )


def _with_ids(settings: Settings, old: Fitted | None, panel: Panel) -> Fitted:
    """Adds a blank for each id that is new."""
    if old is None:
        return Fitted.blank(settings, panel.layout, panel.stamps.values.dtype, panel.ids)
    known = set(old.ids)
    if known.issuperset(panel.ids):
        return old
    new = Fitted.blank(settings, old.layout, old.clock.last.dtype, in_order([*old.ids, *panel.ids]))
    which = np.flatnonzero([name in known for name in new.ids])
    return Fitted(old.layout, new.ids, *_put(new[2:6], which, old[2:6]), states=old.states)


def _by_rows(progress: Progress, panel: Panel, table: Ragged) -> Progress:
    """Turns reports of rounds played into reports of rows."""
    played = told = 0

    def report(rounds: int) -> None:
        nonlocal played, told
        played = min(played + rounds, len(table.values))
        rows = played * len(panel.values) // max(len(table.values), 1)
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
