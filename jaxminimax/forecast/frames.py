"""From the user's array or long dataframe to checked, sorted series, and back."""

from collections.abc import Mapping
from datetime import UTC, date, datetime
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from jaxminimax.extras import install_command
from jaxminimax.forecast.ragged import Ragged

try:
    import narwhals as nw
except ModuleNotFoundError as error:
    error.add_note(f"Forecasts need an extra. Run: {install_command('forecast')}")
    raise

MAX_VALUE = 1e100  # Sums of squares then stay finite.


class BadRow(ValueError):
    """A complaint about the input's row number `row`, counted from 0."""

    row: int
    complaint: str


class Names(NamedTuple):
    """The columns of a long frame."""

    id: str
    time: str
    target: str


class Layout(NamedTuple):
    """What kind of input there was, in terms that can be saved.

    Attributes:
        kind: "array", "dict", or the dataframe's library.
        id_type: The narwhals type of the ids, or "" if there is no such column.
        time_type: The narwhals type of the times.
        time_unit: The unit of datetimes.
        time_zone: Their zone, if they have one.
        categories: The members of an Enum of ids.
    """

    kind: str
    id_type: str = ""
    time_type: str = "Int64"
    time_unit: str = "us"
    time_zone: str | None = None
    categories: tuple[str, ...] = ()


class Panel(NamedTuple):
    """Rows sorted by id and then by time. Datetimes are in microseconds, and in UTC if zoned."""

    layout: Layout
    ids: list[Any]
    times: Ragged
    values: NDArray[np.float64]
    rows: NDArray[np.int64]  # Where each stood in the input.

    def describe(self, at: int) -> str:
        """Names the row that was sorted to position `at`."""
        if self.layout.kind == "array":
            return f"row {self.rows[at]}"
        name = self.ids[np.searchsorted(self.times.starts, at, "right") - 1]
        time = self.times.values[at]
        time = np.datetime_as_string(time, "auto") if time.dtype.kind == "M" else time
        series = f"series {name!r}, " * bool(self.layout.id_type)
        return f"row {self.rows[at]} ({series}time {time}{' UTC' * bool(self.layout.time_zone)})"

    def refuse(self, bad: NDArray[np.bool_], complaint: str) -> None:
        """Raises for the input's first row that is `bad`, if there is one."""
        if len(found := np.flatnonzero(bad)):
            at = int(found[np.argmin(self.rows[found])])
            error = BadRow(f"{self.describe(at)} {complaint}")
            error.row, error.complaint = int(self.rows[at]), complaint
            raise error


def read(data: Any, names: Names) -> Panel:
    """Reads a 1-D array, a long dataframe, or a dict of such a frame's columns.

    Raises:
        ValueError: Naming the cause and the first row that shows it, counted from 0.
    """
    layout, columns = _columns(data, names)
    values = _numbers(columns[names.target], names.target)
    if not len(values):
        raise ValueError("the data has no rows")
    ids, codes = _ids(columns[names.id], names.id) if layout.id_type else ([""], None)
    codes = np.zeros(len(values), np.int64) if codes is None else codes
    times, layout = _times(columns[names.time], names.time, layout)

    rows = np.lexsort((times, codes))
    codes, times = codes[rows], times[rows]
    panel = Panel(layout, ids, Ragged.of(times, np.bincount(codes)), values[rows], rows)
    repeated = np.concatenate([[False], (times[1:] == times[:-1]) & (codes[1:] == codes[:-1])])
    advice = "" if layout.id_type else f", or name the series in a column {names.id!r} (id_col)"
    panel.refuse(repeated, f"has a repeated timestamp; drop or combine such rows{advice}")
    panel.refuse(np.isinf(panel.values), "is infinite; give NaN for a missing value")
    panel.refuse(np.abs(panel.values) > MAX_VALUE, f"is past {MAX_VALUE:g}; use larger units")
    return panel


