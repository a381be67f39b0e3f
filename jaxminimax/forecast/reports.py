"""What a fitted forecaster says about each series."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from jaxminimax.forecast import batches
from jaxminimax.forecast.batches import Settings
from jaxminimax.forecast.fitted import Fitted
from jaxminimax.forecast.frames import Names
from jaxminimax.forecast.mixture import MEMBER_NAMES, Mixture
from jaxminimax.times.stamps import Times

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

ERRORS = ("rmse", "naive_rmse", "seasonal_naive_rmse")
LEADER = ("leader", "leader_weight", "leader_regret", "leader_guarantee")
RESERVED = {"prediction", "observations", "member", "weight", *ERRORS, *LEADER}


def summary(settings: Settings, states: Mixture) -> dict[str, NDArray]:
    """The columns of `Forecaster.report`."""
    weights = batches.weights(settings, states)
    best = weights.argmax(axis=1)
    names = np.array(MEMBER_NAMES, object)
    leader = names[best], weights.max(axis=1), *batches.certificates(settings, states, best)
    return {
        "observations": np.array(states.observations),
        **dict(zip(ERRORS, _errors(states).T, strict=True)),
        **dict(zip(LEADER, leader, strict=True)),
    }


def leaders(settings: Settings, states: Mixture, top: int) -> dict[str, NDArray]:
    """The names and weights of each series' heaviest members, `(series, top)`."""
    weights = batches.weights(settings, states)
    best = np.argsort(-weights, axis=1, kind="stable")[:, :top]
    names = np.array(MEMBER_NAMES, object)
    return {"member": names[best], "weight": np.take_along_axis(weights, best, axis=1)}


def draw(
    fitted: Fitted,
    names: Names,
    times: Times,
    results: dict[str, NDArray],
    panels: Sequence["Axes"],
) -> "Figure":
    """One panel for each series, given the times and columns of its forecast."""
    from jaxminimax import plot

    panels = list(panels) or plot.panels(len(fitted.ids))[1]
    levels = [name.removeprefix("lo-") for name in results if name.startswith("lo-")]
    for i, (axes, (own, naive, _)) in enumerate(zip(panels, _errors(fitted.states), strict=True)):
        recent = fitted.recent.series(i)
        y, predictions, stamps = recent[~np.isnan(recent[:, 2])].T
        plot.forecast(
            y,
            results["prediction"][i],
            {f"{p}%": (results[f"lo-{p}"][i], results[f"hi-{p}"][i]) for p in levels},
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


def _errors(states: Mixture) -> NDArray:
    scored = np.where(states.observations > 1, states.observations - 1, np.nan)
    return np.sqrt(states.scores / scored[:, None])
