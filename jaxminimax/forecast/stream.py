"""Plays series one step at a time: the trend members, the lag members, and then their mixture."""

import functools
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from numpy.typing import NDArray

import jaxminimax as jm
from jaxminimax.forecast import lags, loops, mixture, trends
from jaxminimax.forecast.loops import take
from jaxminimax.forecast.mixture import Mixer, Mixture
from jaxminimax.forecast.ragged import Ragged
from jaxminimax.forecast.settings import PREDICTION, REGRESSORS, TRIMMED, VALUE, Settings

CHUNK = 8_192  # A batch's rounds whose members' predictions are held at once.
UNUSUAL, USUAL_ROUNDS = 2.5, 50  # A regressor's move is unusual past so many times its recent size.


class Stream(NamedTuple):
    """All that is remembered of a series, but for its last rounds.

    `coming` is the next round's prediction and floor, unless there are regressors to wait for.
    """

    trends: trends.Trends
    lags: jm.State | None
    mixture: Mixture
    coming: NDArray


def member_names(settings: Settings) -> tuple[str, ...]:
    return (*trends.NAMES, *settings.lag_names, mixture.MEAN)


@functools.lru_cache(maxsize=16)
def blank(settings: Settings) -> Stream:
    """One series' state before its first round."""
    design = settings.design
    with loops.float64():
        own = jax.device_get(trends.start(trends.bank(settings.length, settings.caution)))
        return Stream(
            own, design and lags.start(design), _solved(settings)[1], np.array([np.nan, 0])
        )


def play(
    settings: Settings,
    states: Stream,
    past: Ragged,
    new: Ragged,
    progress: Callable[[int], None] | None = None,
    keep: bool = True,
) -> tuple[Any, NDArray]:
    """Plays the `new` table of rounds, and fills in its predictions and trimmed values.

    Returns:
        The states after it, if they are to be kept, and each round's floor.
    """
    after = jax.tree.map(lambda leaf: np.empty(leaf.shape, leaf.dtype), states) if keep else None
    floors, lock, all_lengths = np.empty(len(new.values)), threading.Lock(), new.lengths

    def work(which: NDArray) -> None:
        state, lengths, coming = take(states, which), all_lengths[which], np.empty((len(which), 2))
        size, series = CHUNK // len(which), np.arange(len(which))[:, None]
        for first in range(0, lengths.max() + 1, size):
            counts, rounds = lengths - first, np.arange(min(size, lengths.max() + 1 - first))[None]
            table = _table(settings, past, new, which, first, rounds.size)
            state, row = _members(settings, state, table, counts)
            mixed, outputs = loops.run(
                mixture.play, _solved(settings)[0], state.mixture, row, counts
            )
            state, live = state._replace(mixture=mixed), rounds < counts[:, None]
            places = (new.starts[which[series]] + first + rounds)[live]
            new.values[places, PREDICTION], floors[places] = outputs[live].T
            new.values[places, TRIMMED] = row.trend.value[live]
            ends = np.nonzero(rounds == counts[:, None])
            coming[ends[0]] = outputs[ends]
            with lock:
                _ = progress and progress(len(places))
        parts = jax.tree.leaves(state._replace(coming=coming))
        for whole, part in zip(jax.tree.leaves(after), parts, strict=keep):
            whole[which] = part

    loops.for_each_batch(work, all_lengths)
    return after, floors


def next_round(
    settings: Settings, states: Stream, past: Ragged, x: NDArray
) -> tuple[NDArray, NDArray]:
    """Each series' prediction and floor for the coming round, whose regressors are `x`."""
    if not settings.regressors:
        return states.coming[:, 0], states.coming[:, 1]
    new = Ragged.of(np.full((len(x), past.values.shape[1]), np.nan), np.ones(len(x), int))
    new.values[:, REGRESSORS] = x
    floors = play(settings, states, past, new, keep=False)[1]
    return new.values[:, PREDICTION], floors


