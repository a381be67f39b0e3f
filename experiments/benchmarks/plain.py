"""The vanilla tracking game as a user would write it in plain JAX: the baseline on a GPU."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax


class Plan(NamedTuple):
    """For each round: c_t, the share of the filter's state that it keeps, and one over a pivot."""

    c: Array
    decay: Array
    h: Array


def solve(lam: Array, rounds: int, unroll: int) -> Plan:
    """The two sweeps, in scalars."""

    def forwards(h: Array, _: None) -> tuple[Array, tuple[Array, Array]]:
        after = 1 / (1 + 2 * lam - lam**2 * h)
        return after, (after, lam * h)

    def backwards(tail: Array, row: Any) -> tuple[Array, Array]:
        c = row[0] + tail
        return row[1] ** 2 * c * (1 + c), c

    h, decay = lax.scan(forwards, 0 * lam, length=rounds, unroll=unroll)[1]
    return Plan(lax.scan(backwards, 0 * lam, (h, decay), reverse=True, unroll=unroll)[1], decay, h)


def play(plan: Plan, y: Array, unroll: int | None) -> Array:
    """One series' predictions, by `lax.scan`, or by `associative_scan` if `unroll` is None."""
    if unroll is None:
        w = lax.associative_scan(lambda a, b: (a[0] * b[0], a[1] * b[0] + b[1]), (plan.decay, y))[1]
        return plan.c * (w - y)

    def one_round(w: Array, row: tuple[Plan, Array]) -> tuple[Array, Array]:
        (c, decay, _), y = row
        return y + decay * w, c * decay * w

    return lax.scan(one_round, jnp.zeros_like(y[0]), (plan, y), unroll=unroll)[1]


def simulate(plan: Plan, key: Array, unroll: int) -> Array:
    """The regret of one game against the adversary who plays 1 or -1, with the move as its mean."""

    def one_round(carry: tuple[Array, Array], row: tuple[Plan, Array]) -> tuple[Any, None]:
        (w, regret), ((c, decay, h), t) = carry, row
        move = c * decay * w
        y = jnp.where(2 * jax.random.uniform(jax.random.fold_in(key, t)) - 1 < move, 1.0, -1.0)
        w = y + decay * w
        return (w, regret + (y - move) ** 2 - (1 - h * w**2)), None

    zero = jnp.zeros_like(plan.c[0])
    return lax.scan(one_round, (zero, zero), (plan, jnp.arange(len(plan.c))), unroll=unroll)[0][1]
