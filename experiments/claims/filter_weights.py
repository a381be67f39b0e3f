"""The vanilla strategy's weights decay exponentially, and sum to less than 1."""

import numpy as np

import jaxminimax as jm
from experiments.claims.reference import HORIZON
from experiments.claims.report import THEORY, Report, label, listed

ROUND, LAGS = 70, np.arange(1, 21)


def weights(game: jm.Tracking) -> np.ndarray:
    """The weights of one round's prediction, with the latest outcome's first."""
    return np.asarray(jm.solve(game).coefficients.weights(ROUND))[::-1]


def run(report: Report) -> None:
    left, right = report.panels(2, "The minimax strategy is close to an exponential filter")
    for lam in 1, 10, 100:
        found = weights(jm.Tracking.vanilla(HORIZON, float(lam)))
        rate = (1 + 2 * lam - np.sqrt(1 + 4 * lam)) / (2 * lam)
        statement = f"λ = {lam}: each weight is {rate:.3f} of the one after it"
        report.check_equal(found[LAGS] / found[LAGS - 1], rate, statement, within=1e-3)
        left.semilogy(LAGS, found[LAGS - 1], "o", markersize=4, label=f"λ = {lam}")
        name = "decay at the rate (1 + 2λ − √(1 + 4λ)) / 2λ" if lam == 100 else None
        left.plot(LAGS, found[0] * rate ** (LAGS - 1), **THEORY, label=name)
    left.set_xticks([1, 5, 10, 15, 20])
    label(left, f"Vanilla game, round {ROUND} of {HORIZON}", "rounds back", "weight", "lower left")

    lams = np.geomspace(0.01, 100, 17)
    vanilla = np.array([weights(jm.Tracking.vanilla(HORIZON, lam)).sum() for lam in lams])
    default = np.array([weights(jm.Tracking(HORIZON, lam)).sum() for lam in lams])
    report.check(vanilla < 1, f"at λ = 1, 10 and 100 they sum to {listed(vanilla[8::4], '.2f')}")
    report.check_equal(default, 1, "the default game's weights sum to 1")
    right.semilogx(lams, vanilla, label="vanilla game: outcomes are bounded")
    right.plot(lams, default, label="default game: changes are bounded")
    label(right, "What it predicts for a series that is always 1", "λ", "sum of the weights")
