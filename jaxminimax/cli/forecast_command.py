"""`jaxminimax forecast`: predict what follows each series of a file, with intervals."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from numpy.typing import NDArray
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

if TYPE_CHECKING:
    from jaxminimax.cli.forecast_job import Found

WINDOWS = 5


@with_file_options
def forecast(
    file: Annotated[Path, Argument(help="A CSV, TSV, Parquet or Excel file.")],
    *,
    horizon: Annotated[
        int | None,
        Option(
            metavar="N",
            min=1,
            max=4_096,
            help="How many steps to forecast. Default: 12, or the rows that give regressors.",
        ),
    ] = None,
    season: Annotated[
        list[float] | None,
        Option(metavar="STEPS", help="Steps in a season; repeatable. Default: by the dates."),
    ] = None,
    regressor: Annotated[
        list[str] | None,
        Option(
            metavar="COLUMN",
            help="A column that is known in advance; repeatable. Rows with no value at the end of "
            "each series give it for the steps to come.",
        ),
    ] = None,
    floor: Annotated[
        str,
        Option(
            metavar="NUMBER",
            help="The least forecast, or none. auto: 0, until a value is negative.",
        ),
    ] = "auto",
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
    alias: Annotated[
        str | None, Option(metavar="NAME", help="Names the columns NAME, NAME-lo-80 and so on.")
    ] = None,
    one_step: Annotated[
        Path | None, Option(metavar="FILE", help="For each row's prediction from earlier rows.")
    ] = None,
    anomalies: Annotated[
        Path | None,
        Option(metavar="FILE", help="For the same with intervals, and flags on rows outside them."),
    ] = None,
    backtest: Annotated[
        Path | None,
        Option(metavar="FILE", help="For forecasts from past cutoffs, and the naive rules'."),
    ] = None,
    scores: Annotated[
        Path | None, Option(metavar="FILE", help="For the backtest's scores at each step.")
    ] = None,
    windows: Annotated[
        int | None,
        Option(metavar="N", min=1, help="The backtest's cutoffs in each series. Default: 5."),
    ] = None,
    step: Annotated[
        int | None, Option(metavar="N", min=1, help="Rows between cutoffs. Default: the horizon.")
    ] = None,
    report: Annotated[
        Path | None, Option(metavar="FILE", help="For each series' errors and leading member.")
    ] = None,
    plot: Annotated[
        Path | None,
        Option(metavar="FILE", help="For the plot. Default: NAME-forecast.png, by the forecasts."),
    ] = None,
    no_plot: Annotated[bool, Option("--no-plot", help="Draw nothing.")] = False,
    no_forecast: Annotated[
        bool, Option("--no-forecast", help="Only look back: write no forecasts and no plot.")
    ] = False,
    options: FileOptions,
) -> None:
    """Forecasts each series, with intervals, and reports how well its past was predicted."""
    from jaxminimax.cli.forecast_job import Job, forecast_table

    if no_forecast and (output or plot):
        raise ValueError("--no-forecast takes no --output or --plot")
    job = Job(
        {
            "season_length": season or None,
            "floor": floor,
            "freq": freq,
            "caution": caution,
            "alias": alias,
        },
        horizon,
        levels=level or [80, 95],
        flagged=bool(anomalies),
        windows=windows or WINDOWS * bool(backtest or scores or step),
        step=step,
        forecasts=not no_forecast,
        file_order=options.file_order,
    ).checked(len(regressor or ()))
    output = output or Path(f"{file.stem}-forecast.csv")
    plot = plot_path(plot, no_plot or no_forecast, output.parent / f"{file.stem}-forecast.png")
    outputs = {
        "Forecasts": (None if no_forecast else output, _write_forecasts),
        "One-step predictions": (one_step, partial(_write_one_step, most=1)),
        "Anomalies": (anomalies, _write_one_step),
        "Report": (report, _write_report),
        "Backtest": (backtest, _write_backtest),
    }

    wanted = [(path, TABLES) for path, _ in outputs.values()]
    with drafts(*wanted, (scores, TABLES), (plot, PICTURES), source=file) as (
        *tables,
        scores_draft,
        plot_draft,
    ):
        if plot_draft:
            load_plots()
        with progress("Reading"):
            table = read_table(file, options, regressor or (), "--regressor")
        with progress("Forecasting", len(table.times) * len(table.values)) as advance:
            found = forecast_table(table, job, advance, draw=plot is not None)
        by_step = _scores(found.backtest, alias, job.levels) if job.windows else {}
        with progress("Writing"):
            for draft, (_, write) in zip(tables, outputs.values(), strict=True):
                if draft:
                    write(draft, table, found)
            if scores_draft:
                write_table(scores_draft, [], [*by_step.items()])
            if plot_draft and found.figure:
                write_picture(plot_draft, found.figure)

    say(f"{file.name}: {table.summary()}")
    _say_report(table, found.report)
    if by_step:
        _say_scores(by_step)
    paths = {role: path for role, (path, _) in outputs.items()} | {"Scores": scores, "Plot": plot}
    for role, path in paths.items():
        if path:
            say(f"{role}: {path}")


def _series_columns(table: Table, series: NDArray) -> list[tuple[str, Labels]]:
    """The columns that say which id and column of values each row's series is."""
    ids, columns = np.divmod(series, len(table.values))
    several = len(table.values) > 1
    return table.key_columns(ids) + [("column", Labels([*table.values], columns))] * several


