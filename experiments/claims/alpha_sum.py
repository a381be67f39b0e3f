"""The sum of alpha_t is ln T - ln ln T, with an error of order ln ln T / ln T."""

import numpy as np

import jaxminimax as jm
from experiments.claims import reference
from experiments.claims.report import THEORY, Report, label, listed


def run(report: Report) -> None:
    horizons = 10 ** np.array(report.size((2, 3, 4), (1, 2, 3, 4, 5, 6, 7)))
    # On the interval [-1, 1], the ball game's value is the sum itself.
    sums = np.array([jm.solve(jm.Ball(int(horizon), 1)).value for horizon in horizons])
    short = horizons <= 10**5
    recursion = [reference.alphas(horizon).sum() for horizon in horizons[short]]
    report.check_equal(sums[short], recursion, f"the sums {listed(sums, '.4f')} fit the recursion")

    log = np.log(horizons)
    excess, rate = sums - (log - np.log(log)), np.log(log) / log
    report.check(np.diff(excess) < 0, f"the excess over ln T - ln ln T falls: {listed(excess)}")
    ratio = excess / rate
    report.check((ratio > 1) & (ratio < 2), f"it is {listed(ratio)} times ln ln T / ln T")

    left, right = report.panels(2, "The sum of the coefficients α grows like ln T − ln ln T")
    left.semilogx(horizons, sums, "o-", label="sum of α over the T rounds")
    left.plot(horizons, log, "--", label="ln T")
    left.plot(horizons, log - np.log(log), **THEORY, label="ln T − ln ln T")
    label(left, "The sum", "horizon T", "value of the game on [−1, 1]")
    right.loglog(horizons, excess, "o-", label="sum of α − (ln T − ln ln T)")
    right.plot(horizons, 1 / rate, "--", label="ln T / ln ln T, as the slides print it")
    right.plot(horizons, rate, **THEORY, label="ln ln T / ln T")
    label(right, "The error term shrinks", "horizon T", "error")
