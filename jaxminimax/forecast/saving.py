"""A fitted forecaster as plain data, in the format of `jm.save`."""

import os
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

import jaxminimax as jm
from jaxminimax.forecast.bank import MODELS
from jaxminimax.forecast.batches import Settings
from jaxminimax.forecast.fitted import Fitted
from jaxminimax.forecast.frames import Layout
from jaxminimax.forecast.seasons import PROFILES

KEYS = {"forecaster", "members", "layout", "ids", "arrays"}
# States mean nothing to other members, so a file says which it was made for.
MEMBERS = repr((MODELS, PROFILES))


def save(path: str | os.PathLike[str], arguments: dict[str, Any], fitted: Fitted) -> None:
    """Writes the constructor's arguments and what has been fitted."""
    leaves = jax.tree.leaves_with_path(fitted._replace(layout=None, ids=None))
    contents = {
        "forecaster": arguments,
        "members": MEMBERS,
        "layout": fitted.layout._asdict(),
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

    def restore(settings: Settings) -> Fitted:
        arrays, layout, ids = contents["arrays"], Layout(**contents["layout"]), contents["ids"]

        def saved(key: Any, like: np.ndarray) -> np.ndarray:
            array = arrays.get(name := jax.tree_util.keystr(key))
            rows = int(name == ".recent.values")  # Its length alone depends on the data.
            if array is None or (array.dtype, array.shape[rows:]) != (
                like.dtype,
                like.shape[rows:],
            ):
                raise ValueError(mismatch)
            return array

        blank = Fitted.blank(settings, layout, arrays[".clock.last"].dtype, ids)
        filled = jax.tree.map_with_path(saved, blank._replace(layout=None, ids=None))
        return filled._replace(layout=layout, ids=ids)

    return contents["forecaster"], restore
