"""From timestamps to elapsed times."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxminimax.games.arrays import as_float
from jaxminimax.games.status import is_concrete
from jaxminimax.games.tracking.faults import BAD_TIMES
from jaxminimax.times.columns import read_column


def elapsed(times: Any, spacing: Any = None) -> Float[Array, " T"]:
    """The time before each round, in steps. The first round's is 1.

    Timestamps are subtracted in their own precision, so pass them as NumPy values: float32 cannot
    hold seconds since 1970.

    Args:
        times: Increasing numbers, datetimes, Periods or dates as text, one for each round.
        spacing: The interval that counts as one step. By default it is the median interval, so
            evenly spaced times change nothing. Give it when a stream arrives in parts.

    Example:
        >>> elapsed(np.array(["2020-01-01", "2020-01-08", "2020-01-15", "2020-01-29"], "M8[D]"))
        Array([1., 1., 1., 2.], dtype=float64)
    """
    known = is_concrete((times, spacing))
    numpy = np if known else jnp
    given, times = times, numpy.asarray(times)
    if times.ndim != 1 or not len(times):
        raise ValueError(f"times must have one entry for each round, got shape {times.shape}")
    if times.dtype.kind in "OSU":
        times = read_column(given).values
    increasing = times[1:] > times[:-1]
    if known and not increasing.all():
        row = int(np.argmin(increasing)) + 1
        raise ValueError(f"{BAD_TIMES.message}; entry {row} is {times[row]}")
    steps = numpy.diff(times)
    if spacing is None:
        spacing = numpy.sort(steps)[(len(steps) - 1) // 2] if len(steps) else steps
    elif times.dtype.kind in "Mm":
        spacing = np.timedelta64(spacing)
    if known and not np.all(spacing > 0 * spacing):
        raise ValueError(f"spacing must be positive, got {spacing}")
    steps = numpy.where(increasing, steps / spacing, np.nan)
    return as_float(numpy.concatenate([numpy.ones(1, steps.dtype), steps]))
