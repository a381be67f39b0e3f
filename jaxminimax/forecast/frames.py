"""From the user's array or long dataframe to checked, sorted series, and back."""

from collections.abc import Mapping
from datetime import timezone
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from jaxminimax.forecast.ragged import Ragged
from jaxminimax.host.extras import install_command
from jaxminimax.times.codes import combine
from jaxminimax.times.columns import read_column
from jaxminimax.times.stamps import BadTime, Times
from jaxminimax.times.text import are_times
from jaxminimax.times.zones import in_zone

try:
    import narwhals.stable.v2 as nw
except ModuleNotFoundError as error:
    error.add_note(f"Forecasts need an extra. Run: {install_command('forecast')}")
    raise

MAX_VALUE = 1e100  # Sums of squares then stay finite.


class BadRow(ValueError):
    """A complaint about the input's row number `row`, counted from 0."""

    row: int
    complaint: str


class NoFuture(ValueError):
    """The regressors of a `series` are not given for a `time` that is forecast."""

    series: Any
    time: str


class Names(NamedTuple):
    """The columns of a long frame. A frame of the future has None for a target."""

    ids: tuple[str, ...]
    time: str
    target: Any
    regressors: tuple[str, ...] = ()


class IdType(NamedTuple):
    """The narwhals type of a column of ids, and its members if it is an Enum."""

    name: str
    categories: tuple[str, ...] = ()


class Layout(NamedTuple):
    """What kind of input there was, in terms that can be saved.

    Attributes:
        kind: "array", "series" for a Series with dates, "dict", or the dataframe's library.
        id_types: One for each column of ids.
        time_type: The narwhals type of the times, or "Period".
        time_unit: The unit of datetimes, or the frequency of Periods.
        time_zone: Their zone, if they have one.
    """

    kind: str
    id_types: tuple[IdType, ...] = ()
    time_type: str = "Int64"
    time_unit: str = "us"
    time_zone: str | None = None

    @property
    def bare(self) -> bool:
        """Whether there was one series with no columns, whose results are arrays."""
        return self.kind in ("array", "series")


class Panel(NamedTuple):
    """Rows sorted by id and then by time. With several columns of ids, an id is a tuple."""

    layout: Layout
    ids: list[Any]
    stamps: Times
    starts: NDArray[np.int64]  # Of the series.
    values: NDArray[np.float64]
    x: NDArray[np.float64]  # The regressors, with NaN for a cell that is no number.
    rows: NDArray[np.int64]  # Where each stood in the input.

    @property
    def times(self) -> Ragged:
        return Ragged(self.stamps.values, self.starts)

    def describe(self, at: int) -> str:
        """Names the row that was sorted to position `at`."""
        if self.layout.kind == "array":
            return f"row {self.rows[at]}"
        name = self.ids[np.searchsorted(self.starts, at, "right") - 1]
        return f"row {self.rows[at]} ({_place(self.layout, name, self.stamps.show(at))})"

    def refuse(self, bad: NDArray[np.bool_], complaint: str) -> None:
        """Raises for the input's first row that is `bad`, if there is one."""
        if len(found := np.flatnonzero(bad)):
            at = int(found[np.argmin(self.rows[found])])
            error = BadRow(f"{self.describe(at)} {complaint}")
            error.row, error.complaint = int(self.rows[at]), complaint
            raise error


def read(data: Any, names: Names) -> Panel:
    """Reads a 1-D array, a Series, a long dataframe, or a dict of such a frame's columns.

    Raises:
        ValueError: Naming the cause and the first row that shows it, counted from 0.
    """
    panel = _read(data, names)
    panel.refuse(np.isinf(panel.values), "is infinite; give NaN for a missing value")
    panel.refuse(np.abs(panel.values) > MAX_VALUE, f"is past {MAX_VALUE:g}; use larger units")
    _check_regressors(panel, names, np.ones(len(panel.rows), bool))
    return panel


