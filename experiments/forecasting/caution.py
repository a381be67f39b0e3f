"""What `caution` trades: error on ordinary series against a member's worst-case regret.

    python experiments/forecasting/caution.py

The worst case is over series of 400 rounds whose steps are at most 1, for the member "level 0.03,
no trend". Regret is a quadratic form in the steps. A search over its corners gives a series that
reaches the figure shown, so the true worst case is at least that.
"""

import jax
import jax.numpy as jnp
import numpy as np
from compare import one_step
from competitions import load, one_step_score

import jaxminimax as jm

CAUTIONS = (1, 3, 10, 30, 100, 1000)
LEVEL_NOISE, ROUNDS = 0.03, 400


def worst_regret(caution: float) -> tuple[float, float]:
    """The most regret found, and the member's guarantee on that series."""
    level = jm.StateSpace(jnp.ones((1, 1)), jnp.ones(1), jnp.array([LEVEL_NOISE]))
    strategy = jm.solve(jm.Tracking(None, 1.0, level, jm.Innovations(caution), missing=False))
    form = np.asarray(
        jax.hessian(lambda z: jm.play(strategy, jnp.cumsum(z)).regret)(jnp.zeros(ROUNDS))
    )
    steps = np.random.default_rng(0).choice([-1.0, 1.0], (ROUNDS, 64))
    steps[:, 0] = 1
    for _ in range(50):
        for t in range(ROUNDS):
            steps[t] = np.where(form[t] @ steps >= form[t, t] * steps[t], 1, -1)
    worst = steps[:, np.argmax(np.sum(steps * (form @ steps), axis=0))]
    result = jm.play(strategy, np.cumsum(worst))
    return float(result.regret), float(result.certificate.guarantee)


def main() -> None:
    jax.config.update("jax_enable_x64", True)
    collections = [load(name) for name in ("M1", "M3")]
    print("| `caution` | One step, M1 | One step, M3 | Worst regret found | Its guarantee |")
    print("|---|---|---|---|---|")
    for caution in CAUTIONS:
        scores = [one_step_score(c, one_step(c, caution=caution)) for c in collections]
        regret, guarantee = worst_regret(caution)
        print(
            f"| {caution} | {scores[0]:.3f} | {scores[1]:.3f} | {regret:,.0f} | {guarantee:,.0f} |"
        )


if __name__ == "__main__":
    main()
