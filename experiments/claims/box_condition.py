"""The box condition of the regression theorem fails for most designs, at little cost."""

import jax
import numpy as np

import jaxminimax as jm
from experiments.claims.designs import ROUNDS, solved
from experiments.claims.report import Report, label, listed


def run(report: Report) -> None:
    rng, key = np.random.default_rng(0), jax.random.key(0)
    horizons = report.size((8, 256), (4, 8, 16, 32, 64, 128, 256))
    draws, bracketed = report.size((20, 2), (200, 10))
    left, right = report.panels(2, "The box condition seldom holds, but little is lost")
    for dim in 1, 2, 4:
        shares, widths = [], []
        for horizon in horizons:
            strategies = [solved(rng.normal(size=(horizon, dim))) for _ in range(draws)]
            shares.append(100 * np.mean([jm.is_exact(strategy) for strategy in strategies]))
            bounds = np.array([jm.bracket(strategy, key) for strategy in strategies[:bracketed]])
            widths.append(100 * np.mean(1 - bounds[:, 0] / bounds[:, 1]))
        report.check(shares[-1] < 5, f"d = {dim}: it holds for {listed(shares)}% of designs")
        report.check(max(widths) < 10, f"the value is within {listed(widths, '.1f')}% on average")
        left.semilogx(horizons, shares, "o-", label=f"d = {dim}")
        right.semilogx(horizons, widths, "o-", label=f"d = {dim}")
    label(left, f"Of {draws} Gaussian designs, labels in [−1, 1]", "horizon T", "% where it holds")
    label(right, "How far the true value may lie below the guarantee", "horizon T", "mean gap, %")

    t = np.arange(ROUNDS)
    groups, trend = solved(np.eye(4)[t % 4]), solved(np.vander(t / ROUNDS, 2))
    report.check(jm.is_exact(groups), "it holds for one-hot groups")
    reach = np.max(trend.coefficients.reach)
    report.check(reach > 1 and not jm.is_exact(trend), f"with a trend, moves can reach {reach:.2f}")