def continuing(panel: Panel, fitted: Layout, last: NDArray) -> Panel:
    """New rows, checked and timed like those fitted, whose `last` times are given."""
    new, times = panel.layout, panel.times.values
    if (new.kind == "array") != (fitted.kind == "array"):
        raise ValueError(f"give {'an array' if fitted.kind == 'array' else 'a frame'}, as to fit")
    if bool(new.id_type) != bool(fitted.id_type):
        raise ValueError("the new rows must have ids if the fitted ones had, and only then")
    got, wanted = _time_kind(times, new), _time_kind(last, fitted)
    if got != wanted and (got, wanted) != ("integers", "floats"):
        raise ValueError(f"the new times are {got}, but {wanted} were fitted")
    times = times + last[0] + 1 if fitted.kind == "array" else times.astype(last.dtype)
    layout = new._replace(time_zone=fitted.time_zone)
    return panel._replace(layout=layout, times=panel.times._replace(values=times))


def with_column(data: Any, layout: Layout, name: str, values: NDArray) -> Any:
    """The input with one more column, or for an array that column alone."""
    if layout.kind == "array":
        return values
    frame = data if layout.kind == "dict" else nw.from_native(data, eager_only=True)
    if name in (frame if layout.kind == "dict" else frame.columns):
        raise ValueError(f"the data has a column {name!r} already; rename or drop it")
    if layout.kind == "dict":
        return {**data, name: values}
    return frame.with_columns(nw.new_series(name, values, backend=layout.kind)).to_native()  # pyright: ignore


def write(layout: Layout, names: Names, columns: dict[str, NDArray]) -> Any:
    """A frame of the input's kind, with its types of id and time. Arrays get a dict."""
    keys = [names.id] * (not layout.id_type) + [names.time] * (layout.kind == "array")
    columns = {name: column for name, column in columns.items() if name not in keys}
    if layout.kind in ("array", "dict"):
        return columns
    frame = nw.from_dict(columns, backend=layout.kind)  # pyright: ignore[reportArgumentType]
    if layout.id_type == "Enum":
        frame = frame.with_columns(nw.col(names.id).cast(nw.Enum(layout.categories)))
    elif layout.id_type.startswith(("Int", "UInt", "Categorical")):
        frame = frame.with_columns(nw.col(names.id).cast(getattr(nw, layout.id_type)))
    if names.time in columns:
        frame = frame.with_columns(_as_given(frame[names.time], layout))
    return frame.to_native()


def in_order(ids: list[Any]) -> list[Any]:
    """The distinct ids, sorted."""
    return sorted(set(ids), key=lambda name: (isinstance(name, str), name))


def _time_kind(times: NDArray, layout: Layout) -> str:
    dates = f"datetimes with {'a' if layout.time_zone else 'no'} time zone"
    return {"M": dates, "i": "integers", "f": "floats"}[times.dtype.kind]


def _as_given(times: nw.Series, layout: Layout) -> nw.Series:
    if layout.time_type == "Datetime":
        times = times.cast(nw.Datetime(layout.time_unit))  # pyright: ignore[reportArgumentType]
        if layout.time_zone:
            return times.dt.replace_time_zone("UTC").dt.convert_time_zone(layout.time_zone)
    elif layout.time_type == "Int32" or (layout.time_type == "Date" and layout.kind != "pandas"):
        return times.cast(getattr(nw, layout.time_type))
    return times


def _columns(data: Any, names: Names) -> tuple[Layout, dict[str, NDArray]]:
    if isinstance(data, Mapping):
        columns = {name: np.asarray(data[name]) for name in _present(list(data), names)}
        if len({column.shape for column in columns.values()}) > 1 or columns[names.time].ndim != 1:
            raise ValueError("the columns must be 1-D arrays of one length")
        return Layout("dict", "Object" * (names.id in columns)), columns
    frame = nw.from_native(data, pass_through=True, allow_series=True)
    if isinstance(frame, nw.LazyFrame):
        raise TypeError("a lazy frame has no rows yet: collect it first")
    if isinstance(frame, nw.DataFrame):
        columns = {name: _array(frame[name]) for name in _present(frame.columns, names)}
        return _layout(frame, names), columns
    if np.ma.isMaskedArray(data):
        data = data.tolist()  # Gives None where it is masked.
    index = nw.maybe_get_index(frame) if isinstance(frame, nw.Series) else None
    if index is not None and index.dtype.kind == "M" and not (index[1:] > index[:-1]).all():
        raise ValueError("the Series' times are unsorted or repeated; sort it, or give a frame")
    y = _array(frame) if isinstance(frame, nw.Series) else np.asarray(data)
    if y.ndim != 1:
        got = f"shape {y.shape}" if y.ndim else type(data).__name__
        raise ValueError(f"give one series as a 1-D array, or several as a long frame; got {got}")
    return Layout("array"), {names.time: np.arange(len(y)), names.target: y}


