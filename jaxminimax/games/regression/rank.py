"""Refusing features that float64 tells apart and float32 does not, while they are on the host."""

from typing import Any

import jax
import numpy as np

from jaxminimax.games.arrays import as_argument, float_dtype
from jaxminimax.games.regression.design import rank_tolerance
from jaxminimax.games.regression.faults import ILL_CONDITIONED_DESIGN
from jaxminimax.games.status import is_concrete

# A direction this much fainter than the strongest is a repeat of the others in float64 too.
_ABSENT = 1e-12


def check_resolvable(features: Any, ridge: jax.Array) -> None:
    """Raises `ValueError` if rounding `features` to float32 would drop one of their directions."""
    given = as_argument(features)
    if not isinstance(given, np.ndarray) or given.ndim != 2 or not is_concrete(ridge):
        return
    if float_dtype(given.dtype) != np.float32 or not given.size or not np.isfinite(given).all():
        return
    rows = given.astype(np.float64, copy=False)
    gram = rows.T @ rows
    units = np.sqrt(np.where(np.diag(gram) > 0, np.diag(gram), 1))
    tolerance = rank_tolerance(np.zeros(len(gram), np.float32))
    spectrum = np.linalg.eigvalsh(
        (gram + float(ridge) * np.eye(len(gram))) / np.outer(units, units)
    )
    if spectrum[0] > tolerance**2 * spectrum[-1]:
        return
    singular = np.linalg.svd(rows / units, compute_uv=False)
    floor = max(_ABSENT, np.finfo(given.dtype).eps / 2 if given.dtype.kind == "f" else 0)
    if np.any((floor * singular[0] < singular) & (singular <= tolerance * singular[0])):
        raise ValueError(ILL_CONDITIONED_DESIGN.message)
