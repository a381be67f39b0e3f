"""A fitted forecaster as plain data, in the format of `jm.save`."""

import os
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

import jaxminimax as jm
from jaxminimax.forecast import fitted as fitting
from jaxminimax.forecast import lags, loops, rounds, seasons, stream
from jaxminimax.forecast.bank import MODELS
from jaxminimax.forecast.clock import KEPT, Clock, Rule
from jaxminimax.forecast.fitted import Fitted
from jaxminimax.forecast.frames import IdType, Layout
from jaxminimax.forecast.profiles import PROFILES
from jaxminimax.forecast.ragged import Ragged
from jaxminimax.forecast.settings import STAMP, VALUE, Settings
from jaxminimax.times.stamps import Times
from jaxminimax.times.steps import DAY, MONTH
from jaxminimax.times.zones import in_zone

KEYS = {"forecaster", "members", "layout", "ids", "arrays"}
# States mean nothing to other members, so a file says which it was made for.
MEMBERS = repr((MODELS, PROFILES, lags.SEASONS_AVERAGED, lags.LAM, lags.EFFECT_LAMS, lags.RIDGE))


def save(path: str | os.PathLike[str], arguments: dict[str, Any], fitted: Fitted) -> None:
    """Writes the constructor's arguments and what has been fitted."""
    leaves = jax.tree.leaves_with_path(_arrays(fitted))
    contents = {
        "forecaster": arguments,
        "members": MEMBERS,
        "layout": fitted.layout._asdict() | {"id_types": [*map(tuple, fitted.layout.id_types)]},
        "ids": fitted.ids,
        "arrays": {jax.tree_util.keystr(key): leaf for key, leaf in leaves},
    }
    jm.save(path, contents)


def load(path: str | os.PathLike[str]) -> tuple[dict[str, Any], Callable[[Settings], Fitted]]:
    """The constructor's arguments, and a function from their settings to what was fitted."""
    contents = jm.load(path)
    if not isinstance(contents, dict) or set(contents) != KEYS:
        raise ValueError(f"{path} does not hold a Forecaster")
    mismatch = f"{path} was saved by a Forecaster with other members than this version's; fit again"
    arrays, fields, ids = contents["arrays"], contents["layout"], contents["ids"]
    if first_release := "id_type" in fields:
        arrays, fields = _from_first_release(arrays, fields)
    elif contents["members"] != MEMBERS:
        raise ValueError(mismatch)
    layout = Layout(**fields)._replace(id_types=tuple(IdType(*t) for t in fields["id_types"]))

    def saved(key: Any, like: np.ndarray) -> np.ndarray:
        array = arrays.get(name := jax.tree_util.keystr(key))
        rows = int(name == ".recent.values")  # Its length alone depends on the data.
        if array is None or (array.dtype, array.shape[rows:]) != (like.dtype, like.shape[rows:]):
            raise ValueError(mismatch)
        return array

    def restore(settings: Settings) -> Fitted:
        blank = Fitted.blank(settings, layout, arrays[".clock.recent"].dtype, ids)
        if first_release:
            clock = Clock._make(arrays[f".clock.{name}"] for name in Clock._fields)
            return _warmed_up(settings, blank._replace(clock=clock), arrays)
        states = {
            own: loops.repeat(stream.blank(settings._replace(seasons=own)), len(which))
            for own, which in seasons.groups(arrays[".seasons"]).items()
        }
        filled = jax.tree.map_with_path(saved, _arrays(blank._replace(states=states)))
        for i in range(len(ids)):
            blank.recent[i] = filled.recent.series(i)
        return filled._replace(layout=layout, ids=ids, recent=blank.recent)

    return contents["forecaster"], restore


def _arrays(fitted: Fitted) -> Any:
    return fitted._replace(layout=None, ids=None, recent=Ragged.joined(fitted.recent))


def _warmed_up(settings: Settings, blank: Fitted, arrays: dict[str, Any]) -> Fitted:
    """Today's members, after the stored values of a file from 0.1.0, and with its scores."""
    count, last = len(blank.ids), arrays[".states.last"]
    table = Ragged(np.pad(arrays[".recent.values"], ((0, 0), (0, 1))), arrays[".recent.starts"])
    # A series whose stored rounds are all gaps starts from its last value.
    lost = np.flatnonzero(
        (arrays[".waiting"] >= table.lengths) & (arrays[".states.observations"] > 0)
    )
    table.values[table.starts[lost], VALUE] = last[lost]
    table = rounds.from_first_value(table, blank.begun)[0]
    found = blank.seasons.copy()
    found[:, 0] = settings.seasons[0]
    fitted = fitting.play(settings, blank, np.arange(count), found, table)[0]
    state = fitted.states[settings.seasons]
    kept = {name: arrays[f".states.{name}"] for name in ("observations", "scores")}
    # The first value may have been negative, though no stored one is.
    lowest = np.minimum(state.mixture.lowest, arrays[".states.origin"])
    state = state._replace(mixture=state.mixture._replace(**kept, lowest=lowest))
    return fitted._replace(states={settings.seasons: state})


def _from_first_release(arrays: dict[str, Any], layout: dict[str, Any]) -> tuple[dict, dict]:
    """The arrays and layout of a file from 0.1.0, whose clock had each series' last time alone.

    The times before it are those of the recent rounds, which were kept for plots.
    """
    last, zone = arrays[".clock.last"], layout["time_zone"]
    stamps = Ragged(arrays[".recent.values"][:, STAMP], arrays[".recent.starts"])
    earlier = stamps.values < stamps.spread(last.astype(np.float64))
    if last.dtype.kind == "i":  # A float did not hold all the digits of a larger one.
        earlier &= np.abs(stamps.values) < 2**53
    lengths = np.bincount(stamps.spread(np.arange(len(last)))[earlier], minlength=len(last))
    times = np.insert(stamps.values[earlier].astype(last.dtype), lengths.cumsum(), last)
    times = in_zone(times, zone) if zone else Times(times)
    rule = Rule.parse("rows", 1)
    clock, _ = Clock.blank(len(last), last.dtype).advance(times, lengths + 1, rule)
    # Any spacing between like days of two months was kept as months, even in a step of 30 days.
    spacings, step = arrays[".clock.spacings"], clock.step(rule)[:, None]
    by_chance = (spacings % MONTH == 0) & (step % DAY == 0) & (lengths[:, None] > 2)
    arrays = arrays | {
        ".clock.spacings": np.where(by_chance, np.rint(spacings / step) * step, spacings)
    }
    # Rows whose times were not kept, as in a series with no value, are put a step apart.
    whole = clock._replace(rows=arrays[".clock.rows"], spacings=arrays[".clock.spacings"])
    back = np.minimum(np.arange(KEPT)[None, ::-1], whole.rows[:, None] - 1) - lengths[:, None]
    spans = back.clip(0) * whole.step(rule)[:, None]
    clock = clock._replace(recent=clock.recent - spans.astype(np.diff(clock.recent).dtype))
    rebuilt = {f".clock.{name}": field for name, field in clock._asdict().items()}
    id_type = layout["id_type"], layout["categories"]
    kept = {name: layout[name] for name in Layout._fields if name in layout}
    return rebuilt | arrays, kept | {"id_types": [id_type] * bool(layout["id_type"])}
