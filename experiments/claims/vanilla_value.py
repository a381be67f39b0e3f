"""The vanilla game's value is of order T / sqrt(1 + lam), while lam is well below T^2."""

import numpy as np

import jaxminimax as jm
from experiments.claims.reference import HORIZON
from experiments.claims.report import ROUNDING, THEORY, Report, label


def run(report: Report) -> None:
    lams = np.geomspace(1e-2, 1e8, report.size(21, 61))
    left, right = report.panels(
        2, "The vanilla game's value is about T / √(1 + λ), while λ is well below T²"
    )
    for horizon in report.size((HORIZON, 10_000), (HORIZON, 10_000, 400_000)):
        values = np.array([jm.solve(jm.Tracking.vanilla(horizon, lam)).value for lam in lams])
        ratio = values * np.sqrt(1 + lams) / horizon
        inside = ratio[lams <= horizon**2 / 100]
        report.check(
            inside.min() > 0.5 and ratio.max() <= 1 + ROUNDING,
            f"T = {horizon}: the ratio is {inside.min():.3f} to {inside.max():.3f} up to T²/100",
        )
        if horizon == HORIZON:
            limit = horizon * (horizon + 2) / (6 * lams[-1])
            statement = f"at λ = 1e8 it is {ratio[-1]:.4f}, and the value is T(T + 2)/(6λ)"
            report.check_equal(values[-1], limit, statement, within=1e-3)
        left.loglog(lams, values / horizon, label=f"T = {horizon:,}")
        right.semilogx(lams, ratio, label=f"T = {horizon:,}")
    left.plot(lams, 1 / np.sqrt(1 + lams), **THEORY, label="1 / √(1 + λ)")
    label(left, "Regret per round", "λ", "value / T")
    right.axhline(1, **THEORY)
    label(right, "The ratio of the two", "λ", "value × √(1 + λ) / T", "lower left")
