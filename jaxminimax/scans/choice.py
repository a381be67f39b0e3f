"""Which engine runs the loops, and what happens when one cannot be used."""

import functools
import importlib
import os
import warnings
from contextlib import AbstractContextManager
from typing import Any, Literal, get_args

import jax

Name = Literal["auto", "plain", "accelerator"]

_VARIABLE = "JAXMINIMAX_ENGINE"
_chosen = jax.make_user_context(os.environ.get(_VARIABLE) or "auto")  # Part of jit's cache key.
_reported: set[str] = set()


def engine(name: Name) -> AbstractContextManager[Any]:
    """Chooses how loops run, for this thread and inside a `with` block.

    The environment variable `JAXMINIMAX_ENGINE` gives the choice outside any block.

    Args:
        name: "auto" compiles each loop to a kernel on a CPU, and is "accelerator" elsewhere.
            "accelerator" runs chunks of rounds side by side, in XLA alone, on any device. "plain"
            is `lax.scan` itself, which defines the results.

    Example:
        >>> import jaxminimax as jm
        >>> with jm.engine("plain"):
        ...     jm.solve(jm.Simplex(horizon=2, dim=2)).value.item()
        0.625
    """
    return _chosen(_checked(name, "the engine"))


def chosen() -> Name:
    return _checked(_chosen.value, _VARIABLE)


@functools.cache
def load(module: str) -> Any:
    """Imports a part of the engines when it is first needed. None if that fails."""
    try:
        return importlib.import_module(f"jaxminimax.{module}")
    except Exception as error:
        return report(module, error)


def report(module: str, error: Exception) -> None:
    """Says, once for each part, that it is broken here."""
    if module not in _reported:
        _reported.add(module)
        warnings.warn(
            f"jaxminimax.{module} does not work with jax {jax.__version__} on this machine "
            f"({type(error).__name__}: {error}). Its loops give the same results on plain scans, "
            "more slowly",
            RuntimeWarning,
            stacklevel=2,
        )


def _checked(name: Any, source: str) -> Name:
    if name not in get_args(Name):
        raise ValueError(f"{source} must be one of {', '.join(get_args(Name))}; got {name!r}")
    return name