def shares(settings: Settings, states: Stream, past: Ragged) -> NDArray:
    """`(series, members)`: the shares of the coming round's prediction."""
    nothing = past.select(np.arange(len(states.coming)), 0)

    def work(which: NDArray) -> NDArray:
        state, table = take(states, which), _table(settings, past, nothing, which, 0, 1)
        row = take(_members(settings, state, table, np.zeros(len(which), int))[1], np.s_[:, 0])
        return loops.apply(mixture.shares, _solved(settings)[0], state.mixture, row)

    return loops.gathered(work, len(states.coming))


def certificates(settings: Settings, states: Stream, members: NDArray) -> NDArray:
    """`(series, 4)`: the mixture's regret and guarantee, and those of one member of each series."""

    def work(which: NDArray) -> NDArray:
        state, bank = take(states, which), trends.bank(settings.length, settings.caution)
        own = np.stack(loops.apply(trends.certificates, bank, state.trends), axis=2)
        if design := settings.design:
            lagged = loops.apply(lags.certificates, lags.strategies(design), state.lags)
            own = np.concatenate([own, np.stack(lagged, axis=2)], axis=1)
        # The plain means play no game, and are their own comparators.
        own = np.pad(own, ((0, 0), (0, len(member_names(settings)) - own.shape[1]), (0, 0)))
        whole = loops.apply(mixture.certificate, _solved(settings)[0], state.mixture)
        return np.c_[*whole, own[np.arange(len(which)), members[which]]]

    return loops.gathered(work, len(members))


def _solved(settings: Settings) -> tuple[Mixer, Mixture]:
    strategy, state = mixture.solved(len(settings.lag_names))
    return Mixer(strategy, np.float64(np.nan if settings.floor is None else settings.floor)), state  # pyright: ignore


def _table(
    settings: Settings, past: Ragged, new: Ragged, which: NDArray, first: int, count: int
) -> NDArray:
    """So many new rounds from `first` on, after the rounds that are within reach of those."""
    reach = settings.reach
    table = new.block(which, first - reach, reach + count)
    if first < reach:
        table[:, : reach - first] = past.block(
            which, past.lengths_of(which) + first - reach, reach - first
        )
    return table


def _members(
    settings: Settings, state: Stream, table: NDArray, counts: NDArray
) -> tuple[Stream, mixture.Row]:
    """Plays the members on a chunk."""
    reach, values, x = settings.reach, table[..., VALUE], table[..., REGRESSORS]
    y = values[:, reach:]

    def ago(lag: float) -> NDArray:
        return values[:, reach - round(lag) : -round(lag)]

    # A value is no spike if the last one, or a season, or a regressor's move, accounts for it.
    precedents = np.stack([ago(lag) for lag in (1, *settings.seasons)])
    nearest = np.fmin.reduce(np.abs(precedents - y[None]), axis=0)
    nearest[_moved(x[:, reach - USUAL_ROUNDS - 1 :])] = 0
    bank = trends.bank(settings.length, settings.caution)
    own, played = loops.run(trends.play, bank, state.trends, (y, nearest), counts)
    lag_states, lagged = None, np.empty((*y.shape, 0))
    if design := settings.design:
        z = lags.channels(np.c_[table[:, :reach, TRIMMED], played.value], x)
        lag_states, lagged = lags.play(design, state.lags, z, reach, counts)
    row = mixture.Row(y, ago(settings.length), played, lagged)
    return state._replace(trends=own, lags=lag_states), row


def _moved(x: NDArray) -> NDArray[np.bool_]:
    """Whether a regressor made an unusual move, in each round after those that show the usual."""
    squares = np.nan_to_num(np.diff(x, axis=1)) ** 2
    usual = np.lib.stride_tricks.sliding_window_view(squares[:, :-1], USUAL_ROUNDS, axis=1)
    return (squares[:, USUAL_ROUNDS:] > UNUSUAL**2 * usual.mean(axis=3)).any(axis=2)
