"""The three recursions of the state-space form, one round each.

`covariance_step` runs forwards and `backward_step` backwards, and neither sees an outcome.
`filter_step` then plays. States are held as they stand after a round's outcome, so a round's
elapsed time may arrive with it.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxminimax.games.algebra import dot, outer
from jaxminimax.games.recursions import r_step
from jaxminimax.games.tracking.covariances import (
    Covariance,
    compacted,
    kalman_gain,
    kept_its_digits,
    predict_covariance,
    scaled,
    update_covariance,
    without_update,
)
from jaxminimax.games.tracking.models import Dynamics, Model
from jaxminimax.games.tracking.polynomials import extrapolation_gain
from jaxminimax.games.tracking.signals import Signals
from jaxminimax.games.trees import choose


class CovarianceState(NamedTuple):
    """What the filters know between rounds. It depends on when outcomes came, not on their values.

    Attributes:
        covariance: The comparator's Kalman covariance P.
        anchor_covariance: The anchor's, if it is a Kalman filter too.
        free: The directions that nothing has pinned down yet, as the model keeps them.
        ages: How long ago the last few outcomes were observed; infinite if there were fewer.
        seen: How many were observed. It stops counting once the start is over.
    """

    covariance: Covariance
    anchor_covariance: Covariance | None
    free: Any
    ages: Float[Array, " depth"]
    seen: Int[Array, ""]


class Gains(NamedTuple):
    """How the two filters respond to a round's outcome.

    Attributes:
        kalman: The comparator's gain G.
        anchor: The anchor's gain J.
        precision: One over the innovation's variance; 0 while the outcome is fitted for free.
        keep: The share of the innovation that the comparator's path takes up, `1 - f`.
        scored: Whether the round is past the warm-up.
    """

    kalman: Float[Array, " n"]
    anchor: Float[Array, " n"]
    precision: Float[Array, ""]
    keep: Float[Array, ""]
    scored: Bool[Array, ""]


class CovarianceStep(NamedTuple):
    """A round's gains if its outcome is observed, and the covariances after it either way.

    `sound` is whether `0 <= f <= 1` and the variances are neither negative nor mere rounding.
    """

    gains: Gains
    is_diffuse: Bool[Array, ""]
    sound: Bool[Array, ""]
    if_observed: CovarianceState
    if_missing: CovarianceState

    def given(self, observed: Array | None) -> tuple[CovarianceState, Gains]:
        """A missing outcome has gains of zero. None means that none can be missing."""
        after, gains = self.if_observed, self.gains
        if observed is not None:
            missing = self.if_missing, jax.tree.map(jnp.zeros_like, gains)
            after, gains = choose(observed, (after, gains), missing)
        covariance, twin = compacted(after.covariance), compacted(after.anchor_covariance)
        return after._replace(covariance=covariance, anchor_covariance=twin), gains


class Estimate(NamedTuple):
    """What the filters make of the outcomes.

    Attributes:
        anchor: The anchor's state.
        offset: The Kalman state less the anchor's. It stays small when the series is far from zero.
    """

    anchor: Float[Array, "n ..."]
    offset: Float[Array, "n ..."]

    def raised(self, model: Model, amount: Array) -> "Estimate":
        """As if all the outcomes had been higher by `amount`."""
        level = jnp.asarray(model.level, amount.dtype)
        return Estimate(self.anchor + outer(level, amount), self.offset)


def first_covariances(model: Model) -> CovarianceState:
    covariance, free = model.start()
    covariance = scaled(covariance, 1 / (1 + model.lam))
    ages = jnp.full(max(model.depth - 1, 0), jnp.inf, model.lam.dtype)
    twin = None if model.scale is None else covariance
    return CovarianceState(covariance, twin, free, ages, jnp.zeros((), jnp.int32))


def first_estimate(model: Model, zero: Array) -> Estimate:
    zeros = jnp.broadcast_to(zero, (len(model.lift), *zero.shape))
    return Estimate(zeros, zeros)


def stored_anchor(model: Model, gain: Array, observed: Array | None) -> Array | None:
    """The anchor's gain, or None if it is the same in every round and so not worth a row."""
    return None if observed is None and model.scale is None and model.order <= 1 else gain


def restored_anchor(model: Model, stored: Array | None) -> Array:
    return extrapolation_gain((), model.lift) if stored is None else stored


