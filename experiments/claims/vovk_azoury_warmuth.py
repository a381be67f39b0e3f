"""Our regret is below Vovk-Azoury-Warmuth's bound and its worst case, but not always its regret."""

import jax
import numpy as np

import jaxminimax as jm
from experiments.claims.designs import FEATURES, ROUNDS, solved
from experiments.claims.reference import regression_regret
from experiments.claims.report import COLOURS, Report, label, listed

NAMES = "ours", "Vovk-Azoury-Warmuth", "online least squares"


@jax.jit
def moves(strategy: jm.Strategy, y: jax.Array) -> list[jax.Array | None]:
    """Each learner's predictions, for each column of `y`. Neither rival has a ridge."""
    game = strategy.game
    assert isinstance(game, jm.Regression)
    rivals = jm.rivals.vovk_azoury_warmuth(game, 0.0), jm.rivals.online_ridge(game, 0.0)
    played = [jm.simulate(strategy, rival, jm.replay(y)).predictions for rival in rivals]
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
    panels = report.panels(3, "Regression, T = 256, d = 4: the safest learner is not always best")
    found = []
    for panel, (name, y) in zip(panels, labels.items(), strict=True):
        regrets = np.array([regression_regret(np.array(a), design, y) for a in moves(strategy, y)])
        found.append(regrets)
        report.check(
            regrets[0] <= leverage @ y**2,
            f"{name}: within VAW's bound. Median regrets, ours first: "
            f"{listed(np.median(regrets, 1), '.1f')}",
        )
        for learner, curve, colour in zip(NAMES, regrets, COLOURS, strict=False):
            panel.plot(np.linspace(0, 100, draws), np.sort(curve), color=colour, label=learner)
        panel.set_ylim(0)
        legend = "upper left" if panel is panels[1] else None
        label(panel, name, f"percentile of {draws} draws", "regret", legend)

    signs, _, shifted = found
    report.check(
        signs[1:].max(1) > signs[0].max(), f"the worst on signs: {listed(signs.max(1), '.1f')}"
    )
    report.check(shifted[1] < shifted[0], "far from zero, VAW regrets less in every draw")