def regressors_at(
    future: Any, names: Names, fitted: Layout, ids: list[Any], times: Times
) -> NDArray:
    """The regressors of those series at those times, `(series, steps, regressors)`."""
    panel = _read(future, names._replace(target=None))
    panel = continuing(panel, fitted, times.values[:, 0])
    number, places = (
        {name: i for i, name in enumerate(panel.ids)},
        np.empty(times.values.shape, int),
    )
    for i, (name, wanted) in enumerate(zip(ids, times.values, strict=True)):
        own = panel.times.series(number[name]) if name in number else wanted[:0]
        # Times that are floats may have been rounded otherwise.
        slack = 1e-12 * np.abs(wanted).max() if wanted.dtype.kind == "f" else wanted[0] - wanted[0]
        at = np.searchsorted(own, wanted - slack)
        if len(absent := np.flatnonzero(at == np.searchsorted(own, wanted + slack, "right"))):
            time = times.take(i).show(int(absent[0]))
            error = NoFuture(
                f"future has no row for {_place(fitted, name, time)}, which is step "
                f"{absent[0] + 1} of the forecast"
            )
            error.series, error.time = name, time
            raise error
        places[i] = panel.starts[number[name]] + at
    _check_regressors(panel, names, np.isin(np.arange(len(panel.rows)), places))
    return panel.x[places]


def _read(data: Any, names: Names) -> Panel:
    """With no target, the values are NaN."""
    layout, columns = _columns(data, names)
    if names.regressors and layout.bare:
        raise ValueError(f"give a frame, with a column for each of {list(names.regressors)}")
    stamps = columns[names.time]
    if not (count := len(stamps.values if isinstance(stamps, Times) else stamps)):
        raise ValueError("the data has no rows")
    values = (
        np.full(count, np.nan)
        if names.target is None
        else _numbers(columns[names.target], names.target)
    )
    x = np.empty((count, len(names.regressors)))
    for column, name in zip(x.T, names.regressors, strict=True):
        column[:] = _numbers(columns[name], name, strict=False)
    ids, codes = _keys(columns, names.ids) if layout.id_types else ([""], np.zeros(count, int))
    stamps, layout = _times(stamps, names.time, layout)

    rows = np.lexsort((stamps.values, codes))
    codes, stamps = codes[rows], stamps.take(rows)
    times = Ragged.of(stamps.values, np.bincount(codes))
    panel = Panel(layout, ids, stamps, times.starts, values[rows], x[rows], rows)
    repeated = (times.values == np.roll(times.values, 1)) & (times.places() > 0)
    advice = "" if layout.bare else ", or give id_col every column that tells the series apart"
    panel.refuse(repeated, f"has a repeated timestamp; drop or combine such rows{advice}")
    return panel


def _check_regressors(panel: Panel, names: Names, used: NDArray[np.bool_]) -> None:
    for column, name in zip(panel.x.T, names.regressors, strict=True):
        panel.refuse(used & np.isnan(column), f"has no number for the regressor {name!r}")
        panel.refuse(used & (np.abs(column) > MAX_VALUE), f"has a {name!r} past {MAX_VALUE:g}")


def _place(layout: Layout, name: Any, time: str) -> str:
    return f"series {name!r}, " * bool(layout.id_types) + f"time {time}"


def continuing(panel: Panel, fitted: Layout, last: NDArray) -> Panel:
    """New rows, checked and timed like those fitted, whose `last` times are given."""
    new, stamps = panel.layout, panel.stamps
    if fitted.kind == "array" and new.bare:
        places = Times(last[0] + 1 + np.arange(len(panel.rows)))
        return panel._replace(layout=fitted, stamps=places)
    if new.kind == "array" or fitted.kind == "array":
        raise ValueError(f"give {'an array' if fitted.bare else 'a frame'}, as to fit")
    if len(new.id_types) != len(fitted.id_types):
        raise ValueError("the new rows must have ids if the fitted ones had, and only then")
    got, wanted = _time_kind(stamps.values, new), _time_kind(last, fitted)
    if got != wanted and (got, wanted) != ("integers", "floats"):
        raise ValueError(f"the new times are {got}, but {wanted} were fitted")
    stamps = stamps._replace(values=stamps.values.astype(last.dtype, copy=False))
    if fitted.time_zone not in (None, "UTC", new.time_zone):
        stamps = in_zone(stamps.values, fitted.time_zone)
    return panel._replace(layout=new._replace(time_zone=fitted.time_zone), stamps=stamps)


