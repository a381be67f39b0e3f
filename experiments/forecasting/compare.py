"""Scores the Forecaster on the competitions, beside whatever `peers.py` has run.

python experiments/forecasting/compare.py FOLDER
"""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from competitions import (
    LEVELS,
    NAMES,
    Series,
    coverage,
    load,
    long,
    mase,
    one_step_score,
    quantile_loss,
)
from numpy.typing import NDArray
from peers import PEERS, results

from jaxminimax.forecast import Forecaster

Columns = dict[str, NDArray]


def by_season(
    series: list[Series], part: str, run: Callable[[Forecaster, Columns], Columns], **options: Any
) -> list[Columns]:
    """Runs one Forecaster for each season on a part of the series, and splits its output."""
    found = {}
    for season in sorted({s.season for s in series}):
        ys = {i: getattr(s, part) for i, s in enumerate(series) if s.season == season}
        output = run(Forecaster(**{"season_length": season} | options), long(list(ys.values())))
        cuts = np.flatnonzero(np.diff(output["unique_id"])) + 1
        for i, *parts in zip(ys, *(np.split(c, cuts) for c in output.values()), strict=True):
            found[i] = dict(zip(output, parts, strict=True))
    return [found[i] for i in range(len(series))]


def one_step(series: list[Series], **options: Any) -> list[NDArray]:
    """The predictions of each test part."""
    found = by_season(series, "whole", Forecaster.one_step, **options)
    return [f["prediction"][len(s.train) :] for s, f in zip(series, found, strict=True)]


def multi_step(
    series: list[Series], level: tuple[int, ...] | None, **options: Any
) -> list[Columns]:
    """The forecast of each test part from its training part."""
    h = max(len(s.test) for s in series)
    found = by_season(
        series, "train", lambda model, data: model.fit(data).predict(h, level), **options
    )
    return [{k: v[: len(s.test)] for k, v in f.items()} for s, f in zip(series, found, strict=True)]


def line(series: list[Series], predictions: list[NDArray], forecasts: list[Columns]) -> str:
    points = [f["prediction"] for f in forecasts]
    scores = (
        one_step_score(series, predictions),
        mase(series, points),
        quantile_loss(series, forecasts),
    )
    return "{:.3f} | {:.3f} | {:.3f} | {} |".format(*scores, coverage(series, forecasts))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    print("| Series | Method | One step | MASE | Quantile loss | Coverage, step 1 | Second half |")
    print("|---|---|---|---|---|---|---|")
    for collection in NAMES:
        theirs = {
            peer: rows for peer in PEERS if (rows := results(arguments.folder, peer, collection))
        }
        series = load(collection, min(map(len, theirs.values()), default=None))
        ours = line(series, one_step(series), multi_step(series, LEVELS))
        print(f"| {collection}, {len(series):,} | Forecaster | {ours}")
        for peer, rows in theirs.items():
            rows = [{k: np.array(v) for k, v in row.items()} for row in rows[: len(series)]]
            forecasts = [{**row, "prediction": row["mean"]} for row in rows]
            print(f"| | {peer} | {line(series, [row['one_step'] for row in rows], forecasts)}")


if __name__ == "__main__":
    main()
