"""Writing a file so that readers see the old one or the whole new one, never a part."""

import os
import platform
import re
import secrets
import shutil
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

# A draft's name says who writes it, unless release 0.1.0 did.
_DRAFT = re.compile(r"\.jaxminimax-((?P<host>\w{8})-(?P<process>\d{1,9})-)?[0-9a-f]{16}(\..*)?")
_LONGEST_IDLE_SECONDS = 24 * 3600


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Gives an empty file to write, which takes the place of `path` if the block succeeds.

    The file lies beside `path` and has its suffix. A symbolic link is written through, and an
    existing file keeps its permissions. Drafts that killed writers left in the folder are removed.

    Raises:
        OSError: Before the block runs, if `path` is a folder or a device, or cannot be written.

    Example:
        >>> import tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     with atomic_write(Path(folder, "note.txt")) as draft:
        ...         _ = draft.write_text("whole")
        ...     Path(folder, "note.txt").read_text()
        'whole'
    """
    target = Path(os.path.realpath(path))
    if target.exists() and not (target.is_file() and os.access(target, os.W_OK)):
        raise OSError(f"cannot write {path}: it is not an ordinary, writable file")
    _remove_abandoned(target.parent)
    writer = f"{_host()}-{os.getpid()}"
    draft = target.with_name(f".jaxminimax-{writer}-{secrets.token_hex(8)}{Path(path).suffix}")
    try:
        draft.touch(exist_ok=False)
    except OSError as error:
        raise type(error)(f"cannot write {path}: {error.strerror}") from error
    try:
        if target.exists():
            shutil.copymode(target, draft)
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def _remove_abandoned(folder: Path) -> None:
    """Removes the drafts of this host's dead processes, and any that have long been idle."""
    with suppress(OSError):
        for name in os.listdir(folder):
            if found := _DRAFT.fullmatch(name):
                with suppress(OSError):
                    idle = time.time() - (folder / name).lstat().st_mtime > _LONGEST_IDLE_SECONDS
                    if idle or (found["host"] == _host() and _has_ended(int(found["process"]))):
                        (folder / name).unlink()


def _host() -> str:
    """Names the machine and, in a container, the set of processes that this one can see."""
    namespace = ""
    with suppress(OSError):
        namespace = os.readlink("/proc/self/ns/pid")
    return f"{zlib.crc32((platform.node() + namespace).encode()):08x}"


def _has_ended(process: int) -> bool:
    if os.name != "posix":  # Elsewhere the test below would end the process.
        return False
    try:
        os.kill(process, 0)
    except ProcessLookupError:
        return True
    return False
