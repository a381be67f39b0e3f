"""The fixed-design strategy's coefficients, in the features' own coordinates."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from jaxminimax.games.algebra import along, dot, outer
from jaxminimax.games.regression.box import reach
from jaxminimax.games.regression.design import gram
from jaxminimax.games.regression.fixed import BoxRules


class RegressionCoefficients(eqx.Module):
    """The papers' objects, each computed when it is read. Index `t - 1` belongs to round `t`."""

    rules: BoxRules

    @property
    def h(self) -> Float[Array, " T"]:
        """The regret is `sum h_t |y_t|^2`. With no weights or warm-up, `h_t = x_t' P_t x_t`."""
        return self.rules.rounds.h

    @property
    @jax.jit
    def g(self) -> Float[Array, "T d"]:
        """`g_t = P_t x_t`. The move is `g_t' s_{t-1}`, where `s` sums weight times `x y`."""
        return dot(self.rules.rounds.g, self._basis().T)

    @property
    @jax.jit
    def P(self) -> Float[Array, "T d d"]:
        """P_t, which takes O(T d^2) memory. P_T is `pinv(X'X + ridge I)`."""
        weights, basis, g = self.rules.weights()[0], self._basis(), self.g
        last = dot(dot(basis, self.rules.whitened.covariance(weights)), basis.T)
        steps = jax.vmap(outer)(along(weights, g) * g, g)
        return lax.cumsum(jnp.concatenate([steps[1:], last[None]]), reverse=True)

    @property
    def reach(self) -> Float[Array, " T"]:
        """The largest move that labels in the box can cause in each round, in O(T^2 d) time."""
        return reach(self.rules.rounds)

    @property
    @jax.jit
    def budget(self) -> Float[Array, "d d"]:
        """The budget with which the game with no horizon makes these same moves on this design."""
        return gram(self.rules.rounds.x, self.rules.weights()[1])

    @property
    @jax.jit
    def rank(self) -> Int[Array, ""]:
        """How many directions the design, with its ridge, resolves in this dtype."""
        return jnp.sum(self._present())

    def _present(self) -> Array:
        return jnp.any(self.rules.basis != 0, axis=0)

    def _basis(self) -> Array:
        """The whitening basis, less its part outside the row span, as `pinv` has it."""
        x, z, basis = self.rules.rounds.x, self.rules.rounds.z, self.rules.basis
        weighted = along(self.rules.weights()[0], z) * z
        span = lax.stop_gradient(dot(x.T, weighted) + self.rules.ridge * basis)
        outside = jnp.where(self._present()[None, :], 0, jnp.linalg.qr(span)[0])
        return basis - dot(outside, dot(outside.T, basis))
