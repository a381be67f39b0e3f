"""The papers' objects, read off a solved strategy by playing unit vectors through its filter."""

from typing import TYPE_CHECKING

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxminimax.games.arrays import check_count
from jaxminimax.games.tracking.matrices import DENSE_LIMIT
from jaxminimax.games.tracking.rounds import Signals
from jaxminimax.scans import dot, linear_scan

if TYPE_CHECKING:
    from jaxminimax.games.tracking.fixed import FixedStrategy


class Coefficients(eqx.Module):
    """`strategy.coefficients` of a tracking game. Rounds count from 1, at index 0."""

    strategy: "FixedStrategy"

    @property
    def c(self) -> Float[Array, " T"]:
        """c_t, the last diagonal entry of R_t. It is 0 in a gap."""
        return self.strategy.rounds.c

    @property
    def scored(self) -> Array:
        """Which rounds count: all but the warm-up and the gaps."""
        return self.strategy.rounds.scored > 0

    def weights(self, t: int | None = None) -> Array:
        """The filter weights: round `t` predicts `weights(t) @ y[:t - 1]`, in O(t).

        With no `t`, the `(T, T)` lower-triangular matrix that maps outcomes to predictions.
        """
        if t is None:
            return _all_weights(self.strategy, self._round(len(self.c), matrix=True))
        return _weights(self.strategy, self._round(t, matrix=False))

    def R(self, t: int | None = None) -> Float[Array, "t t"]:
        """R_t, by default R_T = inv(I + lam K). The rows and columns of gaps are zero."""
        return _form(self.strategy, self._round(len(self.c) if t is None else t, matrix=True))

    def _round(self, t: int, matrix: bool) -> int:
        if check_count("t", t, 1) > len(self.c):
            raise ValueError(f"t must be at most the horizon, {len(self.c)}, got {t}")
        if matrix and t > 4 * DENSE_LIMIT:
            raise ValueError(
                f"a {t} x {t} matrix is past the limit of {4 * DENSE_LIMIT} rounds: ask for an "
                "earlier round, or for one round's weights"
            )
        return t


def _signals(strategy: "FixedStrategy", y: Array) -> Signals:
    rounds = jax.tree.map(lambda column: column[: len(y)], strategy.rounds)
    y = jax.vmap(strategy.prepare)(rounds, y)
    return linear_scan(strategy.filter, strategy.blank_memory(0 * y[0]), rounds, y)[1]


@jax.jit(static_argnames="t")
def _weights(strategy: "FixedStrategy", t: int) -> Array:
    def last_prediction(y: Array) -> Array:
        signals = _signals(strategy, y)
        return signals.centre[-1] + signals.lean[-1]

    return jax.grad(last_prediction)(jnp.zeros_like(strategy.value, shape=t))[:-1]


@jax.jit(static_argnames="t")
def _all_weights(strategy: "FixedStrategy", t: int) -> Array:
    signals = _signals(strategy, jnp.eye(t, dtype=strategy.value.dtype))
    return signals.centre + signals.lean


@jax.jit(static_argnames="t")
def _form(strategy: "FixedStrategy", t: int) -> Array:
    # y'(R_t - I)y is the identity's sum less the loss, with every observed round scored.
    _, lean, z, _ = _signals(strategy, jnp.eye(t, dtype=strategy.value.dtype))
    c, observed = strategy.rounds.c[:t, None], strategy.rounds.observed
    seen = jnp.ones_like(c) if observed is None else observed[:t, None].astype(c.dtype)
    edges = dot(z.T, jnp.maximum(c, 0) * z)
    errors = dot((z - lean).T, (jnp.minimum(c, 0) - seen) * (z - lean))
    return jnp.diag(seen[:, 0]) + edges + errors
