"""Times and scores Chronos-Bolt on M4's hourly series, on the CPU.

    pip install chronos-forecasting
    taskset -c 0 python experiments/forecasting/foundation.py FOLDER

Loading the weights is not timed. Its training may have included these series.
"""

import argparse
import time
from pathlib import Path

import torch
from chronos import BaseChronosPipeline
from competitions import m4_hourly, mase


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--models", nargs="+", default=["amazon/chronos-bolt-small"])
    arguments = parser.parse_args()
    series = m4_hourly(arguments.folder)
    contexts = [torch.tensor(s.train, dtype=torch.float32) for s in series]
    for name in arguments.models:
        model, found = BaseChronosPipeline.from_pretrained(name, device_map="cpu"), []
        start = time.process_time()
        for first in range(0, len(series), 32):
            quantiles, _ = model.predict_quantiles(
                contexts[first : first + 32], 48, [0.1, 0.5, 0.9]
            )
            found += list(quantiles[..., 1].numpy())
        print(
            f"{name}: {time.process_time() - start:.1f} CPU seconds, MASE {mase(series, found):.3f}"
        )


if __name__ == "__main__":
    main()
