"""Our regret is below Vovk-Azoury-Warmuth's bound and worst case, but often above its regret."""

import functools

import jax
import numpy as np

import jaxminimax as jm
from experiments.claims.designs import FEATURES, ROUNDS, solved
from experiments.claims.reference import regression_regret
from experiments.claims.report import COLOURS, Report, label, listed
from experiments.claims.tuned import best_of

NAMES = "ours", "Vovk-Azoury-Warmuth", "online ridge"
RIVALS = jm.rivals.vovk_azoury_warmuth, jm.rivals.online_ridge
RIDGES = np.r_[0, 2.0 ** np.arange(-3, 9)]


@jax.jit
def moves(strategy: jm.Strategy, y: jax.Array, ridge: float) -> list[jax.Array | None]:
    """Each learner's predictions, for each column of `y`. Only the rivals get the ridge."""
    game = strategy.game
    assert isinstance(game, jm.Regression)
    played = [jm.simulate(strategy, one(game, ridge), jm.replay(y)).predictions for one in RIVALS]
    return [jm.play(strategy, y).predictions, *played]


def run(report: Report) -> None:
    rng, draws = np.random.default_rng(0), report.size(20, 200)
    design = np.column_stack([np.ones(ROUNDS), rng.normal(size=(ROUNDS, FEATURES - 1))])
    strategy, noise = solved(design), rng.normal(size=(ROUNDS, draws))
    labels = {
        "Random signs": np.sign(noise),
        "Linear signal plus noise": design @ rng.normal(size=(FEATURES, draws)) + noise,
        "Noise around a mean of 10": 10 + noise,
    }
    grams = np.cumsum(design[:, :, None] * design[:, None], axis=0)
    leverage = np.einsum("ti,tij,tj->t", design, np.linalg.pinv(grams, 1e-10), design)
    panels = report.panels(
        3, "Regression, T = 256, d = 4: on ordinary labels a tuned rival regrets less"
    )
    found = []
    for panel, (name, y) in zip(panels, labels.items(), strict=True):
        each = np.array(
            [
                [regression_regret(np.array(a), design, y) for a in moves(strategy, y, ridge)]
                for ridge in RIDGES
            ]
        )
        best = np.median(each, axis=2).argmin(axis=0)
        regrets = each[best, np.arange(len(NAMES))]
        found.append(regrets)
        report.check(
            regrets[0] <= leverage @ y**2,
            f"{name}: within VAW's bound. Median regrets, ours first: "
            f"{listed(np.median(regrets, 1), '.1f')}, at ridges of {listed(RIDGES[best[1:]])}",
        )
        for learner, curve, colour in zip(NAMES, regrets, COLOURS, strict=False):
            panel.plot(np.linspace(0, 100, draws), np.sort(curve), color=colour, label=learner)
        panel.set_ylim(0)
        legend = "upper left" if panel is panels[1] else None
        label(panel, name, f"percentile of {draws} draws", "regret", legend)

    ridges = report.size([4.0], 2 ** np.linspace(0, 6, 13))
    tuned = [best_of(strategy, functools.partial(one, strategy.game), ridges) for one in RIVALS]
    worst = np.array([one.worst.regret for one in tuned])
    report.check(
        worst > strategy.value,
        f"on labels in [−1, 1] we guarantee {strategy.value:.1f}. At their best ridges, "
        f"{listed(one.parameter for one in tuned)}, they can be driven to {listed(worst, '.1f')}",
    )
    report.check(found[2][1] < found[2][0], "far from zero, VAW regrets less in every draw")
