"""The README's picture: a real series, and the worst case that the strategy guards against."""

import numpy as np

import jaxminimax as jm
from experiments.claims.kalman import loss_ratio, worst_for_kalman
from experiments.claims.reference import tracking_regret
from experiments.claims.report import BLUE, GREY, ORANGE, RED, ROUNDING, THEORY, Report, label
from jaxminimax.data import nile

LAM = 10.0


def running_regret(predictions: np.ndarray, y: np.ndarray) -> list[float]:
    return [0.0] + [tracking_regret(predictions[:t], y[:t], LAM) for t in range(2, len(y) + 1)]


def run(report: Report) -> None:
    years, flow = nile()
    game = jm.Tracking(len(flow), LAM)
    strategy = jm.solve(game)
    result = jm.play(strategy, flow)
    report.check(
        result.regret <= result.certificate.guarantee,
        "on the Nile, regret is within the guarantee, and our loss is "
        f"{loss_ratio(game, flow):.3f} times the Kalman filter's",
    )
    left, right = report.panels(2, width_ratios=(3, 2))
    left.plot(years, flow, ".", color=GREY, label="yearly flow")
    left.plot(years, jm.hindsight(game, flow), color=ORANGE, linewidth=2.5, label="hindsight path")
    left.plot(years[1:], np.array(result.predictions)[1:], color=BLUE, label="online prediction")
    title = "The Nile at Aswan, each year predicted from those before (λ = 10)"
    label(left, title, "year", "flow, 10⁸ m³", "upper right")

    found, value = worst_for_kalman(game), float(strategy.value)
    y = np.asarray(found.outcomes)
    theirs = running_regret(np.asarray(found.predictions), y)
    ours = running_regret(np.asarray(jm.play(strategy, y).predictions), y)
    report.check(np.abs(np.diff(y)) <= 1 + ROUNDING, "the worst series is legal")
    report.check_equal(ours[-1], value, f"it is our worst case too, at the guarantee {value:.1f}")
    report.check(
        theirs[-1] > 10 * value,
        f"the Kalman filter's regret is {theirs[-1]:.0f}, "
        f"and its loss is {1 / loss_ratio(game, y):.2f} times ours",
    )
    rounds = np.arange(1, len(y) + 1)
    right.plot(rounds, theirs, color=RED, label=f"Kalman filter: {theirs[-1]:.0f}")
    right.plot(rounds, ours, color=BLUE, label=f"jaxminimax: {ours[-1]:.0f}")
    right.axhline(value, **THEORY, label=f"guaranteed in advance: {value:.0f}")
    label(right, "Worst case, if no change exceeds 1", "round", "regret", "upper left")
