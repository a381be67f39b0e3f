"""Where the no-clipping condition fails, the linear strategy is still close to minimax."""

import jax
import numpy as np

import jaxminimax as jm
from experiments.claims.reference import HORIZON
from experiments.claims.report import BLUE, ORANGE, THEORY, Report, label, listed

LAM = 100.0


def run(report: Report) -> None:
    key, lams = jax.random.key(0), np.geomspace(1, 1e4, report.size(5, 17))
    decades = slice(len(lams) // 4, None, len(lams) // 4)
    left, right = report.panels(2, "The default game, solved without the no-clipping condition")
    for horizon in report.size([HORIZON], [HORIZON, 1000]):
        games = [jm.Tracking(horizon, lam) for lam in lams]
        lower, upper, error = np.transpose([jm.bracket(jm.Clipped(game), key) for game in games])
        forced, linear, _ = np.transpose([jm.bracket(game, key) for game in games])
        report.check(
            (lower > 0.98 * upper) & (lower - 3 * error <= linear * (1 + 1e-9)),
            f"T = {horizon}, λ = {listed(lams[decades], 'g')}: the value is from "
            f"{listed(lower[decades], '.3f')} to {listed(upper[decades], '.3f')}, with standard "
            f"errors of at most {error.max():.0e}",
        )
        report.check(
            (forced > 0.95 * linear) & (forced <= upper * (1 + 1e-4)),
            f"the linear strategy guarantees {listed(linear[decades], '.3f')}. Its bracket starts "
            f"at {listed(forced[decades], '.3f')}, and is at most "
            f"{np.max(1 - forced / linear):.1%} wide",
        )
        [line] = left.semilogx(lams, 100 * (1 - lower / linear), label=f"T = {horizon}")
        gaps = 100 * (1 - np.array([lower, upper]) / linear)
        left.fill_between(lams, *gaps, color=line.get_color(), alpha=0.3, linewidth=0)
    label(
        left,
        "The value's distance below the linear guarantee, with the grid's error",
        "λ",
        "gap, %",
    )

    game = jm.Tracking(HORIZON, LAM)
    finer = np.array(
        [
            jm.bracket(jm.Clipped(game, cells), key)
            for cells in report.size([512], [128, 256, 512, 1024])
        ]
    )
    widths = finer[:, 1] - finer[:, 0]
    report.check(
        widths < 0.01 * finer[:, 1], f"at λ = {LAM:g}, grids leave {listed(widths, '.1e')}"
    )

    offsets, moves, _ = jm.solve(jm.Clipped(game)).coefficients
    jump = 1.0 * (np.arange(HORIZON) >= HORIZON // 2 - 1)
    ours, filtered = (
        np.asarray(jm.simulate(game, learner, jm.replay(jump)).predictions) - 1
        for learner in (None, jm.rivals.kalman_filter(game))
    )
    slope = ours[HORIZON // 2] / filtered[HORIZON // 2]
    shown = np.asarray(offsets) < 1.6
    right.plot(offsets[shown], slope * offsets[shown], color=ORANGE, label="the linear strategy")
    right.plot(offsets[shown], moves[HORIZON // 2, shown], color=BLUE, label="the clipped game's")
    right.axhline(1, **THEORY, label="the domain's edge")
    label(
        right,
        f"Round {HORIZON // 2 + 1} of {HORIZON}, λ = {LAM:g}",
        "Kalman mean less the last outcome",
        "predicted change",
    )