def _scores(
    backtest: dict[str, NDArray], alias: str | None, levels: list[float]
) -> dict[str, NDArray]:
    from jaxminimax.forecast.results import scores

    return scores(backtest["y"], backtest, alias, levels)


def _write_forecasts(draft: Path, table: Table, found: "Found") -> None:
    assert found.times
    count, steps = next(iter(found.forecasts.values())).shape
    keys = [*_series_columns(table, np.arange(count).repeat(steps)), (found.time_name, found.times)]
    write_table(draft, keys, [(name, column.ravel()) for name, column in found.forecasts.items()])


def _write_one_step(draft: Path, table: Table, found: "Found", most: int | None = None) -> None:
    """The first so many of the one-step columns."""
    results = [
        (name + f"_{of}" * (len(table.values) > 1), columns[i])
        for i, of in enumerate(table.values)
        for name, columns in [*found.one_step.items()][:most]
    ]
    write_table(draft, [*key_columns(table), *(table.values | table.features).items()], results)


def _write_backtest(draft: Path, table: Table, found: "Found") -> None:
    columns = {name: column.ravel() for name, column in found.backtest.items()}
    keys = [
        *_series_columns(table, columns.pop("unique_id")),
        (found.time_name, found.stamps.take(columns.pop("ds"))),
        ("cutoff", found.stamps.take(columns.pop("cutoff"))),
        (next(iter(table.values)) if len(table.values) == 1 else "value", columns.pop("y")),
    ]
    write_table(draft, keys, [*columns.items()])


def _write_report(draft: Path, table: Table, found: "Found") -> None:
    def labels(column: NDArray) -> Labels:
        names, codes = np.unique(column, return_inverse=True)
        return Labels(names.tolist(), codes)

    shortest = np.array([float(own.split()[0]) for own in found.report["seasons"]])
    report = {"season": shortest if (shortest % 1).any() else shortest.astype(int)} | found.report
    results = [(name, labels(own) if own.dtype == object else own) for name, own in report.items()]
    write_table(draft, _series_columns(table, np.arange(len(shortest))), results)  # pyright: ignore


def _shown(value: Any) -> str:
    return "-" if np.isnan(value) else f"{value:.4g}"


def _say_report(table: Table, report: dict[str, NDArray]) -> None:
    errors = {"error": "rmse", "last value": "naive_rmse", "last season": "seasonal_naive_rmse"}
    numbers = errors | {"regret": "regret", "guarantee": "guarantee"}
    lines = [["series", "seasons", *numbers, "leading member", "weight"]]
    for i, (name, _, _) in zip(range(MAX_LINES), table.series(), strict=False):
        scores = [_shown(report[column][i]) for column in numbers.values()]
        leader = [report["leader"][i], f"{report['leader_weight'][i]:.0%}"]
        lines.append([name, report["seasons"][i], *scores, *leader])
    say()
    say_table(lines)
    if (more := len(report["leader"]) - MAX_LINES) > 0:
        say(f"... and {more:,} more, which --report FILE lists.")
    say()
    say("Errors are root mean squares of one-step predictions, each made from earlier rows. Regret")
    say("is their total square less the best member's. The guarantee bounds it, for one step only.")


def _say_scores(by_step: dict[str, NDArray]) -> None:
    errors = {"mean error": "mae", "last value": "naive_mae", "last season": "seasonal_naive_mae"}
    shown = errors | {name: name for name in by_step if name.startswith("coverage")}
    some = np.unique(np.geomspace(1, len(by_step["step"]), 6).round().astype(int))
    rows = [[str(k), *(_shown(by_step[name][k - 1]) for name in shown.values())] for k in some]
    say()
    say_table([["backtest step", *shown], *rows])
    say()
