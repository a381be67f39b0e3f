"""From a ledger to a result, checked against the regret identity."""

import dataclasses
from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Bool

from jaxminimax.games.algebra import safe_sqrt
from jaxminimax.games.records import Certificate, Result, State
from jaxminimax.games.rules import Rules
from jaxminimax.games.status import BROKEN_IDENTITY, first_fault, poison


def score(
    rules: Rules, state: State, finished: bool, refitted: tuple[Array, Array] | None = None
) -> Result:
    """The state's result, checked against the regret identity.

    The loss never waits for that check, so a program that reads no certificate computes none.
    """
    ledger = state.ledger
    comparator_loss, rounding = refitted or (rules.comparator_loss(state), 0)
    loss, correction = ledger.loss.value, rules.correction(state, finished)
    eps = jnp.finfo(loss.dtype).eps
    rounding += 1e3 * eps**2 * state.t.astype(loss.dtype) * ledger.allowance.value
    holds = cancels(loss, -comparator_loss, -ledger.identity.value, -correction, rounding=rounding)
    checks = [rules.check_scores(state), (holds, BROKEN_IDENTITY)]
    if refitted is None:
        checks.append(rules.check_without_labels(state))
    status = first_fault(state.status, *checks)
    certificate = Certificate(
        terms=None,
        identity=ledger.identity.value,
        correction=correction,
        scale=safe_sqrt(ledger.squared_scale),
        guarantee=rules.guarantee(state) + correction,
        in_domain=ledger.in_domain & (status == 0),
        unclipped=ledger.unclipped & (status == 0),
        delay_cost=rules.delay_cost(state),
    )
    compared = comparator_loss, loss - comparator_loss
    compared = poison(compared, state.status if rules.is_robust else status)
    return Result(
        None, poison(loss, state.status), *compared, poison(certificate, status), state, status
    )


def cancels(*sums: Array, rounding: Any = 0) -> Bool[Array, "..."]:
    """Whether sums that should add up to zero do, to a quarter of their dtype's digits."""
    info = jnp.finfo(sums[0].dtype)
    allowed = sum(info.eps**0.25 / 4 * jnp.abs(term) for term in sums)
    return jnp.abs(sum(sums)) <= allowed + rounding + info.tiny / info.eps


def with_rounds(result: Result, predictions: Array, terms: Array) -> Result:
    """A state's result, with the per-round arrays of the play that led to it."""
    certificate = dataclasses.replace(result.certificate, terms=terms)
    return dataclasses.replace(result, predictions=predictions, certificate=certificate)
