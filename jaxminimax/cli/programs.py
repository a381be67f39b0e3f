"""Keeping programs on disk, so that a second run neither traces nor compiles them."""

import functools
import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import equinox as eqx
import flatbuffers  # noqa: F401  # JAX stores traces with it. If it is missing, say so early.
import jax

import jaxminimax
from jaxminimax.atomic import atomic_write

_folder: Path | None = None


def keep_programs() -> None:
    """Turns on the disk cache, unless the user has set up JAX's own or switched it off.

    Whoever can write to the folder can run code as the user, so it is used only if private.
    """
    global _folder
    settings = jax.config.values
    if settings["jax_compilation_cache_dir"] or not settings["jax_enable_compilation_cache"]:
        return
    with suppress(OSError, RuntimeError):  # With no home to write to, runs are only slower.
        root = Path(os.environ.get("XDG_CACHE_HOME", ""))
        folder = (root if root.is_absolute() else Path.home() / ".cache") / "jaxminimax"
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        info = folder.stat()
        private = os.name == "nt" or (info.st_uid == os.getuid() and not info.st_mode & 0o022)
        if private and os.access(folder, os.W_OK):
            jax.config.update("jax_compilation_cache_dir", str(folder))
            jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
            _folder = folder


def kept(function: Callable[..., Any]) -> Callable[..., Any]:
    """Like `jax.jit`, for positional NumPy arrays and static keyword arguments.

    JAX's cache spares a later run the compiling. This spares it the tracing too, which is a third
    of a short run. The function must be this package's, and return built-in containers of arrays.
    """
    programs: dict[str, Callable[..., Any]] = {}

    @functools.wraps(function)
    def call(*arrays: Any, **static: Any) -> Any:
        shapes = [None if a is None else (a.shape, a.dtype.str) for a in arrays]
        signature = f"{function.__module__}.{function.__qualname__}{shapes}{static}"
        if signature not in programs:
            program = jax.jit(functools.partial(function, **static))
            programs[signature] = _traced(program, arrays, signature) if _folder else program
        return programs[signature](*arrays)

    return call


def _traced(program: Any, arrays: tuple, signature: str) -> Callable[..., Any]:
    assert _folder
    key = hashlib.sha256(_fingerprint() + signature.encode()).hexdigest()
    path = _folder / f"{key}.traced"
    with suppress(OSError):
        stored = path.read_bytes()
        if stored[:32] == hashlib.sha256(stored[32:]).digest():
            return jax.jit(jax.export.deserialize(bytearray(stored[32:])).call)
    serialized = jax.export.export(program)(*arrays).serialize()
    with suppress(OSError), atomic_write(path) as draft:
        draft.write_bytes(hashlib.sha256(serialized).digest() + serialized)
    return jax.jit(jax.export.deserialize(serialized).call)


@functools.cache
def _fingerprint() -> bytes:
    """All else that a trace depends on: this package's source, its libraries and JAX's settings."""
    devices = [device.device_kind for device in jax.devices()]
    context = jax.__version__, eqx.__version__, devices, sorted(jax.config.values.items())
    digest = hashlib.sha256(repr(context).encode())
    for source in sorted(Path(jaxminimax.__file__).parent.rglob("*.py")):
        digest.update(source.read_bytes())
    return digest.digest()
