"""A stream's `x`: the features, and then any columns that the game has named."""

from typing import Any, NamedTuple

from jaxtyping import Array, Int

from jaxminimax.games.arrays import is_positive, is_size
from jaxminimax.games.regression.faults import BAD_ROW_WEIGHTS
from jaxminimax.games.regression.labels import checked_features
from jaxminimax.games.status import first_fault
from jaxminimax.games.tracking.faults import BAD_TIMES

COLUMNS = ("weight", "elapsed")


class Inputs(NamedTuple):
    """What is revealed before one round, or before each of many. None stands for ones."""

    features: Array
    weight: Array | None = None
    elapsed: Array | None = None

    def check(self) -> Int[Array, ""]:
        return first_fault(
            (is_size(self.weight), BAD_ROW_WEIGHTS), (is_positive(self.elapsed), BAD_TIMES)
        )


def split(x: Any, dim: int, columns: tuple[str, ...], leading: int = 0) -> Inputs:
    """Takes `x` apart, once its shape after the `leading` axes is checked."""
    row: Any = x if x is None else x[(0,) * min(leading, x.ndim)]
    if not columns:
        checked_features(row, dim)
    elif row is None or row.shape != (dim + len(columns),):
        got = "none" if row is None else f"shape {row.shape}"
        raise ValueError(f"each round's x must hold {dim} features, then {columns}; got {got}")
    assert x is not None
    return Inputs(x[..., :dim], **{name: x[..., dim + i] for i, name in enumerate(columns)})
