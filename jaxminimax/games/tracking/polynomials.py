"""Polynomials, held as their value and forward differences at the present time.

The functions take Python numbers as well as traced ones. With the former they return NumPy
constants, whose zeros and ones the engines fold away.
"""

import math
from typing import Any

import numpy as np

Number = Any


def binomials(top: Number, count: int) -> list[Number]:
    """`top` choose 0, 1, ..., `count - 1`, for any real `top`."""
    values = [1.0]
    for j in range(1, count):
        values.append(values[-1] * (top - (j - 1)) / j)
    return values


def _combine(weights: list[Number], constants: list[Any]) -> Any:
    terms = [weight * constant for weight, constant in zip(weights, constants, strict=True)]
    return sum(terms[1:], terms[0])


def _powers(shift: np.ndarray) -> list[np.ndarray]:
    return [np.linalg.matrix_power(shift, j) for j in range(len(shift))]


def transition(shift: np.ndarray, steps: Number) -> Any:
    """`(I + shift)^steps` for a nilpotent `shift`. `steps` may be fractional or negative."""
    powers = [power for power in _powers(shift) if power.any()]
    return _combine(binomials(steps, len(powers)), powers)


def gathered_noise(shift: np.ndarray, source: np.ndarray, steps: Number) -> Any:
    """The covariance that unit noise along `source` builds up in `steps`.

    Noise that entered `i` steps ago has become `v_i = sum_a C(i, a) shift^a source`. The sum of
    `v_i v_i'` is a polynomial in the number of whole steps; a part of a step adds its share of the
    next term, which keeps the result positive semidefinite.
    """
    columns = [power @ source for power in _powers(shift) if (power @ source).any()]
    order = len(columns)
    pairs = [(a, b) for a in range(order) for b in range(order)]
    # v_i v_i' = sum_j C(i, j) products[j], and C(i, j) sums over i < m to C(m, j + 1).
    products = [
        sum(
            math.comb(j, a) * math.comb(a, j - b) * np.outer(columns[a], columns[b])
            for a, b in pairs
            if b <= j
        )
        for j in range(2 * order - 1)
    ]
    part = steps % 1
    whole = binomials(steps - part, 2 * order)
    return _combine([whole[j + 1] + part * whole[j] for j in range(2 * order - 1)], products)


def extrapolation_gain(ages: Any, basis: np.ndarray | Any) -> Any:
    """The polynomial that is 1 now and 0 at the given `ages` ago, as a mix of `basis`'s columns.

    It uses one age fewer than there are columns. An infinite age sets no condition.
    """
    order = basis.shape[1]
    differences: list[Number] = [1.0] + [0.0] * (order - 1)
    for i in range(order - 1):  # Multiply by 1 + s / age.
        differences[1:] = [
            differences[j] + j * (differences[j] + differences[j - 1]) / ages[i]
            for j in range(1, order)
        ]
    if not order:
        return np.zeros(len(basis), basis.dtype)
    return _combine(differences, [basis[:, j] for j in range(order)])
