"""Algebraic Riccati equations, by doubling, with derivatives of every order."""

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jaxminimax.games.algebra import dot
from jaxminimax.scans import while_loop

Matrix = Float[Array, "n n"]

# Each doubling covers twice as many rounds as the last, so this reaches 10^9 of them.
_DOUBLINGS = 30


def divide(matrix: Matrix, other: Array) -> Array:
    """`inv(matrix) @ other`. Up to 2 x 2 it is spelled out, to fuse and to batch well."""
    if len(matrix) == 1:
        return other / matrix[0, 0]
    if len(matrix) > 2:
        return jnp.linalg.solve(matrix, other)
    (a, b), (c, d) = matrix / (size := jnp.max(jnp.abs(matrix)))
    return jnp.stack([d * other[0] - b * other[1], a * other[1] - c * other[0]]) / (
        (a * d - b * c) * size
    )


@jax.custom_jvp
def riccati(drift: Matrix, g: Matrix, h: Matrix) -> Matrix:
    """The limit of `X <- h + a' X inv(I + g X) a` from zero, for semidefinite `g` and `h`.

    It takes `drift = a - I`, which keeps the digits of an `a` that is nearly 1.
    """
    if len(h) == 1:
        beta = -drift * (2 + drift) - g * h
        width = jnp.abs(beta) + jnp.sqrt(beta**2 + 4 * g * h)
        root = jnp.where(beta > 0, 2 * h / width, width / (2 * g))
        return jnp.where(h == 0, 0, root)
    identity, eps = jnp.eye(len(h), dtype=h.dtype), jnp.finfo(h.dtype).eps

    def double(carry: tuple) -> tuple:
        count, _, a, g, h = carry
        closed, damped = jnp.split(divide(identity + dot(g, h), jnp.hstack([a, g])), 2, axis=1)
        change = dot(a.T, dot(h, closed))
        h = h + (change + change.T) / 2
        moving = jnp.any(jnp.abs(jnp.diag(change)) > eps * jnp.diag(h))
        return count + 1, moving, dot(a, closed), g + dot(a, dot(damped, a.T)), h

    start = 0, jnp.all(h == h), identity + drift, g, h
    return while_loop(lambda carry: carry[1] & (carry[0] < _DOUBLINGS), double, start)[-1]


@riccati.defjvp
def _riccati_jvp(primals: tuple, tangents: tuple) -> tuple[Matrix, Matrix]:
    # With the closed loop C = inv(I + g X) a, differentiating the equation gives
    # dX = C' dX C + push, whose solution is the sum of C'^i push C^i.
    (drift, g, _), (da, dg, dh) = primals, tangents
    x, identity = riccati(*primals), jnp.eye(len(g), dtype=g.dtype)
    closed = divide(identity + dot(g, x), identity + drift)
    pulled = dot(x, closed)
    push = dh + dot(da.T, pulled) + dot(pulled.T, da) - dot(pulled.T, dot(dg, pulled))
    if len(x) == 1:
        decay = (g * x - drift) / (1 + g * x) * (1 + closed)
        return x, push / jnp.where(decay > 0, decay, 1)
    _, powers = lax.scan(lambda c, _: (dot(c, c), c), closed, length=_DOUBLINGS)
    return x, lax.scan(lambda total, c: (total + dot(c.T, dot(total, c)), None), push, powers)[0]
