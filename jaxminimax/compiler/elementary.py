"""Exponentials, logarithms and their kin in plain arithmetic, which fills SIMD lanes.

The C library takes one number at a time. These are within a few units in the last place of it.
"""

import math
from statistics import NormalDist
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpy.polynomial import Chebyshev

# The first part of log 2 is so short that its product with any exponent is exact.
_LOG2_HIGH, _LOG2_LOW = 355 / 512, -2.1219444005469058e-4


def exp(x: Array, **_: Any) -> Array:
    return _exp_in_parts(x)[0]


def expm1(x: Array, **_: Any) -> Array:
    whole, near_zero = _exp_in_parts(x)
    return jnp.where(jnp.abs(x) < 1 / 3, near_zero, whole - 1)


def tanh(x: Array, **_: Any) -> Array:
    less_one = expm1(-2 * jnp.abs(x))
    return jnp.sign(x) * -less_one / (less_one + 2)


def log(x: Array, **_: Any) -> Array:
    """With `x = 2^k m` and `m` near 1, it is `k log 2 + 2 artanh((m - 1) / (m + 1))`."""
    info = jnp.finfo(x.dtype)
    lifted = jnp.where(x < info.tiny, info.nmant, 0).astype(_integers(x))
    bits = _bits(x * _power_of_two(lifted, x))
    k = (bits - _bits(jnp.full_like(x, math.sqrt(0.5)))) >> info.nmant
    m = lax.bitcast_convert_type(bits - (k << info.nmant), x.dtype)
    s, k = (m - 1) / (m + 1), (k - lifted).astype(x.dtype)
    series = _polynomial([2 / (2 * n + 1) for n in range(info.nmant // 5 + 1)], s * s)
    ordinary = k * _LOG2_HIGH + (s * series + k * _LOG2_LOW)
    edge = jnp.where(x == 0, -jnp.inf, jnp.where(x < 0, jnp.nan, x))
    return jnp.where((x > 0) & (x < jnp.inf), ordinary, edge)


def log1p(x: Array, **_: Any) -> Array:
    rounded = 1 + x
    lost = (x - (rounded - 1)) / rounded
    return log(rounded) + jnp.where(jnp.isfinite(lost), lost, 0)


def erf_inv(x: Array) -> Array:
    """`erf_inv(x) / x` is smooth in `v = sqrt(4 - log(1 - x^2))`, so a Chebyshev series fits it."""

    def ratio(v: float) -> float:
        x = math.sqrt(-math.expm1(4 - v * v))
        return -NormalDist().inv_cdf(math.exp(4 - v * v) / (1 + x) / 2) / math.sqrt(2) / x

    top, degree = (4.5, 14) if x.dtype.itemsize == 4 else (6.4, 48)
    series = Chebyshev.interpolate(np.vectorize(ratio), degree, [2, top]).coef.tolist()
    u = (jnp.sqrt(4 - log((1 - x) * (1 + x))) - 2) * (2 / (top - 2)) - 1
    later = latest = 0.0
    for coefficient in series[:0:-1]:
        later, latest = coefficient + 2 * u * later - latest, later
    return x * jnp.where(jnp.abs(x) == 1, jnp.inf, series[0] + u * later - latest)


def _exp_in_parts(x: Array) -> tuple[Array, Array]:
    """With `x = k log 2 + r` and `r` small: `2^k exp(r)`, and `exp(r) - 1`."""
    info = jnp.finfo(x.dtype)
    x = jnp.clip(x, (info.minexp - info.nmant - 2) * math.log(2), (info.maxexp + 1) * math.log(2))
    k = jnp.round(x * math.log2(math.e))
    r = x - k * _LOG2_HIGH - k * _LOG2_LOW
    terms = [1 / math.factorial(n) for n in range(2, 8 if info.bits == 32 else 14)]
    small, k = r + r * r * _polynomial(terms, r), k.astype(np.int32).astype(_integers(x))
    # 2^k alone may be out of range where the result is not.
    return (1 + small) * _power_of_two(k >> 1, x) * _power_of_two(k - (k >> 1), x), small


def _polynomial(coefficients: list[float], x: Array) -> Array:
    total = jnp.full_like(x, coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        total = total * x + coefficient
    return total


def _power_of_two(k: Array, like: Array) -> Array:
    info = jnp.finfo(like.dtype)
    return lax.bitcast_convert_type((k + (info.maxexp - 1)) << info.nmant, like.dtype)


def _integers(like: Array) -> np.dtype:
    return np.dtype(f"i{like.dtype.itemsize}")


def _bits(x: Array) -> Array:
    return lax.bitcast_convert_type(x, _integers(x))
