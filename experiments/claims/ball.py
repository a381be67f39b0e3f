"""The ball game's value is lambda_max(inv W) times the sum of alpha_t, in any dimension."""

import jax
import numpy as np

import jaxminimax as jm
from experiments.claims import reference
from experiments.claims.report import THEORY, Report, label, listed

HORIZON = 100


def published_value(weight: np.ndarray) -> float:
    """The sum of lambda_max(A_t), by the slides' recursion."""
    metric, value = np.linalg.inv(weight), 0.0
    A = metric / HORIZON
    for _ in range(HORIZON):
        top = np.linalg.eigvalsh(A)[-1]
        A, value = A @ np.linalg.solve(metric + top * np.eye(len(A)) - A, A) + A, value + top
    return value


def run(report: Report) -> None:
    rng, total = np.random.default_rng(0), reference.alphas(HORIZON).sum()
    left, right = report.panels(2, "The ball game: only the largest eigenvalue of W⁻¹ matters")
    dims, tops = report.size((3,), (2, 3, 10)), []
    for dim in dims:
        roots = rng.normal(size=(report.size(4, 15), dim, 2 * dim))
        weights = roots @ roots.mT / (2 * dim)
        strategies = [jm.solve(jm.Ball(HORIZON, dim, weight)) for weight in weights]
        values = np.array([strategy.value for strategy in strategies])
        tops.append(1 / np.linalg.eigvalsh(weights)[:, 0])
        played = [jm.simulate(strategy, key=jax.random.key(0)).regret for strategy in strategies]
        report.check_equal(values, tops[-1] * total, f"d = {dim}: the value fits the formula")
        report.check_equal(values, list(map(published_value, weights)), "and the recursion for A_t")
        report.check_equal(played, values, "and the regret against the maximin adversary")
        left.loglog(tops[-1], played, "o", markersize=4, label=f"random W in {dim} dimensions")
    span = np.array([np.min(tops), np.max(tops)])
    left.plot(span, span * total, **THEORY, label="largest eigenvalue × sum of α")
    label(left, "Against the maximin adversary, T = 100", "largest eigenvalue of W⁻¹", "regret")

    dims = report.size((1, 10), (1, 2, 3, 10, 100, 1000))
    values = [jm.solve(jm.Ball(HORIZON, dim)).value for dim in dims]
    report.check_equal(values, total, f"with W = I it is {total:.4f} for d = {listed(dims, 'g')}")
    right.semilogx(dims, values, "o", label="value")
    right.axhline(total, **THEORY, label="sum of α")
    right.set_ylim(0, 1.3 * total)
    label(right, "W = I, T = 100", "dimension", "value", "lower right")
