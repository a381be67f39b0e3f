"""On the ellipse sum h_t y_t^2 = R, the strategy's regret is R whatever the signs, and minimax."""

import itertools

import jax
import numpy as np

import jaxminimax as jm
from experiments.claims.reference import regression_regret
from experiments.claims.report import BLUE, ORANGE, THEORY, Report, label

HORIZON = 10
SIGNS = np.array(list(itertools.product((-1.0, 1.0), repeat=HORIZON)))


def ridge_moves(design: np.ndarray, y: np.ndarray, ridge: float, ahead: int) -> np.ndarray:
    """Online ridge, or with one row `ahead` Vovk-Azoury-Warmuth, for each column of `y`."""
    grams = (
        ridge * np.eye(2) + design[: t + ahead].T @ design[: t + ahead] for t in range(HORIZON)
    )
    return np.array(
        [design[t] @ np.linalg.solve(gram, design[:t].T @ y[:t]) for t, gram in enumerate(grams)]
    )


def run(report: Report) -> None:
    rng = np.random.default_rng(0)
    design = np.vander(np.linspace(-1, 1, HORIZON), 2)
    strategy = jm.solve(jm.Regression(design, bound=1.0, domain="ellipse"))
    h, play = np.asarray(strategy.coefficients.h), jax.jit(jax.vmap(jm.play, (None, 1)))

    sizes = rng.uniform(0.5, 1.5, HORIZON)
    signed = (SIGNS * sizes / np.sqrt(h @ sizes**2)).T
    ridge, ahead = min(
        itertools.product(np.geomspace(0.01, 100, 41), (0, 1)),
        key=lambda rival: regression_regret(
            ridge_moves(design, signed, *rival), design, signed
        ).max(),
    )
    name = f"{'Vovk-Azoury-Warmuth' if ahead else 'online ridge'}, ridge {ridge:.2g}"

    def regrets(y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        moves = np.asarray(play(strategy, y).predictions).T, ridge_moves(design, y, ridge, ahead)
        return regression_regret(moves[0], design, y), regression_regret(moves[1], design, y)

    ours, theirs = regrets(signed)
    report.check_equal(ours, strategy.value, "all 1,024 choices of signs cost R = 1")
    report.check(theirs.max() > 1, f"{name}: {theirs.min():.2f} to {theirs.max():.2f}")
    left, right = report.panels(2, "The ellipse game: regret is the sum of h y², on any labels")
    left.plot(np.sort(theirs), color=ORANGE, label=name)
    left.plot(np.sort(ours), color=BLUE, label="minimax")
    left.set_ylim(0)
    label(left, "One set of sizes with R = 1", "the 1,024 choices of signs, by regret", "regret")

    y = rng.normal(size=SIGNS.T.shape) * 10 ** rng.uniform(-1, 1, len(SIGNS))
    (ours, theirs), budget = regrets(y), h @ y**2
    report.check_equal(ours / budget, 1, "the strategy need not know R")
    right.loglog(budget, theirs, ".", color=ORANGE, markersize=2, label=name)
    right.plot(budget, ours, ".", color=BLUE, markersize=3, label="minimax")
    right.axline((1, 1), (10, 10), **THEORY, label="regret = R")
    label(right, "Gaussian labels of many scales", "R = sum of h y²", "regret")

    # Zeros, and then a fair coin: no move beats 0, so no learner's mean regret is below this.
    coin = np.outer(np.eye(HORIZON)[-1], [-1, 1]) / np.sqrt(h[-1])
    forced = regression_regret(0 * coin, design, coin)
    report.check_equal(forced, 1, "a last-round coin forces R from any learner")
