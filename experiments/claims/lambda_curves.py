"""Loss, regret and the bound are differentiable in lam, and regret is the wrong one to tune."""

import jax
import jax.numpy as jnp
import numpy as np

import jaxminimax as jm
from experiments.claims.report import BLUE, ORANGE, Report, label, listed
from jaxminimax.data import nile

NAMES = "Loss", "Regret", "Bound on the loss"
STEP = 1e-5
# jm.tune stops once it expects to gain less than this share of the loss.
SEARCH_TOLERANCE = 1e-3


@jax.jit
def scores_and_slopes(log_lam: jax.Array, y: jax.Array) -> tuple[jax.Array, jax.Array]:
    def scores(log_lam: jax.Array) -> jax.Array:
        result = jm.play(jm.solve(jm.Tracking(len(y), jnp.exp(log_lam))), y)
        bound = result.comparator_loss + result.certificate.guarantee
        return jnp.stack([result.loss, result.regret, bound])

    return jax.jvp(scores, (log_lam,), (jnp.ones_like(log_lam),))


def run(report: Report) -> None:
    y, logs = nile()[1] / 1000, np.linspace(np.log(0.01), np.log(1e6), 161)
    (scores, slopes), (below, _), (above, _) = (
        np.array([scores_and_slopes(log + shift, y) for log in logs]).transpose(1, 2, 0)
        for shift in (0, -STEP, STEP)
    )
    differences = (above - below) / (2 * STEP)
    report.check_equal(slopes, differences, "the slopes fit finite differences", within=1e-6)
    loss, _, bound = scores
    report.check(loss <= bound, "the bound holds at every λ")

    best, lams = scores.argmin(axis=1), np.exp(logs)
    report.check(
        loss[best[1]] > 1.2 * loss.min(),
        f"loss, regret and bound are least at λ = {listed(lams[best])}, "
        f"where the loss is {listed(loss[best], '.4f')}",
    )
    fit = jm.tune(jm.Tracking(len(y), 1.0), y)
    report.check(
        fit.loss <= loss.min() * (1 + SEARCH_TOLERANCE),
        f"jm.tune finds λ = {float(fit.game.lam):.3g}, with a loss of {float(fit.loss):.4f}",
    )

    panels = report.panels(3, "The Nile: regret keeps falling after the predictions get worse")
    for panel, name, curve, slope, least in zip(panels, NAMES, scores, slopes, best, strict=True):
        panel.semilogx(lams, curve, color=BLUE)
        for i in range(15, len(logs), 26):
            ends, tag = np.array([-1.0, 1.0]), "slope, by autodiff" if i == 15 else None
            panel.plot(lams[i] * np.exp(ends), curve[i] + slope[i] * ends, color=ORANGE, label=tag)
        panel.plot(lams[least], curve[least], "o", color="black", label="least")
        label(
            panel,
            name,
            "λ",
            "squared flow, (10¹¹ m³)²",
            None if name == "Loss" else "best",
        )
