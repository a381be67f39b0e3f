"""In regression the sum of h_t is at most d log2(1 + T/d), whatever the design."""

import numpy as np

from experiments.claims import reference
from experiments.claims.designs import FEATURES, ROUNDS, solved
from experiments.claims.report import ROUNDING, THEORY, Report, label, listed


def published_h(design: np.ndarray) -> np.ndarray:
    """x_t' P_t x_t, by the slides' recursion."""
    P, h = np.linalg.inv(design.T @ design), []
    for x in design[::-1]:
        h.append(x @ P @ x)
        P = P + np.outer(P @ x, P @ x)
    return np.array(h[::-1])


def run(report: Report) -> None:
    rng, t = np.random.default_rng(0), np.arange(ROUNDS)
    designs = {
        "Gaussian": rng.normal(size=(ROUNDS, FEATURES)),
        "cubic trend": np.vander(t / ROUNDS, FEATURES),
        "four groups in turn": np.eye(FEATURES)[t % FEATURES],
        "Cauchy": rng.standard_cauchy((ROUNDS, FEATURES)),
    }
    horizons = np.geomspace(FEATURES, ROUNDS, report.size(4, 13)).round().astype(int)
    bound = FEATURES * np.log2(1 + horizons / FEATURES)
    left, right = report.panels(2, "Regression with d = 4: worst regret grows like d log T")
    for name, design in designs.items():
        sums = np.array([solved(design[:horizon]).value for horizon in horizons])
        holds = sums <= bound * (1 + ROUNDING)
        report.check(holds, f"{name}: {listed((sums / bound)[[0, -1]])} of it at T = 4 and 256")
        h = np.asarray(solved(design).coefficients.h)
        report.check_equal(h, published_h(design), "h_t fits the recursion for P_t", within=1e-7)
        left.semilogx(horizons, sums, "o-", markersize=3, label=name)
        right.semilogy(t + 1, h, ".", markersize=3, label=name)
    left.plot(horizons, bound, **THEORY, label="d log₂(1 + T/d)")
    label(left, "The guarantee for labels in [−1, 1]", "horizon T", "sum of h")
    label(right, "Each round's share, T = 256", "round", "h, in the same colours", None)

    h = solved(np.ones((ROUNDS, 1))).coefficients.h
    report.check_equal(h, reference.alphas(ROUNDS), "with an intercept alone, h_t is alpha_t")
