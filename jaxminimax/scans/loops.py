"""Sequential loops."""

from collections.abc import Callable
from typing import Any

from jax import lax

Step = Callable[[Any, Any], tuple[Any, Any]]


def scan(
    step: Step, init: Any, xs: Any = None, *, length: int | None = None, reverse: bool = False
) -> tuple[Any, Any]:
    """`lax.scan` for any step, with the unrolling that suits the platform."""
    return lax.scan(step, init, xs, length=length, reverse=reverse)


def sweep(
    step: Step, init: Any, xs: Any = None, *, length: int | None = None, reverse: bool = False
) -> tuple[Any, Any]:
    """`lax.scan` for a coefficient recursion: a smooth step on a small, floating-point state."""
    return scan(step, init, xs, length=length, reverse=reverse)
