"""Primitives written in terms of others. Each takes the primitive's operands and parameters."""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.extend.random import threefry_prng_impl as threefry

from jaxminimax.compiler import elementary
from jaxminimax.compiler.job import Unsupported


def _place_of(extreme: Any, x: Array, *, axes: Any, index_dtype: Any) -> Array:
    (axis,) = axes
    found = (x == extreme(x, axis, keepdims=True)) | (x != x)
    places = lax.broadcasted_iota(index_dtype, x.shape, axis)
    return jnp.min(jnp.where(found, places, x.shape[axis]), axis)


def _threefry(*words: Array) -> list[Array]:
    """The Threefry-2x32 hash of Salmon, Moraes, Dror and Shaw (2011), in 20 rounds."""
    first, second, a, b = jnp.broadcast_arrays(*words)
    keys = first, second, first ^ second ^ np.uint32(0x1BD11BDA)
    a, b = a + first, b + second
    for stage in range(1, 6):
        for turn in (13, 15, 26, 6) if stage % 2 else (17, 29, 16, 24):
            a = a + b
            b = a ^ (b << turn | b >> 32 - turn)
        a, b = a + keys[stage % 3], b + keys[(stage + 1) % 3] + stage
    return [a, b]


def _counters(*, shape: Any, **_: Any) -> list[Array]:
    return [jnp.zeros(shape, np.uint32), lax.iota(np.uint32, math.prod(shape)).reshape(shape)]


def _for_each_key(function: Callable[..., Array], keys: Array, *others: Array) -> Array:
    keys, *rest = jnp.broadcast_arrays(keys, *others)
    for _ in keys.shape:
        function = jax.vmap(function)
    return function(jax.random.key_data(keys), *rest)


def _keys(words: Array) -> Array:
    return jax.random.wrap_key_data(words, impl="threefry2x32")


def _bits(keys: Array, *, bit_width: int, shape: Any, num_streams: int = 1, **rest: Any) -> Array:
    if num_streams != 1 or any(value is not None for value in rest.values()):
        raise Unsupported("several streams of random bits")
    return _for_each_key(lambda key: threefry.random_bits(key, bit_width, shape), keys)


COMPOSITES: dict[str, Callable[..., Any]] = {
    "argmax": functools.partial(_place_of, jnp.max),
    "argmin": functools.partial(_place_of, jnp.min),
    "tile": lambda x, *, reps: functools.reduce(
        lambda x, axis: lax.concatenate([x] * reps[axis], axis), range(x.ndim), x
    ),
    "logistic": lambda x, **_: 1 / (1 + jnp.exp(-x)),
    "one_minus_square": lambda x: (1 + x) * (1 - x),
    "exp": elementary.exp,
    "expm1": elementary.expm1,
    "tanh": elementary.tanh,
    "log": elementary.log,
    "log1p": elementary.log1p,
    "erf_inv": elementary.erf_inv,
    "threefry2x32": _threefry,
    "iota_2x32_shape": _counters,
    "random_bits": _bits,
    "random_split": lambda keys, *, shape, **_: _keys(
        _for_each_key(lambda key: threefry.split(key, shape), keys)
    ),
    "random_fold_in": lambda keys, data: _keys(_for_each_key(threefry.fold_in, keys, data)),
}
