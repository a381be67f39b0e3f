"""On any data, regret is at most the sum of max(c_t, 0) z_t^2, with z_t = Y_t v_t."""

import numpy as np

import jaxminimax as jm
from experiments.claims.reference import HORIZON, domain_matrix, tracking_regret
from experiments.claims.report import BLUE, ORANGE, ROUNDING, THEORY, Report, label

GAMES = {1: (10.0, "First differences, λ = 10"), 2: (100.0, "Second differences, λ = 100")}


def run(report: Report) -> None:
    rng, draws = np.random.default_rng(0), report.size(20, 200)
    panels = report.panels(2, "The bound adapts to the data: heavy-tailed series of many scales")
    for panel, (order, (lam, name)) in zip(panels, GAMES.items(), strict=True):
        strategy = jm.solve(jm.Tracking(HORIZON, lam, jm.Smooth(order), jm.Bounded(order)))
        z = rng.standard_t(3, (draws, HORIZON)) * 10 ** rng.uniform(-2, 1, (draws, 1))
        series = np.linalg.solve(domain_matrix(order), z.T).T
        results = [jm.play(strategy, y) for y in series]
        moves = [np.asarray(result.predictions) for result in results]
        regret = np.array(
            [tracking_regret(*p, lam, order) for p in zip(moves, series, strict=True)]
        )
        c = np.asarray(strategy.coefficients.c)[order:]
        bound = z[:, order:] ** 2 @ np.maximum(c, 0)
        guarantee = np.array([result.certificate.guarantee for result in results])
        outside = sum(not result.certificate.in_domain for result in results)

        ratio = regret / bound
        if np.all(c >= 0):
            report.check_equal(ratio, 1, f"{name}: no c_t is negative, and regret equals the bound")
        else:
            statement = f"{name}: regret is {ratio.min():.2f} to {ratio.max():.2f} of the bound"
            report.check(ratio <= 1, statement)
        report.check(outside > 0, f"{outside} of the {draws} series leave the game's domain")
        report.check(
            bound <= guarantee * (1 + ROUNDING),
            f"the guarantee at the largest z is a median {np.median(guarantee / bound):.0f} "
            "times the bound",
        )
        panel.semilogx(
            bound, guarantee / bound, ".", color=ORANGE, label="guarantee at the largest z"
        )
        panel.plot(bound, ratio, ".", color=BLUE, label="regret")
        panel.axhline(1, **THEORY, label="the adaptive bound")
        panel.set_yscale("symlog", linthresh=1)
        panel.set_ylim(-100, 300)
        x = "the adaptive bound: sum of max(c, 0) z², for the differences z"
        label(
            panel, name, x, "multiple of the adaptive bound", "lower left" if order == 1 else None
        )
