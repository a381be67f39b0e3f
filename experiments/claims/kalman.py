"""The Kalman filter's worst case is many times ours, and on its own model it is a little better."""

import jax
import numpy as np

import jaxminimax as jm
from experiments.claims.reference import HORIZON, tracking_regret
from experiments.claims.report import (
    BLUE,
    GREEN,
    ORANGE,
    PINK,
    ROUNDING,
    THEORY,
    Report,
    label,
    listed,
)
from experiments.claims.tuned import best_smoothing, least_smoothing_loss


def worst_for_kalman(game: jm.Tracking) -> jm.Simulation:
    """The legal series on which a search finds the Kalman filter's regret largest."""
    return jm.worst_case(game, jm.rivals.kalman_filter(game), jax.random.key(0))


def loss_ratio(game: jm.Tracking, y: np.ndarray) -> float:
    """Our loss over the Kalman filter's, on a series or on all the columns of `y`."""
    filtered = jm.rivals.kalman_filter(game)
    assert isinstance(filtered, jm.Strategy)
    return float(jm.play(jm.solve(game), y).loss) / float(jm.play(filtered, y).loss)


def run(report: Report) -> None:
    lams = np.geomspace(0.1, 100, report.size(4, 13))
    decades = slice(None, None, len(lams) // 3)
    games = [jm.Tracking(HORIZON, lam) for lam in lams]
    values = np.array([jm.solve(game).value for game in games])
    found = [worst_for_kalman(game) for game in games]
    moves, series = np.array([(one.predictions, one.outcomes) for one in found]).swapaxes(0, 1)
    theirs = np.array(list(map(tracking_regret, moves, series, lams, strict=True)))
    ours = np.array([one.strategy_regret for one in found])
    report.check(np.abs(np.diff(series)) <= 1 + ROUNDING, "no series changes by more than 1")
    report.check(ours <= values * (1 + ROUNDING), "our regret stays within the guarantee")
    report.check(
        theirs > values,
        f"at λ = {listed(lams[decades])} the Kalman filter's is "
        f"{listed((theirs / values)[decades])} times the guarantee",
    )
    rates = report.size(4, 20)
    smoothed = np.array([best_smoothing(jm.solve(game), rates).worst.regret for game in games])
    report.check(
        smoothed > values,
        f"the best smoothing's is {listed((smoothed / values)[decades], '.3f')} times",
    )
    left, right = report.panels(
        2, "Against the Kalman filter and smoothing: less regret at worst, seldom less loss"
    )
    left.loglog(lams, theirs, "o-", color=ORANGE, label="Kalman filter, on the worst series found")
    left.plot(lams, smoothed, "s-", color=PINK, label="exponential smoothing, at its best rate")
    left.plot(lams, ours, "o", color=BLUE, label="ours, on the filter's series")
    left.plot(lams, values, **THEORY, label="our guarantee, for every series")
    left.set_ylim(1)
    label(left, "Worst case: T = 100, changes of at most 1", "λ", "regret")

    rng, draws = np.random.default_rng(0), 1000
    steps, noise = rng.normal(size=(2, HORIZON, draws))
    walk, drift = np.cumsum(steps, axis=0), 0.1 * np.arange(HORIZON)[:, None]
    matched, drifting = (
        np.array([loss_ratio(g, walk / np.sqrt(float(g.lam)) + noise + trend) for g in games])
        for trend in (0, drift)
    )
    report.check(
        (matched > 1) & (matched < 1.15),
        f"on the filter's own model our loss is {listed(matched[decades], '.3f')} times its loss",
    )
    report.check(drifting[-1] < 1, f"with a drift added, {listed(drifting[decades], '.3f')} times")
    drifts = [walk / np.sqrt(lam) + noise + drift for lam in lams]
    pairs = zip(games, drifts, strict=True)
    tuned = np.array([jm.play(game, y).loss / least_smoothing_loss(y) for game, y in pairs])
    report.check(
        tuned > 1, f"over smoothing tuned on those series, {listed(tuned[decades], '.3f')}"
    )
    right.semilogx(lams, matched, "o-", label="random walk plus noise: the filter's own model")
    right.plot(lams, drifting, "s-", color=GREEN, label="the same, with a drift of 0.1 a round")
    right.plot(lams, tuned, "^-", color=PINK, label="with the drift, against the best smoothing")
    right.axhline(1, **THEORY)
    label(right, f"Ordinary data: {draws} series", "λ", "our loss / the rival's")
