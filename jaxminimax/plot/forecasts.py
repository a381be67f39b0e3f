"""A series, and its forecast with intervals."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from jaxminimax.plot.canvas import HINDSIGHT, panels
from jaxminimax.plot.series import tracking


def forecast(
    y: ArrayLike,
    predictions: ArrayLike,
    intervals: Mapping[str, tuple[ArrayLike, ArrayLike]] | None = None,
    *,
    one_step: ArrayLike,
    times: ArrayLike | None = None,
    title: str = "",
    xlabel: str = "round",
    ylabel: str = "",
    axes: Axes | None = None,
) -> Figure:
    """Draws a series with its one-step predictions, and then its forecast.

    Args:
        y: The outcomes, `(T,)`, with NaN for the missing ones.
        predictions: The forecast of the next `h` rounds.
        intervals: Lower and upper ends by label, from the narrowest to the widest.
        one_step: The prediction that was made for each outcome.
        times: Numbers or NumPy datetimes for all `T + h` rounds. By default they count from 1.
        title: Shown as it is, like `xlabel` and `ylabel`.
        axes: Where to draw. By default in a new figure.

    Example:
        >>> figure = forecast([3.0, 4.0], [4.5], {"80%": ([3.5], [5.5])}, one_step=[0.0, 3.0])
        >>> [text.get_text() for text in figure.axes[0].get_legend().texts]
        ['forecast', '80%', 'data', 'prediction']
    """
    y, predictions = np.asarray(y, float), np.asarray(predictions, float)
    count = len(y) + len(predictions)
    times = np.arange(1, count + 1) if times is None else np.asarray(times)
    if times.shape != (count,):
        raise ValueError(f"times must cover y and the forecast, ({count},); got {times.shape}")
    axes = axes or panels()[1][0]

    ahead, single = times[len(y) :], len(predictions) == 1
    axes.plot(ahead, predictions, label="forecast", color=HINDSIGHT, marker="o" * single)
    for i, (name, (low, high)) in enumerate((intervals or {}).items()):
        shade = {"color": HINDSIGHT, "alpha": 0.3 / (1 + i), "linewidth": 6 * single}
        axes.fill_between(ahead, low, high, label=name, **shade)  # pyright: ignore
    blank = np.full(len(predictions), np.nan)
    past = (np.concatenate([np.asarray(part, float), blank]) for part in (y, one_step))
    figure = tracking(*past, times=times, title=title, xlabel=xlabel, ylabel=ylabel, axes=axes)
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=7, frameon=False, borderaxespad=0)
    return figure
