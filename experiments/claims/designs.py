"""Regression games of many sizes in one shape, so that they share their compiled programs."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

import jaxminimax as jm

ROUNDS, FEATURES = 256, 4


def padded(design: NDArray) -> NDArray:
    """Rows and columns of zeros change nothing: they have no regret, and no effect on a move."""
    return np.pad(design, ((0, ROUNDS - design.shape[0]), (0, FEATURES - design.shape[1])))


def solved(design: NDArray) -> Any:
    """The strategy for labels in [-1, 1]."""
    return jm.solve(jm.Regression(padded(design)))
