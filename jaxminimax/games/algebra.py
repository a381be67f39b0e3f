"""The few array operations that step functions are written in."""

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array

# Up to this length a contraction is spelled out, so that it fuses with its neighbours.
_SHORT = 4


def dot(a: Array, b: Array) -> Array:
    """Contracts the last axis of `a` with the first of `b`, never in TF32."""
    if 0 < b.shape[0] <= _SHORT:
        terms = [outer(a[..., i], b[i]) for i in range(b.shape[0])]
        return sum(terms[1:], terms[0])
    return jnp.tensordot(a, b, axes=1, precision=lax.Precision.HIGHEST)


def outer(a: Array, b: Array) -> Array:
    """Every product of an entry of `a` and one of `b`, with shape `a.shape + b.shape`.

    A zero in a NumPy operand is part of a model's structure. Its products are zero whatever the
    other factor, so a kernel need not compute them.
    """
    a, b = a.reshape(a.shape + (1,) * b.ndim), b.reshape((1,) * a.ndim + b.shape)
    product = a * b
    for factor in a, b:
        if isinstance(factor, np.ndarray) and isinstance(product, Array) and not factor.all():
            product = jnp.where(factor == 0, 0, product)
    return product


def power(matrix: Array, exponent: int | Array, most: int) -> Array:
    """A power by squaring. A traced exponent must be from 1 to `most`."""
    if (exponent if isinstance(exponent, int) else most) == 1:
        return matrix
    half = power(dot(matrix, matrix), exponent // 2, most // 2)
    if isinstance(exponent, int):
        return dot(half, matrix) if exponent % 2 else half
    whole = jnp.where(exponent % 2 == 1, dot(half, matrix), half)
    return jnp.where(exponent <= 1, matrix, whole)


def along(leading: Array, like: Array) -> Array:
    """Appends axes to `leading` so that it broadcasts against the first axes of `like`."""
    return leading.reshape(leading.shape + (1,) * (like.ndim - leading.ndim))


def squared_norm(a: Array) -> Array:
    """The sum of squares of all entries."""
    return jnp.sum(a * a)


def safe_sqrt(a: Array) -> Array:
    """The square root of `max(a, 0)`, with slope zero where that is zero."""
    flat = a <= 0
    return jnp.where(flat, 0, jnp.sqrt(jnp.where(flat, 1, a)))


def in_blocks(array: Array, size: int) -> Array:
    """Splits the first axis into blocks of `size` rows, the last one padded with zeros."""
    padding = [(0, -len(array) % size)] + [(0, 0)] * (array.ndim - 1)
    return jnp.pad(array, padding).reshape(-1, size, *array.shape[1:])


def from_blocks(blocks: Array, length: int) -> Array:
    """Undoes `in_blocks` of an array with that many rows."""
    return lax.collapse(blocks, 0, 2)[:length]
