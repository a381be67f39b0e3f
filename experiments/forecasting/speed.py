"""Times a fit and a forecast with intervals, beside a peer, in CPU seconds.

    taskset -c 0 python experiments/forecasting/speed.py M3
    taskset -c 0 python experiments/forecasting/speed.py M4 --folder FOLDER

Each collection needs a process of its own, since the first call includes all compilation. The
peer's first series is run once before the clock starts.
"""

import argparse
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

from compare import multi_step
from competitions import LEVELS, Series, coverage, load, m4_hourly, mase, quantile_loss


def row(name: str, series: list[Series], run: Callable[[], list[dict[str, Any]]]) -> None:
    start, wall = time.process_time(), time.perf_counter()
    found = run()
    seconds, wall = time.process_time() - start, time.perf_counter() - wall
    scores = mase(series, [f["prediction"] for f in found]), quantile_loss(series, found)
    print(
        f"| {name} | {seconds:.1f} | {wall:.1f} |",
        "{:.3f} | {:.3f} |".format(*scores),
        coverage(series, found),
        "|",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("collection", choices=["M3", "M4"])
    parser.add_argument("--folder", type=Path, help="where M4's hourly series are")
    arguments = parser.parse_args()
    hourly = arguments.collection == "M4"
    series = m4_hourly(arguments.folder) if hourly else load("M3")
    options = {"season_length": (24, 168)} if hourly else {}
    print("| Method | CPU seconds | Wall | MASE | Quantile loss | Coverage, step 1 | Second half |")
    for name in ("Forecaster, first call", "Forecaster, again"):
        row(name, series, lambda: multi_step(series, LEVELS, **options))

    from statsforecast.models import MSTL, AutoETS

    def peer(s: Series) -> dict[str, Any]:
        model = MSTL([24, 168]) if hourly else AutoETS(s.season)
        found = model.forecast(s.train, len(s.test), level=list(LEVELS))
        return found | {"prediction": found["mean"]}

    warnings.simplefilter("ignore")
    peer(series[0])
    row("MSTL" if hourly else "AutoETS", series, lambda: [peer(s) for s in series])


if __name__ == "__main__":
    main()
