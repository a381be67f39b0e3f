"""Square matrices that describe a game: reading them, testing them, and factorising them."""

from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.core
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float

from jaxminimax.games.algebra import along, dot, outer
from jaxminimax.games.arrays import Numbers, as_float
from jaxminimax.games.status import is_concrete


def as_square(name: str, value: Numbers, dim: int) -> Float[Array, "d d"]:
    """A `(dim, dim)` matrix, given in full, by its diagonal, or as a multiple of the identity."""
    array = as_float(value)
    if array.shape == (dim, dim):
        return array
    if array.shape not in ((), (dim,)):
        raise ValueError(
            f"{name} must be a ({dim}, {dim}) matrix, its diagonal or a scalar, got shape "
            f"{array.shape}"
        )
    if not is_concrete(array):
        return _diagonal_matrix(array, dim)
    with jax.core.eval_context():  # A known value stays known inside `jit`, to be checked.
        return _diagonal_matrix(array, dim)


@jax.jit(static_argnums=1)
def _diagonal_matrix(diagonal: Array, dim: int) -> Array:
    return jnp.diag(jnp.broadcast_to(diagonal, (dim,)))


def is_positive_definite(matrix: Float[Array, "d d"]) -> Bool[Array, ""]:
    """Whether it is symmetric and positive definite beyond rounding, in any units."""
    matrix = lax.stop_gradient(matrix)
    eps, scale = jnp.finfo(matrix.dtype).eps, jnp.sqrt(jnp.diagonal(matrix))
    symmetric = jnp.abs(matrix - matrix.T) <= eps**0.5 * outer(scale, scale)
    pivots = jnp.diagonal(lax.linalg.cholesky(matrix))
    return jnp.all(symmetric) & jnp.all(pivots > (4 * len(matrix) * eps) ** 0.5 * scale)


def is_invertible(matrix: Float[Array, "d d"]) -> Bool[Array, ""]:
    """Whether its rows, in any units, are independent beyond rounding."""
    matrix = lax.stop_gradient(matrix)
    rows = matrix / jnp.max(jnp.abs(matrix), axis=1, keepdims=True)
    pivots = jnp.abs(jnp.diagonal(jnp.linalg.qr(rows.T, mode="r")))
    return jnp.all(pivots > 4 * len(matrix) * jnp.finfo(matrix.dtype).eps)


def identity_like(matrix: Float[Array, "d _"]) -> Any:
    """The identity with as many rows. A small one is a constant, which saves a compilation."""
    return (np if len(matrix) <= 128 else jnp).eye(len(matrix), dtype=matrix.dtype)


def inverse_root(matrix: Float[Array, "d d"], symmetrize: bool = True) -> Float[Array, "d d"]:
    """The lower-triangular `C` with `C'C = inv(matrix)`, for a positive definite matrix.

    Only a matrix that is symmetric by construction may skip `symmetrize`.
    """
    # LAPACK reads by columns, so the transpose spares a copy.
    factor = lax.linalg.cholesky(matrix.T, symmetrize_input=symmetrize)
    return lax.linalg.triangular_solve(factor, identity_like(matrix), left_side=True, lower=True)


def inverse(matrix: Float[Array, "d d"]) -> Float[Array, "d d"]:
    """The inverse of a matrix that is symmetric and positive definite by construction."""
    root = inverse_root(matrix, symmetrize=False).T
    return dot(root, root.T)


def times(matrix: Array | None, vector: Array) -> Array:
    """The product of a matrix and a vector. A vector is a diagonal, and None the identity."""
    if matrix is None:
        return vector
    return along(matrix, vector) * vector if matrix.ndim == 1 else dot(matrix, vector)


class Spectrum(NamedTuple):
    """A symmetric matrix as `vectors (diag(values) + ties) vectors'`, with `values` ascending.

    `ties` is zero. It is there for its derivative, which holds the part of a perturbation that
    mixes equal eigenvalues. Eigenvectors alone would have to turn infinitely fast to follow that.
    """

    values: Float[Array, " d"]
    vectors: Float[Array, "d d"]
    ties: Float[Array, "d d"]


@jax.custom_jvp
def gram_spectrum(factor: Float[Array, "d d"]) -> Spectrum:
    """The spectrum of `factor' factor`, found without forming it and squaring its condition."""
    _, singular, rows = jnp.linalg.svd(factor)
    return Spectrum(singular[::-1] ** 2, rows[::-1].T, jnp.zeros_like(factor))


@gram_spectrum.defjvp
def _gram_spectrum_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Spectrum, Spectrum]:
    # In the eigenbasis the matrix changes by E. Eigenvalues take E's diagonal, and eigenvector j
    # turns towards i by E_ij / (value_j - value_i). Where that gap is too small, E_ij is a tie.
    spectrum = gram_spectrum(*primals)
    values, vectors, _ = spectrum
    half = dot(dot(primals[0], vectors).T, dot(tangents[0], vectors))
    change = half + half.T
    gaps = values[None, :] - values[:, None]
    larger = jnp.maximum(values[None, :], values[:, None])
    apart = jnp.abs(gaps) > jnp.finfo(values.dtype).eps ** 0.5 * larger
    turn = jnp.where(apart, change / jnp.where(apart, gaps, 1), 0)
    ties = jnp.where(apart | jnp.eye(len(values), dtype=bool), 0, change)
    return spectrum, Spectrum(jnp.diagonal(change), dot(vectors, turn), ties)


@jax.custom_jvp
def spectral_product(values: Array, slopes: Array, ties: Array | None, vector: Array) -> Array:
    """`f(matrix) vector` in the eigenbasis, given `f` and its slope at each eigenvalue."""
    return values * vector


@spectral_product.defjvp
def _spectral_product_jvp(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    # The Daleckii-Krein formula: between equal eigenvalues, f's divided difference is its slope.
    values, slopes, _, vector = primals
    d_values, _, d_ties, d_vector = tangents
    change = d_values * vector + values * d_vector
    if d_ties is not None:
        change += slopes * dot(d_ties, vector)
    return values * vector, change


def with_full_weight(game: Any) -> Any:
    """A simplex or ball game whose weight is a full matrix. None stands for the identity."""
    full = as_square("weight", 1.0 if game.weight is None else game.weight, game.dim)
    return eqx.tree_at(lambda game: game.weight, game, full, is_leaf=lambda leaf: leaf is None)
