"""The fixed-design strategy's coefficients, in the features' own coordinates."""

from typing import TYPE_CHECKING

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from jaxminimax.games.regression.box import reach
from jaxminimax.games.regression.design import gram
from jaxminimax.scans import along, dot, outer

if TYPE_CHECKING:
    from jaxminimax.games.regression.fixed import RegressionStrategy


class RegressionCoefficients(eqx.Module):
    """The papers' objects, each computed when it is read. Index `t - 1` belongs to round `t`."""

    strategy: "RegressionStrategy"

    @property
    def h(self) -> Float[Array, " T"]:
        """The regret is `sum h_t |y_t|^2`. With no weights or warm-up, `h_t = x_t' P_t x_t`."""
        return self.strategy.rounds.h

    @property
    @jax.jit
    def g(self) -> Float[Array, "T d"]:
        """`g_t = P_t x_t`. The move is `g_t' s_{t-1}`, where `s` sums weight times `x y`."""
        return dot(self.strategy.rounds.g, self._basis().T)

    @property
    @jax.jit
    def P(self) -> Float[Array, "T d d"]:
        """P_t, which takes O(T d^2) memory. P_T is `pinv(X'X + ridge I)`."""
        weights, basis, g = self.strategy.weights()[0], self._basis(), self.g
        last = dot(dot(basis, self.strategy.whitened.covariance(weights)), basis.T)
        steps = jax.vmap(outer)(along(weights, g) * g, g)
        return lax.cumsum(jnp.concatenate([steps[1:], last[None]]), reverse=True)

    @property
    def reach(self) -> Float[Array, " T"]:
        """The largest move that labels in the box can cause in each round, in O(T^2 d) time."""
        return reach(self.strategy.rounds)

    @property
    @jax.jit
    def budget(self) -> Float[Array, "d d"]:
        """The budget with which the game with no horizon makes these same moves on this design."""
        return gram(self.strategy.rounds.x, self.strategy.weights()[1])

    @property
    @jax.jit
    def rank(self) -> Int[Array, ""]:
        """How many directions the design, with its ridge, resolves in this dtype."""
        return jnp.sum(self._present())

    def _present(self) -> Array:
        return jnp.any(self.strategy.basis != 0, axis=0)

    def _basis(self) -> Array:
        """The whitening basis, less its part outside the row span, as `pinv` has it."""
        x, z, basis = self.strategy.rounds.x, self.strategy.rounds.z, self.strategy.basis
        weighted = along(self.strategy.weights()[0], z) * z
        span = lax.stop_gradient(dot(x.T, weighted) + self.strategy.game.ridge * basis)
        outside = jnp.where(self._present()[None, :], 0, jnp.linalg.qr(span)[0])
        return basis - dot(outside, dot(outside.T, basis))