def with_columns(data: Any, layout: Layout, columns: dict[str, NDArray]) -> Any:
    """The input with more columns. For an array, those columns alone, or the only one."""
    if layout.bare:
        return columns if len(columns) > 1 else next(iter(columns.values()))
    frame = data if layout.kind == "dict" else nw.from_native(data, eager_only=True)
    for name in columns:
        if name in (frame if layout.kind == "dict" else frame.columns):
            raise ValueError(f"the data has a column {name!r} already; rename or drop it")
    if layout.kind == "dict":
        return {**data, **columns}
    new = (nw.new_series(name, values, backend=layout.kind) for name, values in columns.items())  # pyright: ignore
    return frame.with_columns(*new).to_native()  # pyright: ignore


def write(
    layout: Layout,
    names: Names,
    ids: list[Any],
    times: dict[str, Times],
    results: dict[str, NDArray],
) -> Any:
    """A frame of the input's kind, with its types of id and time. Arrays get a dict.

    The times and the results have one row for each id, which is repeated for their columns.
    """
    columns: dict[str, Any] = {}
    each = next(iter(results.values())).size // len(ids)
    parts = zip(*ids, strict=True) if len(layout.id_types) > 1 else [ids] * len(layout.id_types)
    for name, cells in zip(names.ids, parts, strict=False):
        mixed = any(isinstance(cell, str) for cell in cells)
        columns[name] = np.array(cells, object if mixed else None).repeat(each)
    columns |= {name: own.values.ravel() for name, own in times.items()}
    columns |= {name: column.ravel() for name, column in results.items()}
    if layout.bare or layout.kind == "dict":
        return columns
    frame = nw.from_dict(columns, backend=layout.kind)  # pyright: ignore[reportArgumentType]
    for name, (id_type, categories) in zip(names.ids, layout.id_types, strict=False):
        if id_type == "Enum":
            frame = frame.with_columns(nw.col(name).cast(nw.Enum(categories)))
        elif id_type.startswith(("Int", "UInt", "Categorical")):
            frame = frame.with_columns(nw.col(name).cast(getattr(nw, id_type)))
    for name, own in times.items():
        frame = frame.with_columns(_as_given(frame[name], own, layout))
    return frame.to_native()


def in_order(ids: list[Any]) -> list[Any]:
    """The distinct ids, sorted."""

    def rank(name: Any) -> tuple:
        return tuple(map(rank, name)) if isinstance(name, tuple) else (isinstance(name, str), name)

    return sorted(set(ids), key=rank)


def _time_kind(times: NDArray, layout: Layout) -> str:
    dates = f"datetimes with {'a' if layout.time_zone else 'no'} time zone"
    return {"M": dates, "i": "integers", "f": "floats"}[times.dtype.kind]


def _as_given(column: nw.Series, times: Times, layout: Layout) -> nw.Series:
    if layout.time_type == "Period":
        return nw.from_native(column.to_native().dt.to_period(layout.time_unit), series_only=True)
    if layout.time_type == "Datetime":
        column = column.cast(nw.Datetime(layout.time_unit))  # pyright: ignore[reportArgumentType]
        if zone := layout.time_zone:
            column = column.dt.replace_time_zone("UTC")
            if layout.kind != "pandas":  # The others know zones only by name.
                return column.dt.convert_time_zone("UTC" if zone.startswith("UTC") else zone)
            if zone == "UTC" and len(offsets := np.unique(times.local - times.values)) == 1:
                zone = timezone(offsets[0].item())
            return nw.from_native(column.to_native().dt.tz_convert(zone), series_only=True)
    elif layout.time_type == "Int32" or (layout.time_type == "Date" and layout.kind != "pandas"):
        return column.cast(getattr(nw, layout.time_type))
    return column


