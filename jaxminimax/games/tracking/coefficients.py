"""The papers' objects, read off a solved strategy by playing unit vectors through its filter."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxminimax.games.algebra import dot
from jaxminimax.games.arrays import check_count
from jaxminimax.games.tracking.bands import DENSE_LIMIT
from jaxminimax.games.tracking.fixed import FixedRules
from jaxminimax.games.tracking.signals import Signals
from jaxminimax.scans import linear_scan


class Coefficients(eqx.Module):
    """`strategy.coefficients` of a tracking game. Rounds count from 1, at index 0."""

    rules: FixedRules

    @property
    def c(self) -> Float[Array, " T"]:
        """c_t, the last diagonal entry of R_t. It is 0 in a gap."""
        return self.rules.rounds.c

    @property
    def scored(self) -> Array:
        """Which rounds count: all but the warm-up and the gaps."""
        return self.rules.rounds.scored > 0

    def weights(self, t: int | None = None) -> Array:
        """The filter weights: round `t` predicts `weights(t) @ y[:t - 1]`, in O(t).

        With no `t`, the `(T, T)` lower-triangular matrix that maps outcomes to predictions.
        """
        if t is None:
            return _all_weights(self.rules, self._round(len(self.c), matrix=True))
        return _weights(self.rules, self._round(t, matrix=False))

    def R(self, t: int | None = None) -> Float[Array, "t t"]:
        """R_t, by default R_T = inv(I + lam K). The rows and columns of gaps are zero."""
        return _form(self.rules, self._round(len(self.c) if t is None else t, matrix=True))

    def _round(self, t: int, matrix: bool) -> int:
        if check_count("t", t, 1) > len(self.c):
            raise ValueError(f"t must be at most the horizon, {len(self.c)}, got {t}")
        if matrix and t > 4 * DENSE_LIMIT:
            raise ValueError(
                f"a {t} x {t} matrix is past the limit of {4 * DENSE_LIMIT} rounds: ask for an "
                "earlier round, or for one round's weights"
            )
        return t


def _signals(rules: FixedRules, y: Array) -> Signals:
    rounds = jax.tree.map(lambda column: column[: len(y)], rules.rounds)
    return linear_scan(rules.step, rules.start(0 * y[0]), rounds, y)[1]


@jax.jit(static_argnames="t")
def _weights(rules: FixedRules, t: int) -> Array:
    def last_prediction(y: Array) -> Array:
        signals = _signals(rules, y)
        return signals.centre[-1] + signals.move[-1]

    return jax.grad(last_prediction)(jnp.zeros_like(rules.rounds.c, shape=t))[:-1]


@jax.jit(static_argnames="t")
def _all_weights(rules: FixedRules, t: int) -> Array:
    signals = _signals(rules, jnp.eye(t, dtype=rules.rounds.c.dtype))
    return signals.centre + signals.move


@jax.jit(static_argnames="t")
def _form(rules: FixedRules, t: int) -> Array:
    # y'(R_t - I)y is the identity's sum less the loss, with every observed round scored.
    _, move, z, _ = _signals(rules, jnp.eye(t, dtype=rules.rounds.c.dtype))
    c, observed = rules.rounds.c[:t, None], rules.rounds.observed
    seen = jnp.ones_like(c) if observed is None else observed[:t, None].astype(c.dtype)
    edges = dot(z.T, jnp.maximum(c, 0) * z)
    errors = dot((z - move).T, (jnp.minimum(c, 0) - seen) * (z - move))
    return jnp.diag(seen[:, 0]) + edges + errors
