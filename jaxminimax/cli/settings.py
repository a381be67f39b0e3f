"""JAX's settings for a process that the command owns."""

import os
import re
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

import filelock  # noqa: F401  # JAX bounds its cache with it. If it is missing, say so early.
import jax

CACHE_BYTES = 2**28


def stay_on_cpu() -> None:
    """Leaves any GPU and its memory alone, unless `JAX_PLATFORMS` asks for it."""
    if not jax.config.values["jax_platforms"]:
        jax.config.update("jax_platforms", "cpu")


def keep_programs() -> None:
    """Turns on the disk cache, unless the user has set up JAX's own or switched it off.

    Whoever can write to the folder can run code as the user, so it is used only if private.
    """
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
            jax.config.update("jax_compilation_cache_max_size", CACHE_BYTES)
            _drop_damaged_entries(folder)


def _drop_damaged_entries(folder: Path) -> None:
    """A full disk or a kill can cut an entry short. JAX would warn of that one in every run."""
    show = warnings.showwarning

    def show_or_drop(message: Warning | str, *rest: Any, **named: Any) -> None:
        found = re.match(
            r"Error \w+ persistent compilation cache entry for '([\w.-]+)'", str(message)
        )
        if not found:
            return show(message, *rest, **named)
        for entry in folder.glob(f"{found[1]}-*"):
            with suppress(OSError):
                entry.unlink()

    warnings.showwarning = show_or_drop
