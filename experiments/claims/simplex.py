"""The simplex game's value is r^2 times the sum of alpha_t, for aligned weights and the rest."""

import itertools

import jax
import numpy as np
from matplotlib.axes import Axes

import jaxminimax as jm
from experiments.claims import reference
from experiments.claims.report import THEORY, Report, label, listed

HORIZON, CLASSES = 4, 4
SEQUENCES = np.array(list(itertools.product(range(CLASSES), repeat=HORIZON)))


def centre(weight: np.ndarray, factor: float) -> np.ndarray:
    """The slides' centre for a diagonal weight. They have `factor` 1, and 1/2 is right."""
    share = weight / weight.sum()
    return share + factor * (1 - len(weight) * share)


def worst_loss(move: np.ndarray, weight: np.ndarray) -> float:
    return np.max(np.sum((np.eye(len(move)) - move) ** 2 / weight, axis=1))


def run(report: Report) -> None:
    left, right = report.panels(2, "The simplex game: value = r² × sum of α")
    _weights(report, left)

    dims = np.array(report.size((2, 10), (2, 3, 4, 6, 10, 20, 50)))
    radii = np.array([jm.solve(jm.Simplex(HORIZON, int(dim))).value for dim in dims])
    radii /= reference.alphas(HORIZON).sum()
    report.check_equal(radii, 1 - 1 / dims, f"with W = I and {listed(dims)} classes, r² = 1 - 1/K")
    smooth = np.linspace(2, dims[-1], 200)
    right.plot(dims, radii, "o", label="value / sum of α")
    right.plot(smooth, 1 - 1 / smooth, **THEORY, label="1 − 1/K")
    label(right, "More classes cost little (W = I)", "number of classes K", "r²")

    weight = np.array([1.0, 2.0, 3.0])
    right_loss, printed_loss = (worst_loss(centre(weight, factor), weight) for factor in (0.5, 1))
    report.check(
        right_loss < printed_loss,
        f"for W = diag(1, 2, 3) and one round, the printed centre can lose {printed_loss:.3f}, "
        f"and the corrected one {right_loss:.3f}",
    )


def _weights(report: Report, panel: Axes) -> None:
    last = np.geomspace(0.3, 12, report.size(8, 40))
    weights = [np.array([1, 1, 1, w]) for w in last]
    strategies = [jm.solve(jm.Simplex(HORIZON, CLASSES, weight)) for weight in weights]
    play = jax.jit(jax.vmap(jm.play, (None, 0)))
    results = [play(strategy, SEQUENCES) for strategy in strategies]
    values = np.array([strategy.value for strategy in strategies])
    regrets = np.array([result.regret for result in results])
    report.check_equal(regrets.max(1), values, "the worst of all 256 sequences costs the value")

    # If labels are drawn from the moves, the moves are the best response, so nobody does better.
    moves = np.array([result.predictions for result in results])
    chances = np.prod(np.sum(moves * np.eye(CLASSES)[SEQUENCES], axis=-1), axis=-1)
    report.check_equal(np.sum(chances * regrets, 1), values, "the maximin law forces the value")

    aligned = np.array([strategy.coefficients.aligned for strategy in strategies])
    report.check(aligned == (last <= 3), "W = diag(1, 1, 1, w) is aligned just when w <= 3")
    report.check_equal(regrets.min(1)[aligned], values[aligned], "then all sequences cost the same")
    centres = np.array([centre(weight, 0.5) for weight in weights])
    report.check_equal(moves[aligned, 0, 0], centres[aligned], "and the centre has the factor 1/2")

    panel.fill_between(last, regrets.min(1), values, alpha=0.2, label="regrets of all sequences")
    panel.semilogx(last, values, label="value")
    panel.axvline(3, **THEORY, label="aligned to the left of here")
    label(panel, "W = diag(1, 1, 1, w), four rounds", "w", "regret", "lower left")
