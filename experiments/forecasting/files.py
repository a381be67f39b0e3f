"""Scores the Forecaster on public files, and its intervals on simulated series.

    python experiments/forecasting/files.py FOLDER [--only ETTh1]

The folder holds `m4_hourly_train.csv` and `m4_hourly_test.csv`, with one series a row; `ETTh1.csv`;
`vic_elec.csv`, with columns time, demand, temperature and holiday; and `carparts.csv`, with one
series a column. docs/forecasting.md says where each is published.
"""

import argparse
import warnings
from pathlib import Path
from statistics import NormalDist
from typing import Any

import numpy as np
import pandas as pd
from compare import multi_step
from competitions import LEVELS, coverage, long, m4_hourly, mase, quantile_loss

from jaxminimax.forecast import Forecaster
from jaxminimax.forecast.results import scores


def intervals(by_step: Any) -> str:
    """The quantile loss, and the coverage in the first twelfth of the steps and the second half."""
    steps = len(by_step["step"])
    loss = np.mean([by_step[f"quantile_loss-{level}"] for level in LEVELS])
    covered = (
        " / ".join(f"{np.mean(by_step[f'coverage-{level}'][part]):.1f}" for level in LEVELS)
        for part in (slice(steps // 12), slice(steps // 2, None))
    )
    return "quantile loss {:.4g}; coverage near {}, far {}".format(loss, *covered)


def m4(folder: Path) -> None:
    series = m4_hourly(folder)
    naive = mase(series, [np.tile(s.train[-24:], 2) for s in series])
    for seasons in ((24, 168), 24):
        found = multi_step(series, LEVELS, season_length=seasons)
        error, loss = mase(series, [f["prediction"] for f in found]), quantile_loss(series, found)
        print(f"M4 hourly, {seasons}: MASE {error:.3f}, seasonal naive {naive:.3f};", end=" ")
        print(f"quantile loss {loss:.3f}; coverage {coverage(series, found)}")


def etth1(folder: Path) -> None:
    """Every 13th of the usual origins, which falls on each hour of the week in turn."""
    y = pd.read_csv(folder / "ETTh1.csv", index_col=0).to_numpy()[:14_400]
    y = (y - y[:8_640].mean(axis=0)) / y[:8_640].std(axis=0)
    windows = (14_400 - 96 - 11_520) // 13 + 1
    found = Forecaster((24, 168)).backtest(long(list(y.T)), 96, windows, 13, LEVELS, by_step=True)
    ours, naive = (np.mean(found[name] ** 2) for name in ("rmse", "seasonal_naive_rmse"))
    print(f"ETTh1: squared error {ours:.3f}, seasonal naive {naive:.3f}; {intervals(found)}")


def vic_elec(folder: Path) -> None:
    """Origins 49 rows apart, so that they fall on each half-hour of the day in turn."""
    frame = pd.read_csv(folder / "vic_elec.csv")
    degrees = frame["temperature"]
    frame = frame.assign(heating=(18 - degrees).clip(0), cooling=(degrees - 20).clip(0))
    model = Forecaster(
        regressors=["holiday", "heating", "cooling"], time_col="time", target_col="demand"
    )
    found = model.backtest(frame, 48, (365 * 48 - 48) // 49 + 1, 49, LEVELS)
    found = {name: found[name].to_numpy().reshape(-1, 48) for name in found.select_dtypes("number")}
    y = found["demand"]
    ours, naive = (
        np.mean(np.abs(found[name] / y - 1)) for name in ("prediction", "seasonal_naive")
    )
    by_step = scores(y, found, None, list(LEVELS))
    print(f"vic_elec: mean error {ours:.2%}, seasonal naive {naive:.2%}; {intervals(by_step)}")


def carparts(folder: Path) -> None:
    from statsforecast import models

    y = pd.read_csv(folder / "carparts.csv", index_col=0).dropna(axis=1).to_numpy(float).T
    train, test = y[:, :-12], y[:, -12:]
    ours = Forecaster(12).backtest(long(list(y)), 12, level=LEVELS, by_step=True)
    error = np.mean(ours["rmse"] ** 2)
    print(f"carparts, {len(y):,} series: squared error {error:.3f}; {intervals(ours)}")
    warnings.simplefilter("ignore")
    for peer in (models.AutoETS(12), models.CrostonClassic(), models.CrostonOptimized()):
        found = np.array([peer.forecast(own, 12)["mean"] for own in train])
        print(f"  {peer}: {np.mean((found - test) ** 2):.3f}")


def noise(_: Path) -> None:
    """Widths over the true ones, at steps 1 to 365."""
    for name, power in (("white noise", 0), ("random walk", 0.5)):
        for rounds in (200, 500, 2_000):
            y = np.random.default_rng(rounds).normal(size=(96, rounds))
            y = 1e4 + (y.cumsum(axis=1) if power else y)
            found = Forecaster(7).fit(long(list(y))).predict(365, 95)
            true = 2 * NormalDist().inv_cdf(0.975) * np.arange(1, 366) ** power
            ratios = (found["hi-95"] - found["lo-95"]).reshape(len(y), -1) / true[None]
            close, typical = (
                np.mean(np.abs(ratios - 1).max(axis=1) <= 0.25),
                np.median(ratios, axis=0),
            )
            print(
                f"{name}, {rounds} rounds: {close:.0%} of series are within a quarter at every",
                end=" ",
            )
            print(f"step; the median ratio runs from {typical.min():.2f} to {typical.max():.2f}")


def main() -> None:
    parts = {"M4": m4, "ETTh1": etth1, "vic_elec": vic_elec, "carparts": carparts, "noise": noise}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    arguments = parser.parse_args()
    for name in arguments.only:
        parts[name](arguments.folder)


if __name__ == "__main__":
    main()
