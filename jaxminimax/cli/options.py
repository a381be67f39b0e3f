"""The options that say how to read a file, shared by every command that reads one."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Annotated, Any

from typer import Option


@dataclass(frozen=True)
class FileOptions:
    """What the user has said about a file. Each field is a command-line option."""

    column: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="A column of values; repeatable. Default: all with numbers."),
    ] = None
    time: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="A column of times, or 'none'; repeatable, for their parts."),
    ] = None
    id: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="A column that names each row's series; repeatable."),
    ] = None
    across: Annotated[
        bool, Option("--across", help="Each row is a series, with its steps across the columns.")
    ] = False
    file_order: Annotated[
        bool, Option("--file-order", help="Do not sort by time, and allow repeated times.")
    ] = False
    exact_ids: Annotated[
        bool, Option("--exact-ids", help="Allow series whose names differ only in letter case.")
    ] = False
    dates: Annotated[
        str | None,
        Option(
            metavar="FORMAT", help="day-first, month-first, year-first, serial, or like %d%m%Y."
        ),
    ] = None
    timezone: Annotated[
        str | None, Option(metavar="NAME", help="The times' local zone, such as Europe/London.")
    ] = None
    decimal: Annotated[
        str | None, Option(metavar="MARK", help="The decimal mark: point or comma.")
    ] = None
    missing: Annotated[
        list[str] | None,
        Option(metavar="TEXT", help="Another spelling of a missing value; repeatable."),
    ] = None
    separator: Annotated[
        str | None, Option(metavar="TEXT", help="What separates the cells, such as ';' or tab.")
    ] = None
    header_row: Annotated[
        int | None,
        Option(metavar="N", min=0, help="Which non-empty row holds the names; 0 for none."),
    ] = None
    sheet: Annotated[
        str | None, Option(metavar="NAME", help="A workbook's sheet. Default: the first.")
    ] = None
    encoding: Annotated[str, Option(metavar="NAME", help="Such as latin-1, cp1252 or utf-16.")] = (
        "utf-8"
    )


def with_file_options(command: Callable[..., None]) -> Callable[..., None]:
    """Replaces a command's `options: FileOptions` parameter by one option for each field."""

    @functools.wraps(command)
    def gathered(**given: Any) -> None:
        options = FileOptions(**{f.name: given.pop(f.name) for f in fields(FileOptions)})
        command(options=options, **given)

    own, shared = (inspect.signature(f).parameters.values() for f in (command, FileOptions))
    parameters = [p.replace(kind=p.KEYWORD_ONLY) for p in (*own, *shared) if p.name != "options"]
    gathered.__signature__ = inspect.Signature(parameters)  # pyright: ignore
    gathered.__annotations__ = {p.name: p.annotation for p in parameters}
    return gathered