def _columns(data: Any, names: Names) -> tuple[Layout, dict[str, Any]]:
    if isinstance(data, Mapping):
        columns = {name: data[name] for name in _present(list(data), names)}
        arrays = {
            n: c.values if isinstance(c, Times) else np.asarray(c) for n, c in columns.items()
        }
        if len({array.shape for array in arrays.values()}) > 1 or arrays[names.time].ndim != 1:
            raise ValueError("the columns must be 1-D arrays of one length")
        id_types = tuple(IdType("Object") for name in names.ids if name in columns)
        return Layout("dict", id_types), arrays | {names.time: columns[names.time]}
    frame = nw.from_native(data, pass_through=True, allow_series=True)
    if isinstance(frame, nw.LazyFrame):
        raise TypeError("a lazy frame has no rows yet: collect it first")
    index = nw.maybe_get_index(frame) if isinstance(frame, nw.DataFrame | nw.Series) else None
    if isinstance(frame, nw.DataFrame):
        return _frame_columns(frame, _levels(index, names), names)
    if np.ma.isMaskedArray(data):
        data = data.tolist()  # Gives None where it is masked.
    y = _array(frame) if isinstance(frame, nw.Series) else np.asarray(data)
    if y.ndim != 1:
        got = f"shape {y.shape}" if y.ndim else type(data).__name__
        raise ValueError(f"give one series as a 1-D array, or several as a long frame; got {got}")
    if index is None or (times := _levels(index, names, by_name=False).get(names.time)) is None:
        return Layout("array"), {names.time: np.arange(len(y)), names.target: y}
    if index.nlevels > 1:
        raise ValueError("the Series has an index of several levels; give it as a frame")
    return Layout("series"), {names.time: times, names.target: y}


def _levels(index: Any, names: Names, by_name: bool = True) -> dict[str, Any]:
    """The levels of a pandas index that stand for columns. One of dates is the times."""
    levels = [] if index is None else [index.get_level_values(i) for i in range(index.nlevels)]
    dated = [(names.time, level) for level in levels if _holds_dates(level)]
    named = [(level.name, level) for level in levels if by_name and level.name is not None]
    return dict(dated[:1] + named)


def _holds_dates(index: Any) -> bool:
    if index.inferred_type == "string":  # As `read_csv` leaves them.
        return are_times([str(cell).strip() for cell in index[:100]])
    return index.inferred_type in ("datetime64", "datetime", "date", "period")


def _frame_columns(
    frame: nw.DataFrame, levels: dict[str, Any], names: Names
) -> tuple[Layout, dict[str, Any]]:
    def series(name: str) -> nw.Series:
        if name in frame.columns:
            return frame.get_column(name)
        return nw.from_native(levels[name].to_series(name=name), series_only=True)

    given = {name: series(name) for name in _present([*frame.columns, *levels], names)}
    id_types = tuple(
        IdType(type(dtype).__name__, tuple(dtype.categories) if isinstance(dtype, nw.Enum) else ())
        for dtype in (given[name].dtype for name in names.ids if name in given)
    )
    times = given.pop(names.time)
    unit, zone = getattr(times.dtype, "time_unit", "us"), getattr(times.dtype, "time_zone", None)
    layout = Layout(frame.implementation.value, id_types, type(times.dtype).__name__, unit)
    if layout.kind == "pandas":
        times = times.to_native()
    elif zone:
        instants = times.dt.convert_time_zone("UTC").dt.replace_time_zone(None).to_numpy()
        times = in_zone(_times(instants, names.time, layout)[0].values, zone)
    else:
        times = _array(times)
    return layout, {name: _array(column) for name, column in given.items()} | {names.time: times}


