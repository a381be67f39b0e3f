"""Regret over the rounds of a game, beside the game's value."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike, NDArray

from jaxminimax.plot.canvas import DATA, HINDSIGHT, PREDICTION, band, label, line, panels

_COLOURS = PREDICTION, HINDSIGHT, "#009E73", "#CC79A7", "#D55E00", "#56B4E9"
_STANDARD_ERRORS = 2
_DASHES = "-", "--", "-.", (0, (5, 1, 1, 1, 1, 1))
# Beyond this many times the value, a linear axis would flatten the strategy's line.
_LINEAR_RANGE = 10


def regret(
    curves: Mapping[str, ArrayLike],
    rounds: ArrayLike | None = None,
    *,
    errors: Mapping[str, ArrayLike] | None = None,
    coverage: float | None = None,
    value: ArrayLike | None = None,
    value_name: str = "guarantee",
    title: str = "",
    xlabel: str = "round",
    axes: Axes | None = None,
) -> Figure:
    """Draws each learner's regret against the rounds played.

    A batch of games is drawn as its mean, in a band of two standard errors on each side.

    Args:
        curves: Regrets by the learner's name, such as the `regrets` of a simulation: `(n,)` for
            one game, or `(games, n)` for a batch.
        rounds: The number of rounds behind each point. By default 1, 2, 3 and so on.
        errors: Standard errors by name, for curves that are means already.
        coverage: If given, a batch's band holds this middle share of its games instead.
        value: One number, or one for each point. Above it the axis is logarithmic, if a curve goes
            far higher.
        value_name: That line's label. Call it the value only where `is_exact` holds.
        title: Shown as it is, like `xlabel`.
        axes: Where to draw. By default in a new figure.

    Example:
        >>> figure = regret({"strategy": [0.5, 0.625]}, value=0.625, value_name="value")
        >>> [line.get_label() for line in figure.axes[0].lines]
        ['strategy', 'value']
    """
    games = {name: np.asarray(curve, float) for name, curve in curves.items()}
    if not games:
        raise ValueError("there is no curve to draw")
    first = np.atleast_1d(next(iter(games.values())))
    rounds = np.arange(1, first.shape[-1] + 1) if rounds is None else np.asarray(rounds)
    for name, curve in games.items():
        if curve.shape[-1:] != (rounds.size,) or curve.ndim > 2 or not curve.size:
            raise ValueError(
                f"the curve {name!r} must have one number for each of {rounds.size} rounds, or a "
                f"row of them for each game; got shape {curve.shape}"
            )
    if coverage is not None and not 0 < coverage <= 1:
        raise ValueError(f"coverage must be above 0 and at most 1, got {coverage}")
    errors, limit = errors or {}, np.asarray(np.nan if value is None else value, float)
    for name, error in errors.items():
        if name not in games or not np.shape(error) == games[name].shape == (rounds.size,):
            raise ValueError(f"errors[{name!r}] needs a single curve of the same name and shape")
    if limit.shape not in ((), (rounds.size,)):
        raise ValueError(f"value must be one number or {rounds.size}, got shape {limit.shape}")
    axes = axes or panels()[1][0]

    lines = {name: np.atleast_2d(curve).mean(axis=0) for name, curve in games.items()}
    for i, (name, mean) in enumerate(lines.items()):
        colour, dashes = _COLOURS[i % len(_COLOURS)], _DASHES[i % len(_DASHES)]
        line(axes, rounds, mean, label=name, marker="o" * (len(mean) == 1), color=colour, ls=dashes)
        if edges := _edges(games[name], mean, errors.get(name), coverage):
            band(axes, rounds, *edges, color=colour)
    if np.isfinite(limit).all():
        style: dict[str, Any] = {"color": DATA, "linestyle": ":", "label": value_name}
        if limit.ndim:
            line(axes, rounds, limit, **style)
        else:
            axes.axhline(float(limit), **style)
        top = float(limit.max())
        if top > 0 and any(np.any(mean > _LINEAR_RANGE * top) for mean in lines.values()):
            axes.set_yscale("symlog", linthresh=top)
    axes.margins(x=0.01)
    legend = axes.legend(
        loc="lower right",
        bbox_to_anchor=(1, 1),
        ncols=5,
        fontsize=9 if len(lines) < 5 else 7,
        frameon=False,
        borderaxespad=0,
    )
    for text in legend.texts:
        text.set_parse_math(False)
    label(axes, title, xlabel, "regret")
    return axes.get_figure(root=True)  # pyright: ignore[reportReturnType]


def _edges(
    games: NDArray, mean: NDArray, error: ArrayLike | None, coverage: float | None
) -> tuple[NDArray, NDArray] | None:
    """The lower and upper edge of a curve's band, if it has one."""
    if games.ndim == 2 and len(games) > 1:
        if coverage is not None:
            low, high = np.quantile(games, [(1 - coverage) / 2, (1 + coverage) / 2], axis=0)
            return low, high
        error = games.std(axis=0, ddof=1) / len(games) ** 0.5
    if error is None:
        return None
    width = _STANDARD_ERRORS * np.asarray(error, float)
    return mean - width, mean + width
