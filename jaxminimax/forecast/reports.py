"""What a fitted forecaster says about each series."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from jaxminimax.forecast import seasons, stream
from jaxminimax.forecast.fitted import Fitted
from jaxminimax.forecast.frames import Names
from jaxminimax.forecast.results import Forecasts
from jaxminimax.forecast.settings import PREDICTION, STAMP, VALUE, Settings
from jaxminimax.forecast.stream import Stream
from jaxminimax.times.stamps import Times

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

ERRORS = ("rmse", "naive_rmse", "seasonal_naive_rmse")
COLUMNS = (
    "observations",
    *ERRORS,
    "leader",
    "leader_weight",
    "leader_regret",
    "leader_guarantee",
    "regret",
    "guarantee",
    "seasons",
)
RESERVED = {"prediction", "member", "weight", *COLUMNS}
_DRAWN_ROUNDS = 200  # And three of the shortest seasons.


def summary(settings: Settings, fitted: Fitted) -> dict[str, NDArray]:
    """The columns of `Forecaster.report`."""
    found: dict[str, NDArray] = {}
    for own, which, states in fitted.groups(settings):
        weights = stream.shares(own, states, fitted.past(own, which))
        best = weights.argmax(axis=1)
        regret, guarantee, *leaders = stream.certificates(own, states, best).T
        names = np.array(stream.member_names(own), object)
        columns = (
            states.mixture.observations,
            *_errors(states).T,
            names[best],
            weights[np.arange(len(best)), best],
            *leaders,
            regret,
            guarantee,
            np.full(len(which), seasons.label(own.seasons), object),
        )
        for name, column in zip(COLUMNS, columns, strict=True):
            found.setdefault(name, np.empty(len(fitted.ids), column.dtype))[which] = column
    return found


def leaders(settings: Settings, fitted: Fitted, top: int) -> dict[str, NDArray]:
    """The names and weights of each series' heaviest members, `(series, top)`."""
    groups = list(fitted.groups(settings))
    top = min(top, *(len(stream.member_names(own)) for own, _, _ in groups))
    names, shares = np.empty((len(fitted.ids), top), object), np.empty((len(fitted.ids), top))
    for own, which, states in groups:
        weights = stream.shares(own, states, fitted.past(own, which))
        best = np.argsort(-weights, axis=1, kind="stable")[:, :top]
        names[which] = np.array(stream.member_names(own), object)[best]
        shares[which] = np.take_along_axis(weights, best, axis=1)
    return {"member": names, "weight": shares}


def draw(
    settings: Settings,
    fitted: Fitted,
    names: Names,
    times: Times,
    forecasts: Forecasts,
    levels: list[float],
    panels: Sequence["Axes"],
) -> "Figure":
    """One panel for each series, given the times of its forecast."""
    from jaxminimax import plot

    panels = list(panels) or plot.panels(len(fitted.ids))[1]
    errors = np.empty((len(fitted.ids), len(ERRORS)))
    for _, which, states in fitted.groups(settings):
        errors[which] = _errors(states)
    for i, (axes, (own, naive, _)) in enumerate(zip(panels, errors, strict=True)):
        recent = fitted.recent[i][-_DRAWN_ROUNDS - 3 * round(fitted.seasons[i, 0]) :]
        y, predictions, stamps = recent[~np.isnan(recent[:, STAMP])].T[[VALUE, PREDICTION, STAMP]]
        plot.forecast(
            y,
            forecasts.points[i],
            {f"{p:.10g}%": tuple(forecasts.limits[i, ..., j].T) for j, p in enumerate(levels)},
            one_step=predictions,
            times=np.concatenate([stamps.astype(times.values.dtype), times.values[i]]),
            title=title(_shown(fitted.ids[i]) or names.target, own, naive),
            xlabel=names.time + " (UTC)" * bool(fitted.layout.time_zone),
            ylabel=names.target,
            axes=axes,
        )
    return panels[0].get_figure(root=True)  # pyright: ignore[reportReturnType]


def title(name: str, error: float, naive_error: float) -> str:
    """A panel's heading."""
    errors = f": one-step error {error:.4g}, against {naive_error:.4g} for the last value"
    return name[:40] + errors * bool(np.isfinite(error))


def _shown(name: object) -> str:
    return " ".join(map(str, name)) if isinstance(name, tuple) else str(name)


def _errors(states: Stream) -> NDArray:
    observations = states.mixture.observations
    scored = np.where(observations > 1, observations - 1, np.nan)
    return np.sqrt(states.mixture.scores / scored[:, None])
