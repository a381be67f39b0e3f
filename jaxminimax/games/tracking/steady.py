"""The fixed point of both sweeps, which a stream uses in every round."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

from jaxminimax.games.algebra import dot, outer
from jaxminimax.games.tracking.covariances import (
    as_matrix,
    kalman_gain,
    predict_covariance,
    scaled,
    update_covariance,
)
from jaxminimax.games.tracking.kalman import Gains, round_form
from jaxminimax.games.tracking.models import GeneralModel, Model
from jaxminimax.games.tracking.polynomials import extrapolation_gain
from jaxminimax.games.tracking.riccati import riccati
from jaxminimax.games.trees import choose

_MOST_SECANT_STEPS = 16


class Steady(NamedTuple):
    """`strategy.coefficients` of a stream: the values that its coefficients settle at.

    Attributes:
        c: The weight of a round's term in the regret identity.
        Q: The quadratic form on the Kalman state less the anchor's, used in every round.
        kalman: The comparator's gain.
        anchor: The gain of the filter whose errors the domain bounds.
    """

    c: Float[Array, ""]
    Q: Float[Array, "n n"]
    kalman: Float[Array, " n"]
    anchor: Float[Array, " n"]


def _less_identity(matrix: Array) -> Array:
    return matrix - jnp.eye(len(matrix), dtype=matrix.dtype)


class _Control(NamedTuple):
    """Given `c`, `-Q` is the least sum of `c z^2 + f e^2` over all future innovations `e`."""

    psi: Array
    gamma: Array
    u: Array
    fit: Array
    keep: Array

    def cost(self, c: Array) -> Array:
        effort = c + self.fit
        drift = _less_identity(self.psi) - c / effort * outer(self.gamma, self.u)
        stake = c * self.fit / effort * outer(self.u, self.u)
        return riccati(drift, outer(self.gamma, self.gamma) / effort, stake)

    def excess(self, log_c: Array) -> Array:
        """Zero when `c = keep + Gamma' Q Gamma`. It rises with `log_c`, nearly in a line."""
        c = jnp.exp(log_c)
        return jnp.log((c + dot(self.gamma, dot(self.cost(c), self.gamma))) / self.keep)


@jax.custom_jvp
def _settled_log_c(control: _Control) -> Array:
    def secant(carry: tuple) -> tuple:
        count, log_c, step, last = carry
        excess = control.excess(log_c)
        slope = jnp.where(count > 0, jnp.clip((excess - last) / step, 1 / 16, 1), 1)
        return count + 1, log_c - excess / slope, -excess / slope, excess

    def moving(carry: tuple) -> Array:
        tolerance = jnp.finfo(control.keep.dtype).eps ** 0.75
        return (carry[0] < _MOST_SECANT_STEPS) & (jnp.abs(carry[2]) > tolerance)

    one = jnp.ones_like(control.keep)
    return lax.while_loop(moving, secant, (0, jnp.log(control.keep), one, one))[1]


@_settled_log_c.defjvp
def _settled_log_c_jvp(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    log_c = _settled_log_c(*primals)
    slope = jax.jvp(primals[0].excess, (log_c,), (jnp.ones_like(log_c),))[1]
    return log_c, -jax.jvp(lambda control: control.excess(log_c), primals, tangents)[1] / slope


def _reached(transition: Array, sources: Array) -> Bool[Array, " n"]:
    """The states that `sources` feed, in any number of steps."""

    def feed(_: Array, reached: Array) -> Array:
        return reached | jnp.any((transition != 0) & reached[None], axis=1)

    return lax.fori_loop(1, len(sources), feed, sources)


def steady_state(model: Model) -> tuple[Steady, Bool[Array, ""]]:
    """The fixed point of the `c >= 0` branch, and whether the model can follow its domain.

    States that no noise reaches are learned for good in the end, so they are left out. If
    states are hard to tell apart, the gains stay far from their fixed point for long, and its Q
    would magnify the noise. Any Q gives a guarantee, so such a model takes zero.
    """
    dynamics, rho = model.dynamics(None), model.observation_noise
    observation, noise = jnp.asarray(dynamics.observation), as_matrix(dynamics.noise)
    noisy, noise = _reached(dynamics.transition, jnp.diag(noise) != 0), noise / (1 + model.lam)
    transition = jnp.where(noisy[:, None] & noisy[None], dynamics.transition, 0)
    dynamics = dynamics._replace(transition=transition)

    def settled(noise: Array) -> tuple[Array, Array, Array]:
        # Doubling needs some observation noise. A round with the true one removes its trace.
        floor = jnp.finfo(rho.dtype).eps ** 0.5 * lax.stop_gradient(jnp.trace(noise))
        sight = outer(observation, observation) / jnp.maximum(rho, jnp.where(floor > 0, floor, 1))
        prior = riccati(_less_identity(transition.T), sight, noise)
        gain = kalman_gain(prior, observation, rho)[0]
        posterior = update_covariance(prior, observation, rho, gain)
        return kalman_gain(predict_covariance(posterior, transition, noise), observation, rho)

    kalman, precision, keep = settled(noise)
    if model.scale is None:
        anchor = jnp.asarray(extrapolation_gain(range(1, model.depth), model.lift))
    else:
        anchor = settled(as_matrix(scaled(noise, model.scale)))[0]
    anchor = jnp.where(noisy, anchor, 0)
    keep = jnp.maximum(keep, jnp.finfo(keep.dtype).tiny ** 0.25)
    gains = Gains(kalman, anchor, precision, keep, jnp.array(True))
    control = _Control(*round_form(dynamics, gains), rho * precision, keep)
    follows = jnp.array(True)
    if isinstance(model, GeneralModel):
        reached = noisy[: len(model.chain), None] | (model.chain == 0)
        follows = jnp.all(model.held) & jnp.all(reached)
        # With no offset to steer, c is `keep` and Q is zero.
        idle = control._replace(psi=0 * control.psi, gamma=0 * control.gamma, u=0 * control.u)
        control = choose(model.first.distinct, control, idle)
    c = jnp.exp(_settled_log_c(control))
    return Steady(c, -control.cost(c), kalman, anchor), follows
