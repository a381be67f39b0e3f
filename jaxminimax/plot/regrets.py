"""Regret over the rounds of a game, beside the game's value."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from jaxminimax.plot.canvas import DATA, HINDSIGHT, PREDICTION, label, line, panels

_COLOURS = PREDICTION, HINDSIGHT, "#009E73", "#CC79A7", "#D55E00", "#56B4E9"
_DASHES = "-", "--", "-.", (0, (5, 1, 1, 1, 1, 1))
# Beyond this many times the value, a linear axis would flatten the strategy's line.
_LINEAR_RANGE = 10


def regret(
    curves: Mapping[str, ArrayLike],
    rounds: ArrayLike | None = None,
    *,
    value: float | None = None,
    value_name: str = "guarantee",
    title: str = "",
    axes: Axes | None = None,
) -> Figure:
    """Draws each learner's regret against the rounds played.

    Args:
        curves: Regrets by the learner's name, such as the `regrets` of a simulation.
        rounds: The number of rounds behind each point. By default 1, 2, 3 and so on.
        value: Drawn as a level line. Above it the axis is logarithmic, if a curve goes far higher.
        value_name: That line's label. Call it the value only where `is_exact` holds.
        title: Shown as it is.
        axes: Where to draw. By default in a new figure.

    Example:
        >>> figure = regret({"strategy": [0.5, 0.625]}, value=0.625, value_name="value")
        >>> [line.get_label() for line in figure.axes[0].lines]
        ['strategy', 'value']
    """
    lines = {name: np.asarray(curve, float) for name, curve in curves.items()}
    if not lines:
        raise ValueError("there is no curve to draw")
    first = next(iter(lines.values()))
    rounds = np.arange(1, first.size + 1) if rounds is None else np.asarray(rounds)
    for name, curve in lines.items():
        if curve.shape != (rounds.size,) or not curve.size:
            raise ValueError(
                f"the curve {name!r} must have one number for each of {rounds.size} rounds, got "
                f"shape {curve.shape}"
            )
    axes = axes or panels()[1][0]

    for i, (name, curve) in enumerate(lines.items()):
        style = {"color": _COLOURS[i % len(_COLOURS)], "linestyle": _DASHES[i % len(_DASHES)]}
        line(axes, rounds, curve, label=name, marker="o" * (len(curve) == 1), **style)
    if value is not None and np.isfinite(value):
        axes.axhline(value, color=DATA, linestyle=":", label=value_name)
        if value > 0 and any(np.any(curve > _LINEAR_RANGE * value) for curve in lines.values()):
            axes.set_yscale("symlog", linthresh=float(value))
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
    label(axes, title, "round", "regret")
    return axes.get_figure(root=True)  # pyright: ignore[reportReturnType]
