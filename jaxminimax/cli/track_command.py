"""`jaxminimax track`: predict each row of a file from the rows before it."""

import math
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
from typer import Argument, Option

from jaxminimax.cli.console import MAX_LINES, say, say_table
from jaxminimax.cli.options import FileOptions, with_file_options
from jaxminimax.cli.reading import Table, read_table
from jaxminimax.cli.reading.ids import Labels
from jaxminimax.cli.track_job import Tracked, Tracker
from jaxminimax.cli.writing import (
    PICTURES,
    TABLES,
    drafts,
    key_columns,
    load_plots,
    plot_path,
    write_picture,
    write_table,
)
from jaxminimax.data import NILE
from jaxminimax.host.progress import progress

MAX_SERIES = 200_000
MAX_FIXED_HORIZON = 100_000
MAX_FEATURES = 100
MAX_PANELS = 8


class Series(NamedTuple):
    name: str
    column: str
    rows: slice
    result: Tracked


@with_file_options
def track(
    file: Annotated[Path | None, Argument(help="A CSV, TSV, Parquet or Excel file.")] = None,
    *,
    example: Annotated[
        bool, Option("--example", help="Track the Nile's yearly flow, in place of a file.")
    ] = False,
    output: Annotated[
        Path | None,
        Option(metavar="FILE", help="For the predictions. Default: NAME-tracked.csv, here."),
    ] = None,
    plot: Annotated[
        Path | None,
        Option(metavar="FILE", help="For the plot. Default: NAME-tracked.png, by the predictions."),
    ] = None,
    report: Annotated[
        Path | None, Option(metavar="FILE", help="For each series' lambda and scores.")
    ] = None,
    no_plot: Annotated[bool, Option("--no-plot", help="Draw nothing.")] = False,
    order: Annotated[
        int, Option(metavar="K", min=1, max=3, help="1 follows a level, and 2 a trend.")
    ] = 1,
    lam: Annotated[
        float | None, Option(metavar="NUMBER", help="How much to smooth. Default: tuned.")
    ] = None,
    tune_rows: Annotated[
        int | None,
        Option(metavar="N", min=1, help="Leading rows to tune on, unscored. Default: a third."),
    ] = None,
    elapsed: Annotated[
        bool, Option("--elapsed", help="Allow for uneven times. By default each row is one step.")
    ] = False,
    fixed_horizon: Annotated[
        bool,
        Option("--fixed-horizon", help="Let the strategy know the length and the gaps in advance."),
    ] = False,
    feature: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="A column to regress on, with drifting effects; repeatable."),
    ] = None,
    options: FileOptions,
) -> None:
    """Predicts each row from the rows before it, and scores and draws the predictions."""
    if example == (file is not None):
        raise ValueError("give one FILE to track, or --example")
    if elapsed and options.file_order:
        raise ValueError("--file-order takes each row as one step, so it takes no --elapsed")
    if feature and (order != 1 or elapsed or fixed_horizon):
        raise ValueError("--feature takes no --order, --elapsed or --fixed-horizon")
    if feature and (len(feature) > MAX_FEATURES or lam == 0):
        raise ValueError(f"--feature takes at most {MAX_FEATURES} columns, and a --lam above 0")
    if lam is not None and not 0 <= lam < math.inf:
        raise ValueError(f"--lam must be a finite number, 0 or more, not {lam}")
    file = file or NILE
    output = output or Path(f"{file.stem}-tracked.csv")
    plot = plot_path(plot, no_plot, output.parent / f"{file.stem}-tracked.png")
    tracker = Tracker(order, lam, tune_rows, fixed_horizon)

    outputs = (output, TABLES), (report, TABLES), (plot, PICTURES)
    with drafts(*outputs, source=file) as (table_draft, report_draft, plot_draft):
        assert table_draft
        if plot_draft:
            load_plots()
        with progress("Reading"):
            table = read_table(file, options, feature or ())
        _check(table, tracker, elapsed)
        tracked = _track_all(table, tracker, elapsed, MAX_PANELS if plot else 0)
        with progress("Writing"):
            _write_predictions(table_draft, table, tracked)
            if report_draft:
                _write_report(report_draft, tracked)
            if plot_draft:
                _draw(plot_draft, table, tracked[:MAX_PANELS], order + len(table.features))

    say(f"{file.name}: {table.summary()}")
    _say_scores(tracked, tracker, bool(feature))
    say(f"Predictions: {output}")
    if report:
        say(f"Report: {report}")
    if plot:
        say(f"Plot: {plot}" + f" (the first {MAX_PANELS} series)" * (len(tracked) > MAX_PANELS))


