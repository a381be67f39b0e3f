"""`jaxminimax forecast`: predict what follows each series of a file, with intervals."""

from pathlib import Path
from typing import Annotated

import numpy as np
from typer import Argument, Option

from jaxminimax.cli.console import MAX_LINES, say, say_table
from jaxminimax.cli.options import FileOptions, with_file_options
from jaxminimax.cli.reading import Table, read_table
from jaxminimax.cli.reading.ids import Labels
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
from jaxminimax.host.progress import progress


@with_file_options
def forecast(
    file: Annotated[Path, Argument(help="A CSV, TSV, Parquet or Excel file.")],
    *,
    horizon: Annotated[
        int, Option(metavar="N", min=1, max=4_096, help="How many steps to forecast.")
    ] = 12,
    season: Annotated[
        int | None,
        Option(metavar="N", min=1, max=2_048, help="Steps in a season. Default: by the dates."),
    ] = None,
    level: Annotated[
        list[float] | None,
        Option(metavar="PERCENT", help="An interval's level; repeatable. Default: 80 and 95."),
    ] = None,
    freq: Annotated[
        str | None,
        Option(metavar="STEP", help="Such as h, D, B, MS or 5; or rows. Default: by the times."),
    ] = None,
    caution: Annotated[
        float, Option(metavar="NUMBER", help="From 1 to 1000: trades average for worst case.")
    ] = 3.0,
    output: Annotated[
        Path | None,
        Option(metavar="FILE", help="For the forecasts. Default: NAME-forecast.csv, here."),
    ] = None,
    one_step: Annotated[
        Path | None, Option(metavar="FILE", help="For each row's prediction from earlier rows.")
    ] = None,
    report: Annotated[
        Path | None, Option(metavar="FILE", help="For each series' errors and leading member.")
    ] = None,
    plot: Annotated[
        Path | None,
        Option(metavar="FILE", help="For the plot. Default: NAME-forecast.png, by the forecasts."),
    ] = None,
    no_plot: Annotated[bool, Option("--no-plot", help="Draw nothing.")] = False,
    options: FileOptions,
) -> None:
    """Forecasts each series, with intervals, and reports how well its past was predicted."""
    from jaxminimax.cli.forecast_job import Job, forecast_table

    job = Job.checked(horizon, season, level or [80, 95], freq, caution, options.file_order)
    output = output or Path(f"{file.stem}-forecast.csv")
    plot = plot_path(plot, no_plot, output.parent / f"{file.stem}-forecast.png")
    outputs = {"Forecasts": output, "One-step predictions": one_step, "Report": report}

    wanted = [*((path, TABLES) for path in outputs.values()), (plot, PICTURES)]
    with drafts(*wanted, source=file) as (ahead_draft, past_draft, report_draft, plot_draft):
        assert ahead_draft
        if plot_draft:
            load_plots()
        with progress("Reading"):
            table = read_table(file, options)
        with progress("Forecasting", len(table.times) * len(table.values)) as advance:
            found = forecast_table(table, job, advance, draw=plot is not None)
        with progress("Writing"):
            keys = [*_series_columns(table, horizon), (found.time_name, found.times)]
            results = [(name, column.ravel()) for name, column in found.forecasts.items()]
            write_table(ahead_draft, keys, results)
            if past_draft:
                several = len(table.values) > 1
                results = [("prediction" + f"_{c}" * several, p) for c, p in found.one_step.items()]
                given = [*key_columns(table), *table.values.items()]
                write_table(past_draft, given, results)
            if report_draft:
                _write_report(report_draft, table, found.report)
            if plot_draft and found.figure:
                write_picture(plot_draft, found.figure)

    say(f"{file.name}: {table.summary()}")
    _say_report(table, found.report)
    for role, path in {**outputs, "Plot": plot}.items():
        if path:
            say(f"{role}: {path}")


def _series_columns(table: Table, each: int) -> list[tuple[str, Labels]]:
    """Which series a row is about, for `each` rows of every id and column."""
    ids, columns = np.divmod(np.arange(len(table.ids) * len(table.values)), len(table.values))
    keys = table.key_columns(ids.repeat(each))
    return keys + [("column", Labels([*table.values], columns.repeat(each)))] * (
        len(table.values) > 1
    )


def _write_report(draft: Path, table: Table, report: dict[str, np.ndarray]) -> None:
    number = {name: i for i, name in enumerate(set(report["leader"]))}
    leaders = Labels([*number], np.array([number[name] for name in report["leader"]]))
    results = [(name, leaders if name == "leader" else column) for name, column in report.items()]
    write_table(draft, _series_columns(table, 1), results)  # pyright: ignore[reportArgumentType]


def _say_report(table: Table, report: dict[str, np.ndarray]) -> None:
    def number(value: float) -> str:
        return "-" if np.isnan(value) else f"{value:.4g}"

    errors = {"error": "rmse", "last value": "naive_rmse", "last season": "seasonal_naive_rmse"}
    lines = [["series", "season", *errors, "leading member", "weight"]]
    for i, (name, _, _) in zip(range(MAX_LINES), table.series(), strict=False):
        scores = [number(report[column][i]) for column in errors.values()]
        leader = [report["leader"][i], f"{report['leader_weight'][i]:.0%}"]
        lines.append([name, str(report["season"][i]), *scores, *leader])
    say()
    say_table(lines)
    if (more := len(report["leader"]) - MAX_LINES) > 0:
        say(f"... and {more:,} more, which --report FILE lists.")
    say()
    say("Errors are root mean squares of one-step predictions, each made from earlier rows. The")
    say("forecasts mix many members, and carry none of the members' own one-step guarantees.")
