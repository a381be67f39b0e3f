"""Scores the Forecaster beside statsforecast, on the series that `peers.py` has run.

    python experiments/forecasting/compare.py FOLDER

The first table is the timing, so that it includes every compilation.
"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from competitions import NAMES, Series, load, mase, one_step_score, smape
from numpy.typing import NDArray
from peers import LEVELS, PEERS, results

from jaxminimax.forecast import Forecaster

Columns = dict[str, NDArray]


def by_season(
    series: list[Series], part: str, run: Callable[[Forecaster, Columns], Columns], **options: Any
) -> list[Columns]:
    """Runs one Forecaster for each season on a part of the series, and splits its output."""
    found = {}
    for season in sorted({s.season for s in series}):
        ys = {i: getattr(s, part) for i, s in enumerate(series) if s.season == season}
        data = {
            "unique_id": np.repeat(list(ys), [len(y) for y in ys.values()]),
            "ds": np.concatenate([np.arange(len(y)) for y in ys.values()]),
            "y": np.concatenate(list(ys.values())),
        }
        output = run(Forecaster(season, **options), data)
        cuts = np.flatnonzero(np.diff(output["unique_id"])) + 1
        for i, *parts in zip(ys, *(np.split(c, cuts) for c in output.values()), strict=True):
            found[i] = dict(zip(output, parts, strict=True))
    return [found[i] for i in range(len(series))]


def one_step(series: list[Series], **options: Any) -> list[NDArray]:
    """The predictions of each test part."""
    found = by_season(series, "whole", Forecaster.one_step, **options)
    return [f["prediction"][len(s.train) :] for s, f in zip(series, found, strict=True)]


def multi_step(series: list[Series], level: tuple[int, ...] | None) -> list[Columns]:
    """The forecast of each test part from its training part."""
    h = max(len(s.test) for s in series)
    found = by_season(series, "train", lambda model, data: model.fit(data).predict(h, level))
    return [{k: v[: len(s.test)] for k, v in f.items()} for s, f in zip(series, found, strict=True)]


def coverage(
    series: list[Series], forecasts: list[Columns], level: int, steps: int | None
) -> float:
    """The percentage of test values in their intervals, over the first `steps` or all."""
    inside = [
        ((f[f"lo-{level}"] <= s.test) & (s.test <= f[f"hi-{level}"]))[:steps]
        for s, f in zip(series, forecasts, strict=True)
    ]
    return 100 * float(np.mean(np.concatenate(inside)))


def line(series: list[Series], predictions: list[NDArray], forecasts: list[Columns]) -> str:
    points = [f["prediction"] for f in forecasts]
    covered = [
        " / ".join(f"{coverage(series, forecasts, level, steps):.1f}" for level in LEVELS)
        for steps in (1, None)
    ]
    scores = one_step_score(series, predictions), mase(series, points), smape(series, points)
    return "{:.3f} | {:.3f} | {:.2f} | {} | {} |".format(*scores, *covered)


def time_m3(folder: Path) -> None:
    """Prints the times, and the coverage of the intervals that were timed."""
    series, forecasts = load("M3"), []
    print("| Fit and forecast all of M3 | CPU seconds |\n|---|---|")
    for name, level in (("first call", None), ("again", None), ("with intervals", LEVELS)):
        start = time.process_time()
        forecasts = multi_step(series, level)
        print(f"| Forecaster, {name} | {time.process_time() - start:.1f} |")
    for peer in PEERS:
        if seconds := [row["seconds"] for row in results(folder, peer, "M3")]:
            note = f", extrapolated from {len(seconds)} series" * (len(seconds) < len(series))
            print(f"| {peer}{note} | {np.mean(seconds) * len(series):.1f} |")
    coverage_by_season(series, forecasts)


def coverage_by_season(series: list[Series], forecasts: list[Columns]) -> None:
    print("\n| M3's season | Median training rows | Coverage, all steps |\n|---|---|---|")
    for season in sorted({s.season for s in series}):
        own = [i for i, s in enumerate(series) if s.season == season]
        part, made = [series[i] for i in own], [forecasts[i] for i in own]
        covered = " / ".join(f"{coverage(part, made, level, None):.1f}" for level in LEVELS)
        print(f"| {season} | {np.median([len(s.train) for s in part]):.0f} | {covered} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    time_m3(arguments.folder)
    print("\n| Series | Method | One step | MASE | sMAPE | Coverage, step 1 | All steps |")
    print("|---|---|---|---|---|---|---|")
    for collection in NAMES:
        theirs = {peer: results(arguments.folder, peer, collection) for peer in PEERS}
        if not (series := load(collection, min(map(len, theirs.values())))):
            continue
        ours = line(series, one_step(series), multi_step(series, LEVELS))
        print(f"| {collection}, {len(series):,} | Forecaster | {ours}")
        for peer, rows in theirs.items():
            rows = [{k: np.array(v) for k, v in row.items()} for row in rows[: len(series)]]
            forecasts = [{**row, "prediction": row["mean"]} for row in rows]
            print(f"| | {peer} | {line(series, [row['one_step'] for row in rows], forecasts)}")


if __name__ == "__main__":
    main()
