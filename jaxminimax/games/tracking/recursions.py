"""The three recursions of the state-space form, one round each.

`learn` runs forwards and `look_back` backwards, and neither sees an outcome. `follow` then plays.
States are held as they stand after a round's outcome, so a round's elapsed time may arrive with it.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxminimax.games.arrays import choose
from jaxminimax.games.tracking.models import Dynamics, Model
from jaxminimax.games.tracking.polynomials import spike
from jaxminimax.games.tracking.rounds import Signals, eliminate
from jaxminimax.scans import dot, outer, safe_sqrt


class Knowledge(NamedTuple):
    """What the filters know between rounds. It depends on when outcomes came, not on their values.

    Attributes:
        covariance: The comparator's Kalman covariance P.
        anchor_covariance: The anchor's, if it is a Kalman filter too.
        free: The directions that nothing has pinned down yet, as the model keeps them.
        ages: How long ago the last few outcomes were observed; infinite if there were fewer.
        seen: How many were observed. It stops counting once the start is over.
    """

    covariance: Float[Array, "n n"]
    anchor_covariance: Float[Array, "n n"] | None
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


class Lesson(NamedTuple):
    """A round's gains if its outcome is observed, and the knowledge after it either way."""

    gains: Gains
    locates: Bool[Array, ""]
    if_observed: Knowledge
    if_missing: Knowledge

    def given(self, observed: Array | None) -> tuple[Knowledge, Gains]:
        """A missing outcome has gains of zero. None means that none can be missing."""
        if observed is None:
            return self.if_observed, self.gains
        missing = self.if_missing, jax.tree.map(jnp.zeros_like, self.gains)
        return choose(observed, (self.if_observed, self.gains), missing)


class Estimate(NamedTuple):
    """What the filters make of the outcomes.

    Attributes:
        anchor: The anchor's state.
        offset: The Kalman state less the anchor's. It stays small when the series is far from zero.
    """

    anchor: Float[Array, "n ..."]
    offset: Float[Array, "n ..."]


def first_knowledge(model: Model) -> Knowledge:
    covariance, free = model.start()
    covariance = covariance / (1 + model.lam)
    ages = jnp.full(max(model.depth - 1, 0), jnp.inf, model.lam.dtype)
    twin = None if model.scale is None else covariance
    return Knowledge(covariance, twin, free, ages, jnp.zeros((), jnp.int32))


def first_estimate(model: Model, zero: Array) -> Estimate:
    zeros = jnp.broadcast_to(zero, (len(model.lift), *zero.shape))
    return Estimate(zeros, zeros)


def stored_anchor(model: Model, gain: Array, observed: Array | None) -> Array | None:
    """The anchor's gain, or None if it is the same in every round and so not worth a row."""
    return None if observed is None and model.scale is None and model.order <= 1 else gain


def restored_anchor(model: Model, stored: Array | None) -> Array:
    return spike((), model.lift) if stored is None else stored


def anchor_noise(scale: Array, noise: Array) -> Array:
    """The noise of an `Innovations` anchor."""
    return scale * noise if scale.ndim == 0 else outer(safe_sqrt(scale), safe_sqrt(scale)) * noise


def spread(covariance: Array, transition: Array, noise: Array) -> Array:
    """The covariance one step later."""
    return dot(transition, dot(covariance, transition.T)) + noise


def weigh(covariance: Array, observation: Array, rho: Array) -> tuple[Array, Array, Array]:
    """The Kalman gain, precision and `keep`, with observation noise `rho`."""
    column = dot(covariance, observation)
    variance = dot(observation, column)
    total = variance + rho
    precision = jnp.where(total > 0, 1 / jnp.where(total > 0, total, 1), 0)
    return column * precision, precision, variance * precision


def observe(covariance: Array, observation: Array, rho: Array, gain: Array) -> Array:
    """Joseph's update `(I - G H) P (I - G H)' + rho G G'`, which holds for any gain."""
    half = covariance - outer(gain, dot(observation, covariance))
    return half + outer(rho * gain - dot(half, observation), gain)


def learn(model: Model, knowledge: Knowledge, dynamics: Dynamics) -> Lesson:
    """Sweep 1: a round of the Kalman filter's covariance recursion, and of the anchor's."""
    transition, observation, noise, elapsed = dynamics
    rho, noise = model.observation_noise, noise * (1 / (1 + model.lam))
    ages, seen = knowledge.ages + elapsed, knowledge.seen
    search = model.search(knowledge.free, dynamics, ages, seen)

    def kalman(covariance: Array, noise: Array) -> tuple[Array, Array, Array, Array, Array]:
        prior = spread(covariance, transition, noise)
        prior = jnp.where(seen > 0, prior, covariance) if model.waits else prior
        gain, precision, keep = weigh(prior, observation, rho)
        gain = jnp.where(search.locates, search.gain, gain)
        return prior, observe(prior, observation, rho, gain), gain, precision, keep

    prior, posterior, gain, precision, keep = kalman(knowledge.covariance, noise)
    if model.scale is None or knowledge.anchor_covariance is None:
        twin_prior, twin_posterior, anchor = None, None, spike(ages, model.lift)
        warm = search.locates & (seen < model.order)
    else:
        twin_noise = anchor_noise(model.scale, noise)
        twin_prior, twin_posterior, anchor, *_ = kalman(knowledge.anchor_covariance, twin_noise)
        warm = search.locates
    scored = ~warm if model.warmup is None else seen >= model.warmup
    precision, keep = jnp.where(search.locates, 0, precision), jnp.where(search.locates, 1, keep)

    new_ages = jnp.concatenate([jnp.zeros_like(ages, shape=1), ages])[:-1]
    new_seen = jnp.minimum(seen + 1, max(model.depth, model.warmup or 0, 1))
    return Lesson(
        Gains(gain, jnp.asarray(anchor), precision, keep, scored),
        search.locates,
        Knowledge(posterior, twin_posterior, search.if_observed, new_ages, new_seen),
        Knowledge(prior, twin_prior, search.if_missing, ages, seen),
    )


def round_form(dynamics: Dynamics, gains: Gains) -> tuple[Array, Array, Array]:
    """`(Psi, Gamma, u)`: with innovation `e`, the offset `d` becomes `Psi d + Gamma e`.

    The domain bounds `e + u'd`.
    """
    u = dot(dynamics.observation, dynamics.transition)
    return dynamics.transition - outer(gains.anchor, u), gains.kalman - gains.anchor, u


def look_back(future: Array, dynamics: Dynamics, gains: Gains) -> tuple[Array, Array, Array]:
    """Sweep 2: from the quadratic form Q_t on the offset to Q_{t-1}, c_t and the lean's weights."""
    psi, gamma, u = round_form(dynamics, gains)
    pull = dot(future, gamma)
    c = gains.keep + dot(gamma, pull)
    past, g = eliminate(dot(psi.T, dot(future, psi)), dot(pull, psi), c, u)
    return (past + past.T) / 2, c, u + g


def follow(
    estimate: Estimate, y: Array, dynamics: Dynamics, kalman: Array, anchor: Array, lean: Array
) -> tuple[Estimate, Signals]:
    """Play: a round of both filters, given their gains. It is linear in the estimate and `y`."""
    state, offset = (dot(dynamics.transition, part) for part in estimate)
    centre = dot(dynamics.observation, state)
    z = y - centre
    innovation = z - dot(dynamics.observation, offset)
    pushed = outer(anchor, z)
    after = Estimate(state + pushed, offset + (outer(kalman, innovation) - pushed))
    return after, Signals(centre, dot(lean, estimate.offset), z, innovation)
