"""If K and v_t are banded then inv(R_t) is banded too, although R_t is dense."""

import numpy as np
from matplotlib.colors import LogNorm

import jaxminimax as jm
from experiments.claims.reference import HORIZON, forms, penalty_matrix
from experiments.claims.report import Report, label

ROUND, LAM, ORDER = 21, 100.0, 2


def run(report: Report) -> None:
    start = (np.eye(HORIZON) + LAM * penalty_matrix(ORDER))[:ROUND, :ROUND]
    for order in report.size((2,), (0, 1, 2)):
        strategy = jm.solve(jm.Tracking(HORIZON, LAM, jm.Smooth(ORDER), jm.Bounded(order)))
        R = np.asarray(strategy.coefficients.R(ROUND))
        inverse = np.linalg.inv(R)
        wanted = forms(LAM, ORDER, order)[ROUND - 1]
        report.check_equal(R, wanted, f"domain of order {order}: R_t fits the dense recursion")
        report.check(np.abs(R) > 1e-6, "R_t has no zero entry")
        corner, outside = ORDER + order, inverse.copy()
        outside[-corner:, -corner:] = start[-corner:, -corner:]
        statement = f"inv(R_t) is I + λK, but for its last {corner} x {corner} corner"
        report.check_equal(outside, start, statement)

    title = f"Round {ROUND} of {HORIZON}: second differences are penalised and bounded, λ = 100"
    panels = report.panels(3, title)
    matrices = {
        "R is dense": R,
        "R⁻¹ is banded": inverse,
        "R⁻¹ − (I + λK) is only a corner": inverse - start,
    }
    for panel, (name, matrix) in zip(panels, matrices.items(), strict=True):
        sizes = np.ma.masked_less(np.abs(matrix), 1e-6)
        edges = 0.5, ROUND + 0.5, ROUND + 0.5, 0.5
        image = panel.imshow(sizes, "viridis_r", LogNorm(1e-6, 1e3), extent=edges)
        panel.set(xticks=[1, 10, 20], yticks=[1, 10, 20])
        panel.spines[:].set_visible(True)
        label(panel, name, "column", "row")
    report.figure.colorbar(image, ax=panels, label="size of the entry (white: below 10⁻⁶)")
