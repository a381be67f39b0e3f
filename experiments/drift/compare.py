"""Drifting regression beside least squares with tuned forgetting, on electricity load.

    python experiments/drift/compare.py FOLDER

The folder holds france_weekly_load.csv, france_daily_load.csv and france_experts.csv, from the R
package opera (EDF, INSEE, RTE, Météo-France, Gaillard and Goude), and vic_elec.csv, from
tsibbledata (AEMO and the Bureau of Meteorology). Tuning sees a file's first half, and errors are
those of its second. The games are played in float32 on raw columns, and least squares in float64.
"""

import argparse
from pathlib import Path
from typing import Any

import files
import jax
import numpy as np
from numpy.typing import NDArray

import jaxminimax as jm

LAMS = {"lam": np.logspace(0, 7, 15)}
# Many features and few rounds may want a firm start.
GRID = {"lam": np.repeat(np.logspace(0, 7, 8), 8), "ridge": np.tile(np.logspace(-4, 3, 8), 8)}
FORGETTING = np.r_[1 - np.logspace(-0.5, -4, 36), 1]


def least_squares(X: NDArray, y: NDArray, forgetting: float) -> NDArray:
    """Each label, predicted from the earlier rows with weights that fall geometrically."""
    X = X / np.sqrt(np.mean(X**2, 0))
    gram, moment, predictions = np.zeros((X.shape[1],) * 2), np.zeros(X.shape[1]), []
    for x, label in zip(X, y, strict=True):
        predictions.append(x @ np.linalg.solve(gram + 1e-6 * np.eye(len(x)), moment))
        gram, moment = forgetting * gram + np.outer(x, x), forgetting * moment + label * x
    return np.array(predictions)


def mixed(X: NDArray, y: NDArray, settings: dict[str, NDArray], **options: Any) -> NDArray:
    """A game for each of the settings, mixed as the rounds go by."""

    def solved(setting: dict[str, Any]) -> jm.Strategy:
        return jm.solve(jm.DriftingRegression(None, dim=X.shape[1], **setting, **options))

    return np.array(jm.play(jm.mix(jax.vmap(solved)(settings)), y, X).predictions)


def errors(X: NDArray, y: NDArray) -> dict[str, float]:
    """Each method's mean squared error on the second half."""
    half, dim = len(y) // 2, X.shape[1]

    def tuned(lam: NDArray) -> NDArray:
        game = jm.DriftingRegression(None, lam, dim=dim, warmup=2 * dim)
        return np.array(jm.play(jm.tune(game, y[:half], X[:half]).game, y, X).predictions)

    rivals = [least_squares(X, y, forgetting) for forgetting in FORGETTING]
    predictions = {
        "least squares": rivals[-1],
        "tuned forgetting": min(rivals, key=lambda a: np.sum((a - y)[2 * dim : half] ** 2)),
        "one lam, tuned": tuned(np.array(1e3)),
        "a lam for each feature, tuned": tuned(np.full(dim, 1e3)),
        "15 lams, mixed": mixed(X, y, LAMS),
    }
    return {name: np.mean((a - y)[half:] ** 2) for name, a in predictions.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    for task in files.weekly, files.daily, files.victoria:
        found = errors(*task(folder))
        print(f"{task.__name__}: root mean square error, and squared error over tuned forgetting's")
        for name, error in found.items():
            print(f"  {name:32}{error**0.5:8.1f}{error / found['tuned forgetting']:8.3f}")

    forecasts, load, operator = files.experts(folder)
    mean = forecasts.mean(1)
    X, y = forecasts - mean[:, None], load - mean
    predictions = {
        "the best expert in hindsight": min(forecasts.T, key=lambda a: np.sum((a - load) ** 2)),
        "the grid operator": operator,
        "15 lams, mixed": mean + mixed(X, y, LAMS),
        "8 lams by 8 ridges, mixed": mean + mixed(X, y, GRID, warmup=0),
        "the same, with one scale": mean + mixed(X, y, GRID, warmup=0, scale=X[0].std()),
    }
    print("experts: root mean square error over all rounds")
    for name, a in predictions.items():
        print(f"  {name:32}{np.mean((a - load) ** 2) ** 0.5:8.1f}")


if __name__ == "__main__":
    main()
