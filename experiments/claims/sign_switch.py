"""With a second-order penalty, c_t is complicated, and can switch sign from round to round."""

import numpy as np

import jaxminimax as jm
from experiments.claims.reference import HORIZON, forms
from experiments.claims.report import Report, label, listed

LAMS = 1.0, 10.0, 100.0, 10_000.0
DOMAINS = {1: "First differences are bounded", 2: "Second differences are bounded"}


def run(report: Report) -> None:
    panels = report.panels(2, "The curvature c of each round, with a penalty on second differences")
    for panel, (order, name) in zip(panels, DOMAINS.items(), strict=True):
        games = [jm.Tracking(HORIZON, lam, jm.Smooth(2), jm.Bounded(order)) for lam in LAMS]
        c = np.array([jm.solve(game).coefficients.c for game in games])
        dense = [[R[-1, -1] for R in forms(lam, 2, order)] for lam in LAMS]
        report.check_equal(c, dense, f"{name}: c_t fits the recursion for R_t", within=1e-6)
        switches = np.sum(np.diff(c < 0), axis=1)
        holds = switches == 0 if order == 1 else switches.max() > HORIZON // 2
        report.check(holds, f"at λ = {listed(LAMS, 'g')} it switches {listed(switches)} times")
        for lam, curve in zip(LAMS, c, strict=True):
            style = {"linewidth": 0.6, "marker": ".", "markersize": 4}
            panel.plot(np.arange(3, HORIZON + 1), curve[2:], **style, label=f"λ = {lam:,.0f}")
        panel.axhline(0, color="black", linewidth=0.8)
        panel.set_ylim(-0.3, 1)
        label(panel, name, "round", "c")
        panel.legend(loc="upper center", ncols=4, fontsize=8.5, frameon=False, columnspacing=1)
