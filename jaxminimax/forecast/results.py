"""Forecasts, their columns by name, and the scores of a backtest's."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

Columns = dict[str, NDArray]


class Forecasts(NamedTuple):
    """Points, and their lower and upper limits `(..., 2, levels)`."""

    points: NDArray
    limits: NDArray

    @classmethod
    def empty(cls, shape: tuple[int, ...], levels: list[float]) -> Self:
        return cls(np.full(shape, np.nan), np.full((*shape, 2, len(levels)), np.nan))


def name(alias: str | None, kind: str = "", level: float = 0) -> str:
    """Such as "prediction" and "lo-80", or with an alias "jm" and "jm-lo-80"."""
    if not kind:
        return alias or "prediction"
    return f"{alias}-" * bool(alias) + f"{kind}-{level:.10g}"


def columns(
    found: Forecasts, alias: str | None, levels: list[float], y: NDArray | None = None
) -> Columns:
    """With `y`, there is a flag for the values outside each interval too."""
    named = {name(alias): found.points}
    for i, level in enumerate(levels):
        low, high = found.limits[..., 0, i], found.limits[..., 1, i]
        own = {"lo": low, "hi": high} | ({} if y is None else {"anomaly": (y < low) | (y > high)})
        named |= {name(alias, kind, level): column for kind, column in own.items()}
    return named


def scores(y: NDArray, made: Columns, alias: str | None, levels: list[float]) -> Columns:
    """From columns `(windows, steps)`: each step's errors, and each level's coverage and loss.

    The quantile loss is the mean of the two limits' pinball losses.
    """
    seen = ~np.isnan(y)
    count = seen.sum(axis=0)

    def mean(terms: NDArray) -> NDArray:
        return np.where(seen, terms, 0).sum(axis=0) / np.where(count > 0, count, np.nan)

    rules = {"": name(alias), "naive_": "naive", "seasonal_naive_": "seasonal_naive"}
    errors = {prefix: y - made[column] for prefix, column in rules.items()}
    found = {"step": np.arange(1, y.shape[1] + 1), "forecasts": count}
    found |= {f"{prefix}mae": mean(np.abs(own)) for prefix, own in errors.items()}
    found |= {f"{prefix}rmse": np.sqrt(mean(own**2)) for prefix, own in errors.items()}
    for level in levels:
        low, high = (made[name(alias, kind, level)] for kind in ("lo", "hi"))
        tail, outside = (1 - level / 100) / 2, (low - y).clip(0) + (y - high).clip(0)
        found[name(None, "coverage", level)] = 100 * mean(outside == 0)
        found[name(None, "quantile_loss", level)] = mean(tail * (high - low) + outside) / 2
    return found
