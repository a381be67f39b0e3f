"""How far `tune` ends from the best λ of a fine grid, on series made to be awkward.

Run `python -m experiments.training.search`.
"""

from typing import Any

import jax
import numpy as np
from jaxtyping import Array

import jaxminimax as jm

SERIES = 400
FINE_GRID = np.concatenate([[0], np.geomspace(1e-4, 1e14, 260)]).astype("float32")
# Whether the game has a horizon, its penalty, and its domain.
GAMES = {
    "the default": (True, jm.Smooth(1), jm.Bounded(1)),
    "`Smooth(2)`": (True, jm.Smooth(2), jm.Bounded(1)),
    "`Smooth(2)`, `Bounded(2)`": (True, jm.Smooth(2), jm.Bounded(2)),
    "vanilla": (True, jm.Smooth(1, "zero"), jm.Bounded(0)),
    "stream": (False, jm.Smooth(1), jm.Bounded(1)),
    "stream, `Smooth(2)`": (False, jm.Smooth(2), jm.Bounded(1)),
    "stream, `Bounded(0)`": (False, jm.Smooth(1), jm.Bounded(0)),
}


def awkward_series(rounds: int) -> np.ndarray:
    """Noise plus a random choice of drifts, waves, a trend and a jump, of very unequal sizes."""
    random, t = np.random.default_rng(rounds), np.arange(rounds)

    def size(low: float, high: float, chance: float = 1) -> np.ndarray:
        return 10 ** random.uniform(low, high, (SERIES, 1)) * (random.random((SERIES, 1)) < chance)

    noise, steps, turns = random.normal(size=(3, SERIES, rounds))
    parts = [
        size(-2, 0) * noise,
        size(-3, 0, 0.4) * steps.cumsum(1),
        size(-5, -1, 0.3) * turns.cumsum(1).cumsum(1),
        size(-1, 0.5, 0.5) * np.sin(t * size(-2, 0.4) + size(0, 2)),
        size(-1, 0.5, 0.3) * np.sin(t * size(-2, 0.4)),
        size(-4, -1, 0.2) * t,
        size(-1, 1, 0.2) * (t > rounds * random.random((SERIES, 1))),
    ]
    return np.sum(parts, 0).astype("float32")


def worst_excess(y: np.ndarray, horizon: int | None, *forms: Any) -> float:
    """The most that a tuned loss exceeds the fine grid's best, as a fraction of it."""

    def losses(lam: Array) -> Array:
        strategy = jm.solve(jm.Tracking(horizon, lam, *forms))
        return jax.vmap(lambda y: jm.play(strategy, y).loss)(y)

    tuned = jax.jit(jax.vmap(lambda y: jm.tune(jm.Tracking(horizon, 1.0, *forms), y).loss))(y)
    return float(np.max(tuned / np.nanmin(jax.lax.map(losses, FINE_GRID), 0)) - 1)


def main() -> None:
    print("| Game | 12 rounds | 300 rounds |\n|---|---|---|")
    for name, (fixed, *forms) in GAMES.items():
        cells = [worst_excess(awkward_series(n), n if fixed else None, *forms) for n in (12, 300)]
        print(f"| {name} | {cells[0]:.2%} | {cells[1]:.2%} |", flush=True)


if __name__ == "__main__":
    main()
