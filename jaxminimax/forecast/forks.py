"""JAX's threads do not survive a fork, so a child that used them would wait for ever."""

import os

_owner: int | None = None  # The process in which a Forecaster first used JAX.


def refuse_if_forked() -> None:
    """Raises in a process that was forked from one that had called this."""
    global _owner
    _owner = _owner or os.getpid()
    if _owner != os.getpid():
        raise RuntimeError(
            "this process was forked after a Forecaster had run, and JAX would hang in it; start "
            "the pool with multiprocessing.get_context('spawn')"
        )
