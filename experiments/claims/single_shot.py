"""The single-shot game's value and move, on both sides of alpha = 0."""

import jax
import numpy as np

import jaxminimax as jm
from experiments.claims.report import COLOURS, THEORY, Report, label

STEP = 0.005


def brute_force(alpha: float, b: float) -> tuple[float, float]:
    """The value and move of min_a max_y (a - y)^2 + (alpha - 1) y^2 + 2 b y, on a grid."""
    moves, y = np.arange(-2, 2, STEP), np.linspace(-1, 1, round(2 / STEP) + 1)[:, None]
    worst = np.max((moves - y) ** 2 + (alpha - 1) * y**2 + 2 * b * y, axis=0)
    return worst.min(), moves[worst.argmin()]


def run(report: Report) -> None:
    panels = report.panels(2, "The single-shot game changes form at α = 0")
    alpha = np.linspace(-2, 2, 201)
    some = slice(None, None, report.size(25, 10))
    for b, colour in zip((0.3, 0.8, 1.5), COLOURS, strict=False):
        value, move, _ = map(np.asarray, jax.vmap(jm.single_shot, (0, None))(alpha, b))
        searched = np.array([brute_force(a, b) for a in alpha[some]]).T
        gap = np.abs(searched - [value[some], move[some]]).max()
        report.check(gap <= 2 * STEP, f"b = {b}: a grid search agrees to {gap:.0e}")

        published_move = b / (1 - np.minimum(alpha, 0))
        published = b * published_move + np.maximum(alpha, 0), published_move
        if b <= 1:
            report.check_equal([value, move], published, f"b = {b}: the published formulas hold")
        else:
            excess = np.max(published[0] - value)
            report.check(excess > 0.1, f"b = {b}: the published value is up to {excess:.2f} over")
        for panel, ours, dots, formula in zip(
            panels, (value, move), searched, published, strict=True
        ):
            panel.plot(alpha, ours, color=colour, label=f"b = {b}")
            panel.plot(alpha[some], dots, "o", color=colour, markersize=3)
            if b > 1:
                panel.plot(alpha, formula, **THEORY, label="formula for |b| ≤ 1")
    for panel, name in zip(panels, ("value", "minimax move"), strict=True):
        panel.axvline(0, color="0.85", zorder=0)
        label(panel, "Lines: jm.single_shot. Dots: a search on a grid", "α", name, "upper left")