def _check(table: Table, tracker: Tracker, elapsed: bool) -> None:
    if len(table.ids) * len(table.values) > MAX_SERIES:
        raise ValueError(f"more than the limit of {MAX_SERIES:,} series; split the file")
    if tracker.fixed_horizon and np.bincount(table.codes).max() > MAX_FIXED_HORIZON:
        raise ValueError(f"--fixed-horizon has a limit of {MAX_FIXED_HORIZON:,} rows a series")
    if elapsed and table.time_name is None:
        raise ValueError("--elapsed needs a column of times; name it with --time")


def _track_all(table: Table, tracker: Tracker, elapsed: bool, drawn: int) -> list[Series]:
    tracked = []
    several = len(table.ids) * len(table.values) > 1  # One series is a single step of work.
    with progress("Tracking", len(table.times) * len(table.values) if several else None) as advance:
        for name, column, rows in table.series():
            y, times = table.values[column][rows], table.times[rows] if elapsed else None
            features = [values[rows] for values in table.features.values()]
            try:
                result = tracker.run(y, times, features, hindsight=len(tracked) < drawn)
            except ValueError as error:
                raise ValueError(f"cannot track {name!r}: {error}") from error
            tracked.append(Series(name, column, rows, result))
            advance(len(y))
    return tracked


def _write_predictions(draft: Path, table: Table, tracked: list[Series]) -> None:
    results = []
    for i, column in enumerate(table.values):
        parts = [series.result for series in tracked[i :: len(table.values)]]
        suffix = f"_{column}" if len(table.values) > 1 else ""
        results.append((f"prediction{suffix}", np.concatenate([p.predictions for p in parts])))
        results.append((f"scored{suffix}", np.concatenate([p.scored for p in parts])))
    write_table(draft, [*key_columns(table), *(table.values | table.features).items()], results)


def _write_report(draft: Path, tracked: list[Series]) -> None:
    names = Labels([series.name for series in tracked], np.arange(len(tracked)))
    results = [series.result for series in tracked]
    columns = {
        "lambda": [r.lam for r in results],
        "last_tuned_row": [r.tuned_on.stop if r.tuned_on else 0 for r in results],
        "scored_rows": [r.scored.sum() for r in results],
    }
    for score in ("error", "last_value_error", "regret", "guarantee", "bound"):
        columns[score] = [getattr(r, score) for r in results]
    write_table(draft, [("series", names)], [(name, np.array(c)) for name, c in columns.items()])


def _draw(draft: Path, table: Table, tracked: list[Series], warmup: int) -> None:
    from jaxminimax import plot

    figure, panels = plot.panels(len(tracked))
    for axes, (name, column, rows, result) in zip(panels, tracked, strict=True):
        errors = (
            f", error {result.error:.4g} against {result.last_value_error:.4g} for the last value"
        )
        plot.tracking(
            table.values[column][rows],
            result.predictions,
            result.hindsight,
            times=table.times[rows],
            warmup=warmup,
            tuned_on=result.tuned_on,
            title=f"{name[:40]}: λ = {result.lam:.4g}" + (errors if result.scored.any() else ""),
            xlabel=(table.time_name or "row") + " (UTC)" * table.utc,
            ylabel=column,
            axes=axes,
        )
    write_picture(draft, figure)


def _say_scores(tracked: list[Series], tracker: Tracker, regressed: bool) -> None:
    say()
    lines = [_line(series.name, series.result) for series in tracked[:MAX_LINES]]
    if len(lines) == 1:
        say_table(list(lines[0].items()))
    else:
        say_table([list(lines[0]), *(list(line.values()) for line in lines)])
    if len(tracked) > MAX_LINES:
        say(f"and {len(tracked) - MAX_LINES:,} more series; --report FILE lists them all")
    say()
    bounded = ("change", "departure from a line", "departure from a parabola")[tracker.order - 1]
    bounded = "departure from the fit so far" if regressed else bounded
    say("Errors are root mean squares over the scored rows. Regret is the total squared error")
    say("beyond the hindsight path's and its penalty. It cannot exceed the guarantee, which is")
    say(f"taken at the bound: this series' largest {bounded}.")
    if tracker.fixed_horizon:
        say("The strategy knew the number of rows, and which are empty, in advance.")


def _line(name: str, result: Tracked) -> dict[str, str]:
    def span(rows: slice | None) -> str:
        return f"{rows.start + 1}-{rows.stop}" if rows else "none"

    def number(value: float) -> str:
        return "-" if math.isnan(value) else format(value, ".0f" if 1e5 < value < 1e12 else ".6g")

    scored = np.flatnonzero(result.scored)
    line = {
        "series": name,
        "lambda": f"{result.lam:.4g}",
        "tuned on rows": span(result.tuned_on),
        "scored rows": span(slice(scored[0], scored[-1] + 1) if len(scored) else None),
        "error": number(result.error),
        "last-value error": number(result.last_value_error),
        "regret rows": span(result.played),
        "regret": number(result.regret),
        "guarantee": number(result.guarantee),
        "bound": number(result.bound),
    }
    if result.exact is not None:
        line["minimax"] = "yes" if result.exact else "not shown"
    return line
