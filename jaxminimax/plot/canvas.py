"""What every picture shares: the figure, the colours, labels and long lines."""

import io
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jaxminimax.host.extras import install_command

try:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
except ModuleNotFoundError as error:
    error.add_note(f"Plots need an extra. Install it with: {install_command('plot')}")
    raise

# Told apart in grey and with any common colour blindness.
DATA, PREDICTION, HINDSIGHT, SHADE = "#555555", "#0072B2", "#E69F00", "#EEEEEE"
MAX_POINTS = 4_000


class _Picture(Figure):
    """A figure that a notebook shows even if pyplot has never been used."""

    def _repr_png_(self) -> bytes:
        self.savefig(picture := io.BytesIO(), format="png")
        return picture.getvalue()


def panels(count: int = 1) -> tuple[Figure, list[Axes]]:
    """A figure with `count` panels, one above another. It opens no window.

    Example:
        >>> figure, axes = panels(2)
        >>> len(axes)
        2
    """
    # Fixed margins, in inches: a layout engine would draw the whole figure twice.
    height = 4.0 if count == 1 else 2.8
    figure = _Picture(figsize=(10, height * count), dpi=120)
    top, bottom = 0.65, 0.55
    box = (height - top - bottom) / (height * count)
    corners = [(row + bottom / height) / count for row in reversed(range(count))]
    axes = [figure.add_axes((0.09, corner, 0.89, box)) for corner in corners]
    for panel in axes:
        panel.spines[["top", "right"]].set_visible(False)
    return figure, axes


def label(axes: Axes, title: str = "", x: str = "", y: str = "") -> None:
    """Names a panel and its axes. The text is shown as it is, never read as mathematics."""
    plain: dict[str, Any] = {"parse_math": False, "usetex": False}
    axes.set_title(_one_line(title, 110), loc="left", y=1, pad=24, fontsize=11, **plain)
    axes.set_xlabel(_one_line(x, 80), **plain)
    axes.set_ylabel(_one_line(y, 30), **plain)


def line(axes: Axes, times: NDArray, values: NDArray, **style: Any) -> None:
    """Draws a line. A long one keeps only each short stretch's extremes, which look the same."""
    if len(values) > MAX_POINTS:
        size = -(-2 * len(values) // MAX_POINTS)
        padded = np.pad(values, (0, -len(values) % size), constant_values=np.nan).reshape(-1, size)
        low, high = (np.nan_to_num(sign * padded, nan=np.inf).argmin(axis=1) for sign in (1, -1))
        starts = size * np.arange(len(padded))
        kept = np.unique(np.concatenate([starts + low, starts + high]))
        times, values = times[kept], values[kept]
    axes.plot(times, values, **style)


def band(axes: Axes, times: NDArray, low: NDArray, high: NDArray, color: str) -> None:
    """Shades between two lines. A long band keeps the widest extent of each short stretch."""
    if len(times) > MAX_POINTS:
        starts = np.linspace(0, len(times) - 1, MAX_POINTS).astype(int)
        times, low, high = (
            times[starts],
            np.fmin.reduceat(low, starts),
            np.fmax.reduceat(high, starts),
        )
    axes.fill_between(times, low, high, color=color, alpha=0.2, linewidth=6 * (len(times) == 1))


def _one_line(text: str, width: int) -> str:
    text = "".join(c if c.isprintable() else " " for c in text)
    return text if len(text) <= width else text[: width - 1] + "…"