def covariance_step(
    model: Model, covariances: CovarianceState, dynamics: Dynamics
) -> CovarianceStep:
    """Sweep 1: a round of the Kalman filter's covariance recursion, and of the anchor's."""
    transition, observation, noise, elapsed = dynamics
    rho, noise = model.observation_noise, scaled(noise, 1 / (1 + model.lam))
    ages, seen = covariances.ages + elapsed, covariances.seen
    diffuse = model.diffuse_update(covariances.free, dynamics, ages, seen)

    def kalman(covariance: Covariance, noise: Covariance) -> tuple:
        prior = predict_covariance(covariance, transition, noise, seen > 0 if model.waits else None)
        gain, precision, keep = kalman_gain(prior, observation, rho)
        gain = jnp.where(diffuse.is_diffuse, diffuse.gain, gain)
        posterior = update_covariance(prior, observation, rho, gain)
        return without_update(prior), posterior, gain, precision, keep

    prior, posterior, gain, precision, keep = kalman(covariances.covariance, noise)
    slack = jnp.finfo(keep.dtype).eps ** 0.5
    sound = (keep >= -slack) & (keep <= 1 + slack) & kept_its_digits(prior, posterior)
    if model.scale is None or covariances.anchor_covariance is None:
        twin_prior, twin_posterior, anchor = None, None, extrapolation_gain(ages, model.lift)
        warm = diffuse.is_diffuse & (seen < model.order)
    else:
        twin_noise = scaled(noise, model.scale)
        twin_prior, twin_posterior, anchor, *_ = kalman(covariances.anchor_covariance, twin_noise)
        warm = diffuse.is_diffuse
    scored = ~warm if model.warmup is None else seen >= model.warmup
    precision, keep = (
        jnp.where(diffuse.is_diffuse, 0, precision),
        jnp.where(diffuse.is_diffuse, 1, keep),
    )

    new_ages = jnp.concatenate([jnp.zeros_like(ages, shape=1), ages])[:-1]
    new_seen = jnp.minimum(seen + 1, max(model.depth, model.warmup or 0, 1))
    return CovarianceStep(
        Gains(gain, jnp.asarray(anchor), precision, keep, scored),
        diffuse.is_diffuse,
        sound,
        CovarianceState(posterior, twin_posterior, diffuse.if_observed, new_ages, new_seen),
        CovarianceState(prior, twin_prior, diffuse.if_missing, ages, seen),
    )


def round_form(dynamics: Dynamics, gains: Gains) -> tuple[Array, Array, Array]:
    """`(Psi, Gamma, u)`: with innovation `e`, the offset `d` becomes `Psi d + Gamma e`.

    The domain bounds `e + u'd`.
    """
    u = dot(dynamics.observation, dynamics.transition)
    return dynamics.transition - outer(gains.anchor, u), gains.kalman - gains.anchor, u


def backward_step(future: Array, dynamics: Dynamics, gains: Gains) -> tuple[Array, Array, Array]:
    """Sweep 2: from the quadratic form Q_t on the offset to Q_{t-1}, c_t and the move's weights."""
    psi, gamma, u = round_form(dynamics, gains)
    pull = dot(future, gamma)
    c = gains.keep + dot(gamma, pull)
    past, g = r_step(dot(psi.T, dot(future, psi)), dot(pull, psi), c, u)
    return (past + past.T) / 2, c, u + g


def stopping_cost(
    future: Array, dynamics: Dynamics, gains: Gains, fit: Array, before: Array, after: Array
) -> Array:
    """What a round adds to regret beyond its term, where `future` is Q and `fit` is f.

    That is `backward_step`'s form on the offset `before` the round, less Q on the one `after` it.
    It is written in `1 - c`, since after a long gap that form is a difference of huge numbers.
    """
    psi, gamma, u = round_form(dynamics, gains)
    pull, carried, reach = dot(future, gamma), dot(psi, before), dot(u, before)
    slack, pulled = fit - dot(gamma, pull), dot(pull, carried)
    move = pulled + slack * reach
    at_edge = move * (move - 2 * reach) + slack * reach**2
    played = jnp.where(slack <= 1, at_edge, pulled**2 / jnp.maximum(slack, 1))
    change = carried * dot(future, carried) - after * dot(future, after)
    return played + dot(jnp.ones_like(u), change)


def filter_step(
    estimate: Estimate, y: Array, dynamics: Dynamics, kalman: Array, anchor: Array, move: Array
) -> tuple[Estimate, Signals]:
    """Play: a round of both filters, given their gains. It is linear in the estimate and `y`."""
    state, offset = (dot(dynamics.transition, part) for part in estimate)
    centre = dot(dynamics.observation, state)
    z = y - centre
    innovation = z - dot(dynamics.observation, offset)
    pushed = outer(anchor, z)
    after = Estimate(state + pushed, offset + (outer(kalman, innovation) - pushed))
    return after, Signals(centre, dot(move, estimate.offset), z, innovation)
