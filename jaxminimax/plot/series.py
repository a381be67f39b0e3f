"""A series beside its predictions."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from jaxminimax.plot.canvas import DATA, HINDSIGHT, PREDICTION, SHADE, label, line, panels


def tracking(
    y: ArrayLike,
    predictions: ArrayLike,
    hindsight: ArrayLike | None = None,
    *,
    times: ArrayLike | None = None,
    warmup: int = 1,
    tuned_on: slice | None = None,
    title: str = "",
    xlabel: str = "round",
    ylabel: str = "",
    axes: Axes | None = None,
) -> Figure:
    """Draws a series, its predictions and the hindsight path.

    Args:
        y: The outcomes, `(T,)`, with NaN for the missing ones.
        predictions: One for each outcome, such as `result.predictions`.
        hindsight: The best comparator's path, from `jm.hindsight`.
        times: Numbers or NumPy datetimes, one for each outcome. By default 1 to T.
        warmup: Predictions are drawn only after this many outcomes have been seen.
        tuned_on: Rounds to shade, as those that the game was tuned on.
        title: Shown as it is, like `xlabel` and `ylabel`.
        axes: Where to draw. By default in a new figure.

    Example:
        >>> figure = tracking([3.0, 4.0, 3.5], [0.0, 3.0, 3.6])
        >>> [line.get_label() for line in figure.axes[0].lines]
        ['data', 'prediction']
    """
    y, predictions = np.asarray(y, float), np.asarray(predictions, float)
    if y.ndim != 1 or not len(y):
        raise ValueError(f"y must be one series of numbers, (T,); got shape {y.shape}")
    times = np.arange(1, len(y) + 1) if times is None else np.asarray(times)
    for name, array in (("predictions", predictions), ("hindsight", hindsight), ("times", times)):
        if array is not None and np.shape(array) != y.shape:
            raise ValueError(f"{name} must have y's shape {y.shape}, got {np.shape(array)}")
    axes = axes or panels()[1][0]

    seen = ~np.isnan(y)
    predictions = np.where(np.cumsum(seen) - seen >= warmup, predictions, np.nan)
    size = float(np.clip(60 / np.sqrt(len(y)), 2, 6))
    line(axes, times, y, label="data", color=DATA, linestyle="", marker=".", markersize=size)
    if hindsight is not None:
        path = np.where(np.cumsum(seen) > 0, np.asarray(hindsight, float), np.nan)
        line(axes, times, path, label="hindsight path", color=HINDSIGHT, linewidth=2)
    line(axes, times, predictions, label="prediction", color=PREDICTION, linewidth=1.2)
    if tuned_on is not None and len(span := times[tuned_on]):
        ends: list[Any] = [span.min(), span.max()]
        axes.axvspan(*ends, color=SHADE, zorder=0, label="λ tuned here")

    if times.dtype.kind == "M":
        axes.xaxis.set_major_locator(locator := AutoDateLocator())
        axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))
    axes.margins(x=0.01)
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=4, frameon=False, borderaxespad=0)
    label(axes, title, xlabel, ylabel)
    return axes.get_figure(root=True)  # pyright: ignore[reportReturnType]
