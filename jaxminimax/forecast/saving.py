"""A fitted forecaster as plain data, in the format of `jm.save`."""

import os
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

import jaxminimax as jm
from jaxminimax.forecast.bank import MODELS
from jaxminimax.forecast.batches import Settings
from jaxminimax.forecast.clock import Clock, Rule
from jaxminimax.forecast.fitted import Fitted
from jaxminimax.forecast.frames import IdType, Layout
from jaxminimax.forecast.ragged import Ragged
from jaxminimax.forecast.seasons import PROFILES
from jaxminimax.storage.migrations import stream_from_format_1
from jaxminimax.times.stamps import Times
from jaxminimax.times.steps import DAY, MONTH
from jaxminimax.times.zones import in_zone

KEYS = {"forecaster", "members", "layout", "ids", "arrays"}
# States mean nothing to other members, so a file says which it was made for.
MEMBERS = repr((MODELS, PROFILES))
_STATES = ".states.members."


def save(path: str | os.PathLike[str], arguments: dict[str, Any], fitted: Fitted) -> None:
    """Writes the constructor's arguments and what has been fitted."""
    leaves = jax.tree.leaves_with_path(fitted._replace(layout=None, ids=None))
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
    if contents["members"] != MEMBERS:
        raise ValueError(mismatch)
    if f"{_STATES}memory.knowledge.covariance" in contents["arrays"]:
        contents["arrays"] = stream_from_format_1(contents["arrays"], True, _STATES)

    def restore(settings: Settings) -> Fitted:
        arrays, fields, ids = contents["arrays"], contents["layout"], contents["ids"]
        if "id_type" in fields:
            arrays, fields = _from_first_release(arrays, fields)
        layout = Layout(**fields)._replace(id_types=tuple(IdType(*t) for t in fields["id_types"]))

        def saved(key: Any, like: np.ndarray) -> np.ndarray:
            array = arrays.get(name := jax.tree_util.keystr(key))
            rows = int(name == ".recent.values")  # Its length alone depends on the data.
            if array is None or (array.dtype, array.shape[rows:]) != (
                like.dtype,
                like.shape[rows:],
            ):
                raise ValueError(mismatch)
            return array

        blank = Fitted.blank(settings, layout, arrays[".clock.recent"].dtype, ids)
        filled = jax.tree.map_with_path(saved, blank._replace(layout=None, ids=None))
        return filled._replace(layout=layout, ids=ids)

    return contents["forecaster"], restore


def _from_first_release(arrays: dict[str, Any], layout: dict[str, Any]) -> tuple[dict, dict]:
    """The arrays and layout of a file from 0.1.0, whose clock had each series' last time alone.

    The times before it are those of the recent rounds, which were kept for plots.
    """
    last, zone = arrays[".clock.last"], layout["time_zone"]
    stamps = Ragged(arrays[".recent.values"][:, 2], arrays[".recent.starts"])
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
    rebuilt = {f".clock.{name}": field for name, field in clock._asdict().items()}
    id_type = layout["id_type"], layout["categories"]
    kept = {name: layout[name] for name in Layout._fields if name in layout}
    return rebuilt | arrays, kept | {"id_types": [id_type] * bool(layout["id_type"])}
