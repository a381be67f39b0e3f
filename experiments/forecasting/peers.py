"""Runs statsforecast on the competitions, and keeps its results for `compare.py`.

    python experiments/forecasting/peers.py FOLDER [--sample 300]

Parameters are fitted on the training part. Each one-step prediction is then made from the rows
before it alone: AutoTheta's fitted values would see the test part, through its decomposition.
A run that is stopped goes on where it was.
"""

import argparse
import json
import warnings
from pathlib import Path
from typing import Any

from competitions import LEVELS, NAMES, Series, load

PEERS = ("AutoETS", "AutoTheta")


def run(peer: str, series: Series) -> dict[str, Any]:
    from statsforecast import models

    model = getattr(models, peer)(season_length=series.season)
    forecast = model.fit(series.train).predict(len(series.test), level=list(LEVELS))
    origins = range(len(series.train), len(series.whole))
    return {
        "name": series.name,
        "one_step": [float(model.forward(series.whole[:t], 1)["mean"][0]) for t in origins],
        **{key: list(map(float, values)) for key, values in forecast.items()},
    }


def results(folder: Path, peer: str, collection: str) -> list[dict[str, Any]]:
    """What has been kept so far, in the order of `load`."""
    path = folder / f"{peer}-{collection}.jsonl"
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sample", type=int, help="series from each collection; default: all")
    parser.add_argument("--collections", nargs="+", choices=NAMES, default=NAMES)
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    warnings.simplefilter("ignore")
    for collection in arguments.collections:
        for peer in PEERS:
            done = len(results(arguments.folder, peer, collection))
            with (arguments.folder / f"{peer}-{collection}.jsonl").open("a") as file:
                for series in load(collection, arguments.sample)[done:]:
                    print(json.dumps(run(peer, series)), file=file, flush=True)


if __name__ == "__main__":
    main()
