"""Columns whose cells have been replaced by numbers."""

import numpy as np
from numpy.typing import NDArray


def combine(columns: list[NDArray]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Numbers the distinct rows of several columns of codes, in sorted order.

    Returns:
        The first row that has each number, and each row's number.
    """
    firsts, codes = np.zeros(1, np.int64), np.zeros(len(columns[0]), np.int64)
    for column in columns:
        pairs = codes * (int(column.max()) + 1) + column
        _, firsts, codes = np.unique(pairs, return_index=True, return_inverse=True)
    return firsts, codes
