"""The best path in hindsight, for a penalty in state-space form: a filter, then a backward pass."""

from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Bool

from jaxminimax.games.algebra import along, dot, outer
from jaxminimax.games.tracking.covariances import times
from jaxminimax.games.tracking.filtered import closing_form
from jaxminimax.games.tracking.forms import Bounded, Smooth, StateSpace
from jaxminimax.games.tracking.kalman import (
    CovarianceState,
    Estimate,
    covariance_step,
    filter_step,
    first_covariances,
    first_estimate,
    restored_anchor,
    stored_anchor,
)
from jaxminimax.games.tracking.models import model_of
from jaxminimax.scans import Merged, linear_scan, sweep


def smooth(
    penalty: Smooth | StateSpace,
    lam: Array,
    y: Array,
    elapsed: Array | None,
    observed: Bool[Array, " T"] | None,
) -> Array:
    """The path that minimises its square loss on the observed rounds plus `lam` times its penalty.

    The backward pass carries `r`, the pull of the later outcomes on the state: the smoothed state
    is the filtered one plus `P r`. The path is NaN if the covariance lost its digits.
    """
    # Anchored on the last outcome, the filter keeps its precision on series far from zero.
    has_level = isinstance(penalty, Smooth) and penalty.ends == "free" and penalty.order > 0
    model = model_of(penalty, Bounded(int(has_level)), lam, None)
    rho, round_inputs = model.observation_noise, model.round_inputs(elapsed)
    rewind = model.rewinder()
    fragile = model.is_fragile(observed is not None or elapsed is not None)

    def forwards(covariances: CovarianceState, row: Any) -> tuple[CovarianceState, Any]:
        dynamics = model.dynamics(row[0])
        update = covariance_step(model, covariances, dynamics)
        after, gains = update.given(row[1])
        gap = None
        if row[1] is not None:
            column = times(update.if_missing.covariance, dynamics.observation)
            gap = (
                row[1],
                column,
                update.is_diffuse & row[1],
                (covariances.seen > 0) | (not model.waits),
            )
        return after, (
            gains.kalman,
            stored_anchor(model, gains.anchor, row[1]),
            gains.precision,
            gap,
            Merged(update.sound, "all") if fragile else None,
        )

    def innovate(row: Any, estimate: Estimate, y: Array) -> tuple[Estimate, Array | None]:
        round_input, kalman, anchor = *row[:2], restored_anchor(model, row[2])
        estimate, signals = filter_step(
            estimate, y, model.dynamics(round_input), kalman, anchor, 0 * kalman
        )
        return estimate, signals.innovation

    def backwards(row: Any, carry: Any, inputs: Any) -> tuple[Any, Array]:
        (round_input, kalman, precision, gap), (pull, free), (y, innovation) = row, carry, inputs
        transition, observation, *_ = model.dynamics(round_input)
        surprise = precision * innovation - dot(kalman, pull)
        pull = pull + outer(observation, surprise)
        residual, earlier = rho * surprise, dot(transition.T, pull)
        if gap is None:
            return (earlier, None), y - residual
        # In a gap the path is the forecast, plus P r, plus the part of the state that was still
        # free, which the later rounds that pin it down have settled.
        here, column, is_diffuse, started = gap
        unexplained = innovation - dot(column, pull) - dot(observation, free)
        free = free + outer(kalman, jnp.where(is_diffuse, unexplained - residual, 0))
        carry = jnp.where(started, earlier, pull), dot(rewind(round_input, started), free)
        return carry, y - jnp.where(here, residual, unexplained)

    if observed is not None:
        y = jnp.where(along(observed, y), y, 0)
    end, (kalman, anchor, precision, gaps, sound) = sweep(
        forwards, first_covariances(model), (round_inputs, observed), length=len(y)
    )
    blank = first_estimate(model, jnp.zeros_like(y[0]))
    last, innovations = linear_scan(innovate, blank, (round_inputs, kalman, anchor), y)
    closing = closing_form(model, end)
    pull = blank.offset if closing is None else -dot(closing, last.offset)
    carry = pull, None if observed is None else blank.offset
    rows = round_inputs, kalman, precision, gaps
    path = linear_scan(backwards, carry, rows, (y, innovations), reverse=True)[1]
    return jnp.where(sound, path, jnp.nan) if fragile else path