def _present(columns: list[Any], names: Names) -> list[str]:
    """The columns to read. A frame of one series needs no ids, unless they were asked for."""
    for name, argument in zip(names, ("id_col", "time_col", "target_col"), strict=True):
        if name not in columns and (argument, name) != ("id_col", "unique_id"):
            raise ValueError(f"there is no column {name!r}; set {argument} to one of {columns}")
    return [name for name in names if name in columns]


def _layout(frame: nw.DataFrame, names: Names) -> Layout:
    id_, time = frame.schema.get(names.id), frame.schema[names.time]
    return Layout(
        frame.implementation.value,
        "" if id_ is None else type(id_).__name__,
        type(time).__name__,
        getattr(time, "time_unit", "us"),
        getattr(time, "time_zone", None),
        tuple(id_.categories) if isinstance(id_, nw.Enum) else (),
    )


def _array(column: nw.Series) -> NDArray:
    """A column in NumPy, with NaN, NaT or None for each null."""
    if isinstance(column.dtype, nw.Datetime) and column.dtype.time_zone:
        column = column.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    array = column.to_numpy()
    return np.where(column.is_null().to_numpy(), None, array) if array.dtype == object else array  # pyright: ignore


def _numbers(column: NDArray, name: str) -> NDArray[np.float64]:
    if column.dtype.kind in "cmM":
        raise ValueError(f"{name!r} must hold real numbers, not {column.dtype}")
    try:
        return column.astype(np.float64, copy=False)
    except (TypeError, ValueError, OverflowError):
        return np.array([_number(cell, row, name) for row, cell in enumerate(column.tolist())])


def _number(cell: Any, row: int, name: str) -> float:
    try:
        return np.nan if cell is None else float(cell)
    except (TypeError, ValueError, OverflowError):
        raise ValueError(f"row {row} of {name!r} is not a number: {cell!r:.60}") from None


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


def _times(column: NDArray, name: str, layout: Layout) -> tuple[NDArray, Layout]:
    if column.dtype.kind in "OU":
        column, zoned = _parse_times(column.tolist(), name)
        layout = layout._replace(time_type="Datetime", time_zone="UTC" if zoned else None)
    if column.dtype.kind not in "iufM":
        raise ValueError(f"{name!r} must hold datetimes or numbers, not {column.dtype}")
    if not (known := np.isfinite(column)).all():
        raise ValueError(f"row {np.argmin(known)} of {name!r} has no time")
    wanted = {"M": "datetime64[us]", "f": np.float64}.get(column.dtype.kind, np.int64)
    return column.astype(wanted, copy=False), layout


def _parse_times(cells: list[Any], name: str) -> tuple[NDArray[np.datetime64], bool]:
    """Dates, datetimes or ISO 8601 text, and whether they have UTC offsets."""
    instants, zoned = {}, None
    for row, cell in enumerate(cells):
        if cell in instants:
            continue
        try:
            time = datetime.fromisoformat(cell.isoformat() if isinstance(cell, date) else cell)
        except (TypeError, ValueError):
            raise ValueError(
                f"row {row} of {name!r} is not a datetime or an ISO 8601 text: {cell!r:.60}"
            ) from None
        if zoned == (time.tzinfo is None):
            raise ValueError(f"row {row} of {name!r} mixes times with and without a UTC offset")
        zoned = time.tzinfo is not None
        instants[cell] = np.datetime64(time.astimezone(UTC).replace(tzinfo=None) if zoned else time)
    return np.array([instants[cell] for cell in cells], "datetime64[us]"), bool(zoned)
