"""What a claim's script writes to: its checks and its figure."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

# Told apart with any common colour blindness.
BLUE, ORANGE, GREEN, PINK, RED = COLOURS = "#0072B2", "#E69F00", "#009E73", "#CC79A7", "#D55E00"
GREY = "#555555"
# How a published formula or a bound is drawn, over what was measured.
THEORY: dict[str, Any] = {"color": "black", "linestyle": ":", "linewidth": 1.3}
# Relative rounding error allowed in an identity. The claims run in float64.
ROUNDING = 1e-9


class Report:
    """One claim's checks and figure. `small` asks for the size that CI runs."""

    def __init__(self, small: bool) -> None:
        self.small, self.checks = small, []
        self.figure = Figure(figsize=(10, 3.8), dpi=110, layout="constrained")

    @property
    def passed(self) -> bool:
        return bool(self.checks) and all(self.checks)

    def size[Size](self, small: Size, full: Size) -> Size:
        return small if self.small else full

    def check(self, holds: Any, statement: str) -> None:
        """Records a statement, which holds if `holds` has entries and all of them are true."""
        self.checks.append(bool(np.size(holds) and np.all(holds)))
        print(f"  {'ok    ' if self.checks[-1] else 'FAILED'} {statement}", flush=True)

    def check_equal(self, got: Any, wanted: Any, statement: str, within: float = ROUNDING) -> None:
        """Checks the largest difference, as a share of the largest entry of `wanted`."""
        error = np.max(np.abs(np.asarray(got) - np.asarray(wanted))) / np.max(np.abs(wanted))
        self.check(error <= within, f"{statement} (error {error:.0e})")

    def panels(self, count: int, title: str = "", **options: Any) -> list[Axes]:
        """Panels side by side, under a title that states the finding."""
        self.figure.suptitle(title, x=0.01, ha="left", fontweight="bold")
        panels = list(self.figure.subplots(1, count, squeeze=False, **options)[0])
        for panel in panels:
            panel.spines[["top", "right"]].set_visible(False)
            panel.set_prop_cycle(color=COLOURS)
        return panels

    def save(self, path: Path) -> None:
        """Writes the figure with a palette, which makes the file a third of the size."""
        canvas = FigureCanvasAgg(self.figure)
        with rc_context({"axes.formatter.min_exponent": 4}):
            canvas.draw()
        image = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
        image.quantize(256, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE).save(path)


def label(panel: Axes, title: str, x: str, y: str, legend: str | None = "best") -> None:
    """Names a panel and its axes. `legend` says where to list what was drawn with a label."""
    panel.set_title(title, loc="left", fontsize=10)
    panel.set(xlabel=x, ylabel=y)
    if legend and panel.get_legend_handles_labels()[0]:
        panel.legend(loc=legend, fontsize=8.5, frameon=False)


def listed(values: Any, style: str = ".3g") -> str:
    return ", ".join(format(float(value), style) for value in values)
