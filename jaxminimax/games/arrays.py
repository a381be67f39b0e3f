"""Turning what users pass into arrays of the right dtype."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike

from jaxminimax.games.status import is_concrete

Numbers = ArrayLike | Sequence[Any]  # What users may pass for an array.

_PLAIN = (float, int, np.float32, np.float64, np.ndarray)


def as_array(value: Any) -> Array:
    """An array that stays concrete if `value` is, even inside `jit`, so that it can be checked."""
    value = as_argument(value)
    if isinstance(value, jax.Array):
        return value
    with jax.ensure_compile_time_eval():
        return jax.device_put(value)


def as_argument(value: Any) -> Any:
    """`as_array` for an argument of a jitted function, which takes NumPy values faster itself."""
    if type(value) not in _PLAIN:
        if isinstance(value, jax.Array):
            return value
        if not is_concrete(value):
            return jnp.asarray(value)
        if isinstance(value, np.ma.MaskedArray) and np.ma.is_masked(value):
            value = np.where(value.mask, np.nan, value.data)
    array = np.array(value)  # A copy: JAX may share memory, which its owner is free to overwrite.
    if array.dtype.kind == "f":
        return array
    if _would_wrap(array):
        return array.astype(np.float64)
    if array.dtype.kind in "MmOSU":
        raise TypeError(
            f"expected numbers, got a {type(value).__name__} that reads as {array.dtype}. A "
            "missing value is NaN, and a sparse matrix goes in as Banded"
        )
    return array


def _would_wrap(array: np.ndarray) -> bool:
    """Whether it holds integers that JAX's own cannot, or beyond even NumPy's."""
    if array.dtype.kind == "O":
        return all(type(number) in (int, float) for number in array.flat)
    if array.dtype.kind not in "iu" or not array.size:
        return False
    held = np.iinfo(jax.dtypes.canonicalize_dtype(array.dtype))
    return bool(array.min() < held.min or array.max() > held.max)


def float_dtype(dtype: Any) -> np.dtype:
    """The dtype to compute in: float32 at least, and the default float for integers."""
    if jnp.issubdtype(dtype, jnp.complexfloating):
        raise TypeError("complex values are not supported: stack the real and imaginary parts")
    if not jnp.issubdtype(dtype, jnp.floating):
        return jnp.result_type(float)
    return (
        np.dtype(np.float32)
        if np.dtype(dtype).itemsize < 4
        else jax.dtypes.canonicalize_dtype(dtype)
    )


def as_float(value: Any) -> Array:
    """`as_array`, in the dtype to compute in."""
    if isinstance(value, (int, float)):
        value = float(value)
    array = as_array(value)
    dtype = float_dtype(array.dtype)
    if array.dtype == dtype and not array.weak_type:
        return array
    with jax.ensure_compile_time_eval():
        return array.astype(dtype)


def optional_float(value: Any) -> Array | None:
    """`as_float`, for an argument that may be left out."""
    return None if value is None else as_float(value)


def check_rows(x: Array | None, y: Array) -> None:
    """Raises unless there is a row of `x` for each outcome, or no `x`."""
    if x is not None and x.shape[:1] != y.shape[:1]:
        raise ValueError(f"x must have one row for each of y's {len(y)}, got shape {x.shape}")


def is_size(value: Array | None) -> Array | bool:
    """Where `value` is finite and not negative. None, an option left out, passes."""
    return value is None or jnp.isfinite(value) & (value >= 0)


def is_positive(value: Array | None) -> Array | bool:
    """Where `value` is finite and above zero. None passes."""
    return value is None or jnp.isfinite(value) & (value > 0)


def check_count(name: str, value: Any, least: int) -> int:
    """`value` as a Python integer of at least `least`, or an error that names it."""
    if isinstance(value, bool) or not isinstance(value, (int, np.integer)):
        raise TypeError(f"{name} must be an integer known before tracing, got {value!r}")
    if value < least:
        raise ValueError(f"{name} must be at least {least}, got {value}")
    return int(value)


def slope_of(values: Array) -> Array:
    """Zeros that have the values' derivatives."""
    return values - jax.lax.stop_gradient(values)


def check_shape(name: str, value: Any, *shapes: tuple[int, ...]) -> None:
    """Raises unless the array has one of these shapes."""
    if value.shape not in shapes:
        wanted = " or ".join(str(shape) for shape in shapes)
        raise ValueError(f"{name} must have shape {wanted}, got {value.shape}")
