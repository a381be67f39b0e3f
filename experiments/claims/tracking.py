"""The README's picture: a real series, and the worst case that the strategy guards against."""

import jax
import numpy as np

import jaxminimax as jm
from experiments.claims.kalman import loss_ratio, worst_for_kalman
from experiments.claims.reference import tracking_regret
from experiments.claims.report import (
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    PINK,
    RED,
    ROUNDING,
    THEORY,
    Report,
    label,
)
from experiments.claims.tuned import best_of, best_smoothing, least_smoothing_loss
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
        f"{loss_ratio(game, flow):.3f} times the Kalman filter's, and "
        f"{float(result.loss) / least_smoothing_loss(flow):.3f} times the best smoothing's",
    )
    left, right = report.panels(2, width_ratios=(3, 2))
    left.plot(years, flow, ".", color=GREY, label="yearly flow")
    left.plot(years, jm.hindsight(game, flow), color=ORANGE, linewidth=2.5, label="hindsight path")
    left.plot(years[1:], np.array(result.predictions)[1:], color=BLUE, label="online prediction")
    title = "The Nile at Aswan, each year predicted from those before (λ = 10)"
    label(left, title, "year", "flow, 10⁸ m³", "upper right")

    value, search = float(strategy.value), report.size({}, {"restarts": 64})
    smoothing = best_smoothing(strategy, report.size(5, 20), **search)
    steps = 2 ** report.size(np.ones(1), np.linspace(-1, 2, 13))
    ader = best_of(strategy, lambda step: jm.rivals.ader(game, step), steps, **search)
    lams = report.size([1.0], np.geomspace(0.25, 8, 11))
    refiltered = best_of(
        strategy, lambda lam: jm.rivals.kalman_filter(jm.Tracking(len(flow), lam)), lams, **search
    )
    rivals = {
        "Kalman filter": (worst_for_kalman(game), RED),
        "exponential smoothing, best rate": (smoothing.worst, GREEN),
        "Ader, best step": (ader.worst, PINK),
    }
    rounds = np.arange(1, len(flow) + 1)
    for name, (found, colour) in rivals.items():
        y = np.asarray(found.outcomes)
        theirs = running_regret(np.asarray(found.predictions), y)
        report.check(np.abs(np.diff(y)) <= 1 + ROUNDING, f"{name}: its worst series is legal")
        report.check(
            theirs[-1] > value >= found.strategy_regret - ROUNDING,
            f"it regrets {theirs[-1]:.1f}, and we {found.strategy_regret:.1f}. Its loss is "
            f"{found.loss / jm.play(strategy, y).loss:.2f} times ours",
        )
        right.plot(rounds, theirs, color=colour, label=f"{name}: {theirs[-1]:.0f}")
    report.check(
        refiltered.worst.regret > value,
        f"the best rate is {smoothing.parameter:.2f} and step {ader.parameter:.2f}. A Kalman "
        f"filter at its best λ, {refiltered.parameter:.2f}, regrets {refiltered.worst.regret:.1f}",
    )

    hardest = jm.simulate(strategy, key=jax.random.key(0))
    ours = running_regret(np.asarray(hardest.predictions), np.asarray(hardest.outcomes))
    report.check_equal(ours[-1], value, f"our own worst case is the guarantee, {value:.1f}")
    right.plot(rounds, ours, color=BLUE, label=f"jaxminimax: {ours[-1]:.0f}")
    right.axhline(value, **THEORY, label=f"guaranteed in advance: {value:.0f}")
    right.set_ylim(0, 3.4 * value)
    label(
        right,
        "Worst cases, if no change exceeds 1",
        "round",
        "regret",
        "upper right",
    )
