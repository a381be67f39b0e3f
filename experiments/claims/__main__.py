"""Checks the claims of the papers, and draws their figures."""

import argparse
import importlib
import sys
from pathlib import Path

import jax

from experiments.claims.report import Report

ROOT = Path(__file__).resolve().parents[2]
CLAIMS = (
    "single_shot",
    "alpha_sum",
    "simplex",
    "ball",
    "rivals",
    "regression_bound",
    "box_condition",
    "ellipse",
    "vovk_azoury_warmuth",
    "vanilla_value",
    "filter_weights",
    "sign_switch",
    "sparsity",
    "adaptive_bound",
    "no_clipping",
    "clipped",
    "kalman",
    "tracking",
    "lambda_curves",
    "learned_penalty",
)


def main(arguments: list[str] | None = None) -> int:
    """Runs the claims in turn, and returns 1 if any check failed."""
    parser = argparse.ArgumentParser("python -m experiments.claims", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(CLAIMS)}")
    parser.add_argument("--small", action="store_true", help="the size that CI runs")
    parser.add_argument(
        "--figures", type=Path, help="by default docs/figures, or build/figures with --small"
    )
    options = parser.parse_args(arguments)
    if unknown := [name for name in options.names if name not in CLAIMS]:
        parser.error(f"no claim is called {', '.join(unknown)}. Choose from {', '.join(CLAIMS)}")
    folder = options.figures or ROOT / ("build" if options.small else "docs") / "figures"
    folder.mkdir(parents=True, exist_ok=True)

    if options.small:  # Its time is nearly all compilation.
        jax.config.update("jax_disable_most_optimizations", True)

    names, failed = options.names or CLAIMS, []
    for name in names:
        script, report = importlib.import_module(f"{__package__}.{name}"), Report(options.small)
        print(f"{name}: {str(script.__doc__).splitlines()[0]}", flush=True)
        with jax.enable_x64(True):
            script.run(report)
        report.save(folder / f"{name}.png")
        if not report.passed:
            failed.append(name)
    print(f"{len(names) - len(failed)} of {len(names)} claims hold. Figures are in {folder}")
    if failed:
        print(f"Failed: {', '.join(failed)}")
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