def _present(columns: list[Any], names: Names) -> list[str]:
    """The columns to read. A frame of one series needs no ids, unless they were asked for."""
    wanted = {**dict.fromkeys(names.ids, "id_col"), names.time: "time_col"}
    wanted |= {} if names.target is None else {names.target: "target_col"}
    for name, argument in (
        wanted := wanted | dict.fromkeys(names.regressors, "regressors")
    ).items():
        if name not in columns and (argument, names.ids) != ("id_col", ("unique_id",)):
            raise ValueError(f"there is no column {name!r}; set {argument} to one of {columns}")
    return [name for name in wanted if name in columns]


def _array(column: nw.Series) -> NDArray:
    """A column in NumPy, with NaN, NaT or None for each null."""
    array = column.to_numpy()
    return np.where(column.is_null().to_numpy(), None, array) if array.dtype == object else array  # pyright: ignore


def _numbers(column: NDArray, name: str, strict: bool = True) -> NDArray[np.float64]:
    """Unless `strict`, a cell that is no number is NaN."""
    if column.dtype.kind in "cmM":
        raise ValueError(f"{name!r} must hold real numbers, not {column.dtype}")
    try:
        return column.astype(np.float64, copy=False)
    except TypeError, ValueError, OverflowError:
        return np.array(
            [_number(cell, row, name, strict) for row, cell in enumerate(column.tolist())]
        )


def _number(cell: Any, row: int, name: str, strict: bool) -> float:
    try:
        return np.nan if cell is None else float(cell)
    except TypeError, ValueError, OverflowError:
        if not strict:
            return np.nan
        raise ValueError(f"row {row} of {name!r} is not a number: {cell!r:.60}") from None


def _keys(columns: dict[str, Any], names: tuple[str, ...]) -> tuple[list[Any], NDArray[np.int64]]:
    """The sorted ids, and each row's position among them."""
    parts = [_ids(columns[name], name) for name in names]
    if len(parts) == 1:
        return parts[0]
    firsts, codes = combine([codes for _, codes in parts])
    return [tuple(ids[own[row]] for ids, own in parts) for row in firsts], codes


def _ids(column: NDArray, name: str) -> tuple[list[Any], NDArray[np.int64]]:
    # Rows mostly come in runs of one id, and only the first of each is looked at in Python.
    firsts = np.flatnonzero(np.concatenate([[True], column[1:] != column[:-1]]))
    cells = column[firsts].tolist()
    for row, cell in zip(firsts, cells, strict=True):
        if column.dtype.kind in "mM" or not isinstance(cell, str | int | float) or cell != cell:
            raise ValueError(f"row {row} of {name!r} must be a text or a number, not {cell!r:.60}")
    ids = in_order(cells)
    code = {cell: i for i, cell in enumerate(ids)}
    return ids, np.repeat([code[cell] for cell in cells], np.diff(firsts, append=len(column)))


def _times(column: Any, name: str, layout: Layout) -> tuple[Times, Layout]:
    try:
        times = read_column(column)
    except BadTime as error:
        cell = np.asarray(column)[error.row : error.row + 1].astype(str)[0]
        advice = "; convert the column to datetimes first" * bool(error.setting)
        problem = f"has {str(cell)!r:.60}, which {error.complaint}{advice}"
        problem = "has no time" if cell in ("None", "nan", "NaT", "<NA>") else problem
        raise ValueError(f"row {error.row} of {name!r} {problem}") from None
    if str(getattr(column, "dtype", "")).startswith("period"):
        layout = layout._replace(time_type="Period", time_unit=column.array.freqstr)
    elif times.values.dtype.kind == "M" and layout.time_type != "Date":
        layout = layout._replace(time_type="Datetime")
    return times, layout._replace(time_zone=times.zone)
